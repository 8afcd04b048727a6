/* Turns the intervals that delays.c charges to threads into their changes of weight, which
 * intervals.c reads. Intervals arrive, and changes are written, the latest first. */
#ifndef HP_MERGE_CAUSES_WEIGHTS_H
#define HP_MERGE_CAUSES_WEIGHTS_H

#include "merge/causes/state.h"

/* It writes to the analysis's `weight_changes`. Closing frees it. */
struct hp_weight_writer *hp_weight_writer_create(struct hp_causes *causes);
void hp_weight_writer_close(struct hp_weight_writer *writer);

/* A thread's intervals and marks must come by descending `to_ns` and `ns`. */
void hp_weights_add_interval(struct hp_weight_writer *writer, uint32_t thread, uint32_t profile,
                             int64_t from_ns, int64_t to_ns, double weight);

/* `change` is 1 where the critical path comes to the thread, and -1 where it leaves, in forward
 * time. */
void hp_weights_mark_critical_path(struct hp_weight_writer *writer, uint32_t thread, int64_t ns,
                                   int32_t change);

#endif
