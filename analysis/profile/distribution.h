/* How one time is distributed over the chosen ranks. */
#ifndef HP_ANALYSIS_PROFILE_DISTRIBUTION_H
#define HP_ANALYSIS_PROFILE_DISTRIBUTION_H

#include "analysis/profile/order.h"
#include "merge/query/query.h"

#include <math.h>

struct hp_distribution {
    int64_t min_ns, max_ns;
    double mean_ns;
    size_t min_index, max_index; /* into the query's ranks; the first of equals */
    /* The ranks above the clearest gap in the times. Empty if all are equal. */
    struct hp_rank_set slow;
    double extra_ns; /* their mean less that of the other ranks */
};

/* `times` holds indices into the query's ranks, ascending, with a time as the weight. A rank
 * that is not there counts 0, at no cost. Reorders `times`. */
void hp_distribution_init(struct hp_distribution *distribution, const struct hp_query *query,
                          struct hp_order *times);
void hp_distribution_deinit(struct hp_distribution *distribution);

/* Maximum less mean: what the slowest rank would save if all ranks took equally long. */
static inline double hp_distribution_excess(const struct hp_distribution *distribution)
{
    return (double)distribution->max_ns - distribution->mean_ns;
}

static inline double hp_max_over_mean(const struct hp_distribution *distribution)
{
    return distribution->mean_ns > 0 ? (double)distribution->max_ns / distribution->mean_ns : NAN;
}

#endif
