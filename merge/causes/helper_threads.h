/* A helper thread waits in MPI for nearly all its life, as a progress or listener thread does,
 * while its rank's main thread communicates for itself and does not wait for other threads. Its
 * waits delay nobody, so they have no cost and no cause. */
#ifndef HP_MERGE_CAUSES_HELPER_THREADS_H
#define HP_MERGE_CAUSES_HELPER_THREADS_H

#include "merge/run/run.h"

/* By row of the run's `threads`, for a run that has its waits. `roles` are by node. The caller
 * frees the result. */
bool *hp_find_helper_threads(const struct hp_run *run, const uint8_t *roles);

#endif
