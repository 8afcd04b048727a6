#include "runtime/recorder/timeline.h"

#include <stdlib.h>

static struct hp_signature plain(enum hp_event_kind kind)
{
    return (struct hp_signature){.kind = kind, .path = HP_NONE, .peer = HP_PEER_NONE};
}

void hp_timeline_begin(struct hp_timeline *timeline, struct hp_sink *sink,
                       const struct hp_thread_row *thread, uint32_t row, bool is_main)
{
    *timeline = (struct hp_timeline){
        .sink = sink,
        .thread = row == HP_NONE ? HP_THREADS_WITHOUT_CALLS : row,
        .process = thread->process,
        .end = thread->begin,
        .is_main = is_main,
        .muted = sink->starts_paused || !hp_sink_in_window(sink, thread->begin),
    };
}

static void write_event(struct hp_timeline *timeline, const struct hp_signature *signature,
                        uint64_t begin, uint64_t length)
{
    if (!timeline->stream)
        timeline->stream = hp_stream_open(timeline->sink->writer, timeline->thread);
    hp_stream_add(timeline->stream, signature, begin, length);
}

void hp_timeline_settle(struct hp_timeline *timeline)
{
    if (!timeline->fold_count)
        return;
    timeline->sink->folding_threads--;
    uint64_t at = timeline->fold_begin;
    for (const struct hp_fold *fold = timeline->folds; timeline->fold_count; fold++) {
        write_event(timeline, &fold->signature, at + fold->gaps, fold->length);
        at += fold->gaps + fold->length;
        timeline->fold_count--;
    }
}

static void fold_poll(struct hp_timeline *timeline, const struct hp_event_body *event)
{
    size_t site = 0;
    while (site < timeline->fold_count &&
           timeline->folds[site].signature.path != event->signature.path)
        site++;
    if (site == HP_FOLDED_SITES) {
        hp_timeline_settle(timeline);
        site = 0;
    }
    struct hp_fold *fold = &timeline->folds[site];
    if (!timeline->fold_count) {
        timeline->fold_begin = timeline->end;
        timeline->sink->folding_threads++;
    }
    if (site == timeline->fold_count) {
        *fold = (struct hp_fold){.signature = event->signature};
        fold->signature.request = 0;
        timeline->fold_count++;
    }
    fold->signature.request++;
    fold->gaps += event->begin - timeline->end;
    fold->length += event->length;
}

static bool is_pooled(const struct hp_timeline *timeline)
{
    return timeline->thread >= HP_THREADS_WITHOUT_CALLS;
}

/* A thread's totals divide its own time, so they move all together. */
static void pool(struct hp_timeline *timeline)
{
    hp_timeline_settle(timeline);
    timeline->thread = timeline->has_calls ? HP_THREADS_WITH_CALLS : HP_THREADS_WITHOUT_CALLS;
    if (timeline->totals.count)
        hp_totals_pool(timeline->sink, &timeline->totals, timeline->thread);
}

static bool add_total(struct hp_timeline *timeline, struct hp_total_row *row)
{
    struct hp_sink *sink = timeline->sink;
    row->thread = timeline->thread;
    if (timeline->is_main)
        return hp_totals_add(sink, row, NULL);
    if (!is_pooled(timeline)) {
        if (hp_totals_try(sink, row, &timeline->totals))
            return true;
        hp_sink_omit(sink, HP_OMITS_THREADS);
    }
    pool(timeline);
    row->thread = timeline->thread;
    return hp_totals_add(sink, row, NULL);
}

static void add_to_totals(struct hp_timeline *timeline, const struct hp_event_body *event,
                          uint64_t end)
{
    enum hp_event_kind kind = event->signature.kind;
    if (kind == HP_EVENT_RESUME)
        return;
    struct hp_total_row row = {event->signature, 1, event->length, 0, timeline->process};
    if (row.signature.object > timeline->sink->last_object)
        row.signature.object = 0;
    if (kind == HP_EVENT_BLOCKED && timeline->call_path)
        row.signature.path = timeline->call_path - 1;
    bool is_lost =
        kind != HP_EVENT_THREAD_END && kind != HP_EVENT_REGION_BEGIN && !add_total(timeline, &row);
    if (kind == HP_EVENT_CALL)
        timeline->call_path = row.signature.path + 1;
    /* The time of a lost call must not pass for computing. */
    uint64_t covered = (is_lost ? event->begin : end) - timeline->end;
    add_total(timeline,
              &(struct hp_total_row){plain(HP_EVENT_THREAD_END), 0, covered, 0, timeline->process});
}

static uint64_t end_of(const struct hp_event_body *event)
{
    return event->begin + (event->signature.kind == HP_EVENT_CALL ? event->length : 0);
}

