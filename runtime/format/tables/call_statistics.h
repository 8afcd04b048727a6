/* Call statistics, stored as `tallies`: exact sums of the calls that are too many to trace. */
#ifndef HP_FORMAT_TABLES_CALL_STATISTICS_H
#define HP_FORMAT_TABLES_CALL_STATISTICS_H

#include "runtime/format/tables/list.h"

enum hp_call_statistics_kind {
    HP_STATISTICS_OS,       /* all calls of the function `name` */
    HP_STATISTICS_FILE,     /* all calls on the file whose path is `name` */
    HP_STATISTICS_OPENMP,   /* all waits of the sort `name` */
    HP_STATISTICS_TRACED,   /* the calls and waits at `path` that were long enough to be events */
    HP_STATISTICS_PARALLEL, /* the OpenMP parallel regions that this thread began at `path` */
    HP_STATISTICS_KINDS
};

/* The names of OpenMP's frames. */
#define HP_LABEL_OMP_PARALLEL "<omp parallel>"
#define HP_LABEL_OMP_BARRIER "<omp barrier>"  /* explicit, or at the end of a loop or the like */
#define HP_LABEL_OMP_JOIN "<omp end barrier>" /* at the end of a parallel region */
#define HP_LABEL_OMP_TASKWAIT "<omp taskwait>"
#define HP_LABEL_OMP_CRITICAL "<omp critical>" /* or an ordered section */
#define HP_LABEL_OMP_LOCK "<omp lock>"

/* The `name` of a parallel region that lies within another; that of any other is empty. */
#define HP_NAME_NESTED "nested"

/* What one thread added between the head's two times. A call counts when it begins and its time as
 * it passes, so a row may have time and no calls. */
#define HP_CALL_STATISTICS_ROW_FIELDS(FIELD, row)                                                  \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, uint32_t, kind, HP_IS_BELOW(HP_STATISTICS_KINDS))                                   \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint64_t, calls, HP_IS_ANY)                                                         \
    FIELD(row, int64_t, ns, HP_IS_SUMMED_NS)                                                       \
    /* Of the calls that have ended since the thread began, or -1 if none has. */                  \
    FIELD(row, int64_t, min_ns, HP_IS_BETWEEN(-1, INT64_MAX))                                      \
    FIELD(row, int64_t, max_ns, HP_IS_BETWEEN(-1, INT64_MAX))                                      \
    FIELD(row, uint64_t, read, HP_IS_ANY)    /* bytes */                                           \
    FIELD(row, uint64_t, written, HP_IS_ANY) /* bytes */                                           \
    /* Of parallel regions, and summed over them: the wall time times the size of the team;        \
     * the waits of all its threads; and how much longer the busiest thread worked than the        \
     * mean. Calls have only `wait_ns`: the time off the CPU of those that were traced or          \
     * never returned. */                                                                          \
    FIELD(row, int64_t, team_ns, HP_IS_SUMMED_NS)                                                  \
    FIELD(row, int64_t, wait_ns, HP_IS_SUMMED_NS)                                                  \
    FIELD(row, int64_t, imbalance_ns, HP_IS_SUMMED_NS)
HP_DECLARE_ROW(hp_call_statistics_row, HP_CALL_STATISTICS_ROW_FIELDS);

/* Adds the later `row` to `into`, apart from the heads and keys. */
void hp_call_statistics_row_fold(void *into, const void *row);

#endif
