/* The rows of the text timeline: how long a rank's main thread was in each state, in each of
 * HP_TIMELINE_BINS equal bins. merge/gpu/idle.c adds such a row for each GPU. */
#ifndef HP_MERGE_TIMELINE_STATE_TIMELINE_H
#define HP_MERGE_TIMELINE_STATE_TIMELINE_H

#include "merge/trace/scan.h"

/* Gives the run one row for each of its ranks, in their order. The row of a rank that is not chosen
 * stays empty, unless it shares a GPU with one that is. */
extern const struct hp_analysis hp_state_timeline_analysis;

/* An empty row, of neither a rank nor a GPU, over the part of the run that the scan is about. */
struct hp_state_timeline_row hp_state_timeline_of(const struct hp_scan *scan);

static inline uint64_t hp_state_timeline_bin_ns(const struct hp_state_timeline_row *timeline)
{
    return (uint64_t)(timeline->end_ns - timeline->begin_ns + HP_TIMELINE_BINS - 1) /
           HP_TIMELINE_BINS;
}

/* Adds the part of an interval that lies inside `filter`, which is in nanoseconds too. */
void hp_state_timeline_add(struct hp_state_timeline_row *timeline, enum hp_state state,
                           struct hp_time_filter filter, uint64_t begin_ns, uint64_t end_ns);

/* Appends the ranges of a rank's --region, if there is one,
 * in nanoseconds of the run's timeline. */
void hp_append_ranges_in_ns(const struct hp_scan *scan, uint32_t rank, struct hp_tick_ranges *to);

/* By rank: whether it is chosen, or shares a GPU with one that is. The caller frees it. */
bool *hp_chosen_or_sharing_gpu(const struct hp_scan *scan);

#endif
