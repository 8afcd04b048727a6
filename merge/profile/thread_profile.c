#include "merge/profile/thread_profile.h"

#include <math.h>
#include <stdlib.h>

/* The sums of one signature within a batch, in ticks. */
struct signature_sums {
    uint64_t count, ticks;
    uint64_t gap_ticks; /* of the plain gaps between a call at `previous_path` and this one */
    uint32_t previous_path, path;
    uint8_t kind;
};

/* A gap is the time between two calls. It is plain while it lies in one batch and holds no other
 * event; the rest are closed one by one. */
struct hp_thread_profile {
    struct hp_accumulator *accumulator;
    const struct hp_rank_trace *rank;
    struct hp_time_filter filter;
    struct hp_clock_map clock;
    struct hp_gaps gaps;
    struct hp_thread_sums sums;
    struct hp_sum_table os_calls; /* their wall time, by node */
    HP_ARRAY(struct signature_sums) signatures;
    bool follows_damage;

    uint64_t time; /* the end of the last event */
    /* The last call. */
    uint64_t call_begin;
    uint32_t call_path;
    bool call_counts; /* it began in the filter */

    bool gap_is_plain;
    uint64_t gap_begin; /* unless it is plain */
    double gap_off_cpu_ns;
    /* Time off the CPU that has yet to be placed. It was reported at `idle_end`, and the event
     * before that was at `idle_begin`. */
    double idle_ns;
    uint64_t idle_begin, idle_end;
};

struct hp_thread_profile *hp_thread_profile_begin(struct hp_accumulator *accumulator,
                                                  const struct hp_rank_trace *rank,
                                                  struct hp_time_filter filter, uint64_t begin)
{
    struct hp_thread_profile *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct hp_thread_profile){
        .accumulator = accumulator,
        .rank = rank,
        .filter = filter,
        .clock = hp_run_clock_map(rank->run, rank->row->breakpoints),
        .sums = {.begin = begin, .first_collective_end = HP_NEVER, .last_call_node = HP_NONE},
        .time = begin,
        .call_path = HP_NONE,
        .gap_begin = begin};
    return thread;
}

static double ns_per_tick(const struct hp_thread_profile *thread, uint64_t begin, uint64_t end)
{
    return hp_clock_map_slope(thread->clock, (int64_t)begin, (int64_t)end);
}

static double ns_in_filter(const struct hp_thread_profile *thread, uint64_t begin, uint64_t end)
{
    begin = hp_time_filter_clamp(thread->filter, begin);
    end = hp_time_filter_clamp(thread->filter, end);
    uint64_t ticks = hp_time_filter_overlap(thread->filter, begin, end);
    return ticks ? (double)ticks * ns_per_tick(thread, begin, end) : 0;
}

static double share_in_filter(const struct hp_thread_profile *thread, uint64_t begin, uint64_t end)
{
    if (end <= begin)
        return 0;
    return (double)hp_time_filter_overlap(thread->filter, begin, end) / (double)(end - begin);
}

/* ---- Gaps ----------------------------------------------------------------------------------- */

/* An idle thread takes no samples, so its idle time lies just before the event that reports it.
 * The place matters only where the filter cuts the gap. */
static void place_idle_time(struct hp_thread_profile *thread)
{
    if (thread->idle_ns <= 0)
        return;
    uint64_t end = thread->idle_end;
    double ticks = ceil(thread->idle_ns / ns_per_tick(thread, thread->gap_begin, end));
    uint64_t begin = end - (uint64_t)fmin(ticks, (double)(end - thread->gap_begin));
    begin = HP_MIN(begin, thread->idle_begin);
    thread->gap_off_cpu_ns += thread->idle_ns * share_in_filter(thread, begin, end);
    thread->idle_ns = 0;
}

