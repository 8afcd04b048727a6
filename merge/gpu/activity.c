#include "merge/gpu/activity.h"

#include "merge/gpu/summary.h"
#include "merge/parallel/pool.h"
#include "merge/timeline/state_timeline.h"
#include "merge/trace/regions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct run_activity {
    struct hp_scan *scan;
    bool *is_needed; /* by rank */
    struct hp_gpu_rank_summary *ranks;
    struct hp_gpu_summary *gpus;
};

/* A rank while it is scanned. */
struct rank_activity {
    struct hp_gpu_rank_summary *summary;
    const struct hp_rank_trace *trace;
    bool has_regions, has_cuda_calls;
    struct hp_region_rows regions;
    uint64_t max_cuda_calls; /* of any thread so far */
};

struct thread_activity {
    struct rank_activity *rank;
    struct hp_thread_trace trace;
    uint64_t cuda_calls;
};

/* ---- CUDA calls and regions ---------------------------------------------------------------- */

static void add_cuda_call(struct thread_activity *thread, uint32_t node, uint64_t begin,
                          uint64_t end)
{
    struct hp_gpu_rank_summary *summary = thread->rank->summary;
    struct hp_durations time = hp_gpu_durations_of(summary, summary->filter, begin, end);
    if (time.count || time.ns)
        hp_durations_add(&hp_gpu_timing_row(summary, node)->time, &time);
    thread->cuda_calls++;
}

static bool ends_in_totals(const struct hp_gpu_rank_summary *summary, uint32_t node)
{
    const struct hp_rank_row *rank = summary->rank;
    for (size_t i = 0; i < rank->totals.count; i++) {
        const struct hp_signature *total =
            &summary->run->totals.items[rank->totals.first + i].signature;
        if (total->kind == HP_EVENT_REGION_END &&
            hp_run_node_of(summary->run, rank, total->path, HP_FRAME_REGION) == node)
            return true;
    }
    return false;
}

static void add_region(struct hp_gpu_rank_summary *summary, const struct hp_region_row *region)
{
    const struct hp_rank_row *rank = summary->rank;
    struct hp_durations time =
        hp_gpu_durations_of(summary, summary->filter, region->begin, region->end);
    if (region->shape == HP_REGION_NO_BEGINNING) {
        time =
            (struct hp_durations){.count = hp_time_filter_contains(summary->filter, region->end)};
    } else if (region->shape == HP_REGION_NO_END) {
        if (hp_filter_holds_totals(summary->filter, rank) && ends_in_totals(summary, region->node))
            return;
        /* A rank that was stopped was still inside. Otherwise the missing end could be anywhere. */
        if (rank->ending == HP_ENDING_EXIT || rank->events_lost)
            time = (struct hp_durations){.count = time.count};
    }
    if (!time.count && !time.ns)
        return;
    struct hp_timing_row *row = hp_gpu_timing_row(summary, region->node);
    row->bytes += time.count * region->bytes;
    if (region->shape == HP_REGION_MARK)
        row->marks++;
    else
        hp_durations_add(&row->time, &time);
}

static void add_regions(struct rank_activity *rank)
{
    for (size_t i = 0; i < rank->regions.count; i++)
        add_region(rank->summary, &rank->regions.items[i]);
}

static void add_total(struct hp_gpu_rank_summary *summary, const struct hp_total_row *total)
{
    enum hp_event_kind kind = total->signature.kind;
    bool of_region = kind == HP_EVENT_REGION_END || kind == HP_EVENT_MARK;
    uint32_t node = hp_run_node_of(summary->run, summary->rank, total->signature.path,
                                   of_region ? HP_FRAME_REGION : HP_FRAME_CUDA);
    if (node == HP_NONE || (!of_region && kind != HP_EVENT_CALL) ||
        !hp_process_counts(summary->rank, total->process))
        return;
    struct hp_timing_row *row = hp_gpu_timing_row(summary, node);
    struct hp_durations time = hp_gpu_durations_of_total(summary, total);
    row->bytes += total->signature.sent;
    if (kind == HP_EVENT_MARK)
        row->marks += total->count;
    else
        hp_durations_add(&row->time, &time);
}

/* ---- The scan ------------------------------------------------------------------------------ */

