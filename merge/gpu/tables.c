#include "merge/gpu/tables.h"

#include "merge/gpu/thread_names.h"
#include "merge/query/window.h"

#include <stdlib.h>
#include <string.h>

const struct hp_field hp_devices_fields[] = {
    HP_FIELD(hp_run_device_row, memory_bytes, HP_U64),
    HP_FIELD(hp_run_device_row, rank, HP_I32),
    HP_FIELD(hp_run_device_row, number, HP_U32),
    HP_FIELD(hp_run_device_row, gpu, HP_U32),
    HP_FIELD(hp_run_device_row, name, HP_U32),
    HP_FIELD(hp_run_device_row, uuid, HP_U32),
    HP_FIELD(hp_run_device_row, multiprocessors, HP_U32),
    HP_FIELD(hp_run_device_row, capability_major, HP_U32),
    HP_FIELD(hp_run_device_row, capability_minor, HP_U32),
    {0},
};

const struct hp_field hp_gpu_chunks_fields[] = {
    HP_FIELD(hp_gpu_chunk_row, begin, HP_U64),
    HP_FIELD(hp_gpu_chunk_row, end, HP_U64),
    HP_FIELD(hp_gpu_chunk_row, rank, HP_I32),
    HP_FIELD(hp_gpu_chunk_row, count, HP_U32),
    {0},
};

const struct hp_field hp_gpus_fields[] = {
    HP_FIELD(hp_gpu_use_row, kernel_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, communication_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, copy_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, idle_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, long_gaps_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, longest_gap_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, longest_gap_at_ns, HP_I64),
    HP_FIELD(hp_gpu_use_row, gaps, HP_U64),
    HP_FIELD(hp_gpu_use_row, device, HP_U32),
    HP_FIELD(hp_gpu_use_row, partial, HP_U32),
    {0},
};

const struct hp_field hp_gpu_work_fields[] = {
    HP_FIELD_AS("count", hp_work_row, time.count, HP_U64),
    HP_FIELD_AS("timed", hp_work_row, time.timed, HP_U64),
    HP_FIELD_AS("summed", hp_work_row, time.summed, HP_U64),
    HP_FIELD_AS("ns", hp_work_row, time.ns, HP_I64),
    HP_FIELD_AS("whole_ns", hp_work_row, time.whole_ns, HP_I64),
    HP_FIELD_AS("min_ns", hp_work_row, time.min_ns, HP_I64),
    HP_FIELD_AS("max_ns", hp_work_row, time.max_ns, HP_I64),
    HP_FIELD(hp_work_row, bytes, HP_U64),
    HP_FIELD(hp_work_row, timed_bytes, HP_U64),
    HP_FIELD(hp_work_row, shifted, HP_U64),
    HP_FIELD(hp_work_row, tiny, HP_U64),
    HP_FIELD(hp_work_row, delayed, HP_U64),
    HP_FIELD(hp_work_row, delay_ns, HP_I64),
    HP_FIELD(hp_work_row, max_delay_ns, HP_I64),
    HP_FIELD(hp_work_row, rank, HP_I32),
    HP_FIELD(hp_work_row, node, HP_U32),
    HP_FIELD(hp_work_row, library, HP_U32),
    HP_FIELD(hp_work_row, kind, HP_U32),
    HP_FIELD(hp_work_row, direction, HP_U32),
    HP_FIELD(hp_work_row, flags, HP_U32),
    HP_FIELD_AS("grid", hp_work_row, shape.grid, HP_U32),
    HP_FIELD_AS("block", hp_work_row, shape.block, HP_U32),
    HP_FIELD_AS("static_shared_bytes", hp_work_row, shape.static_shared_bytes, HP_U32),
    HP_FIELD_AS("dynamic_shared_bytes", hp_work_row, shape.dynamic_shared_bytes, HP_U32),
    HP_FIELD_AS("local_bytes_per_thread", hp_work_row, shape.local_bytes_per_thread, HP_U32),
    HP_FIELD_AS("registers", hp_work_row, shape.registers, HP_U32),
    {0},
};