/* The first poll of a series stays single, so that the work before it keeps a gap of its own. */
static void keep(struct hp_timeline *timeline, const struct hp_event_body *event)
{
    bool is_poll = event->signature.op == HP_OP_POLL;
    if (!hp_sink_is_tracing(timeline->sink)) {
        add_to_totals(timeline, event, end_of(event));
    } else if (is_poll && timeline->polling) {
        fold_poll(timeline, event);
    } else {
        hp_timeline_settle(timeline);
        write_event(timeline, &event->signature, event->begin, event->length);
    }
    if (event->signature.kind == HP_EVENT_CALL)
        timeline->polling = is_poll;
    timeline->end = end_of(event);
}

/* With coarse times and no path, muted operations compress to almost nothing. Where several
 * threads make calls, the exact times are needed to put them in order. */
static void mute(struct hp_timeline *timeline, const struct hp_event_body *event)
{
    struct hp_sink *sink = timeline->sink;
    struct hp_signature signature = event->signature;
    hp_timeline_settle(timeline);
    timeline->muted = true;
    timeline->end = end_of(event);
    if (signature.op == HP_OP_NONE || signature.op == HP_OP_POLL || !hp_sink_is_tracing(sink))
        return;
    if (sink->calling_threads > 1 ||
        hp_ticks_to_ns(&sink->clock, timeline->end - timeline->muted_time) > HP_MILLISECOND)
        timeline->muted_time = timeline->end;
    signature.kind = HP_EVENT_MUTED;
    signature.path = HP_NONE;
    signature.sent = signature.received = 0;
    write_event(timeline, &signature, timeline->muted_time, 0);
}

static void resume(struct hp_timeline *timeline, struct hp_event_body *event)
{
    uint64_t at = HP_MAX(timeline->end, HP_MIN(timeline->sink->window_begin, event->begin));
    keep(timeline, &(struct hp_event_body){.begin = at, .signature = plain(HP_EVENT_RESUME)});
    if (event->signature.kind == HP_EVENT_OFF_CPU)
        event->length = HP_MIN(event->length,
                               (uint64_t)hp_ticks_to_ns(&timeline->sink->clock, event->begin - at));
    timeline->muted = false;
}

void hp_timeline_add(struct hp_timeline *timeline, struct hp_event_body *event)
{
    enum hp_event_kind kind = event->signature.kind;
    event->begin = HP_MAX(event->begin, timeline->end);
    bool muted = (event->signature.flags & HP_FLAG_PAUSED) ||
                 !hp_sink_in_window(timeline->sink, event->begin);
    if (muted)
        event->signature.flags &= ~HP_FLAG_PAUSED;
    if (kind == HP_EVENT_CALL) {
        bool communicates = event->signature.op != HP_OP_NONE;
        timeline->sink->calling_threads += communicates && !timeline->has_calls;
        timeline->has_calls |= communicates;
        timeline->call_muted = muted;
    } else if (kind == HP_EVENT_MORE || kind == HP_EVENT_BLOCKED) {
        muted = timeline->call_muted;
    }
    if (muted)
        mute(timeline, event);
    if (muted && kind != HP_EVENT_THREAD_END)
        return;
    timeline->sink->kept_any |= !muted && kind != HP_EVENT_RESUME && kind != HP_EVENT_THREAD_END;
    if (timeline->muted)
        resume(timeline, event);
    keep(timeline, event);
}

void hp_timeline_cut(struct hp_timeline *timeline, uint64_t ticks, bool sampled)
{
    struct hp_event_body event = {.begin = HP_MAX(ticks, timeline->end)};
    int64_t idle_ns = hp_ticks_to_ns(&timeline->sink->clock, event.begin - timeline->end);
    if (!sampled || timeline->muted) {
        event.signature = plain(HP_EVENT_RESUME);
        hp_timeline_add(timeline, &event);
        idle_ns = 0;
    }
    for (; idle_ns > 0; idle_ns -= 4 * HP_SECOND) {
        event.signature = plain(HP_EVENT_OFF_CPU);
        event.length = (uint64_t)HP_MIN(idle_ns, 4 * HP_SECOND);
        hp_timeline_add(timeline, &event);
    }
    event.signature = plain(HP_EVENT_THREAD_END);
    event.length = 0;
    hp_timeline_add(timeline, &event);
}

void hp_timeline_keep_totals(struct hp_timeline *timeline)
{
    hp_timeline_settle(timeline);
    free(timeline->totals.items);
    timeline->totals = (struct hp_total_keys){0};
}

void hp_timeline_close(struct hp_timeline *timeline)
{
    hp_timeline_settle(timeline);
    if (timeline->stream)
        hp_stream_close(timeline->stream);
    pool(timeline);
    *timeline = (struct hp_timeline){0};
}