static bool has_activity(const struct hp_run *run)
{
    for (size_t i = 0; i < run->functions.count; i++) {
        enum hp_frame_kind kind = run->functions.items[i].kind;
        if (kind == HP_FRAME_CUDA || kind == HP_FRAME_REGION)
            return true;
    }
    for (size_t i = 0; i < run->totals.count; i++)
        if (run->totals.items[i].signature.kind == HP_EVENT_GPU)
            return true;
    return run->activity.gpu_chunks.count > 0;
}

static void list_gpus(struct run_activity *all)
{
    const struct hp_run *run = all->scan->run;
    struct hp_state_timeline_row timeline = hp_state_timeline_of(all->scan);
    for (uint32_t i = 0; i < run->activity.gpus.count; i++) {
        timeline.gpu = i;
        all->gpus[i] = (struct hp_gpu_summary){
            .gpu = i, .use.device = run->activity.gpus.items[i].device, .timeline = timeline};
    }
    for (size_t i = 0; i < run->activity.devices.count; i++) {
        const struct hp_run_device_row *device = &run->activity.devices.items[i];
        const struct hp_gpu_rank_summary *user = &all->ranks[hp_run_find_rank(run, device->rank)];
        struct hp_gpu_summary *gpu = &all->gpus[device->gpu];
        if (!gpu->users.count || gpu->users.items[gpu->users.count - 1] != user)
            *HP_PUSH(gpu->users) = user;
    }
}

static void *begin(struct hp_scan *scan)
{
    const struct hp_run *run = scan->run;
    if (!has_activity(run))
        return NULL;
    struct run_activity *all = hp_alloc(1, sizeof *all);
    *all = (struct run_activity){.scan = scan,
                                 .is_needed = hp_chosen_or_sharing_gpu(scan),
                                 .ranks = hp_alloc(run->ranks.count, sizeof *all->ranks),
                                 .gpus = hp_alloc(run->activity.gpus.count, sizeof *all->gpus)};
    for (uint32_t i = 0; i < run->ranks.count; i++) {
        bool is_stored = !scan->is_merge && i < run->launching_threads.count;
        all->ranks[i] = (struct hp_gpu_rank_summary){
            .scan = scan,
            .run = run,
            .rank = &run->ranks.items[i],
            .index = i,
            .filter = scan->ranks[i].filter,
            .launching_thread = is_stored ? run->launching_threads.items[i].thread
                                          : run->ranks.items[i].main_thread};
    }
    list_gpus(all);
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct run_activity *all = state;
    if (!all->is_needed[trace->index])
        return NULL;
    struct rank_activity *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank_activity){
        .summary = &all->ranks[trace->index],
        .trace = trace,
        .has_regions = hp_rank_has_frames(trace->run, trace->row, HP_FRAME_REGION),
        .has_cuda_calls = hp_rank_has_frames(trace->run, trace->row, HP_FRAME_CUDA)};
    return rank;
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct rank_activity *rank = rank_state;
    if (!trace->counts || (!rank->has_regions && !rank->has_cuda_calls))
        return NULL;
    struct thread_activity *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread_activity){.rank = rank, .trace = *trace};
    return thread;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread_activity *thread = thread_state;
    struct rank_activity *rank = thread->rank;
    for (size_t i = 0; rank->has_cuda_calls && i < batch->count; i++) {
        const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, i);
        if (resolved->frame_kind == HP_FRAME_CUDA && resolved->kind == HP_EVENT_CALL)
            add_cuda_call(thread, resolved->node, batch->begins[i], batch->ends[i]);
    }
    if (rank->has_regions) {
        hp_batch_regions(rank->trace, batch, &rank->regions);
        add_regions(rank);
    }
}

static void add_open_call(struct thread_activity *thread)
{
    const struct hp_rank_trace *rank = thread->rank->trace;
    const struct hp_unfinished_row *call = hp_thread_open_call(rank, thread->trace.number);
    uint32_t node =
        call ? hp_run_node_of(rank->run, rank->row, call->path, HP_FRAME_CUDA) : HP_NONE;
    if (node == HP_NONE)
        return;
    uint64_t last_end = hp_thread_time_before(rank, &thread->trace, thread->trace.block_count);
    uint64_t begin = HP_MAX(call->begin, last_end);
    add_cuda_call(thread, node, begin, HP_MAX(rank->row->state_ticks, begin));
}

