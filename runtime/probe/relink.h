/* Corrects how the loader has linked the program's objects to libhprof. See relink.c. */
#ifndef HP_PROBE_RELINK_H
#define HP_PROBE_RELINK_H

#include "runtime/probe/loaded.h"

/* A place in an object's GOT or data that holds a function's address. */
struct hp_reference {
    struct hp_loaded *object;
    const char *name, *version;
    void *target; /* unless `is_lazy` */
    bool is_lazy; /* the loader will bind it at its first call */
    bool is_weak;
    bool is_deep; /* RTLD_DEEPBIND: the local scope is searched before the global one */
};

/* Covers the objects of the start, unless that has been done. */
void hp_relink_start(void);

/* Covers the library of hprof's that holds this address.
 * Call it after opening one that has no `_init`. */
void hp_relink_own_library(void *address);

/* Call it after dlclose. */
void hp_relink_after_close(void);

/* These are defined by mpiwrap/exports.c, since which MPI functions exist depends on the MPI. */

bool hp_exports_is_mpi(const char *name);

/* Follows a change in the list of objects. */
void hp_exports_update(void);
bool hp_exports_are_final(void);

/* Whether ordinary references to MPI's functions can pass libhprof by. */
bool hp_exports_need_relinking(void);

/* What the reference should hold. That is its `target` if it is to stay as it is. */
void *hp_exports_correct(const struct hp_reference *reference);

/* Their counterparts for OpenMP's locks, which collectors/openmp/locks.c defines. */

bool hp_omp_sets_lock(const char *name);
bool hp_omp_locks_need_relinking(void);
void *hp_omp_locks_correct(const struct hp_reference *reference);

#endif
