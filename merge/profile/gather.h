/* Moves the ranks' costs between the processes of hprof-merge-mpi. */
#ifndef HP_MERGE_PROFILE_GATHER_H
#define HP_MERGE_PROFILE_GATHER_H

#include "merge/profile/costs.h"

/* Collective. Every process gets each rank's plain values, and the leader also the entries that
 * hp_costs_store needs. */
void hp_costs_gather(struct hp_rank_costs *costs, size_t count);

#endif
