/* Where an OpenMP parallel region was begun: the stack under which its workers' stacks hang. */
#ifndef HP_PROBE_PARALLEL_ORIGIN_H
#define HP_PROBE_PARALLEL_ORIGIN_H

#include "runtime/probe/api.h"
#include "runtime/probe/probe.h"

/* Never changes and is never freed, so any thread may read it, also in a signal handler. */
struct hp_parallel_origin {
    uint64_t hash;
    uint64_t body; /* the frame of the function that the team runs, or 0 if it is unknown */
    uint32_t number, frame_count;
    bool truncated;
    uint64_t frames[]; /* of the callers, innermost first */
};

/* The origin with these callers. Once there are too many, it is one without any. */
const struct hp_parallel_origin *hp_parallel_origin_intern(const struct hp_captured_stack *callers,
                                                           uint64_t body);

/* Adds the origin's callers to the outer end of `stack`. */
void hp_parallel_origin_append(const struct hp_parallel_origin *origin,
                               struct hp_captured_stack *stack);

/* For the path cache: a site whose path is the region's body and callers, whatever the stack. */
static inline struct hp_call_site hp_parallel_origin_site(const struct hp_parallel_origin *origin)
{
    return (struct hp_call_site){origin, NULL};
}

#endif
