#include "merge/trace/regions.h"

#include "merge/gpu/stream.h"

struct filter {
    const struct hp_rank_events *events;
    void (*visit)(void *context, const struct hp_timed_region *region);
    void *context;
};

static void pass_on(void *context, const struct hp_region *region)
{
    const struct filter *filter = context;
    const struct hp_rank_events *events = filter->events;
    struct hp_timed_region timed = {
        .begin_ns = (int64_t)hp_run_instant(events->run, events->rank, region->begin),
        .end_ns = (int64_t)hp_run_instant(events->run, events->rank, region->end),
        .bytes = region->bytes,
        .node = region->node,
        .thread = region->thread,
        .end_thread = region->end_thread,
        .shape = region->shape,
        .nested = region->nested};
    if (hp_interval_overlaps(events->span, timed.begin_ns, timed.end_ns))
        filter->visit(filter->context, &timed);
}

void hp_rank_regions_walk(const struct hp_rank_events *events,
                          void (*visit)(void *context, const struct hp_timed_region *region),
                          void *context)
{
    hp_regions_walk(events->blocks, events->rank, pass_on,
                    &(struct filter){events, visit, context});
}
