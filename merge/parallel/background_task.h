/* Work that one worker has to do for all, run beside its own share.
 *
 * Otherwise the others would stand idle for as long in every round. An errand must make no
 * collective call. */
#ifndef HP_MERGE_PARALLEL_BACKGROUND_TASK_H
#define HP_MERGE_PARALLEL_BACKGROUND_TASK_H

#include "merge/parallel/pool.h"

struct hp_background_task;

/* For the `worker` that calls the functions below. Where it is alone, or no thread can be started,
 * it runs the errand itself. */
struct hp_background_task *hp_background_task_create(const struct hp_worker *worker,
                                                     void (*run)(void *context), void *context);

/* Runs it once more. The worker must leave alone what it touches until the wait that follows. */
void hp_background_task_start(struct hp_background_task *errand);

/* These two take NULL, and wait for the last run to end. */
void hp_background_task_wait(struct hp_background_task *errand);
void hp_background_task_destroy(struct hp_background_task *errand);

#endif
