#include "merge/symbols/ranges.h"

#include "merge/run/run.h"
#include "runtime/base/sort.h"

void hp_ranges_add(struct hp_ranges *ranges, uint64_t start, uint64_t size, uint64_t value)
{
    if (start + size > start)
        *HP_PUSH(*ranges) = (struct hp_range){.start = start, .end = start + size, .value = value};
}

static int by_start(const void *left, const void *right)
{
    const struct hp_range *a = left, *b = right;
    if (a->start != b->start)
        return HP_COMPARE(a->start, b->start);
    return a->end != b->end ? HP_COMPARE(b->end, a->end) : HP_COMPARE(a->value, b->value);
}

void hp_ranges_sort(struct hp_ranges *ranges)
{
    hp_sort(ranges->items, ranges->count, sizeof *ranges->items, by_start);
    uint64_t max_end = 0;
    for (size_t i = 0; i < ranges->count; i++)
        max_end = ranges->items[i].max_end = HP_MAX(max_end, ranges->items[i].end);
}

const struct hp_range *hp_ranges_find(const struct hp_ranges *ranges, uint64_t address)
{
    size_t low = HP_PARTITION_POINT(i, 0, ranges->count, ranges->items[i].start <= address);
    while (low-- > 0 && ranges->items[low].max_end > address)
        if (ranges->items[low].end > address)
            return &ranges->items[low];
    return NULL;
}
