#include "merge/profile/stretches.h"

static int by_begin(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_stretch *)left)->begin,
                      ((const struct hp_stretch *)right)->begin);
}

void hp_stretches_tidy(struct hp_stretches *stretches)
{
    struct hp_stretch *items = stretches->items;
    size_t kept = 0;
    hp_sort(items, stretches->count, sizeof *items, by_begin);
    for (size_t i = 0; i < stretches->count; i++) {
        if (kept && items[i].begin <= items[kept - 1].end)
            items[kept - 1].end = HP_MAX(items[kept - 1].end, items[i].end);
        else if (items[i].begin < items[i].end)
            items[kept++] = items[i];
    }
    stretches->count = kept;
    uint64_t before = 0;
    for (size_t i = 0; i < kept; i++) {
        items[i].before = before;
        before += items[i].end - items[i].begin;
    }
}

uint64_t hp_stretches_until(const struct hp_stretches *stretches, uint64_t time)
{
    size_t low = 0, high = stretches->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (stretches->items[middle].begin <= time)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return 0;
    const struct hp_stretch *last = &stretches->items[low - 1];
    return last->before + HP_MIN(time, last->end) - last->begin;
}