const struct hp_field hp_timings_fields[] = {
    HP_FIELD_AS("count", hp_timing_row, time.count, HP_U64),
    HP_FIELD_AS("timed", hp_timing_row, time.timed, HP_U64),
    HP_FIELD_AS("summed", hp_timing_row, time.summed, HP_U64),
    HP_FIELD_AS("ns", hp_timing_row, time.ns, HP_I64),
    HP_FIELD_AS("whole_ns", hp_timing_row, time.whole_ns, HP_I64),
    HP_FIELD_AS("min_ns", hp_timing_row, time.min_ns, HP_I64),
    HP_FIELD_AS("max_ns", hp_timing_row, time.max_ns, HP_I64),
    HP_FIELD(hp_timing_row, marks, HP_U64),
    HP_FIELD(hp_timing_row, bytes, HP_U64),
    HP_FIELD(hp_timing_row, gpu_count, HP_U64),
    HP_FIELD(hp_timing_row, gpu_ns, HP_I64),
    HP_FIELD(hp_timing_row, rank, HP_I32),
    HP_FIELD(hp_timing_row, node, HP_U32),
    {0},
};

const struct hp_field hp_gpu_memory_fields[] = {
    HP_FIELD(hp_memory_row, allocations, HP_U64),
    HP_FIELD(hp_memory_row, frees, HP_U64),
    HP_FIELD(hp_memory_row, bytes, HP_U64),
    HP_FIELD(hp_memory_row, peak_bytes, HP_U64),
    HP_FIELD(hp_memory_row, peak_page_bytes, HP_U64),
    HP_FIELD(hp_memory_row, leaks, HP_U64),
    HP_FIELD(hp_memory_row, leaked_bytes, HP_U64),
    HP_FIELD(hp_memory_row, rank, HP_I32),
    HP_FIELD(hp_memory_row, node, HP_U32),
    HP_FIELD(hp_memory_row, gpu, HP_U32),
    HP_FIELD(hp_memory_row, flags, HP_U32),
    HP_FIELD(hp_memory_row, has_peak, HP_U32),
    HP_FIELD(hp_memory_row, has_leaks, HP_U32),
    {0},
};

const struct hp_field hp_gpu_idle_fields[] = {
    HP_FIELD(hp_idle_row, ns, HP_I64),
    HP_FIELD(hp_idle_row, rank, HP_I32),
    HP_FIELD(hp_idle_row, gpu, HP_U32),
    HP_FIELD(hp_idle_row, node, HP_U32),
    {0},
};

const struct hp_field hp_lanes_fields[] = {
    HP_FIELD(hp_lane_row, begin_ns, HP_I64), HP_FIELD(hp_lane_row, end_ns, HP_I64),
    HP_FIELD(hp_lane_row, ns, HP_I64),       HP_FIELD(hp_lane_row, rank, HP_I32),
    HP_FIELD(hp_lane_row, gpu, HP_U32),      {0},
};

const struct hp_field hp_thread_names_fields[] = {
    HP_FIELD(hp_thread_name_row, rank, HP_I32),
    HP_FIELD(hp_thread_name_row, thread, HP_U32),
    HP_FIELD(hp_thread_name_row, name, HP_U32),
    {0},
};

static bool is_rank(const struct hp_run *run, int32_t rank)
{
    return hp_run_find_rank(run, rank) != HP_NONE;
}

static bool is_row_or_none(uint32_t number, size_t rows)
{
    return number == HP_NONE || number < rows;
}

static bool is_duration(int64_t ns)
{
    return ns >= 0 && ns <= HP_TIME_LIMIT;
}

static bool is_tally(const struct hp_tally *time)
{
    return time->summed <= time->timed && time->timed <= time->count && time->ns >= 0 &&
           time->whole_ns >= 0 && time->min_ns >= 0 && time->max_ns >= 0;
}

static bool check_devices(const struct hp_run *run, const struct hp_activity *all)
{
    for (size_t i = 0; i < all->devices.count; i++) {
        const struct hp_run_device_row *row = &all->devices.items[i];
        if (!is_rank(run, row->rank) || row->gpu >= all->gpus.count ||
            HP_MAX(row->name, row->uuid) >= run->strings.count || (i && row[-1].rank > row->rank))
            return false;
    }
    for (size_t i = 0; i < all->gpus.count; i++) {
        const struct hp_gpu_use_row *row = &all->gpus.items[i];
        if (row->device >= all->devices.count || all->devices.items[row->device].gpu != i ||
            !is_duration(row->kernel_ns) || !is_duration(row->communication_ns) ||
            !is_duration(row->copy_ns) || !is_duration(row->idle_ns) ||
            !is_duration(row->long_gaps_ns) || !is_duration(row->longest_gap_ns))
            return false;
    }
    for (size_t i = 0; i < all->gpu_chunks.count; i++) {
        const struct hp_gpu_chunk_row *row = &all->gpu_chunks.items[i];
        if (!is_rank(run, row->rank) || row->begin > row->end || row->end > (uint64_t)HP_TIME_LIMIT)
            return false;
    }
    return true;
}

