/* Level-of-detail summaries: each block of events in a few equal bins of time, from which the
 * viewer draws a timeline without decoding the block. merged.h5 stores them as `outlines`.
 *
 * A summary needs nothing but its block: it is in the rank's own ticks and path numbers. */
#ifndef HP_MERGE_TIMELINE_SUMMARY_H
#define HP_MERGE_TIMELINE_SUMMARY_H

#include "merge/trace/scan.h"

/* Summarises every block. Only in a merge. */
extern const struct hp_analysis hp_block_summary_analysis;

enum {
    HP_BLOCK_SUMMARY_EVENTS_PER_BIN = 16,
    HP_BLOCK_SUMMARY_MIN_BINS = 4,
    HP_BLOCK_SUMMARY_MAX_BINS = 64,
    HP_BLOCK_SUMMARY_FULL = 255, /* the share of a whole bin */
};

static inline uint32_t hp_block_summary_bins(const struct hp_block_row *row)
{
    uint32_t bins = row->event_count / HP_BLOCK_SUMMARY_EVENTS_PER_BIN;
    if (bins < HP_BLOCK_SUMMARY_MIN_BINS)
        return HP_BLOCK_SUMMARY_MIN_BINS;
    return bins < HP_BLOCK_SUMMARY_MAX_BINS ? bins : HP_BLOCK_SUMMARY_MAX_BINS;
}

/* In ticks, and at least 1. The last bin ends with the block. */
static inline uint64_t hp_block_summary_bin_width(const struct hp_block_row *row)
{
    return (row->end - row->begin) / hp_block_summary_bins(row) + 1;
}

/* Where each block's bins begin among those of the run, and then how many there are in all. The
 * caller frees it. */
uint64_t *hp_block_summary_starts(const struct hp_run *run);

/* Whether this event and the next report one interval off the CPU, which is too long for one. */
static inline bool hp_batch_continues_off_cpu(const struct hp_batch *batch, size_t event)
{
    return event + 1 < batch->count && batch->begins[event + 1] == batch->begins[event] &&
           hp_batch_resolved(batch, event)->kind == HP_EVENT_OFF_CPU &&
           hp_batch_resolved(batch, event + 1)->kind == HP_EVENT_OFF_CPU;
}

#endif
