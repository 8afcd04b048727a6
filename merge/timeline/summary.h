/* A block of events in a few equal bins of time, from which a timeline is drawn without decoding
 * it.
 *
 * An outline needs nothing but its block: it is in the rank's own ticks and path numbers. */
#ifndef HP_MERGE_TIMELINE_SUMMARY_H
#define HP_MERGE_TIMELINE_SUMMARY_H

#include "merge/run/run.h"
#include "runtime/format/schema.h"

struct hp_block;
struct hp_run;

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

/* Whether this event and the next are parts of one stretch off the CPU, too long for one. */
bool hp_block_summary_continues_idle(const struct hp_block *block, size_t event);

/* Fills hp_block_summary_bins(row) rows from the decoded block. */
void hp_summarise_block(const struct hp_block_row *row, const struct hp_block *block,
                        double ns_per_tick, struct hp_summary_bin *bins);

#endif
