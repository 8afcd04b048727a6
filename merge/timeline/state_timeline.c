#include "merge/timeline/state_timeline.h"

#include "merge/parallel/pool.h"
#include "merge/trace/cursor.h"

#include <stdlib.h>

/* ---- Rows ---------------------------------------------------------------------------------- */

/* By rank, the end of its last GPU event in ticks, or 0. The caller frees it. */
static uint64_t *find_gpu_ends(const struct hp_run *run)
{
    uint64_t *ends = hp_alloc(run->ranks.count, sizeof *ends);
    for (size_t i = 0; i < run->activity.gpu_chunks.count; i++) {
        const struct hp_gpu_chunk_row *chunk = &run->activity.gpu_chunks.items[i];
        uint32_t rank = hp_run_find_rank(run, chunk->rank);
        ends[rank] = HP_MAX(ends[rank], chunk->end);
    }
    return ends;
}

struct hp_state_timeline_row hp_state_timeline_of(const struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    uint64_t *gpu_ends = find_gpu_ends(run);
    int64_t first_ns = INT64_MAX, last_ns = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        const struct hp_tick_ranges *only = scan->ranks[i].filter.only;
        if (only && !only->count)
            continue;
        int64_t begin_ns = HP_MAX(rank->begin_ns, 0), end_ns = rank->end_ns;
        /* Queued GPU work may outlast the rank that launched it. */
        if (gpu_ends[i])
            end_ns = HP_MAX(end_ns, hp_run_instant(run, rank, gpu_ends[i]));
        if (only) {
            begin_ns = hp_run_instant(run, rank, only->items[0].begin);
            end_ns = HP_MIN(end_ns, hp_run_instant(run, rank, only->items[only->count - 1].end));
        }
        first_ns = HP_MIN(first_ns, begin_ns);
        last_ns = HP_MAX(last_ns, end_ns);
    }
    free(gpu_ends);
    last_ns = HP_MIN(last_ns, scan->interval.to_ns);
    first_ns = HP_MIN(HP_MAX(first_ns, scan->interval.from_ns), last_ns);
    return (struct hp_state_timeline_row){
        .begin_ns = first_ns, .end_ns = last_ns, .rank = -1, .gpu = HP_NONE};
}

void hp_state_timeline_add(struct hp_state_timeline_row *timeline, enum hp_state state,
                           struct hp_time_filter filter, uint64_t begin_ns, uint64_t end_ns)
{
    uint64_t origin = (uint64_t)timeline->begin_ns, width = hp_state_timeline_bin_ns(timeline);
    begin_ns = HP_MAX(begin_ns, origin);
    end_ns = HP_MIN(end_ns, (uint64_t)timeline->end_ns);
    while (begin_ns < end_ns) {
        uint64_t bin = (begin_ns - origin) / width;
        uint64_t until = HP_MIN(end_ns, origin + (bin + 1) * width);
        timeline->ns[bin * HP_TIMELINE_STATES + state % HP_TIMELINE_STATES] +=
            (int64_t)hp_time_filter_overlap(filter, begin_ns, until);
        begin_ns = until;
    }
}

void hp_append_ranges_in_ns(const struct hp_scan *scan, uint32_t rank, struct hp_tick_ranges *to)
{
    const struct hp_tick_ranges *only = scan->ranks[rank].filter.only;
    const struct hp_rank_row *row = &scan->run->ranks.items[rank];
    for (size_t i = 0; only && i < only->count; i++)
        *HP_PUSH(*to) = (struct hp_tick_range){
            .begin = (uint64_t)hp_run_instant(scan->run, row, only->items[i].begin),
            .end = (uint64_t)hp_run_instant(scan->run, row, only->items[i].end)};
}

