/* Follows one rank's allocations in time order, holding only those that are live. */
#ifndef HP_MERGE_GPU_ALLOCATIONS_H
#define HP_MERGE_GPU_ALLOCATIONS_H

#include "merge/gpu/survey.h"

/* Start it with nothing but `survey` set. */
struct hp_allocations {
    struct hp_rank_survey *survey;
    bool incomplete; /* events are missing */
    bool entered;    /* the window has begun */
    HP_ARRAY(struct hp_interval_profile) pools;
    HP_ARRAY(struct hp_allocation) live;
    struct hp_map pool_index, live_index;
    struct hp_map pages; /* how many live allocations begin or end in each */
};

void hp_allocations_take(struct hp_allocations *all, const struct hp_gpu_event *event);
void hp_allocations_take_total(struct hp_allocations *all, const struct hp_total_row *total,
                               uint32_t node);

/* Adds the survey's memory rows, and frees the rest. */
void hp_allocations_finish(struct hp_allocations *all);

#endif
