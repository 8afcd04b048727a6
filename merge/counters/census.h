/* One rank's counts, gathered from its events. */
#ifndef HP_MERGE_COUNTERS_CENSUS_H
#define HP_MERGE_COUNTERS_CENSUS_H

#include "merge/counters/shares.h"
#include "merge/trace/block.h"
#include "merge/trace/time_filter.h"

/* Equal bins over a span of the run's timeline. */
struct hp_bin_grid {
    int64_t begin_ns, end_ns, width_ns;
    size_t count;
};

struct hp_count_bin {
    struct hp_counts all, in_calls;
    bool is_traced;
};

struct hp_region_counts {
    uint32_t function;
    struct hp_tick_ranges open;
    struct hp_counts counts;
};

struct hp_census {
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_time_filter window;
    struct hp_bin_grid grid;
    /* The results. */
    struct hp_shares shares;
    struct hp_count_bin *bins;
    HP_ARRAY(struct hp_region_counts) regions;
};

/* The first four members must be set, and the rest be zeros. */
void hp_census_take(struct hp_census *census, struct hp_block_reader *reader);
void hp_census_deinit(struct hp_census *census);

#endif
