/* The tables `thread_use` and `core_use`: what the kernel says of threads, memory and cores. */
#ifndef HP_FORMAT_TABLES_USAGE_H
#define HP_FORMAT_TABLES_USAGE_H

#include "runtime/format/tables/list.h"

enum {
    HP_MAX_CORES = 8192
};

enum hp_thread_role {
    HP_THREAD_PLAIN,
    HP_THREAD_MAIN,
    HP_THREAD_OPENMP,  /* a worker of an OpenMP team */
    HP_THREAD_LIBRARY, /* started from within MPI or CUDA */
    HP_THREAD_POOLED,  /* stands for all of a process's threads beyond the limit */
    HP_THREAD_ROLES
};

/* One thread between the head's two times. */
#define HP_THREAD_USE_ROW_FIELDS(FIELD, row)                                                       \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    /* the core that it was last seen on, or -1 */                                                 \
    FIELD(row, int32_t, core, HP_IS_BETWEEN(-1, HP_MAX_CORES - 1))                                 \
    FIELD(row, int32_t, tid, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, role, HP_IS_BELOW(HP_THREAD_ROLES))                                       \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, cpus, HP_IS_STRING) /* the cores that it may use, as in "0-3" */          \
    FIELD(row, uint32_t, threads, HP_IS_ANY) /* that began in this time */                         \
    FIELD(row, int64_t, alive_ns, HP_IS_SUMMED_NS)                                                 \
    FIELD(row, int64_t, user_ns, HP_IS_SUMMED_NS)                                                  \
    FIELD(row, int64_t, system_ns, HP_IS_SUMMED_NS)                                                \
    /* ready, but waiting for a core; -1 if the kernel does not say */                             \
    FIELD(row, int64_t, runnable_ns, HP_IS_BETWEEN(-1, HP_MAX_SUMMED_NS))                          \
    FIELD(row, uint64_t, preemptions, HP_IS_ANY)                                                   \
    /* Only on a main thread, else 0: the process's memory at the end, and its peak. */            \
    FIELD(row, uint64_t, resident_bytes, HP_IS_NOT_NEGATIVE)                                       \
    FIELD(row, uint64_t, peak_bytes, HP_IS_NOT_NEGATIVE)
HP_DECLARE_ROW(hp_thread_use_row, HP_THREAD_USE_ROW_FIELDS);

/* One core, as used by all processes. One rank of each node records all of its cores. */
#define HP_CORE_USE_ROW_FIELDS(FIELD, row)                                                         \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, int32_t, core, HP_IS_BELOW(HP_MAX_CORES))                                           \
    /* the lowest core that shares its hardware, or -1 */                                          \
    FIELD(row, int32_t, physical, HP_IS_BETWEEN(-1, HP_MAX_CORES - 1))                             \
    FIELD(row, int64_t, user_ns, HP_IS_SUMMED_NS)                                                  \
    FIELD(row, int64_t, system_ns, HP_IS_SUMMED_NS)                                                \
    FIELD(row, int64_t, idle_ns, HP_IS_SUMMED_NS)
HP_DECLARE_ROW(hp_core_use_row, HP_CORE_USE_ROW_FIELDS);

/* Adds the later `row` to `into`, apart from the heads and keys. */
void hp_thread_use_fold(void *into, const void *row);
void hp_core_use_fold(void *into, const void *row);

#endif