bool *hp_chosen_or_sharing_gpu(const struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    const struct hp_run_device_row *devices = run->activity.devices.items;
    bool *ranks = hp_alloc(run->ranks.count, sizeof *ranks);
    bool *gpus = hp_alloc(run->activity.gpus.count, sizeof *gpus);
    for (size_t i = 0; i < run->ranks.count; i++)
        ranks[i] = scan->ranks[i].chosen;
    for (size_t i = 0; i < run->activity.devices.count; i++)
        gpus[devices[i].gpu] |= ranks[hp_run_find_rank(run, devices[i].rank)];
    for (size_t i = 0; i < run->activity.devices.count; i++)
        ranks[hp_run_find_rank(run, devices[i].rank)] |= gpus[devices[i].gpu];
    free(gpus);
    return ranks;
}

/* ---- A rank's main thread ------------------------------------------------------------------ */

/* Most intervals lie in the same bin as the one before. They are summed in ticks, and converted to
 * nanoseconds when the bin is left. */
struct open_bin {
    int64_t *ns;         /* by state; NULL for the time before the first bin */
    uint64_t begin, end; /* ticks, of the intervals that have been summed */
    uint64_t limit;      /* ticks at which the bin ends; 0 if none is open */
    uint64_t ticks[HP_TIMELINE_STATES];
};

struct main_thread {
    const struct hp_scan *scan;
    const struct hp_rank_trace *rank;
    struct hp_state_timeline_row *timeline;
    struct hp_time_cursor clock;
    struct hp_tick_ranges region; /* in nanoseconds */
    struct hp_time_filter filter; /* likewise */
    struct open_bin bin;
    uint64_t covered;                /* ticks up to which its state is known */
    uint64_t last_event_end;         /* ticks */
    uint64_t off_cpu_at, off_cpu_ns; /* a report that further events may add to */
    bool is_past_end;                /* of the timeline */
};

static void close_bin(struct main_thread *thread)
{
    struct open_bin *bin = &thread->bin;
    if (bin->ns && bin->end > bin->begin) {
        int64_t begin_ns = hp_time_at(&thread->clock, bin->begin);
        int64_t ns = hp_time_at(&thread->clock, bin->end) - begin_ns;
        double ns_per_tick = (double)ns / (double)(bin->end - bin->begin);
        for (size_t state = 0; state < HP_TIMELINE_STATES; state++)
            bin->ns[state] += hp_time_round((double)bin->ticks[state] * ns_per_tick);
    }
    *bin = (struct open_bin){0};
}

/* With --region no bin is opened, since each interval must be cut to the region's ranges. */
static void open_bin_at(struct main_thread *thread, uint64_t ticks, int64_t ns)
{
    struct hp_state_timeline_row *timeline = thread->timeline;
    int64_t limit_ns = timeline->begin_ns;
    thread->is_past_end = ns >= timeline->end_ns;
    if (ns >= timeline->begin_ns) {
        if (thread->is_past_end || thread->filter.only)
            return;
        int64_t width = (int64_t)hp_state_timeline_bin_ns(timeline);
        int64_t bin = (ns - timeline->begin_ns) / width;
        thread->bin.ns = &timeline->ns[bin * HP_TIMELINE_STATES];
        limit_ns = HP_MIN(timeline->begin_ns + (bin + 1) * width, timeline->end_ns);
    }
    thread->bin.begin = thread->bin.end = ticks;
    thread->bin.limit = hp_run_ticks_of(thread->rank->run, thread->rank->row, limit_ns);
}

/* The thread was in `state` from `covered` until `end`. */
static void add_state(struct main_thread *thread, enum hp_state state, uint64_t end)
{
    uint64_t begin = thread->covered;
    if (end <= begin)
        return;
    thread->covered = end;
    if (end < thread->bin.limit) {
        thread->bin.ticks[state] += end - begin;
        thread->bin.end = end;
        return;
    }
    close_bin(thread);
    int64_t begin_ns = hp_time_at(&thread->clock, begin), end_ns = hp_time_at(&thread->clock, end);
    hp_state_timeline_add(thread->timeline, state, thread->filter, (uint64_t)begin_ns,
                          (uint64_t)end_ns);
    open_bin_at(thread, end, end_ns);
}

/* A thread takes no samples off the CPU, so that time lies just before the event
 * that reports it. */
