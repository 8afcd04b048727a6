/* Finds when one GPU was idle, and what its ranks did meanwhile.
 *
 * A sweep over the work of all its ranks, in the order of beginning, finds the gaps between the
 * first work and the last. An event cursor on each rank's launching thread moves along with it, and
 * divides each gap among that thread's calls, its time off the CPU, and its computing. The samples
 * that fall into gaps then divide the computing among functions. */
#include "merge/gpu/summary.h"
#include "merge/symbols/cuda.h"
#include "merge/timeline/state_timeline.h"
#include "merge/trace/cursor.h"

#include <stdlib.h>

/* Overlapping work counts once, so the sweep measures three unions, each of which holds the one
 * before. They are in the order of enum hp_state. */
enum level {
    KERNELS,
    WITH_COMMUNICATION,
    WITH_COPIES,
    LEVELS
};

/* The thread with which one rank drives the GPU. */
struct launching_thread {
    struct hp_rank_trace rank;
    struct hp_event_cursor cursor;
    const struct hp_event *event; /* the first that the sweep has not passed; NULL after the last */
    uint64_t last_end_ns;         /* of the event before that */
    struct hp_map measured_ns;    /* by node, within gaps */
    struct hp_map sampled_ns;     /* likewise */
    uint64_t compute_ns, all_sampled_ns;
};

/* Times are nanoseconds on the run's timeline. */
struct gpu_sweep {
    struct hp_gpu_summary *summary;
    struct hp_trace_reader *reader;
    struct hp_time_filter filter;
    struct launching_thread *threads; /* one for each of the summary's users */
    uint64_t busy_until[LEVELS], busy_ns[LEVELS];
    bool has_worked; /* before the sweep's present time */
};

/* ---- What a rank did in the gaps ----------------------------------------------------------- */

static void next_event(struct launching_thread *thread)
{
    do
        thread->event = hp_event_next(&thread->cursor);
    while (thread->event &&
           (thread->event->kind == HP_EVENT_REGION_BEGIN ||
            thread->event->kind == HP_EVENT_REGION_END || thread->event->kind == HP_EVENT_MARK));
}

static void begin_thread(struct launching_thread *thread, const struct gpu_sweep *sweep,
                         const struct hp_gpu_rank_summary *user)
{
    hp_rank_trace_init(&thread->rank, sweep->reader, user->index);
    if (user->launching_thread >= user->rank->threads.count)
        return;
    struct hp_interval rest = {.from_ns = (int64_t)sweep->filter.from, .to_ns = INT64_MAX};
    hp_event_cursor_init(&thread->cursor, &thread->rank, user->launching_thread, rest);
    thread->last_end_ns = (uint64_t)hp_run_instant(user->run, user->rank, thread->cursor.time);
    next_event(thread);
}

/* Returns how much of the gap the rank did not record. Gaps must come in time order. */
static uint64_t attribute_gap(struct launching_thread *thread, struct hp_time_filter gap)
{
    const struct hp_rank_row *rank = thread->rank.row;
    uint64_t unrecorded = 0;
    for (; thread->event; next_event(thread)) {
        const struct hp_event *event = thread->event;
        uint64_t begin_ns = (uint64_t)event->begin_ns, end_ns = (uint64_t)event->end_ns;
        uint64_t before = hp_time_filter_overlap(gap, thread->last_end_ns, begin_ns);
        uint64_t inside = hp_time_filter_overlap(gap, begin_ns, end_ns);
        if (event->unfinished && rank->profile_since)
            unrecorded += before; /* the rank recorded only totals then */
        else
            thread->compute_ns += before;
        if (event->kind == HP_EVENT_SAMPLE && hp_time_filter_contains(gap, begin_ns)) {
            *hp_map_at(&thread->sampled_ns, event->node) += HP_MAX(event->weight_ns, 1);
            thread->all_sampled_ns += HP_MAX(event->weight_ns, 1);
        } else if (event->kind == HP_EVENT_RESUME) {
            unrecorded += inside;
        } else if (inside) {
            uint32_t node = event->kind == HP_EVENT_CALL ? event->node : HP_NODE_OFF_CPU;
            *hp_map_at(&thread->measured_ns, node) += inside;
        }
        if (end_ns >= gap.to)
            return unrecorded;
        thread->last_end_ns = end_ns;
    }
    if (thread->cursor.rank) {
        int64_t thread_end_ns = hp_run_instant(thread->rank.run, rank, thread->cursor.time);
        thread->compute_ns +=
            hp_time_filter_overlap(gap, thread->last_end_ns, (uint64_t)thread_end_ns);
    }
    return unrecorded;
}

