/* Follows who waits for whom in an unfinished run, to where the waiting ends: at ranks that wait
 * for no one, or in a cycle from which no wait leads out. */
#ifndef HP_ANALYSIS_DIAGNOSIS_WAIT_FOR_GRAPH_H
#define HP_ANALYSIS_DIAGNOSIS_WAIT_FOR_GRAPH_H

#include "analysis/diagnosis/last_state.h"

struct hp_holdup {
    struct hp_rank_set awaited;    /* waited for, and waiting for no known rank */
    struct hp_rank_set waiting;    /* those that wait for them, directly or through others */
    struct hp_rank_set deadlocked; /* the members of all such cycles */
    HP_ARRAY(int32_t) cycle;       /* one of them: each rank waits for the next */
    int64_t cycle_ns;              /* the shortest of its members' waits, or HP_UNKNOWN */
};

void hp_holdup_init(struct hp_holdup *holdup, const struct hp_stops *stops,
                    const struct hp_query *query);
void hp_holdup_deinit(struct hp_holdup *holdup);

#endif
