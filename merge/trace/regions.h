/* One rank's regions and marks within a span, with their beginnings and ends paired up.
 *
 * A region that is open throughout a span has no event in it, so all of the rank's blocks are read,
 * whatever the span; but none if the rank has no regions. Only open regions are held. */
#ifndef HP_MERGE_TRACE_REGIONS_H
#define HP_MERGE_TRACE_REGIONS_H

#include "merge/gpu/regions.h"
#include "merge/trace/events.h"

struct hp_timed_region {
    int64_t begin_ns, end_ns;
    uint64_t bytes; /* of an NCCL call */
    uint32_t node;
    uint32_t thread, end_thread;
    enum hp_region_shape shape;
    bool nested; /* pushed and popped, and not a range that may overlap others or change threads */
};

/* Visits them in the order of their ends, and those without an end last. */
void hp_rank_regions_walk(const struct hp_rank_events *events,
                          void (*visit)(void *context, const struct hp_timed_region *region),
                          void *context);

#endif