static void add_off_cpu(struct main_thread *thread)
{
    if (!thread->off_cpu_ns)
        return;
    uint64_t end = thread->off_cpu_at;
    uint64_t ticks = hp_rank_ticks_in(thread->rank, thread->off_cpu_ns, thread->covered, end);
    add_state(thread, HP_STATE_COMPUTE, end - HP_MIN(ticks, end));
    add_state(thread, HP_STATE_OFF_CPU, end);
    thread->off_cpu_ns = 0;
}

static void add_time_outside_calls(struct main_thread *thread, uint64_t until)
{
    add_off_cpu(thread);
    add_state(thread, HP_STATE_COMPUTE, until);
}

/* Nothing is known from the last event until `until`. */
static void skip_unrecorded(struct main_thread *thread, uint64_t until)
{
    add_time_outside_calls(thread, thread->last_event_end);
    thread->covered = HP_MAX(thread->covered, until);
}

/* A call of the C library counts as computing, apart from the time for which it was blocked. */
static void add_os_call(struct main_thread *thread, const struct hp_batch *batch, size_t call)
{
    uint64_t begin = batch->begins[call], end = batch->ends[call], blocked_ns = 0;
    for (size_t i = call + 1;
         i < batch->count && hp_batch_resolved(batch, i)->kind == HP_EVENT_BLOCKED; i++)
        blocked_ns += batch->events[i].length;
    uint64_t blocked = hp_rank_ticks_in(thread->rank, blocked_ns, begin, end);
    add_state(thread, HP_STATE_OFF_CPU, begin + HP_MIN(blocked, end - begin));
    add_state(thread, HP_STATE_COMPUTE, end);
}

static void add_event(struct main_thread *thread, const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    uint64_t begin = batch->begins[event];
    switch (resolved->kind) {
    case HP_EVENT_CALL:
        add_time_outside_calls(thread, begin);
        if (resolved->frame_kind == HP_FRAME_OS)
            add_os_call(thread, batch, event);
        else
            add_state(thread, hp_state_of_call(resolved->frame_kind), batch->ends[event]);
        break;
    case HP_EVENT_SAMPLE:
        add_time_outside_calls(thread, begin);
        break;
    case HP_EVENT_OFF_CPU:
        if (begin != thread->off_cpu_at)
            add_off_cpu(thread);
        thread->off_cpu_at = begin;
        thread->off_cpu_ns += batch->events[event].length;
        break;
    case HP_EVENT_RESUME:
    case HP_EVENT_PAUSED:
        skip_unrecorded(thread, begin);
        break;
    default:
        break;
    }
    thread->last_event_end = batch->ends[event];
}

/* Whether such an event leaves no other states than MPI inside it and computing before it. */
static bool is_mpi_or_sample(const struct hp_resolved_signature *event)
{
    if (event->kind == HP_EVENT_CALL || event->kind == HP_EVENT_MORE)
        return event->frame_kind == HP_FRAME_MPI;
    return event->kind == HP_EVENT_SAMPLE;
}

static bool has_only_mpi_and_samples(const struct hp_batch *batch)
{
    for (size_t i = 0; i < batch->signature_count; i++)
        if (!is_mpi_or_sample(&batch->resolved[i]))
            return false;
    return true;
}

/* Nearly every event passes through here. Takes MPI calls and samples from `first` on, as long as
 * they end inside the open bin. Returns the first event that it leaves. */
static size_t add_mpi_calls(struct main_thread *thread, const struct hp_batch *batch, size_t first,
                            bool has_other_events)
{
    const uint64_t *begins = batch->begins, *ends = batch->ends;
    uint64_t limit = thread->bin.limit, in_calls = 0;
    size_t i = first;
    if (has_other_events) {
        for (; i < batch->count && ends[i] < limit && is_mpi_or_sample(hp_batch_resolved(batch, i));
             i++)
            in_calls += ends[i] - begins[i];
    } else {
        for (; i < batch->count && ends[i] < limit; i++)
            in_calls += ends[i] - begins[i];
    }
    if (i == first)
        return i;
    uint64_t end = ends[i - 1];
    thread->bin.ticks[HP_STATE_MPI] += in_calls;
    thread->bin.ticks[HP_STATE_COMPUTE] += end - thread->covered - in_calls;
    thread->bin.end = thread->covered = thread->last_event_end = end;
    return i;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct main_thread *thread = thread_state;
    if (batch->damaged) {
        skip_unrecorded(thread, batch->block->end);
        thread->last_event_end = thread->covered;
    }
    bool has_other_events = !has_only_mpi_and_samples(batch);
    for (size_t i = 0; i < batch->count && !thread->is_past_end; i++) {
        if (!thread->off_cpu_ns)
            i = add_mpi_calls(thread, batch, i, has_other_events);
        if (i < batch->count)
            add_event(thread, batch, i);
    }
}

