/* Uneven work among each rank's OpenMP threads. */
#ifndef HP_ANALYSIS_SYSTEM_TEAMS_H
#define HP_ANALYSIS_SYSTEM_TEAMS_H

#include "analysis/profile/sums.h"
#include "merge/query/query.h"

/* What equal work for the threads would save. */
struct hp_teams {
    struct hp_sums by_rank;
    uint32_t worst_region; /* a node, or HP_NONE */
};

/* Finds nothing in a span of time, to which the regions' sums cannot be cut. The caller
 * deinitialises `by_rank`. */
struct hp_teams hp_teams_of(const struct hp_query *query);

#endif
