/* Times summed by key. */
#ifndef HP_ANALYSIS_PROFILE_SUMS_H
#define HP_ANALYSIS_PROFILE_SUMS_H

#include "analysis/profile/order.h"
#include "runtime/base/map.h"
#include "runtime/base/rank_set.h"

/* All zeros is empty. In `list`, `index` is the key and `weight` its time. */
struct hp_sums {
    struct hp_order list;
    struct hp_map index; /* from a key to 1 + its position in the list */
    int64_t total;
};

/* Returns the key's sum, whose `tie` is the caller's to use. It is valid until the next call. */
struct hp_order_entry *hp_sums_add(struct hp_sums *sums, uint64_t key, int64_t ns);

/* 0 for a key that was never added. */
int64_t hp_sums_get(const struct hp_sums *sums, uint64_t key);

/* The largest sum; one with a weight of 0 if there is none. */
struct hp_order_entry hp_sums_top(const struct hp_sums *sums);

/* The sums, largest first. The caller frees the items. */
struct hp_order hp_sums_sorted(const struct hp_sums *sums);

/* Where the keys are ranks: those with a quarter or more of the largest sum.
 * The caller owns the set. */
struct hp_rank_set hp_sums_leading_ranks(const struct hp_sums *sums);

/* Where the keys are ranks: the sum over those of a set. */
double hp_sums_over(const struct hp_sums *by_rank, const struct hp_rank_set *ranks);

void hp_sums_deinit(struct hp_sums *sums);

#endif
