#include "merge/trace/time_filter.h"

#include "runtime/base/sort.h"

static int by_begin(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_tick_range *)left)->begin,
                      ((const struct hp_tick_range *)right)->begin);
}

void hp_tick_ranges_normalise(struct hp_tick_ranges *ranges)
{
    struct hp_tick_range *items = ranges->items;
    size_t kept = 0;
    hp_sort(items, ranges->count, sizeof *items, by_begin);
    for (size_t i = 0; i < ranges->count; i++) {
        if (kept && items[i].begin <= items[kept - 1].end)
            items[kept - 1].end = HP_MAX(items[kept - 1].end, items[i].end);
        else if (items[i].begin < items[i].end)
            items[kept++] = items[i];
    }
    ranges->count = kept;
    uint64_t before = 0;
    for (size_t i = 0; i < kept; i++) {
        items[i].before = before;
        before += items[i].end - items[i].begin;
    }
}

uint64_t hp_tick_ranges_length_before(const struct hp_tick_ranges *ranges, uint64_t ticks)
{
    size_t low = HP_PARTITION_POINT(i, 0, ranges->count, ranges->items[i].begin <= ticks);
    if (!low)
        return 0;
    const struct hp_tick_range *last = &ranges->items[low - 1];
    return last->before + HP_MIN(ticks, last->end) - last->begin;
}

struct hp_time_filter hp_time_filter_of(const struct hp_run *run, const struct hp_rank_row *rank,
                                        struct hp_interval interval)
{
    struct hp_time_filter filter = {.from = 0, .to = HP_NEVER};
    if (interval.from_ns > rank->begin_ns)
        filter.from = hp_run_ticks_of(run, rank, interval.from_ns);
    if (interval.to_ns <= rank->end_ns)
        filter.to = hp_run_ticks_of(run, rank, interval.to_ns);
    return filter;
}
