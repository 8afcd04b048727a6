#include "runtime/recorder/thread_writer.h"

#include <stdlib.h>

static struct hp_signature signature_of_kind(enum hp_event_kind kind)
{
    return (struct hp_signature){.kind = kind, .path = HP_NONE, .peer = HP_PEER_NONE};
}

void hp_thread_writer_begin(struct hp_thread_writer *thread_writer, struct hp_sink *sink,
                            const struct hp_thread_row *thread, uint32_t row, bool is_main)
{
    *thread_writer = (struct hp_thread_writer){
        .sink = sink,
        .thread = row == HP_NONE ? HP_THREADS_WITHOUT_CALLS : row,
        .process = thread->process,
        .end = thread->begin,
        .is_main = is_main,
        .brief_gap_ticks = hp_ticks_from_ns(&sink->clock, HP_BRIEF_GAP_NS),
        .short_gap_ticks = hp_ticks_from_ns(&sink->clock, HP_SHORT_GAP_NS),
        .paused = sink->starts_paused || !hp_sink_in_recorded_time(sink, thread->begin),
    };
}

static void write_event(struct hp_thread_writer *thread_writer,
                        const struct hp_signature *signature, uint64_t begin, uint64_t length)
{
    if (!thread_writer->stream)
        thread_writer->stream = hp_stream_open(thread_writer->sink->writer, thread_writer->thread);
    hp_stream_add(thread_writer->stream, signature, begin, length);
}

/* A sample just before the folds lies in the first one's gap. It most likely fell in the class of
 * gaps that took the most time. */
static void put_longest_gaps_first(struct hp_thread_writer *thread_writer)
{
    struct hp_folded_polls *first = thread_writer->folds, *longest = first;
    for (struct hp_folded_polls *fold = first; fold < first + thread_writer->fold_count; fold++)
        if (fold->gap_ticks > longest->gap_ticks)
            longest = fold;
    if (longest->gap_class == first->gap_class)
        return;
    struct hp_folded_polls moved = *longest;
    for (; longest > first; longest--)
        longest[0] = longest[-1];
    *first = moved;
}

void hp_thread_writer_flush_polls(struct hp_thread_writer *thread_writer)
{
    if (!thread_writer->fold_count)
        return;
    thread_writer->sink->folding_threads--;
    put_longest_gaps_first(thread_writer);
    uint64_t at = thread_writer->fold_begin;
    for (const struct hp_folded_polls *fold = thread_writer->folds; thread_writer->fold_count;
         fold++) {
        write_event(thread_writer, &fold->signature, at + fold->gap_ticks, fold->length);
        at += fold->gap_ticks + fold->length;
        thread_writer->fold_count--;
    }
}

static void fold_poll(struct hp_thread_writer *thread_writer, const struct hp_event_body *event)
{
    uint64_t gap = event->begin - thread_writer->end;
    unsigned gap_class =
        (gap > thread_writer->brief_gap_ticks) + (gap > thread_writer->short_gap_ticks);
    size_t site = 0;
    while (site < thread_writer->fold_count &&
           (thread_writer->folds[site].signature.path != event->signature.path ||
            thread_writer->folds[site].gap_class != gap_class))
        site++;
    if (site == HP_COUNT_OF(thread_writer->folds)) {
        hp_thread_writer_flush_polls(thread_writer);
        site = 0;
    }
    struct hp_folded_polls *fold = &thread_writer->folds[site];
    if (!thread_writer->fold_count) {
        thread_writer->fold_begin = thread_writer->end;
        thread_writer->sink->folding_threads++;
    }
    if (site == thread_writer->fold_count) {
        *fold = (struct hp_folded_polls){.signature = event->signature, .gap_class = gap_class};
        fold->signature.request = 0;
        thread_writer->fold_count++;
    }
    fold->signature.request++;
    fold->gap_ticks += gap;
    fold->length += event->length;
}