static void close_gap(struct hp_thread_profile *thread, uint64_t end, uint32_t next_path)
{
    place_idle_time(thread);
    double ns = ns_in_filter(thread, thread->gap_begin, end);
    double off_cpu_ns = fmin(thread->gap_off_cpu_ns, ns);
    thread->sums.off_cpu_ns += off_cpu_ns;
    hp_gaps_close(&thread->gaps, thread->call_path, next_path, ns - off_cpu_ns);
    thread->gap_off_cpu_ns = 0;
    thread->gap_begin = end;
}

static void end_plain_gap(struct hp_thread_profile *thread)
{
    if (thread->gap_is_plain)
        thread->gap_begin = thread->time;
    thread->gap_is_plain = false;
}

static void flush_plain_gaps(struct hp_thread_profile *thread, struct signature_sums *sums,
                             double tick_ns)
{
    if (sums->gap_ticks)
        hp_gaps_add(&thread->gaps, sums->previous_path, sums->path,
                    (double)sums->gap_ticks * tick_ns);
    sums->gap_ticks = 0;
}

void hp_thread_profile_skip_to(struct hp_thread_profile *thread, uint64_t ticks)
{
    close_gap(thread, thread->time, HP_NONE);
    thread->gap_begin = thread->time = HP_MAX(ticks, thread->time);
    thread->call_path = HP_NONE;
    thread->call_counts = false;
}

/* ---- Calls ---------------------------------------------------------------------------------- */

static bool is_os_call(const struct hp_thread_profile *thread, uint32_t path)
{
    return hp_run_node_of(thread->rank->run, thread->rank->row, path, HP_FRAME_OS) != HP_NONE;
}

static void add_calls(struct hp_thread_profile *thread, const struct hp_signature *signature,
                      uint64_t count, double ns, bool is_total)
{
    hp_accumulate_calls(thread->accumulator, thread->rank, signature, count, ns, is_total);
    thread->sums.call_ns += ns;
    thread->sums.has_operations |= signature->op != HP_OP_NONE;
    if (ns > 0 && is_os_call(thread, signature->path)) {
        thread->sums.os_ns += ns;
        hp_sum_table_at(&thread->os_calls, hp_node_of_path(thread->rank, signature->path))->ns +=
            ns;
    }
}

static void add_blocked_time(struct hp_thread_profile *thread, uint32_t path, double ns)
{
    if (ns > 0 && is_os_call(thread, path))
        hp_sum_table_at(&thread->sums.blocked, hp_node_of_path(thread->rank, path))->ns += ns;
}

/* ---- Batches -------------------------------------------------------------------------------- */

static void take_instant(struct hp_thread_profile *thread, struct signature_sums *sums, uint64_t at,
                         uint32_t length)
{
    end_plain_gap(thread);
    if (sums->kind != HP_EVENT_OFF_CPU || at != thread->idle_end)
        place_idle_time(thread);
    if (sums->kind == HP_EVENT_OFF_CPU) {
        if (thread->idle_ns <= 0)
            thread->idle_begin = thread->time;
        thread->idle_ns += length;
        thread->idle_end = at;
    } else if (sums->kind == HP_EVENT_SAMPLE && hp_time_filter_contains(thread->filter, at)) {
        hp_gaps_sample(&thread->gaps, sums->path, length, 1);
    } else if (sums->kind == HP_EVENT_RESUME || sums->kind == HP_EVENT_PAUSED) {
        sums->count += hp_time_filter_contains(thread->filter, at);
        hp_thread_profile_skip_to(thread, at);
    }
    thread->time = at;
}

static void take_call(struct hp_thread_profile *thread, struct signature_sums *sums, uint64_t begin,
                      uint64_t end, double tick_ns)
{
    if (thread->gap_is_plain) {
        if (sums->previous_path != thread->call_path)
            flush_plain_gaps(thread, sums, tick_ns);
        sums->previous_path = thread->call_path;
        sums->gap_ticks += hp_time_filter_overlap(thread->filter, thread->time, begin);
    } else {
        close_gap(thread, begin, sums->path);
    }
    thread->gap_is_plain = true;
    thread->call_counts = hp_time_filter_contains(thread->filter, begin);
    sums->count += thread->call_counts;
    sums->ticks += hp_time_filter_overlap(thread->filter, begin, end);
    thread->call_path = sums->path;
    thread->call_begin = begin;
    thread->time = end;
}

