/* How MPI calls reach their wrappers.
 *
 * Which MPI a program uses is unknown when it starts, and handles differ in size between them. So
 * libhprof exports only trampolines, which know no types. Each is bound at its first call, to a
 * wrapper in the library for that MPI. Both MPI_x and PMPI_x are exported, since Fortran
 * bindings call the second. */
#ifndef HP_MPIWRAP_BIND_H
#define HP_MPIWRAP_BIND_H

#include "runtime/probe/api.h"

struct hp_wrapper {
    const char *name;        /* "MPI_Send"; NULL ends the list */
    void *plain, *profiling; /* the wrappers of MPI_Send and PMPI_Send */
    /* bind.c fills these in: where the two go on to, and the library's own PMPI_Send. */
    void **next, **real;
    bool always_bound; /* it is wrapped even on a rank that records no MPI calls */
};

/* The one symbol that a library of wrappers exports. */
struct hp_wrapper_library {
    const struct hp_wrapper *wrappers;
    const struct hp_probe_api **api; /* bind.c fills this in */
};

#define HP_WRAPPER_LIBRARY_SYMBOL "hp_wrapper_library"
#define HP_DEFINE_WRAPPER_LIBRARY(list)                                                            \
    __attribute__((visibility("default")))                                                         \
    const struct hp_wrapper_library hp_wrapper_library = {list, &hp_api}

/* Where each trampoline jumps; NULL until its first call. Generated, with one entry for each of
 * hp_mpi_symbols. */
extern void *_Atomic hp_mpi_slots[] __attribute__((visibility("hidden")));

#define HP_TRAMPOLINE(symbol, index)                                                               \
    __asm__(".globl " #symbol "\n" HP_ASM_FUNCTION(#symbol) HP_ASM_JUMP_THROUGH(                   \
        "hp_mpi_slots+8*" #index, "hp_mpi_binder") ".size " #symbol ", .-" #symbol "\n")

#endif