static bool is_pooled(const struct hp_thread_writer *thread_writer)
{
    return thread_writer->thread >= HP_THREADS_WITHOUT_CALLS;
}

/* Moves the thread's totals into the pool: all at once, since together they add up to its time. */
static void pool_totals(struct hp_thread_writer *thread_writer)
{
    hp_thread_writer_flush_polls(thread_writer);
    thread_writer->thread =
        thread_writer->has_operations ? HP_THREADS_WITH_CALLS : HP_THREADS_WITHOUT_CALLS;
    if (thread_writer->totals.count)
        hp_totals_pool(thread_writer->sink, &thread_writer->totals, thread_writer->thread);
}

static bool add_total(struct hp_thread_writer *thread_writer, struct hp_total_row *row)
{
    struct hp_sink *sink = thread_writer->sink;
    row->thread = thread_writer->thread;
    if (thread_writer->is_main)
        return hp_totals_add(sink, row, NULL);
    if (!is_pooled(thread_writer)) {
        if (hp_totals_try(sink, row, &thread_writer->totals))
            return true;
        hp_sink_omit(sink, HP_OMITS_THREADS);
    }
    pool_totals(thread_writer);
    row->thread = thread_writer->thread;
    return hp_totals_add(sink, row, NULL);
}

static void add_to_totals(struct hp_thread_writer *thread_writer, const struct hp_event_body *event,
                          uint64_t end)
{
    enum hp_event_kind kind = event->signature.kind;
    if (kind == HP_EVENT_RESUME)
        return;
    struct hp_total_row row = {event->signature, 1, event->length, 0, thread_writer->process};
    if (row.signature.object > thread_writer->sink->last_object)
        row.signature.object = 0;
    if (kind == HP_EVENT_BLOCKED && thread_writer->call_path)
        row.signature.path = thread_writer->call_path - 1;
    bool is_lost = kind != HP_EVENT_THREAD_END && kind != HP_EVENT_REGION_BEGIN &&
                   !add_total(thread_writer, &row);
    if (kind == HP_EVENT_CALL)
        thread_writer->call_path = row.signature.path + 1;
    /* The time of a lost call must not pass for computing. */
    uint64_t covered = (is_lost ? event->begin : end) - thread_writer->end;
    add_total(thread_writer, &(struct hp_total_row){signature_of_kind(HP_EVENT_THREAD_END), 0,
                                                    covered, 0, thread_writer->process});
}

static uint64_t end_of(const struct hp_event_body *event)
{
    return event->begin + (event->signature.kind == HP_EVENT_CALL ? event->length : 0);
}

/* The first poll of a series stays single, so that the work before it keeps a gap of its own. */
static void record_event(struct hp_thread_writer *thread_writer, const struct hp_event_body *event)
{
    bool is_poll = event->signature.op == HP_OP_POLL;
    if (!hp_sink_is_tracing(thread_writer->sink)) {
        add_to_totals(thread_writer, event, end_of(event));
    } else if (is_poll && thread_writer->last_call_was_poll) {
        fold_poll(thread_writer, event);
    } else {
        hp_thread_writer_flush_polls(thread_writer);
        write_event(thread_writer, &event->signature, event->begin, event->length);
    }
    if (event->signature.kind == HP_EVENT_CALL)
        thread_writer->last_call_was_poll = is_poll;
    thread_writer->end = end_of(event);
}

/* With coarse times and no path, paused operations compress to almost nothing. Where several
 * threads make calls, the exact times are needed to put them in order. */
static void add_paused(struct hp_thread_writer *thread_writer, const struct hp_event_body *event)
{
    struct hp_sink *sink = thread_writer->sink;
    struct hp_signature signature = event->signature;
    hp_thread_writer_flush_polls(thread_writer);
    thread_writer->paused = true;
    thread_writer->end = end_of(event);
    if (signature.op == HP_OP_NONE || signature.op == HP_OP_POLL || !hp_sink_is_tracing(sink))
        return;
    if (sink->calling_threads > 1 ||
        hp_ticks_to_ns(&sink->clock, thread_writer->end - thread_writer->paused_ticks) >
            HP_MILLISECOND)
        thread_writer->paused_ticks = thread_writer->end;
    signature.kind = HP_EVENT_PAUSED;
    signature.path = HP_NONE;
    signature.sent = signature.received = 0;
    write_event(thread_writer, &signature, thread_writer->paused_ticks, 0);
}

