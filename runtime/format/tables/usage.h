/* The side tables `thread_use` and `core_use`: what the kernel says of threads, memory and cores.
 */
#ifndef HP_FORMAT_TABLES_USAGE_H
#define HP_FORMAT_TABLES_USAGE_H

#include "runtime/format/tables/list.h"

enum hp_thread_role {
    HP_THREAD_PLAIN,
    HP_THREAD_MAIN,
    HP_THREAD_OPENMP,  /* a worker of an OpenMP team */
    HP_THREAD_LIBRARY, /* started from within MPI or CUDA */
    HP_THREAD_POOLED,  /* stands for all of a process's threads beyond the limit */
    HP_THREAD_ROLES
};

/* One thread between the head's two times. */
struct hp_thread_use_row {
    struct hp_side_head head;
    int32_t core; /* that it was last seen on, or -1 */
    int32_t tid;
    uint32_t role;
    uint32_t name, cpus; /* strings; the cores that it may use, as in "0-3" */
    uint32_t threads;    /* that began in this time */
    int64_t alive_ns, user_ns, system_ns;
    int64_t runnable_ns; /* ready, but waiting for a core; -1 if the kernel does not say */
    uint64_t preemptions;
    /* Only on a main thread, else 0: the process's memory at the end, and the most until then. */
    uint64_t resident_bytes, peak_bytes;
};

/* One core, as used by all processes. One rank of each node records all of its cores. */
struct hp_core_use_row {
    struct hp_side_head head;
    int32_t core;
    int32_t physical; /* the lowest core that shares its hardware, or -1 */
    int64_t user_ns, system_ns, idle_ns;
};

enum {
    HP_MAX_CORES = 8192
};

/* Adds the later `row` to `into`, apart from the heads and keys. */
void hp_thread_use_fold(void *into, const void *row);
void hp_core_use_fold(void *into, const void *row);

#endif
