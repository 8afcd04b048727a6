/* Regions named "step 1", "step 2" and so on are one place in the program. Those named "level 1"
 * and "level 2" may be two. The difference is that each of the former is visited only once. */
#ifndef HP_MERGE_STEPS_NUMBERED_REGIONS_H
#define HP_MERGE_STEPS_NUMBERED_REGIONS_H

#include "merge/steps/flow_graph.h"

/* Joins the sites of such regions, and those of like regions within them, to the first of each
 * kind. No event may be added afterwards. */
void hp_join_numbered_regions(struct hp_flow_graph *graph);

#endif