static void end_thread(void *thread_state)
{
    struct thread_activity *thread = thread_state;
    struct rank_activity *rank = thread->rank;
    struct hp_gpu_rank_summary *summary = rank->summary;
    add_open_call(thread);
    bool wins_tie = thread->cuda_calls && thread->cuda_calls == rank->max_cuda_calls &&
                    thread->trace.number < summary->launching_thread;
    if (summary->scan->is_merge && (thread->cuda_calls > rank->max_cuda_calls || wins_tie)) {
        rank->max_cuda_calls = thread->cuda_calls;
        summary->launching_thread = thread->trace.number;
    }
    free(thread);
}

static void end_rank(void *rank_state)
{
    struct rank_activity *rank = rank_state;
    struct hp_gpu_rank_summary *summary = rank->summary;
    struct hp_row_range totals = summary->rank->totals;
    hp_long_regions(rank->trace, &rank->regions);
    add_regions(rank);
    if (hp_filter_holds_totals(summary->filter, summary->rank))
        for (size_t i = totals.first; i < totals.first + totals.count; i++)
            add_total(summary, &summary->run->totals.items[i]);
    hp_gpu_summarise_work(summary, rank->trace->reader);
    hp_map_deinit(&summary->timing_index);
    free(rank->regions.items);
    free(rank);
}

/* ---- Publishing ---------------------------------------------------------------------------- */

static bool has_chosen_user(const struct run_activity *all, const struct hp_gpu_summary *gpu)
{
    for (size_t i = 0; i < gpu->users.count; i++)
        if (all->scan->ranks[gpu->users.items[i]->index].chosen)
            return true;
    return false;
}

static void summarise_gpus(struct hp_worker *worker, void *context)
{
    struct run_activity *all = context;
    size_t count = all->scan->run->activity.gpus.count;
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, all->scan->trace);
    for (size_t i; hp_worker_next_owned(worker, count, &i);) {
        if (worker->index == 0)
            hp_progress_show(all->scan->progress, "finding idle GPUs", (double)i, (double)count);
        if (has_chosen_user(all, &all->gpus[i]))
            hp_gpu_summarise_idle_time(&all->gpus[i], all->scan, &reader);
    }
    hp_trace_reader_deinit(&reader);
}

static void store_ranks(struct run_activity *all)
{
    struct hp_run *run = all->scan->run;
    struct hp_activity *activity = &run->activity;
    struct hp_rank_set damaged = {0};
    activity->gpu_work.count = activity->timings.count = activity->gpu_memory.count = 0;
    if (all->scan->is_merge)
        run->long_allocations.count = run->launching_threads.count = 0;
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_gpu_rank_summary *rank = &all->ranks[i];
        HP_MOVE_ROWS(activity->gpu_work, rank->work);
        HP_MOVE_ROWS(activity->timings, rank->timings);
        HP_MOVE_ROWS(activity->gpu_memory, rank->memory);
        HP_MOVE_ROWS(run->long_allocations, rank->long_allocations);
        if (all->scan->is_merge)
            HP_PUSH(run->launching_threads)->thread = rank->launching_thread;
        if (rank->damaged)
            hp_rank_set_add(&damaged, rank->rank->rank, rank->rank->rank);
    }
    all->scan->met_damage |= damaged.count > 0;
    hp_run_note_ranks(run, &damaged,
                      "some GPU events in the merged file are damaged, and are left out.");
}

static void store_gpus(struct run_activity *all)
{
    struct hp_activity *activity = &all->scan->run->activity;
    activity->gpu_idle.count = 0;
    for (size_t i = 0; i < activity->gpus.count; i++) {
        struct hp_gpu_summary *gpu = &all->gpus[i];
        if (has_chosen_user(all, gpu))
            hp_gpu_finish_timeline(gpu, all->scan->run);
        activity->gpus.items[i] = gpu->use;
        HP_MOVE_ROWS(activity->gpu_idle, gpu->idle);
        *HP_PUSH(activity->timelines) = gpu->timeline;
        free(gpu->users.items);
    }
}

static uint64_t shifted_count(const struct hp_work_row *work)
{
    return work->shifted;
}

