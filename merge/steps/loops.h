/* Finds each rank's main loop, in the merge's first scan. */
#ifndef HP_MERGE_STEPS_LOOPS_H
#define HP_MERGE_STEPS_LOOPS_H

#include "merge/trace/scan.h"

/* Fills the run's `loops` and `loop_sites`. A span of time keeps those of the whole run. */
extern const struct hp_analysis hp_loops_analysis;

/* The main loop of a rank of MPI_COMM_WORLD, or NULL. */
const struct hp_loop_row *hp_loop_of_rank(const struct hp_run *run, int32_t rank);

#endif