static void resume(struct hp_thread_writer *thread_writer, struct hp_event_body *event)
{
    uint64_t at =
        HP_MAX(thread_writer->end, HP_MIN(thread_writer->sink->recording_begin, event->begin));
    record_event(thread_writer, &(struct hp_event_body){
                                    .begin = at, .signature = signature_of_kind(HP_EVENT_RESUME)});
    if (event->signature.kind == HP_EVENT_OFF_CPU)
        event->length = HP_MIN(event->length, (uint64_t)hp_ticks_to_ns(&thread_writer->sink->clock,
                                                                       event->begin - at));
    thread_writer->paused = false;
}

void hp_thread_writer_add(struct hp_thread_writer *thread_writer, struct hp_event_body *event)
{
    enum hp_event_kind kind = event->signature.kind;
    event->begin = HP_MAX(event->begin, thread_writer->end);
    bool paused = (event->signature.flags & HP_FLAG_PAUSED) ||
                  !hp_sink_in_recorded_time(thread_writer->sink, event->begin);
    if (paused)
        event->signature.flags &= ~HP_FLAG_PAUSED;
    if (kind == HP_EVENT_CALL) {
        bool communicates = event->signature.op != HP_OP_NONE;
        thread_writer->sink->calling_threads += communicates && !thread_writer->has_operations;
        thread_writer->has_operations |= communicates;
        thread_writer->call_paused = paused;
    } else if (kind == HP_EVENT_MORE || kind == HP_EVENT_BLOCKED) {
        paused = thread_writer->call_paused;
    }
    if (paused)
        add_paused(thread_writer, event);
    if (paused && kind != HP_EVENT_THREAD_END)
        return;
    thread_writer->sink->kept_any |=
        !paused && kind != HP_EVENT_RESUME && kind != HP_EVENT_THREAD_END;
    if (thread_writer->paused)
        resume(thread_writer, event);
    record_event(thread_writer, event);
}

void hp_thread_writer_end_unreported(struct hp_thread_writer *thread_writer, uint64_t ticks,
                                     bool sampled)
{
    struct hp_event_body event = {.begin = HP_MAX(ticks, thread_writer->end)};
    int64_t idle_ns = hp_ticks_to_ns(&thread_writer->sink->clock, event.begin - thread_writer->end);
    if (!sampled || thread_writer->paused) {
        event.signature = signature_of_kind(HP_EVENT_RESUME);
        hp_thread_writer_add(thread_writer, &event);
        idle_ns = 0;
    }
    for (; idle_ns > 0; idle_ns -= 4 * HP_SECOND) {
        event.signature = signature_of_kind(HP_EVENT_OFF_CPU);
        event.length = (uint64_t)HP_MIN(idle_ns, 4 * HP_SECOND);
        hp_thread_writer_add(thread_writer, &event);
    }
    event.signature = signature_of_kind(HP_EVENT_THREAD_END);
    event.length = 0;
    hp_thread_writer_add(thread_writer, &event);
}

void hp_thread_writer_keep_totals(struct hp_thread_writer *thread_writer)
{
    hp_thread_writer_flush_polls(thread_writer);
    free(thread_writer->totals.items);
    thread_writer->totals = (struct hp_total_keys){0};
}

void hp_thread_writer_close(struct hp_thread_writer *thread_writer)
{
    hp_thread_writer_flush_polls(thread_writer);
    if (thread_writer->stream)
        hp_stream_close(thread_writer->stream);
    pool_totals(thread_writer);
    *thread_writer = (struct hp_thread_writer){0};
}
