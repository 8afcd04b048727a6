/* Chooses for each host the one that its clock is fitted against. */
#ifndef HP_MERGE_CLOCKS_TREE_H
#define HP_MERGE_CLOCKS_TREE_H

#include "merge/clocks/readings.h"

/* Fills `parents` by host, and `order` with the hosts so that parents come first. Host 0 is the
 * root. Ping-pongs are preferred, then matched messages both ways, then one way; a host with none
 * of these hangs from the root. */
void hp_clock_tree_build(const struct hp_run *run, const struct hp_readings *readings,
                         uint32_t *parents, uint32_t *order);

/* HP_NONE for a rank that was not recorded. */
static inline uint32_t hp_run_host_of(const struct hp_run *run, int32_t rank)
{
    uint32_t index = hp_run_find_rank(run, rank);
    return index == HP_NONE ? HP_NONE : run->ranks.items[index].host;
}

#endif
