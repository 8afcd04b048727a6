/* Finds a loop that makes no calls of its own, from the order of a thread's samples.
 *
 * A visit is a series of samples in one function, as called from one line. If nearly all visits,
 * and the intervals between them, hold several samples, then none has been missed, and they can be
 * counted. Quicker steps leave samples in random order, and are not found. */
#ifndef HP_MERGE_STEPS_SAMPLED_LOOP_H
#define HP_MERGE_STEPS_SAMPLED_LOOP_H

#include "merge/steps/main_loop.h"

struct hp_node_visits {
    uint32_t node;
    uint64_t count, samples, calls_within;
    uint64_t brief;                /* visits, and intervals between them, of one sample */
    uint64_t changed_at;           /* the number of the sample that began or ended the latest */
    uint64_t first, last;          /* ticks */
    struct hp_rhythm calls;        /* that the thread had made before each */
    struct hp_rhythm calls_at_end; /* and before its last sample */
};

struct hp_sample_order {
    const struct hp_site_index *index;
    uint32_t node; /* of the latest sample, or HP_NONE */
    uint64_t samples, time, calls;
    HP_ARRAY(struct hp_node_visits) visits; /* in the order of the first */
    struct hp_map numbers; /* from a caller's node and a function to 1 + its place there */
};

void hp_sample_order_init(struct hp_sample_order *order, const struct hp_site_index *index);
void hp_sample_order_deinit(struct hp_sample_order *order);
void hp_sample_order_add(struct hp_sample_order *order, uint32_t node, uint64_t ticks,
                         uint64_t calls);

/* Replaces `loop` if the samples show one and it is none, or only the solver inside theirs. Joins
 * its turns if they are the phases of a step. No sample may be added afterwards. */
void hp_sampled_loop_find(struct hp_sample_order *order, struct hp_main_loop *loop);

#endif
