#include "analysis/export/slices.h"

#include <stdlib.h>

struct region_visit {
    struct hp_export *export;
    const struct hp_rank_row *rank;
    void (*visit)(void *context, const struct hp_region_slice *region);
    void *context;
};

static struct hp_slice slice_of(const struct hp_export *export, uint32_t node, int64_t begin_ns,
                                int64_t end_ns)
{
    return (struct hp_slice){.begin_ns = hp_export_cut(export, begin_ns),
                             .end_ns = hp_export_cut(export, end_ns),
                             .function = export->run->nodes.items[node].function,
                             .began_earlier = begin_ns < export->interval.from_ns};
}

static void cut_region(void *context, const struct hp_region *region)
{
    const struct region_visit *state = context;
    /* A rank that was killed was still in the region.
     * Otherwise the missing end could be anywhere. */
    bool cut_short = state->rank->ending != HP_ENDING_EXIT && !state->rank->events_lost &&
                     !state->rank->profile_since;
    bool no_end = region->shape == HP_REGION_NO_END && !cut_short;
    bool no_beginning = region->shape == HP_REGION_NO_BEGINNING;
    int64_t begin_ns = no_beginning ? region->end_ns : region->begin_ns;
    int64_t end_ns = no_end ? region->begin_ns : region->end_ns;
    if (!hp_interval_overlaps(state->export->interval, begin_ns, end_ns))
        return;
    struct hp_region_slice cut = {.slice = slice_of(state->export, region->node, begin_ns, end_ns),
                                  .region = *region,
                                  .untimed = no_end || no_beginning};
    cut.slice.row = hp_key_of(region->thread, !region->nested);
    cut.slice.nests = region->nested;
    state->visit(state->context, &cut);
}

void hp_region_slices_visit(struct hp_export *export, const struct hp_rank_trace *rank,
                            void (*visit)(void *context, const struct hp_region_slice *region),
                            void *context)
{
    hp_regions_visit(rank, export->interval, cut_region,
                     &(struct region_visit){
                         .export = export, .rank = rank->row, .visit = visit, .context = context});
}

static int by_ticks(const void *left, const void *right)
{
    const struct hp_export_launch *a = left, *b = right;
    return a->ticks != b->ticks ? HP_COMPARE(a->ticks, b->ticks) : HP_COMPARE(a->id, b->id);
}

uint64_t hp_export_launches_add(struct hp_export_launches *launches, uint32_t thread,
                                const struct hp_export_call *call)
{
    if (launches->export->run->functions.items[call->function].kind != HP_FRAME_CUDA)
        return 0;
    if (!launches->calls)
        launches->calls =
            hp_sorter_create(launches->export->destination, sizeof(struct hp_export_launch),
                             HP_SORTER_BYTES, by_ticks);
    launches->count++;
    hp_sorter_add(launches->calls, &(struct hp_export_launch){.ticks = call->event->begin_ticks,
                                                              .id = launches->count,
                                                              .begin_ns = call->begin_ns,
                                                              .end_ns = call->end_ns,
                                                              .thread = thread});
    return launches->count;
}

static struct hp_export_launch find_launch(struct hp_sorter *calls, uint64_t ticks)
{
    const struct hp_export_launch *call = NULL;
    while (calls && (call = hp_sorter_peek(calls)) && call->ticks < ticks)
        hp_sorter_drop(calls);
    return call && call->ticks == ticks ? *call : (struct hp_export_launch){0};
}

static int by_launch(const void *left, const void *right)
{
    const struct hp_gpu_event *a = left, *b = right;
    if (a->row.launched != b->row.launched)
        return HP_COMPARE(a->row.launched, b->row.launched);
    return HP_COMPARE(a->begin_ns, b->begin_ns);
}

enum gpu_row_group {
    STREAM,
    UNIFIED_MEMORY,
    ALLOCATIONS,
    WAITS,
    GPU_ROW_GROUPS
};

static enum gpu_row_group group_of(const struct hp_gpu_row *row)
{
    if (row->kind == HP_GPU_MIGRATION || row->kind == HP_GPU_FAULT)
        return UNIFIED_MEMORY;
    if (row->kind == HP_GPU_ALLOCATE || row->kind == HP_GPU_FREE)
        return ALLOCATIONS;
    return row->kind == HP_GPU_SYNC ? WAITS : STREAM;
}

char *hp_gpu_row_name(const struct hp_gpu_slice *work)
{
    static const char *const names[] = {
        [UNIFIED_MEMORY] = "unified memory", [ALLOCATIONS] = "allocations", [WAITS] = "waits"};
    const struct hp_gpu_row *row = &work->item.row;
    char *gpu = work->gpu == HP_NONE ? hp_strdup("GPU") : hp_format("GPU %u", work->gpu);
    char *name = group_of(row) == STREAM ? hp_format("%s stream %u", gpu, row->stream)
                                         : hp_format("%s %s", gpu, names[group_of(row)]);
    free(gpu);
    return name;
}

void hp_gpu_slices_visit(struct hp_export_launches *launches, const struct hp_rank_row *rank,
                         void (*visit)(void *context, const struct hp_gpu_slice *work),
                         void *context)
{
    struct hp_export *export = launches->export;
    struct hp_sorter *sorter = hp_sorter_create(export->destination, sizeof(struct hp_gpu_event),
                                                HP_SORTER_BYTES, by_launch);
    struct hp_gpu_cursor cursor;
    hp_gpu_cursor_init(&cursor, &export->reader, export->interval);
    hp_gpu_cursor_add_rank(&cursor, rank);
    for (const struct hp_gpu_event *event;
         !hp_export_failed(export) && (event = hp_gpu_next(&cursor));)
        if (event->is_timed)
            hp_sorter_add(sorter, event);
    export->untimed += cursor.untimed;
    if (cursor.damaged_chunks)
        hp_rank_set_add(&export->damaged, rank->rank, rank->rank);
    hp_gpu_cursor_deinit(&cursor);

    for (const struct hp_gpu_event *item; (item = hp_sorter_peek(sorter)); hp_sorter_drop(sorter)) {
        uint32_t gpu = item->device == HP_NONE
                           ? HP_NONE
                           : export->run->activity.devices.items[item->device].gpu;
        struct hp_gpu_slice work = {.slice =
                                        slice_of(export, item->node, item->begin_ns, item->end_ns),
                                    .item = *item,
                                    .gpu = gpu,
                                    .launch = find_launch(launches->calls, item->row.launched)};
        enum gpu_row_group group = group_of(&item->row);
        work.slice.row = hp_key_of(item->row.device * GPU_ROW_GROUPS + group,
                                   group == STREAM ? item->row.stream : 0);
        visit(context, &work);
    }
    hp_sorter_destroy(sorter);
    hp_sorter_destroy(launches->calls);
    launches->calls = NULL;
}