static void take_event(struct hp_thread_profile *thread, const struct hp_batch *batch, size_t event,
                       double tick_ns)
{
    struct signature_sums *sums = &thread->signatures.items[batch->events[event].signature];
    uint32_t length = batch->events[event].length;
    if (sums->kind == HP_EVENT_CALL) {
        take_call(thread, sums, batch->begins[event], batch->ends[event], tick_ns);
    } else if (sums->kind == HP_EVENT_MORE) {
        sums->count += thread->call_counts;
    } else if (sums->kind == HP_EVENT_BLOCKED) {
        /* Where the filter cuts the call, it is taken to have been blocked evenly. */
        if (sums->path == thread->call_path)
            add_blocked_time(thread, sums->path,
                             length * share_in_filter(thread, thread->call_begin, thread->time));
        thread->time = batch->ends[event];
    } else {
        take_instant(thread, sums, batch->ends[event], length);
    }
}

/* The fast path of take_event, for a batch that lies within the filter. Takes calls as long as each
 * follows the same path as it did the last time. Returns the first event that it left. */
static size_t take_repeated_calls(struct hp_thread_profile *thread, const struct hp_batch *batch,
                                  size_t event)
{
    const struct hp_event_row *events = batch->events;
    const uint64_t *begins = batch->begins, *ends = batch->ends;
    struct signature_sums *signatures = thread->signatures.items;
    uint64_t time = thread->time, begin = thread->call_begin;
    uint32_t path = thread->call_path;
    for (size_t count = batch->count; event < count; event++) {
        struct signature_sums *sums = &signatures[events[event].signature];
        if (sums->kind == HP_EVENT_CALL && sums->previous_path == path) {
            begin = begins[event];
            sums->gap_ticks += begin - time;
            time = ends[event];
            sums->ticks += time - begin;
            path = sums->path;
        } else if (sums->kind != HP_EVENT_MORE) {
            break;
        }
        sums->count++;
    }
    thread->time = time;
    thread->call_begin = begin;
    thread->call_path = path;
    return event;
}

/* Returns the last call that begins before the filter; 0 if there is none. */
static size_t skip_to_filter(struct hp_thread_profile *thread, const struct hp_batch *batch)
{
    size_t event = 0;
    while (event < batch->count && batch->begins[event] < thread->filter.from)
        event++;
    while (event-- > 0) {
        if (hp_batch_resolved(batch, event)->kind == HP_EVENT_CALL) {
            hp_thread_profile_skip_to(thread, batch->begins[event]);
            return event;
        }
    }
    return 0;
}

static void find_first_collective(struct hp_thread_profile *thread, const struct hp_batch *batch)
{
    for (size_t i = 0; i < batch->count && thread->sums.first_collective_end == HP_NEVER; i++)
        if (hp_batch_resolved(batch, i)->op == HP_OP_COLLECTIVE)
            thread->sums.first_collective_end = batch->ends[i];
}

static void find_last_mpi_call(struct hp_thread_profile *thread, const struct hp_batch *batch)
{
    for (size_t i = batch->count; i-- > 0;) {
        const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, i);
        if (resolved->kind == HP_EVENT_CALL && resolved->frame_kind == HP_FRAME_MPI) {
            thread->sums.last_call_end = batch->ends[i];
            thread->sums.last_call_node = resolved->node;
            return;
        }
    }
}