/* Adds "N GPU records ..." for the ranks that have such records. */
static void note_records(struct hp_run *run, uint64_t (*count_of)(const struct hp_work_row *work),
                         bool is_passive, const char *predicate)
{
    struct hp_rank_set ranks = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < run->activity.gpu_work.count; i++) {
        const struct hp_work_row *work = &run->activity.gpu_work.items[i];
        if (count_of(work))
            hp_rank_set_add(&ranks, work->rank, work->rank);
        sum += count_of(work);
    }
    const char *auxiliary = sum == 1 ? "was " : "were ";
    char *text = hp_format("%" PRIu64 " GPU record%s %s%s", sum, sum == 1 ? "" : "s",
                           is_passive ? auxiliary : "", predicate);
    hp_run_note_ranks(run, &ranks, text);
    free(text);
}

static void note_flawed_records(struct hp_run *run)
{
    note_records(run, hp_work_lost, true, "lost, so GPU counts and times are too low.");
    note_records(run, hp_work_untimed, false,
                 "had no valid times; such work is counted, but adds no time.");
    note_records(run, shifted_count, false,
                 "began before the launch by CUPTI's clock; such work is moved to begin there.");
}

/* What travels between the processes of hprof-merge-mpi: the first list to all, since any may
 * summarise a GPU that the rank uses, and the others to the root. */
static const struct hp_part user_parts[] = {HP_PART(struct hp_gpu_rank_summary, launching_thread),
                                            HP_PART(struct hp_gpu_rank_summary, partial),
                                            {0}};
static const struct hp_part rank_parts[] = {
    HP_ARRAY_PART(struct hp_gpu_rank_summary, work),
    HP_ARRAY_PART(struct hp_gpu_rank_summary, timings),
    HP_ARRAY_PART(struct hp_gpu_rank_summary, memory),
    HP_ARRAY_PART(struct hp_gpu_rank_summary, long_allocations),
    HP_PART(struct hp_gpu_rank_summary, damaged),
    {0}};
static const struct hp_part gpu_parts[] = {HP_PART(struct hp_gpu_summary, use),
                                           HP_PART(struct hp_gpu_summary, timeline),
                                           HP_ARRAY_PART(struct hp_gpu_summary, idle),
                                           {0}};

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_activity *all = state;
    struct hp_run *run = all->scan->run;
    size_t ranks = run->ranks.count, gpus = run->activity.gpus.count;
    hp_gather_items(all->ranks, ranks, sizeof *all->ranks, rank_parts);
    hp_allgather_items(all->ranks, ranks, sizeof *all->ranks, user_parts);
    if (gpus) {
        hp_pool_run(hp_pool_size(all->scan->workers, gpus), summarise_gpus, all);
        hp_gather_items(all->gpus, gpus, sizeof *all->gpus, gpu_parts);
    }
    store_ranks(all);
    store_gpus(all);
    /* A run that was read from a file has these notes already. */
    if (!all->scan->trace->file)
        note_flawed_records(run);
    free(all->is_needed);
    free(all->ranks);
    free(all->gpus);
    free(all);
    return 0;
}

const struct hp_analysis hp_gpu_analysis = {
    .name = "GPUs and regions",
    .needs_aligned_clocks = true,
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};

void hp_activity_select(struct hp_activity *activity, const struct hp_selection *selection)
{
    HP_KEEP_SELECTED_RANKS(activity->gpu_work, selection);
    HP_KEEP_SELECTED_RANKS(activity->timings, selection);
    HP_KEEP_SELECTED_RANKS(activity->gpu_memory, selection);
    bool *is_used = hp_alloc(activity->gpus.count, sizeof *is_used);
    for (size_t i = 0; i < activity->devices.count; i++)
        is_used[activity->devices.items[i].gpu] |=
            hp_selection_has(selection, activity->devices.items[i].rank);
    size_t kept = 0;
    for (size_t i = 0; i < activity->timelines.count; i++) {
        const struct hp_state_timeline_row *row = &activity->timelines.items[i];
        if (row->gpu == HP_NONE ? hp_selection_has(selection, row->rank) : is_used[row->gpu])
            memmove(&activity->timelines.items[kept++], row, sizeof *row);
    }
    activity->timelines.count = kept;
    free(is_used);
}
