/* Where threads get their lanes and rings. These may change errno. */
#ifndef HP_PROBE_LANE_POOL_H
#define HP_PROBE_LANE_POOL_H

#include "runtime/probe/pages.h"
#include "runtime/probe/probe.h"

/* A lane that an ended thread has left, or a new one. NULL if there is no memory for it. */
struct hp_lane *hp_lane_take(enum hp_need need);
void hp_lane_give_back(struct hp_lane *lane);

/* Moves the lane's ring to a large buffer, from its head on. False if it has one already or
 * cannot get one. Safe in a signal handler. */
bool hp_lane_enlarge(struct hp_lane *lane);

/* In a forked child, where the rings are the parent's. */
void hp_lane_forget_all(void);

#endif