static void flush_signatures(struct hp_thread_profile *thread, const struct hp_batch *batch,
                             double tick_ns)
{
    bool has_collective = false, has_mpi = false;
    for (size_t i = 0; i < batch->signature_count; i++) {
        struct signature_sums *sums = &thread->signatures.items[i];
        if (sums->kind != HP_EVENT_CALL && sums->kind != HP_EVENT_MORE &&
            sums->kind != HP_EVENT_PAUSED)
            continue;
        flush_plain_gaps(thread, sums, tick_ns);
        add_calls(thread, &batch->signatures[i], sums->count, (double)sums->ticks * tick_ns, false);
        has_collective |= batch->resolved[i].op == HP_OP_COLLECTIVE;
        has_mpi |= batch->resolved[i].frame_kind == HP_FRAME_MPI;
    }
    if (has_collective)
        find_first_collective(thread, batch);
    if (has_mpi)
        find_last_mpi_call(thread, batch);
}

void hp_thread_profile_add_batch(struct hp_thread_profile *thread, const struct hp_batch *batch)
{
    const struct hp_block_row *block = batch->block;
    if (thread->follows_damage && !batch->damaged)
        hp_thread_profile_skip_to(thread, block->begin);
    thread->follows_damage = batch->damaged;
    thread->sums.is_damaged |= batch->damaged;
    if (batch->damaged)
        return;
    HP_RESIZE(thread->signatures, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++)
        thread->signatures.items[i] = (struct signature_sums){.path = batch->signatures[i].path,
                                                              .kind = batch->signatures[i].kind};
    double tick_ns = ns_per_tick(thread, block->begin, block->end);
    struct hp_time_filter filter = thread->filter;
    bool is_uncut = !filter.only && filter.from <= block->begin && block->end < filter.to;
    for (size_t event = skip_to_filter(thread, batch); event < batch->count;) {
        if (thread->gap_is_plain && thread->call_begin >= filter.to)
            break;
        take_event(thread, batch, event++, tick_ns);
        if (is_uncut && thread->gap_is_plain)
            event = take_repeated_calls(thread, batch, event);
    }
    end_plain_gap(thread);
    if (thread->time < block->end)
        hp_thread_profile_skip_to(thread, block->end);
    flush_signatures(thread, batch, tick_ns);
}

/* ---- What follows the events ---------------------------------------------------------------- */

/* Totals have no times, so they count only in a filter that holds them all. */
void hp_thread_profile_add_totals(struct hp_thread_profile *thread,
                                  const struct hp_total_row *totals, size_t count)
{
    double covered = 0, call_ns = 0, off_cpu_ns = 0;
    for (size_t i = 0; i < count; i++)
        if (totals[i].signature.kind == HP_EVENT_THREAD_END)
            covered += (double)totals[i].length;
    uint64_t begin = thread->time, last = HP_MAX(thread->rank->row->state_ticks, begin);
    uint64_t end = HP_MIN(begin + (uint64_t)hp_time_round(covered), last);
    hp_thread_profile_skip_to(thread, end);
    if (begin < thread->filter.from || end > thread->filter.to || thread->filter.only) {
        thread->sums.totals_left_out = begin < thread->filter.to && end > thread->filter.from;
        return;
    }
    double tick_ns = ns_per_tick(thread, begin, end);
    for (size_t i = 0; i < count; i++) {
        const struct hp_total_row *row = &totals[i];
        enum hp_event_kind kind = row->signature.kind;
        if (kind == HP_EVENT_CALL || kind == HP_EVENT_MORE) {
            double ns = kind == HP_EVENT_CALL ? (double)row->length * tick_ns : 0;
            add_calls(thread, &row->signature, row->count, ns, true);
            call_ns += ns;
        } else if (kind == HP_EVENT_BLOCKED) {
            add_blocked_time(thread, row->signature.path, (double)row->length);
        } else if (kind == HP_EVENT_SAMPLE) {
            hp_gaps_sample(&thread->gaps, row->signature.path, (double)row->length, row->count);
        } else if (kind == HP_EVENT_OFF_CPU) {
            off_cpu_ns += (double)row->length;
        }
    }
    double outside_ns = fmax(covered * tick_ns - call_ns, 0);
    off_cpu_ns = fmin(off_cpu_ns, outside_ns);
    thread->sums.off_cpu_ns += off_cpu_ns;
    /* No gap has these paths, so the totals are a class of their own. */
    hp_gaps_close(&thread->gaps, HP_NONE - 1, HP_NONE - 1, outside_ns - off_cpu_ns);
}

