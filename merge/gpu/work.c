/* Adds up one rank's GPU events. */
#include "merge/gpu/allocations.h"
#include "merge/symbols/cuda.h"

#include <string.h>

struct work_sums {
    struct hp_gpu_rank_summary *summary;
    struct hp_map index; /* from a node, kind, direction and flags to 1 + their row of work */
    struct hp_allocations allocations;
};

static void classify(const struct hp_run *run, struct hp_work_row *work)
{
    uint32_t parent = run->nodes.items[work->node].parent;
    if (work->kind == HP_GPU_KERNEL && hp_cuda_communicates(run, work->node))
        work->flags |= HP_WORK_COMMUNICATES;
    if (parent != HP_NONE && hp_cuda_is_library(run, run->nodes.items[parent].function))
        work->library = run->nodes.items[parent].function;
}

static struct hp_work_row *work_of(struct work_sums *sums, uint32_t node, uint32_t kind,
                                   uint32_t direction, uint32_t flags)
{
    struct hp_gpu_rank_summary *summary = sums->summary;
    uint64_t *known = hp_map_at(&sums->index, hp_key_of(node, flags << 8 | kind << 4 | direction));
    if (!*known) {
        struct hp_work_row *work = HP_PUSH(summary->work);
        *work = (struct hp_work_row){.rank = summary->rank->rank,
                                     .node = node,
                                     .library = HP_NONE,
                                     .kind = kind,
                                     .direction = direction,
                                     .flags = flags};
        if (node != HP_NONE)
            classify(summary->run, work);
        *known = summary->work.count;
    }
    return &summary->work.items[*known - 1];
}

static void add_lost(struct work_sums *sums, uint64_t count, uint32_t flags)
{
    work_of(sums, HP_NONE, HP_GPU_LOST, 0, flags & HP_GPU_CUT_OFF)->time.count += count;
    sums->summary->partial = sums->allocations.incomplete = true;
}

static void add_shape(struct hp_work_row *work, const struct hp_gpu_row *row, int64_t ns)
{
    struct hp_launch_shape shape = {.static_shared_bytes = row->static_shared_bytes,
                                    .dynamic_shared_bytes = row->dynamic_shared_bytes,
                                    .local_bytes_per_thread = row->local_bytes_per_thread,
                                    .registers = row->registers};
    memcpy(shape.grid, row->grid, sizeof shape.grid);
    memcpy(shape.block, row->block, sizeof shape.block);
    bool first = !work->shape.grid[0];
    if (!first && memcmp(&shape, &work->shape, sizeof shape) != 0)
        work->flags |= HP_WORK_VARIES;
    if (first || ns > work->time.max_ns)
        work->shape = shape;
}

/* A shifted row begins at its launch only because it was put there. */
static void add_delay(const struct hp_gpu_rank_summary *summary, struct hp_work_row *work,
                      const struct hp_gpu_row *row)
{
    if (!row->launched || row->launched > row->begin || row->flags & HP_GPU_SHIFTED)
        return;
    int64_t ns = hp_gpu_duration_ns(summary, row->launched, row->begin - row->launched);
    work->delayed++;
    hp_ns_add(&work->delay_ns, ns);
    work->max_delay_ns = HP_MAX(work->max_delay_ns, ns);
}

/* Work launched inside a region belongs to it wholly, however late it runs. */
static struct hp_durations durations_of(const struct hp_gpu_rank_summary *summary,
                                        const struct hp_gpu_row *row)
{
    struct hp_time_filter interval = {.from = summary->filter.from, .to = summary->filter.to};
    struct hp_time_filter region = {.to = HP_NEVER, .only = summary->filter.only};
    if (!hp_time_filter_contains(region, row->launched ? row->launched : row->begin))
        return (struct hp_durations){0};
    if (!(row->flags & HP_GPU_UNTIMED))
        return hp_gpu_durations_of(summary, interval, row->begin, row->end);
    bool whole_run = !interval.from && interval.to == HP_NEVER;
    return (struct hp_durations){
        .count = row->launched ? hp_time_filter_contains(interval, row->launched) : whole_run};
}

