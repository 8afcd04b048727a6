/* Adds up one rank's GPU events. */
#include "merge/gpu/allocations.h"
#include "merge/symbols/cuda.h"

#include <string.h>

struct adder {
    struct hp_rank_survey *survey;
    struct hp_map index;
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

static struct hp_work_row *work_of(struct adder *adder, uint32_t node, uint32_t kind,
                                   uint32_t direction, uint32_t flags)
{
    struct hp_rank_survey *survey = adder->survey;
    uint64_t *known = hp_map_at(&adder->index, hp_key_of(node, flags << 8 | kind << 4 | direction));
    if (!*known) {
        struct hp_work_row *work = HP_PUSH(survey->found.gpu_work);
        *work = (struct hp_work_row){.rank = survey->rank->rank,
                                     .node = node,
                                     .library = HP_NONE,
                                     .kind = kind,
                                     .direction = direction,
                                     .flags = flags};
        if (node != HP_NONE)
            classify(survey->run, work);
        *known = survey->found.gpu_work.count;
    }
    return &survey->found.gpu_work.items[*known - 1];
}

static void add_lost(struct adder *adder, uint64_t count, uint32_t flags)
{
    work_of(adder, HP_NONE, HP_GPU_LOST, 0, flags & HP_GPU_CUT_OFF)->time.count += count;
    adder->survey->partial = adder->allocations.incomplete = true;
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
static void add_delay(const struct hp_rank_survey *survey, struct hp_work_row *work,
                      const struct hp_gpu_row *row)
{
    if (!row->launched || row->launched > row->begin || row->flags & HP_GPU_SHIFTED)
        return;
    int64_t ns = hp_survey_ns(survey, row->launched, row->begin - row->launched);
    work->delayed++;
    hp_ns_add(&work->delay_ns, ns);
    work->max_delay_ns = HP_MAX(work->max_delay_ns, ns);
}

/* Work launched inside a region belongs to it wholly, however late it runs. */
static struct hp_tally measure(const struct hp_rank_survey *survey, const struct hp_gpu_row *row)
{
    struct hp_time_filter span = {survey->window.from, survey->window.to, NULL};
    if (!hp_survey_launched_inside(survey, row))
        return (struct hp_tally){0};
    if (!(row->flags & HP_GPU_UNTIMED))
        return hp_survey_tally(survey, span, row->begin, row->end);
    bool whole_run = !span.from && span.to == HP_NEVER;
    return (struct hp_tally){.count = row->launched ? hp_time_filter_contains(span, row->launched)
                                                    : whole_run};
}

static void take_work(struct adder *adder, const struct hp_gpu_event *event)
{
    const struct hp_gpu_row *row = &event->row;
    bool busy = hp_gpu_kind_is_busy(row->kind);
    struct hp_tally time = measure(adder->survey, row);
    if (!time.count && !time.ns)
        return;
    adder->survey->partial |= busy && row->flags & HP_GPU_UNTIMED;
    struct hp_work_row *work =
        work_of(adder, event->node, row->kind, row->direction,
                row->flags & (HP_GPU_MEMORY_FLAGS | HP_GPU_ASYNC | HP_GPU_DISTURBED));
    if (row->kind == HP_GPU_KERNEL)
        add_shape(work, row, time.whole_ns);
    if (time.timed)
        add_delay(adder->survey, work, row);
    hp_tally_add(&work->time, &time);
    work->bytes += time.count * row->bytes;
    work->timed_bytes += time.timed * row->bytes;
    work->shifted += time.count && row->flags & HP_GPU_SHIFTED;
    work->tiny += time.timed && !row->graph && time.whole_ns < HP_TINY_KERNEL_NS;
    if (busy && event->region != HP_NONE) {
        struct hp_timing_row *region = hp_survey_timing(adder->survey, event->region);
        region->gpu_count += time.count;
        hp_ns_add(&region->gpu_ns, time.ns);
    }
}

static void take_total(struct adder *adder, const struct hp_total_row *total)
{
    struct hp_rank_survey *survey = adder->survey;
    const struct hp_signature *signature = &total->signature;
    if (signature->op == HP_GPU_LOST) {
        add_lost(adder, signature->sent, 0);
        return;
    }
    uint32_t node = hp_run_node_of(survey->run, survey->rank, signature->path, HP_FRAME_GPU);
    if (node == HP_NONE || signature->op == HP_GPU_PADDING || signature->op >= HP_GPU_KINDS)
        return;
    survey->partial |= survey->window.to > survey->rank->profile_since;
    if (signature->op == HP_GPU_ALLOCATE || signature->op == HP_GPU_FREE) {
        hp_allocations_take_total(&adder->allocations, total, node);
    } else if (hp_survey_holds_totals(survey)) {
        struct hp_work_row *work = work_of(adder, node, signature->op, 0, HP_WORK_SUMMED);
        struct hp_tally time = hp_survey_total(survey, total);
        hp_tally_add(&work->time, &time);
        work->bytes += signature->sent;
        work->timed_bytes += time.timed ? signature->sent : 0;
    }
}

void hp_survey_work(struct hp_rank_survey *survey)
{
    struct adder adder = {.survey = survey, .allocations.survey = survey};
    struct hp_trace_reader reader;
    struct hp_gpu_cursor stream;
    hp_trace_reader_init(&reader, survey->job->trace);
    hp_gpu_cursor_init(&stream, &reader, HP_WHOLE_RUN);
    hp_gpu_cursor_add_rank(&stream, survey->rank);
    while (hp_gpu_next(&stream)) {
        struct hp_gpu_event event = stream.event;
        if (event.row.kind == HP_GPU_LOST)
            add_lost(&adder, event.row.bytes, event.row.flags);
        else if (event.row.kind == HP_GPU_ALLOCATE || event.row.kind == HP_GPU_FREE)
            hp_allocations_take(&adder.allocations, &event);
        else
            take_work(&adder, &event);
    }
    survey->damaged = stream.damaged_chunks > 0;
    survey->partial |= survey->damaged || survey->rank->damaged;
    hp_gpu_cursor_deinit(&stream);
    hp_trace_reader_deinit(&reader);
    for (size_t i = 0; i < survey->rank->totals.count; i++) {
        const struct hp_total_row *total =
            &survey->run->totals.items[survey->rank->totals.first + i];
        if (total->signature.kind == HP_EVENT_GPU)
            take_total(&adder, total);
    }
    hp_allocations_finish(&adder.allocations);
    hp_map_deinit(&adder.index);
}
