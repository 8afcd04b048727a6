/* Finds a loop whose only calls are those of its inner loop:
 *
 *     for (step = 0; step < 60; step++) {
 *         for (side = 0; side < 6; side++)
 *             MPI_Sendrecv(...);
 *         update();
 *     }
 *
 * The order of calls shows one loop of 360 turns. But five of six turns have next to no work, and
 * the others have nearly all of it. Each of those ends a step. */
#ifndef HP_MERGE_STEPS_EMPTY_TURNS_H
#define HP_MERGE_STEPS_EMPTY_TURNS_H

#include "merge/steps/flow_graph.h"

struct hp_working_turns {
    uint64_t count;
    uint32_t min_work_bits; /* each has 2 to this power of ticks of work, or more */
};

/* Of a loop with that header and number of turns. All zeros if every turn is a step. */
struct hp_working_turns hp_working_turns_find(const struct hp_flow_graph *graph, uint32_t header,
                                              uint64_t turns);

#endif