static void add_work(struct work_sums *sums, const struct hp_gpu_event *event)
{
    const struct hp_gpu_row *row = &event->row;
    bool busy = hp_gpu_kind_is_busy(row->kind);
    struct hp_durations time = durations_of(sums->summary, row);
    if (!time.count && !time.ns)
        return;
    sums->summary->partial |= busy && row->flags & HP_GPU_UNTIMED;
    struct hp_work_row *work =
        work_of(sums, event->node, row->kind, row->direction,
                row->flags & (HP_GPU_MEMORY_FLAGS | HP_GPU_ASYNC | HP_GPU_DISTURBED));
    if (row->kind == HP_GPU_KERNEL)
        add_shape(work, row, time.whole_ns);
    if (time.timed)
        add_delay(sums->summary, work, row);
    hp_durations_add(&work->time, &time);
    work->bytes += time.count * row->bytes;
    work->timed_bytes += time.timed * row->bytes;
    work->shifted += time.count && row->flags & HP_GPU_SHIFTED;
    work->tiny += time.timed && !row->graph && time.whole_ns < HP_TINY_KERNEL_NS;
    if (busy && event->region != HP_NONE) {
        struct hp_timing_row *region = hp_gpu_timing_row(sums->summary, event->region);
        region->gpu_count += time.count;
        hp_ns_add(&region->gpu_ns, time.ns);
    }
}

static void add_total(struct work_sums *sums, const struct hp_total_row *total)
{
    struct hp_gpu_rank_summary *summary = sums->summary;
    const struct hp_signature *signature = &total->signature;
    if (signature->op == HP_GPU_LOST) {
        if (summary->scan->is_merge)
            add_lost(sums, signature->sent, 0);
        return;
    }
    uint32_t node = hp_run_node_of(summary->run, summary->rank, signature->path, HP_FRAME_GPU);
    if (node == HP_NONE || signature->op == HP_GPU_PADDING || signature->op >= HP_GPU_KINDS)
        return;
    summary->partial |= summary->filter.to > summary->rank->profile_since;
    if (signature->op == HP_GPU_ALLOCATE || signature->op == HP_GPU_FREE) {
        hp_allocations_add_total(&sums->allocations, total, node);
    } else if (hp_filter_holds_totals(summary->filter, summary->rank)) {
        struct hp_work_row *work = work_of(sums, node, signature->op, 0, HP_WORK_SUMMED);
        struct hp_durations time = hp_gpu_durations_of_total(summary, total);
        hp_durations_add(&work->time, &time);
        work->bytes += signature->sent;
        work->timed_bytes += time.timed ? signature->sent : 0;
    }
}

/* Lost records have no times, so any time filter has those of the whole run. */
static void add_stored_losses(struct work_sums *sums)
{
    const struct hp_activity *activity = &sums->summary->run->activity;
    struct hp_row_range rows = HP_ROWS_OF_RANK(activity->gpu_work, sums->summary->rank->rank);
    for (size_t i = rows.first; i < rows.first + rows.count; i++) {
        const struct hp_work_row *work = &activity->gpu_work.items[i];
        if (work->kind == HP_GPU_LOST)
            add_lost(sums, work->time.count, work->flags);
    }
}

static void add_events(struct work_sums *sums, struct hp_trace_reader *reader)
{
    struct hp_gpu_rank_summary *summary = sums->summary;
    /* The allocations need all of the summary's filter, and a little more. */
    struct hp_time_filter needed = {.from = sums->allocations.from, .to = sums->allocations.to};
    struct hp_gpu_cursor cursor;
    hp_gpu_cursor_init(&cursor, reader, hp_interval_around(summary->run, summary->rank, needed));
    hp_gpu_cursor_add_rank(&cursor, summary->rank);
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));) {
        if (event->row.kind == HP_GPU_ALLOCATE || event->row.kind == HP_GPU_FREE)
            hp_allocations_add_event(&sums->allocations, event);
        else if (event->row.kind != HP_GPU_LOST)
            add_work(sums, event);
        else if (summary->scan->is_merge)
            add_lost(sums, event->row.bytes, event->row.flags);
    }
    summary->damaged = cursor.damaged_chunks > 0;
    hp_gpu_cursor_deinit(&cursor);
}

void hp_gpu_summarise_work(struct hp_gpu_rank_summary *summary, struct hp_trace_reader *reader)
{
    struct work_sums sums = {.summary = summary};
    hp_allocations_init(&sums.allocations, summary);
    if (!summary->scan->is_merge)
        add_stored_losses(&sums);
    add_events(&sums, reader);
    summary->partial |= summary->damaged || summary->rank->damaged;
    for (size_t i = 0; i < summary->rank->totals.count; i++) {
        const struct hp_total_row *total =
            &summary->run->totals.items[summary->rank->totals.first + i];
        if (total->signature.kind == HP_EVENT_GPU)
            add_total(&sums, total);
    }
    hp_allocations_finish(&sums.allocations);
    hp_map_deinit(&sums.index);
}
