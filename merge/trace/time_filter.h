/* The part of a rank's time that a view is about: --from and --to, and perhaps --region. */
#ifndef HP_MERGE_TRACE_TIME_FILTER_H
#define HP_MERGE_TRACE_TIME_FILTER_H

#include "merge/trace/trace.h"

struct hp_tick_range {
    uint64_t begin, end;
    uint64_t before; /* the summed length of all earlier ranges */
};

/* All zeros is empty; free(items) releases it. */
struct hp_tick_ranges {
    struct hp_tick_range *items;
    size_t count, capacity;
};

/* Sorts the ranges, joins those that touch, and sets `before`. */
void hp_tick_ranges_normalise(struct hp_tick_ranges *ranges);

/* How much of the normalised ranges lies before `ticks`. */
uint64_t hp_tick_ranges_length_before(const struct hp_tick_ranges *ranges, uint64_t ticks);

/* Ticks from `from` up to but not including `to`. A call is counted where it begins, and its time
 * wherever it falls. */
struct hp_time_filter {
    uint64_t from, to;
    const struct hp_tick_ranges *only; /* unless NULL, normalised ranges that limit it further */
};

/* The rank's ticks within an interval of the run's timeline. */
struct hp_time_filter hp_time_filter_of(const struct hp_run *run, const struct hp_rank_row *rank,
                                        struct hp_interval interval);

static inline uint64_t hp_time_filter_clamp(struct hp_time_filter filter, uint64_t ticks)
{
    return HP_MIN(HP_MAX(ticks, filter.from), filter.to);
}

/* Reads a clock that runs only inside the filter. */
static inline uint64_t hp_time_filter_elapsed(struct hp_time_filter filter, uint64_t ticks)
{
    ticks = hp_time_filter_clamp(filter, ticks);
    return filter.only ? hp_tick_ranges_length_before(filter.only, ticks) : ticks;
}

static inline uint64_t hp_time_filter_overlap(struct hp_time_filter filter, uint64_t begin,
                                              uint64_t end)
{
    if (end <= begin)
        return 0;
    return hp_time_filter_elapsed(filter, end) - hp_time_filter_elapsed(filter, begin);
}

static inline bool hp_time_filter_contains(struct hp_time_filter filter, uint64_t ticks)
{
    return ticks >= filter.from && ticks < filter.to &&
           (!filter.only || hp_time_filter_overlap(filter, ticks, ticks + 1));
}

#endif
