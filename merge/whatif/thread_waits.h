/* A wait for other threads ends when the busiest of them is done. So it gets shorter by what that
 * one gains since the two began to work side by side, and longer by what the waiter gains in that
 * time. One wait holds few samples, so those of a class are summed, for each awaited thread. */
#ifndef HP_MERGE_WHATIF_THREAD_WAITS_H
#define HP_MERGE_WHATIF_THREAD_WAITS_H

#include "merge/causes/concurrent_work.h"
#include "merge/whatif/time_division.h"

/* Adds `part` of the wait that `work` hands over to its class. */
void hp_add_thread_wait(const struct hp_time_division *division, struct hp_time_class *class,
                        const struct hp_concurrent_work *work, double part);

/* Sets the effect of a scenario on such a class of the run's row `thread`. What the other threads'
 * work does not fill, they may have spent waiting for a core, up to `*core_wait_ns`, which this
 * uses up. */
void hp_set_thread_wait_rate(struct hp_time_division *division, const struct hp_rank_row *rank,
                             size_t thread, uint32_t number, size_t scenario, double *core_wait_ns);

/* Takes NULL. */
void hp_wait_sums_destroy(struct hp_wait_sums *sums);

#endif