/* A call of the C library that never returned is taken to have been blocked throughout. */
static void end_thread(void *thread_state)
{
    struct main_thread *thread = thread_state;
    const struct hp_rank_trace *rank = thread->rank;
    const struct hp_unfinished_row *call = hp_thread_open_call(rank, rank->row->main_thread);
    add_time_outside_calls(thread, thread->last_event_end);
    if (call && !thread->is_past_end) {
        uint32_t node = rank->run->paths.items[rank->row->paths.first + call->path].node;
        if (rank->row->profile_since)
            skip_unrecorded(thread, call->begin);
        add_time_outside_calls(thread, call->begin);
        add_state(thread, hp_state_of_call(hp_run_node_kind(rank->run, node)),
                  rank->row->state_ticks);
    }
    close_bin(thread);
}

/* ---- The analysis -------------------------------------------------------------------------- */

struct rank_timeline {
    struct hp_state_timeline_row row;
};

struct run_timelines {
    const struct hp_scan *scan;
    bool *is_needed; /* by rank */
    struct rank_timeline *ranks;
};

static void *begin(struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    struct run_timelines *all = hp_alloc(1, sizeof *all);
    *all = (struct run_timelines){.scan = scan,
                                  .is_needed = hp_chosen_or_sharing_gpu(scan),
                                  .ranks = hp_alloc(run->ranks.count, sizeof *all->ranks)};
    struct hp_state_timeline_row empty = hp_state_timeline_of(scan);
    for (size_t i = 0; i < run->ranks.count; i++) {
        all->ranks[i].row = empty;
        all->ranks[i].row.rank = run->ranks.items[i].rank;
    }
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *rank)
{
    struct run_timelines *all = state;
    if (!all->is_needed[rank->index])
        return NULL;
    struct main_thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct main_thread){.scan = all->scan,
                                   .rank = rank,
                                   .timeline = &all->ranks[rank->index].row,
                                   .clock = hp_time_cursor_of(rank->run, rank->row),
                                   .filter.to = HP_NEVER};
    if (all->scan->ranks[rank->index].filter.only) {
        hp_append_ranges_in_ns(all->scan, rank->index, &thread->region);
        hp_tick_ranges_normalise(&thread->region);
        thread->filter.only = &thread->region;
    }
    return thread;
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct main_thread *thread = rank_state;
    const struct hp_rank_trace *rank = thread->rank;
    if (!trace->counts || trace->number != rank->row->main_thread)
        return NULL;
    size_t skipped = hp_thread_skipped_blocks(rank, trace, thread->scan->ranks[rank->index].filter);
    thread->covered = thread->last_event_end = hp_thread_time_before(rank, trace, skipped);
    return thread;
}

static void end_rank(void *rank_state)
{
    struct main_thread *thread = rank_state;
    free(thread->region.items);
    free(thread);
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_timelines *all = state;
    struct hp_run *run = all->scan->run;
    hp_gather_items(all->ranks, run->ranks.count, sizeof *all->ranks,
                    (struct hp_part[]){HP_PART(struct rank_timeline, row), {0}});
    run->activity.timelines.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++)
        *HP_PUSH(run->activity.timelines) = all->ranks[i].row;
    free(all->ranks);
    free(all->is_needed);
    free(all);
    return 0;
}

const struct hp_analysis hp_state_timeline_analysis = {
    .name = "state timeline",
    .needs_aligned_clocks = true,
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};
