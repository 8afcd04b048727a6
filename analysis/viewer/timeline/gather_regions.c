/* Regions and marks, on the threads that began them. */
#include "analysis/viewer/timeline/gather.h"
#include "merge/trace/regions.h"

struct walk {
    struct hp_scene *scene;
    uint32_t rank;
};

static const char *const facts[] = {
    [HP_REGION_MARK] = "{\"mark\":true}",
    [HP_REGION_NO_BEGINNING] = "{\"no_beginning\":true}",
    [HP_REGION_NO_END] = "{\"unfinished\":true}",
};

static uint32_t depth_of(const struct hp_run *run, uint32_t node)
{
    uint32_t depth = 0;
    while ((node = run->nodes.items[node].parent) != HP_NONE)
        depth++;
    return depth;
}

static void take(void *context, const struct hp_region *region)
{
    const struct walk *walk = context;
    const struct hp_run *run = walk->scene->run;
    struct hp_shelf *shelf = &walk->scene->shelf;
    uint32_t thread = (uint32_t)(run->ranks.items[walk->rank].threads.first + region->thread);
    struct hp_track_key key = hp_track_key_of(HP_TRACK_REGIONS, walk->rank, thread);
    key.depth = depth_of(run, region->node);
    struct hp_piece piece = hp_piece_of(region->begin_ns, region->end_ns, region->node);
    if (region->shape != HP_REGION_WHOLE)
        piece.facts = hp_shelf_text(shelf, facts[region->shape]);
    if (region->bytes)
        piece.value = (double)region->bytes;
    hp_shelf_stack(shelf, key, piece);
}

void hp_gather_regions(struct hp_scene *scene, enum hp_gathering how)
{
    (void)how;
    for (uint32_t i = 0; i < scene->run->ranks.count; i++) {
        const struct hp_rank_row *rank = &scene->run->ranks.items[i];
        if (!hp_rank_has_frames(scene->run, rank, HP_FRAME_REGION))
            continue;
        struct hp_rank_trace events;
        hp_rank_trace_init(&events, &scene->trace_reader, i);
        hp_regions_visit(&events, HP_WHOLE_RUN, take, &(struct walk){scene, i});
        hp_rank_trace_deinit(&events);
        hp_shelf_flush(&scene->shelf);
    }
}
