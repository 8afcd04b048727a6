#include "analysis/profile/sums.h"

#include <stdlib.h>

enum {
    LEADING_RATIO = 4
};

struct hp_order_entry *hp_sums_add(struct hp_sums *sums, uint64_t key, int64_t ns)
{
    uint64_t *number = hp_map_at(&sums->index, key);
    if (!*number) {
        hp_order_add(&sums->list, key, 0, 0);
        *number = sums->list.count;
    }
    sums->total += ns;
    sums->list.items[*number - 1].weight += ns;
    return &sums->list.items[*number - 1];
}

int64_t hp_sums_get(const struct hp_sums *sums, uint64_t key)
{
    const uint64_t *number = hp_map_find(&sums->index, key);
    return number ? sums->list.items[*number - 1].weight : 0;
}

struct hp_order_entry hp_sums_top(const struct hp_sums *sums)
{
    struct hp_order_entry top = {0};
    for (size_t i = 0; i < sums->list.count; i++)
        if (i == 0 || sums->list.items[i].weight > top.weight)
            top = sums->list.items[i];
    return top;
}

struct hp_order hp_sums_sorted(const struct hp_sums *sums)
{
    struct hp_order order = {0};
    for (size_t i = 0; i < sums->list.count; i++)
        *HP_PUSH(order) = sums->list.items[i];
    hp_order_sort(&order);
    return order;
}

struct hp_rank_set hp_sums_leading_ranks(const struct hp_sums *sums)
{
    struct hp_rank_set ranks = {0};
    int64_t threshold = HP_MAX(hp_sums_top(sums).weight / LEADING_RATIO, 1);
    for (size_t i = 0; i < sums->list.count; i++) {
        int32_t rank = (int32_t)sums->list.items[i].index;
        if (sums->list.items[i].weight >= threshold)
            hp_rank_set_add(&ranks, rank, rank);
    }
    return ranks;
}

void hp_sums_deinit(struct hp_sums *sums)
{
    free(sums->list.items);
    hp_map_deinit(&sums->index);
    *sums = (struct hp_sums){0};
}

double hp_sums_over(const struct hp_sums *by_rank, const struct hp_rank_set *ranks)
{
    double sum = 0;
    for (size_t i = 0; i < by_rank->list.count; i++)
        if (hp_rank_set_has(ranks, (int32_t)by_rank->list.items[i].index))
            sum += (double)by_rank->list.items[i].weight;
    return sum;
}
