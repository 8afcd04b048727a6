#include "analysis/profile/distribution.h"

#include <stdlib.h>

static void find_extremes(struct hp_spread *spread, const struct hp_order *times, size_t ranks)
{
    size_t first_absent = 0;
    double sum = 0;
    for (size_t i = 0; i < times->count; i++) {
        const struct hp_ranked *time = &times->items[i];
        if (i == 0 || time->weight < spread->min_ns) {
            spread->min_ns = time->weight;
            spread->min_index = time->index;
        }
        if (time->weight > spread->max_ns) {
            spread->max_ns = time->weight;
            spread->max_index = time->index;
        }
        first_absent += time->index == first_absent;
        sum += (double)time->weight;
    }
    if (first_absent < ranks && (spread->min_ns > 0 || first_absent < spread->min_index)) {
        spread->min_ns = 0;
        spread->min_index = first_absent;
    }
    spread->mean_ns = sum / (double)ranks;
}

/* Returns how many of the sorted `times` are slow. A gap counts by its width, and by how far the
 * ranks above it are over the mean: one idle rank does not make all the others slow when another
 * stands out above them. */
static size_t split(struct hp_spread *spread, const struct hp_order *times, size_t ranks)
{
    size_t slow = 0;
    double best = 0, sum = 0;
    for (size_t above = 1; above <= times->count && above < ranks; above++) {
        double time = (double)times->items[above - 1].weight;
        double next = above < times->count ? (double)times->items[above].weight : 0;
        sum += time;
        double over_mean = sum / (double)above - spread->mean_ns;
        if ((time - next) * over_mean > best) {
            best = (time - next) * over_mean;
            slow = above;
            spread->lead_ns = over_mean * (double)ranks / (double)(ranks - above);
        }
    }
    return slow;
}

void hp_spread_init(struct hp_spread *spread, const struct hp_query *query, struct hp_order *times)
{
    *spread = (struct hp_spread){0};
    find_extremes(spread, times, query->run.ranks.count);
    hp_order_sort(times);
    struct hp_order slow = {0}; /* a set grows at no cost only at its end */
    for (size_t i = split(spread, times, query->run.ranks.count); i-- > 0;)
        hp_order_add(&slow, times->items[i].index, 0, 0);
    hp_order_sort(&slow);
    for (size_t i = 0; i < slow.count; i++) {
        int32_t rank = query->run.ranks.items[slow.items[i].index].rank;
        hp_rank_set_add(&spread->slow, rank, rank);
    }
    free(slow.items);
}

void hp_spread_deinit(struct hp_spread *spread)
{
    hp_rank_set_deinit(&spread->slow);
}
