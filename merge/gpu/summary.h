/* What the parts of hp_gpu_analysis share. The scan summarises each rank; then each GPU is
 * summarised from the ranks that use it. */
#ifndef HP_MERGE_GPU_SUMMARY_H
#define HP_MERGE_GPU_SUMMARY_H

#include "merge/trace/gpu_cursor.h"
#include "merge/trace/scan.h"

struct hp_gpu_rank_summary {
    const struct hp_scan *scan;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    uint32_t index; /* of that row */
    struct hp_time_filter filter;
    struct hp_map timing_index; /* from a node to 1 + its row of `timings` */

    HP_ARRAY(struct hp_work_row) work;
    HP_ARRAY(struct hp_timing_row) timings;
    HP_ARRAY(struct hp_memory_row) memory;
    HP_ARRAY(struct hp_allocation_row) long_allocations; /* only in a merge */
    uint32_t launching_thread; /* the one with the most CUDA calls, else the main one; or HP_NONE */
    bool partial;              /* some of its GPU work is lost or has no times */
    bool damaged;              /* some of its GPU chunks cannot be read */
};

struct hp_gpu_summary {
    uint32_t gpu;
    HP_ARRAY(const struct hp_gpu_rank_summary *) users;

    struct hp_gpu_use_row use;
    struct hp_state_timeline_row timeline;
    HP_ARRAY(struct hp_idle_row) idle;
};

/* work.c: sums up the rank's kernels, copies and allocations. */
void hp_gpu_summarise_work(struct hp_gpu_rank_summary *summary, struct hp_trace_reader *reader);

/* idle.c: finds the GPU's busy and idle time. The second function then finishes its timeline, on
 * the root, which has those of the ranks. */
void hp_gpu_summarise_idle_time(struct hp_gpu_summary *summary, const struct hp_scan *scan,
                                struct hp_trace_reader *reader);
void hp_gpu_finish_timeline(struct hp_gpu_summary *summary, const struct hp_run *run);

/* The row of a CUDA call or a region. Valid until the next call. */
static inline struct hp_timing_row *hp_gpu_timing_row(struct hp_gpu_rank_summary *summary,
                                                      uint32_t node)
{
    uint64_t *known = hp_map_at(&summary->timing_index, node);
    if (!*known) {
        *HP_PUSH(summary->timings) =
            (struct hp_timing_row){.rank = summary->rank->rank, .node = node};
        *known = summary->timings.count;
    }
    return &summary->timings.items[*known - 1];
}

/* The GPU behind a row of the run's devices. Either may be HP_NONE. */
static inline uint32_t hp_gpu_of_device(const struct hp_run *run, uint32_t device)
{
    return device == HP_NONE ? HP_NONE : run->activity.devices.items[device].gpu;
}

/* The length of `ticks` that begin at `at`, by the clock of the rank's host, as in the profile. */
static inline int64_t hp_gpu_duration_ns(const struct hp_gpu_rank_summary *summary, uint64_t at,
                                         uint64_t ticks)
{
    struct hp_clock_map clock = hp_run_clock_map(summary->run, summary->rank->breakpoints);
    int64_t end = (int64_t)HP_MIN(at + ticks, (uint64_t)HP_TIME_LIMIT);
    return hp_time_round((double)ticks * hp_clock_map_slope(clock, (int64_t)at, end));
}

/* What one call, region or GPU event adds to a row, seen through `filter`. */
static inline struct hp_durations hp_gpu_durations_of(const struct hp_gpu_rank_summary *summary,
                                                      struct hp_time_filter filter, uint64_t begin,
                                                      uint64_t end)
{
    uint64_t inside = hp_time_filter_overlap(filter, begin, end);
    struct hp_durations time = {.ns = inside ? hp_gpu_duration_ns(summary, begin, inside) : 0};
    if (hp_time_filter_contains(filter, begin)) {
        time.count = time.timed = 1;
        time.whole_ns =
            inside == end - begin ? time.ns : hp_gpu_duration_ns(summary, begin, end - begin);
        time.min_ns = time.max_ns = time.whole_ns;
    }
    return time;
}

/* The same for a total of profile mode. */
static inline struct hp_durations
hp_gpu_durations_of_total(const struct hp_gpu_rank_summary *summary,
                          const struct hp_total_row *total)
{
    int64_t ns = hp_gpu_duration_ns(summary, summary->rank->profile_since, total->length);
    uint64_t timed = total->signature.kind == HP_EVENT_GPU && !total->length ? 0 : total->count;
    return (struct hp_durations){
        .count = total->count, .timed = timed, .summed = timed, .ns = ns, .whole_ns = ns};
}

#endif
