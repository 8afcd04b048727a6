/* How one time is spread over the chosen ranks. */
#ifndef HP_ANALYSIS_PROFILE_DISTRIBUTION_H
#define HP_ANALYSIS_PROFILE_DISTRIBUTION_H

#include "analysis/profile/order.h"
#include "merge/query/query.h"

struct hp_spread {
    int64_t min_ns, max_ns;
    double mean_ns;
    size_t min_index, max_index; /* into the profile's ranks; the first of equals */
    /* The ranks above the clearest gap in the times. Empty if all are equal. */
    struct hp_rank_set slow;
    double lead_ns; /* their mean less that of the other ranks */
};

/* `times` holds indices into the profile's ranks, ascending, with a time as the weight. A rank
 * that is not there counts 0, at no cost. Reorders `times`. */
void hp_spread_init(struct hp_spread *spread, const struct hp_query *query, struct hp_order *times);
void hp_spread_deinit(struct hp_spread *spread);

/* Maximum less mean: what the slowest rank would save by an even spread. */
static inline double hp_spread_excess(const struct hp_spread *spread)
{
    return (double)spread->max_ns - spread->mean_ns;
}

#endif