void hp_thread_profile_add_open_call(struct hp_thread_profile *thread,
                                     const struct hp_unfinished_row *call)
{
    const struct hp_rank_trace *rank = thread->rank;
    if (!hp_frame_is_call(hp_run_node_kind(rank->run, hp_node_of_path(rank, call->path))))
        return;
    uint64_t begin = HP_MAX(call->begin, thread->time);
    if (thread->sums.is_damaged)
        hp_thread_profile_skip_to(thread, begin);
    close_gap(thread, begin, call->path);
    uint64_t end = HP_MAX(rank->row->state_ticks, begin);
    double ns = ns_in_filter(thread, begin, end);
    struct hp_signature signature = {.path = call->path, .peer = HP_PEER_NONE};
    struct hp_row_range numbers = rank->row->object_numbers;
    for (size_t i = numbers.first; i < numbers.first + numbers.count; i++)
        if (rank->run->object_numbers.items[i].object == call->object)
            signature.object = rank->run->object_numbers.items[i].number;
    hp_accumulate_calls(thread->accumulator, rank, &signature,
                        hp_time_filter_contains(thread->filter, begin), ns, false);
    thread->sums.call_ns += ns;
    thread->sums.has_operations = true;
    thread->gap_begin = thread->time = end;
}

/* Leaves the accumulator with only the CPU time of OS calls. Two clocks measured them, and a file
 * may be wrong, so no call is blocked for longer than it took. */
static void subtract_blocked_time(struct hp_thread_profile *thread)
{
    struct hp_sum_table *blocked = &thread->sums.blocked;
    for (size_t i = 0; i < blocked->list.count; i++) {
        struct hp_profile_sum *sum = &blocked->list.items[i];
        sum->ns = fmin(sum->ns, hp_sum_table_at(&thread->os_calls, sum->key)->ns);
        hp_sum_table_at(&thread->accumulator->nodes, sum->key)->ns -= sum->ns;
    }
    hp_map_deinit(&blocked->index);
}

struct destination {
    struct hp_accumulator *accumulator;
    const struct hp_rank_trace *rank;
};

static void add_sampled_time(void *context, uint32_t path, double ns, uint64_t samples)
{
    const struct destination *to = context;
    uint32_t node = path == HP_NONE ? HP_NODE_UNSAMPLED : hp_node_of_path(to->rank, path);
    hp_accumulate_time(to->accumulator, node, ns, samples);
}

void hp_accumulate_gaps(struct hp_accumulator *accumulator, const struct hp_rank_trace *rank,
                        const struct hp_gaps *gaps)
{
    hp_gaps_share(gaps, rank->row->sample_rate, add_sampled_time,
                  &(struct destination){.accumulator = accumulator, .rank = rank});
}

struct hp_thread_sums hp_thread_profile_end(struct hp_thread_profile *thread, struct hp_gaps *pool)
{
    close_gap(thread, thread->time, HP_NONE);
    subtract_blocked_time(thread);
    struct hp_thread_sums sums = thread->sums;
    sums.end = thread->time;
    sums.life_ns = ns_in_filter(thread, sums.begin, sums.end);
    sums.cpu_ns = hp_gaps_cpu_ns(&thread->gaps);
    uint32_t sample_rate = thread->rank->row->sample_rate;
    if (pool && !sums.has_operations && hp_gaps_are_short(&thread->gaps, sample_rate))
        hp_gaps_add_to_pool(pool, &thread->gaps, sample_rate);
    else
        hp_accumulate_gaps(thread->accumulator, thread->rank, &thread->gaps);
    hp_gaps_deinit(&thread->gaps);
    hp_sum_table_deinit(&thread->os_calls);
    free(thread->signatures.items);
    free(thread);
    return sums;
}
