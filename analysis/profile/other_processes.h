/* What the chosen ranks' other processes computed, such as the workers of a multiprocessing pool.
 * The profile has only the process that called MPI_Init, which waits meanwhile. */
#ifndef HP_ANALYSIS_PROFILE_OTHER_PROCESSES_H
#define HP_ANALYSIS_PROFILE_OTHER_PROCESSES_H

#include "merge/query/query.h"

struct hp_other_processes {
    int64_t cpu_ns;    /* summed over ranks; 0 also for a merged file of an earlier release */
    uint32_t function; /* the one with the most self time, or HP_NONE; it may not be in the tree */
    int64_t function_ns; /* on the ranks where it is the first */
};

struct hp_other_processes hp_other_processes_of(const struct hp_query *query);

#endif
