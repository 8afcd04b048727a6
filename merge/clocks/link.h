/* Fits the offset between two hosts' clocks: the other's reading less this one's.
 *
 * A message cannot arrive before it is sent, so each one bounds the offset from one side at one
 * time, and a ping-pong is two messages. The fit is the line through the middle of all bounds. A
 * slow exchange gives bounds that the others already imply, so it has no say. */
#ifndef HP_MERGE_CLOCKS_LINK_H
#define HP_MERGE_CLOCKS_LINK_H

#include "merge/run/clock_map.h"

/* The two assumptions behind every error bound: clocks differ in rate by no more than the first,
 * and between measurements the rate strays from what they show by no more than the second. */
#define HP_MAX_DRIFT 1e-3
#define HP_MAX_WANDER 2e-6

/* Times are nanoseconds on this host's clock. */
struct hp_bound {
    int64_t time, offset;
    bool is_upper;
};

struct hp_link_problem {
    const struct hp_bound *bounds;
    size_t bound_count;
    int64_t begin, end; /* the span that the error must hold for */
    /* What to believe as far as the bounds leave it open. */
    int64_t prior_offset; /* at `begin` */
    double prior_drift;
};

struct hp_link_fit {
    struct hp_breakpoint *knots; /* from this clock to the other; the caller frees them */
    size_t knot_count;
    double drift;       /* the offset's mean slope */
    double drift_error; /* NaN unless the bounds limit it */
    double error_ns;    /* infinite unless there are bounds on both sides */
};

/* False, with nothing to free, if the bounds contradict each other. */
bool hp_link_solve(const struct hp_link_problem *problem, struct hp_link_fit *fit);

#endif
