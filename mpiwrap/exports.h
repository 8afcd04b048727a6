/* The loaded MPI library, and what lies behind each of libhprof's MPI functions. */
#ifndef HP_MPIWRAP_EXPORTS_H
#define HP_MPIWRAP_EXPORTS_H

#include <stdbool.h>
#include <stddef.h>

struct hp_mpi_export {
    void *trampoline;
    /* Where a call goes on to, which may be another tool. NULL if there is no such function. */
    void *next;
    const char *next_path;            /* of the object that holds it */
    void *real;                       /* the library's own definition, or NULL */
    const struct hp_wrapper *wrapper; /* or NULL; bind.c sets it */
    bool next_is_for_all;   /* `next` is MPI's own, or a tool's that was loaded at start-up */
    bool is_left_to_loader; /* other definitions come first, and `next` is `real` */
};

/* Generated. The names are sorted, and each MPI_x is followed by its PMPI_x. */
extern const size_t hp_mpi_symbol_count __attribute__((visibility("hidden")));
extern const char *const hp_mpi_symbols[] __attribute__((visibility("hidden")));
extern struct hp_mpi_export hp_mpi_exports[] __attribute__((visibility("hidden")));

/* NULL if libhprof has no function of that name. */
struct hp_mpi_export *hp_mpi_export_find(const char *name);

extern struct hp_mpi_library {
    const char *path, *soname; /* NULL while there is none */
    bool has_open_mpi_symbols, has_mpich_symbols;
} hp_mpi_library;

/* Keeps the library and the tools in front of it loaded, and all of the above as it is, for good.
 * False if there is no library. */
bool hp_mpi_library_pin(void);

#endif