/* The ranks that share a GPU share its idle time equally. */
static void add_idle_rows(struct hp_gpu_summary *summary, int32_t rank,
                          const struct hp_map *by_node, double scale)
{
    for (size_t i = 0; i < by_node->capacity; i++) {
        const struct hp_map_slot *slot = &by_node->slots[i];
        double ns = slot->used ? (double)slot->value * scale / (double)summary->users.count : 0;
        if (ns > 0)
            *HP_PUSH(summary->idle) = (struct hp_idle_row){.ns = hp_time_round(ns),
                                                           .rank = rank,
                                                           .gpu = summary->gpu,
                                                           .node = (uint32_t)slot->key};
    }
}

static void end_thread(struct launching_thread *thread, struct hp_gpu_summary *summary)
{
    int32_t rank = thread->rank.row->rank;
    if (thread->all_sampled_ns)
        add_idle_rows(summary, rank, &thread->sampled_ns,
                      (double)thread->compute_ns / (double)thread->all_sampled_ns);
    else
        *hp_map_at(&thread->measured_ns, HP_NODE_UNSAMPLED) += thread->compute_ns;
    add_idle_rows(summary, rank, &thread->measured_ns, 1);
    hp_map_deinit(&thread->measured_ns);
    hp_map_deinit(&thread->sampled_ns);
    hp_event_cursor_deinit(&thread->cursor);
    hp_rank_trace_deinit(&thread->rank);
}

/* ---- The sweep ----------------------------------------------------------------------------- */

/* The GPU had no work from the end of its last until `end_ns`. Time that none of its ranks recorded
 * is not known to be idle. */
static void add_gap(struct gpu_sweep *sweep, uint64_t end_ns)
{
    struct hp_time_filter gap = {
        .from = hp_time_filter_clamp(sweep->filter, sweep->busy_until[WITH_COPIES]),
        .to = hp_time_filter_clamp(sweep->filter, end_ns),
        .only = sweep->filter.only};
    uint64_t length = hp_time_filter_overlap(gap, gap.from, gap.to), unrecorded = length;
    if (!length)
        return;
    for (size_t i = 0; i < sweep->summary->users.count; i++) {
        uint64_t own = attribute_gap(&sweep->threads[i], gap);
        unrecorded = HP_MIN(unrecorded, own);
    }
    int64_t ns = (int64_t)(length - unrecorded);
    struct hp_gpu_use_row *use = &sweep->summary->use;
    use->gaps += ns > 0;
    use->idle_ns += ns;
    use->long_gaps_ns += ns >= HP_LONG_GAP_NS ? ns : 0;
    if (ns > use->longest_gap_ns) {
        use->longest_gap_ns = ns;
        use->longest_gap_at_ns = (int64_t)gap.from;
    }
}

static void add_work(struct gpu_sweep *sweep, const struct hp_gpu_event *event)
{
    uint64_t begin_ns = (uint64_t)event->begin_ns, end_ns = (uint64_t)event->end_ns;
    if (sweep->has_worked)
        add_gap(sweep, begin_ns);
    sweep->has_worked = true;
    enum level level = WITH_COPIES;
    if (event->row.kind == HP_GPU_KERNEL)
        level =
            hp_cuda_communicates(sweep->reader->run, event->node) ? WITH_COMMUNICATION : KERNELS;
    for (; level < LEVELS; level++) {
        uint64_t from_ns = HP_MAX(begin_ns, sweep->busy_until[level]);
        sweep->busy_ns[level] += hp_time_filter_overlap(sweep->filter, from_ns, end_ns);
        hp_state_timeline_add(&sweep->summary->timeline, (enum hp_state)(HP_STATE_KERNEL + level),
                              sweep->filter, from_ns, end_ns);
        sweep->busy_until[level] = HP_MAX(from_ns, end_ns);
    }
}

static void open_cursor(const struct gpu_sweep *sweep, struct hp_gpu_cursor *cursor,
                        struct hp_interval interval)
{
    hp_gpu_cursor_init(cursor, sweep->reader, interval);
    for (size_t i = 0; i < sweep->summary->users.count; i++)
        hp_gpu_cursor_add_rank(cursor, sweep->summary->users.items[i]->rank);
}

