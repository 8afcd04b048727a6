#include "analysis/profile/distribution.h"

#include <stdlib.h>

static void find_extremes(struct hp_distribution *distribution, const struct hp_order *times,
                          size_t ranks)
{
    size_t first_absent = 0;
    double sum = 0;
    for (size_t i = 0; i < times->count; i++) {
        const struct hp_order_entry *time = &times->items[i];
        if (i == 0 || time->weight < distribution->min_ns) {
            distribution->min_ns = time->weight;
            distribution->min_index = time->index;
        }
        if (time->weight > distribution->max_ns) {
            distribution->max_ns = time->weight;
            distribution->max_index = time->index;
        }
        if (time->index == first_absent)
            first_absent++;
        sum += (double)time->weight;
    }
    if (first_absent < ranks &&
        (distribution->min_ns > 0 || first_absent < distribution->min_index)) {
        distribution->min_ns = 0;
        distribution->min_index = first_absent;
    }
    distribution->mean_ns = sum / (double)ranks;
}

/* Returns how many of the sorted `times` are slow. A gap counts by its width, and by how far the
 * ranks above it are over the mean: one idle rank does not make all the others slow when another
 * stands out above them. */
static size_t count_slow_ranks(struct hp_distribution *distribution, const struct hp_order *times,
                               size_t ranks)
{
    size_t slow = 0;
    double best = 0, sum = 0;
    for (size_t above = 1; above <= times->count && above < ranks; above++) {
        double time = (double)times->items[above - 1].weight;
        double next = above < times->count ? (double)times->items[above].weight : 0;
        sum += time;
        double over_mean = sum / (double)above - distribution->mean_ns;
        if ((time - next) * over_mean > best) {
            best = (time - next) * over_mean;
            slow = above;
            distribution->extra_ns = over_mean * (double)ranks / (double)(ranks - above);
        }
    }
    return slow;
}

void hp_distribution_init(struct hp_distribution *distribution, const struct hp_query *query,
                          struct hp_order *times)
{
    *distribution = (struct hp_distribution){0};
    find_extremes(distribution, times, query->run.ranks.count);
    hp_order_sort(times);
    struct hp_order slow = {0}; /* sorted by rank, since a set grows cheaply only at its end */
    for (size_t i = count_slow_ranks(distribution, times, query->run.ranks.count); i-- > 0;)
        hp_order_add(&slow, times->items[i].index, 0, 0);
    hp_order_sort(&slow);
    for (size_t i = 0; i < slow.count; i++) {
        int32_t rank = query->run.ranks.items[slow.items[i].index].rank;
        hp_rank_set_add(&distribution->slow, rank, rank);
    }
    free(slow.items);
}

void hp_distribution_deinit(struct hp_distribution *distribution)
{
    hp_rank_set_deinit(&distribution->slow);
}