static bool check_sums(const struct hp_run *run, const struct hp_activity *all)
{
    for (size_t i = 0; i < all->gpu_work.count; i++) {
        const struct hp_work_row *row = &all->gpu_work.items[i];
        if (!is_rank(run, row->rank) || row->kind >= HP_GPU_KINDS || !is_tally(&row->time) ||
            (row->kind != HP_GPU_LOST && row->node >= run->nodes.count) || row->delay_ns < 0 ||
            row->direction >= HP_GPU_DIRECTIONS || (i && row[-1].rank > row->rank) ||
            !is_row_or_none(row->library, run->functions.count))
            return false;
    }
    for (size_t i = 0; i < all->timings.count; i++) {
        const struct hp_timing_row *row = &all->timings.items[i];
        if (!is_rank(run, row->rank) || row->node >= run->nodes.count || !is_tally(&row->time) ||
            row->gpu_ns < 0)
            return false;
    }
    for (size_t i = 0; i < all->gpu_memory.count; i++) {
        const struct hp_memory_row *row = &all->gpu_memory.items[i];
        if (!is_rank(run, row->rank) || !is_row_or_none(row->node, run->nodes.count) ||
            !is_row_or_none(row->gpu, all->gpus.count))
            return false;
    }
    for (size_t i = 0; i < all->gpu_idle.count; i++) {
        const struct hp_idle_row *row = &all->gpu_idle.items[i];
        if (!is_rank(run, row->rank) || row->node >= run->nodes.count ||
            row->gpu >= all->gpus.count || !is_duration(row->ns))
            return false;
    }
    return true;
}

static bool check_lane(const struct hp_run *run, const struct hp_lane_row *lane)
{
    int64_t sum = 0;
    for (size_t i = 0; i < HP_COUNT_OF(lane->ns); i++) {
        if (lane->ns[i] < 0)
            return false;
        hp_ns_add(&sum, lane->ns[i]);
    }
    return sum < INT64_MAX && is_duration(lane->begin_ns) && is_duration(lane->end_ns) &&
           (lane->gpu == HP_NONE ? is_rank(run, lane->rank) : lane->gpu < run->activity.gpus.count);
}

bool hp_activity_is_valid(const struct hp_run *run)
{
    for (size_t i = 0; i < run->activity.lanes.count; i++)
        if (!check_lane(run, &run->activity.lanes.items[i]) ||
            (i && run->activity.lanes.items[i - 1].gpu != HP_NONE &&
             run->activity.lanes.items[i].gpu == HP_NONE))
            return false;
    return check_devices(run, &run->activity) && check_sums(run, &run->activity) &&
           hp_thread_names_are_valid(run);
}

#define KEEP_CHOSEN(array, selection)                                                              \
    do {                                                                                           \
        size_t kept = 0;                                                                           \
        for (size_t i = 0; i < (array).count; i++)                                                 \
            if (hp_selection_has(selection, (array).items[i].rank))                                \
                (array).items[kept++] = (array).items[i];                                          \
        (array).count = kept;                                                                      \
    } while (0)

static void select_lanes(struct hp_activity *activity, const struct hp_selection *selection)
{
    bool *used = hp_alloc(activity->gpus.count, sizeof *used);
    for (size_t i = 0; i < activity->devices.count; i++)
        used[activity->devices.items[i].gpu] |=
            hp_selection_has(selection, activity->devices.items[i].rank);
    size_t kept = 0;
    for (size_t i = 0; i < activity->lanes.count; i++) {
        const struct hp_lane_row *lane = &activity->lanes.items[i];
        if (lane->gpu == HP_NONE ? hp_selection_has(selection, lane->rank) : used[lane->gpu])
            memmove(&activity->lanes.items[kept++], lane, sizeof *lane);
    }
    activity->lanes.count = kept;
    free(used);
}

void hp_activity_select(struct hp_activity *activity, const struct hp_selection *selection)
{
    KEEP_CHOSEN(activity->gpu_work, selection);
    KEEP_CHOSEN(activity->timings, selection);
    KEEP_CHOSEN(activity->gpu_memory, selection);
    select_lanes(activity, selection);
}
