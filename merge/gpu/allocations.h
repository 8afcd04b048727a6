/* Follows one rank's GPU allocations in time order, and holds only those that are live.
 *
 * The beginnings of the rank's GPU chunks serve as checkpoints. The merge stores the allocations
 * that are live at one, as `long_allocations`. A query starts with those of the last checkpoint
 * before its time filter, and stops at the first one after it. */
#ifndef HP_MERGE_GPU_ALLOCATIONS_H
#define HP_MERGE_GPU_ALLOCATIONS_H

#include "merge/gpu/summary.h"

struct hp_allocations {
    uint64_t from, to; /* the ticks whose events it needs */
    bool incomplete;   /* events are missing, so peaks and leaks are unknown */

    struct hp_gpu_rank_summary *summary;
    HP_ARRAY(uint64_t) checkpoints; /* ascending ticks */
    bool has_entered_filter;
    HP_ARRAY(struct hp_allocation_group) groups;
    HP_ARRAY(struct hp_live_allocation) live;
    struct hp_map group_index, live_index;
    struct hp_map page_users; /* how many live allocations begin or end in each page */
};

void hp_allocations_init(struct hp_allocations *all, struct hp_gpu_rank_summary *summary);

/* An event or a total of the kind HP_GPU_ALLOCATE or HP_GPU_FREE. */
void hp_allocations_add_event(struct hp_allocations *all, const struct hp_gpu_event *event);
void hp_allocations_add_total(struct hp_allocations *all, const struct hp_total_row *total,
                              uint32_t node);

/* Adds the summary's memory rows, and frees the rest. */
void hp_allocations_finish(struct hp_allocations *all);

#endif