/* The next event that keeps this GPU busy, or NULL. */
static const struct hp_gpu_event *next_work(const struct gpu_sweep *sweep,
                                            struct hp_gpu_cursor *cursor)
{
    for (const struct hp_gpu_event *event; (event = hp_gpu_next(cursor));)
        if (event->is_timed && hp_gpu_kind_is_busy(event->row.kind) &&
            hp_gpu_of_device(sweep->reader->run, event->device) == sweep->summary->gpu)
            return event;
    return NULL;
}

/* This stops at the first work, which is nearly always in the first chunk that it reads. */
static bool has_work(const struct gpu_sweep *sweep, int64_t from_ns, int64_t to_ns)
{
    if (from_ns >= to_ns)
        return false;
    struct hp_gpu_cursor cursor;
    open_cursor(sweep, &cursor, (struct hp_interval){.from_ns = from_ns, .to_ns = to_ns});
    bool found = next_work(sweep, &cursor) != NULL;
    hp_gpu_cursor_deinit(&cursor);
    return found;
}

/* The time at either end of the interval is a gap only if there is work beyond that end. */
static void sweep_interval(struct gpu_sweep *sweep, struct hp_interval interval)
{
    sweep->has_worked = has_work(sweep, 0, interval.from_ns);
    struct hp_gpu_cursor cursor;
    open_cursor(sweep, &cursor, interval);
    for (const struct hp_gpu_event *event; (event = next_work(sweep, &cursor));)
        add_work(sweep, event);
    hp_gpu_cursor_deinit(&cursor);
    if (sweep->has_worked && has_work(sweep, interval.to_ns, INT64_MAX))
        add_gap(sweep, (uint64_t)interval.to_ns);
}

void hp_gpu_summarise_idle_time(struct hp_gpu_summary *summary, const struct hp_scan *scan,
                                struct hp_trace_reader *reader)
{
    struct hp_tick_ranges region_ns = {0};
    struct gpu_sweep sweep = {
        .summary = summary,
        .reader = reader,
        .filter = {.from = (uint64_t)scan->interval.from_ns, .to = (uint64_t)scan->interval.to_ns},
        .threads = hp_alloc(summary->users.count, sizeof *sweep.threads)};
    for (size_t i = 0; i < summary->users.count; i++) {
        const struct hp_gpu_rank_summary *user = summary->users.items[i];
        summary->use.partial |= user->partial;
        hp_append_ranges_in_ns(scan, user->index, &region_ns);
        if (user->filter.only)
            sweep.filter.only = &region_ns;
        begin_thread(&sweep.threads[i], &sweep, user);
    }
    hp_tick_ranges_normalise(&region_ns);
    sweep_interval(&sweep, scan->interval);
    summary->use.kernel_ns = (int64_t)sweep.busy_ns[KERNELS];
    summary->use.communication_ns =
        (int64_t)(sweep.busy_ns[WITH_COMMUNICATION] - sweep.busy_ns[KERNELS]);
    summary->use.copy_ns =
        (int64_t)(sweep.busy_ns[WITH_COPIES] - sweep.busy_ns[WITH_COMMUNICATION]);
    for (size_t i = 0; i < summary->users.count; i++)
        end_thread(&sweep.threads[i], summary);
    free(sweep.threads);
    free(region_ns.items);
}

/* Turns the levels into states. The GPU is known to be idle only while a rank is being traced. */
void hp_gpu_finish_timeline(struct hp_gpu_summary *summary, const struct hp_run *run)
{
    for (size_t bin = 0; bin < HP_TIMELINE_BINS; bin++) {
        int64_t *ns = &summary->timeline.ns[bin * HP_TIMELINE_STATES];
        ns[LEVELS] = ns[WITH_COPIES];
        for (size_t i = 0; i < summary->users.count; i++) {
            const struct hp_state_timeline_row *user =
                &run->activity.timelines.items[summary->users.items[i]->index];
            int64_t traced_ns = 0;
            for (size_t state = 0; state < HP_TIMELINE_STATES; state++)
                traced_ns += user->ns[bin * HP_TIMELINE_STATES + state];
            ns[LEVELS] = HP_MAX(ns[LEVELS], traced_ns);
        }
        for (size_t level = LEVELS; level > 0; level--)
            ns[level] -= ns[level - 1];
    }
}
