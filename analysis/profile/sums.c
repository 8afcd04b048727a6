#include "analysis/profile/sums.h"

#include <stdlib.h>

enum {
    LEADER_RATIO = 4
};

struct hp_ranked *hp_sums_add(struct hp_sums *tally, uint64_t key, int64_t ns)
{
    uint64_t *place = hp_map_at(&tally->places, key);
    if (!*place) {
        hp_order_add(&tally->sums, key, 0, 0);
        *place = tally->sums.count;
    }
    tally->total += ns;
    tally->sums.items[*place - 1].weight += ns;
    return &tally->sums.items[*place - 1];
}

int64_t hp_sums_get(const struct hp_sums *tally, uint64_t key)
{
    const uint64_t *place = hp_map_find(&tally->places, key);
    return place ? tally->sums.items[*place - 1].weight : 0;
}

struct hp_ranked hp_sums_top(const struct hp_sums *tally)
{
    struct hp_ranked top = {0};
    for (size_t i = 0; i < tally->sums.count; i++)
        if (i == 0 || tally->sums.items[i].weight > top.weight)
            top = tally->sums.items[i];
    return top;
}

struct hp_order hp_sums_sorted(const struct hp_sums *tally)
{
    struct hp_order order = {0};
    for (size_t i = 0; i < tally->sums.count; i++)
        *HP_PUSH(order) = tally->sums.items[i];
    hp_order_sort(&order);
    return order;
}

struct hp_rank_set hp_sums_leading_ranks(const struct hp_sums *tally)
{
    struct hp_rank_set ranks = {0};
    int64_t least = HP_MAX(hp_sums_top(tally).weight / LEADER_RATIO, 1);
    for (size_t i = 0; i < tally->sums.count; i++) {
        int32_t rank = (int32_t)tally->sums.items[i].index;
        if (tally->sums.items[i].weight >= least)
            hp_rank_set_add(&ranks, rank, rank);
    }
    return ranks;
}

void hp_sums_deinit(struct hp_sums *tally)
{
    free(tally->sums.items);
    hp_map_deinit(&tally->places);
    *tally = (struct hp_sums){0};
}
