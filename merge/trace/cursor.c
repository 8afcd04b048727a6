/* One thread's events, from its blocks. */
#include "merge/gpu/stream.h"
#include "merge/trace/events.h"

#include <stdlib.h>

static int64_t time_of(struct hp_event_cursor *cursor, uint64_t ticks)
{
    int64_t monotonic =
        hp_clock_cursor_at(&cursor->rank_clock, (int64_t)HP_MIN(ticks, (uint64_t)HP_TIME_LIMIT));
    int64_t ns = hp_clock_cursor_at(&cursor->host_clock, monotonic);
    return HP_MAX(ns, 0);
}

/* Skips the blocks that end before the span. */
static void seek(struct hp_event_cursor *cursor)
{
    const struct hp_block_row *rows = cursor->events->run->blocks.items;
    const uint64_t *first = cursor->next_block, *high = cursor->end_block;
    while (cursor->next_block < high) {
        const uint64_t *middle = cursor->next_block + (high - cursor->next_block) / 2;
        if (time_of(cursor, rows[*middle].end) < cursor->events->span.from_ns)
            cursor->next_block = middle + 1;
        else
            high = middle;
    }
    if (cursor->next_block > first)
        cursor->time = rows[cursor->next_block[-1]].end;
    else if (first < cursor->end_block)
        cursor->time = HP_MIN(cursor->time, rows[*first].begin);
    cursor->covered = cursor->time;
}

void hp_event_cursor_init(struct hp_event_cursor *cursor, const struct hp_rank_events *events,
                          uint32_t thread)
{
    const struct hp_run *run = events->run;
    const struct hp_rank_row *rank = events->rank;
    *cursor = (struct hp_event_cursor){
        .events = events,
        .thread = thread,
        .next_block = events->order.numbers + events->order.starts[thread],
        .end_block = events->order.numbers + events->order.starts[thread + 1],
        .time = run->threads.items[rank->threads.first + thread].begin,
        .ended = !hp_thread_counts(run, rank, thread),
        .rank_clock.curve = hp_run_clock_map(run, rank->knots),
        .host_clock.curve = hp_run_clock_map(run, run->hosts.items[rank->host].knots)};
    seek(cursor);
}

void hp_event_cursor_deinit(struct hp_event_cursor *cursor)
{
    hp_block_deinit(&cursor->block);
    free(cursor->ops.items);
    *cursor = (struct hp_event_cursor){.ended = true};
}

/* The signature of the next row, which may be in the next block. NULL at the end and at damage. */
static const struct hp_signature *peek(struct hp_event_cursor *cursor)
{
    const struct hp_rank_events *events = cursor->events;
    while (cursor->next_event == cursor->block.events.count) {
        if (cursor->at_damage || cursor->next_block == cursor->end_block)
            return NULL;
        uint64_t number = *cursor->next_block++;
        cursor->row = &events->run->blocks.items[number];
        cursor->next_event = cursor->block.events.count = 0;
        cursor->covered = cursor->time;
        cursor->at_damage = cursor->row->begin < cursor->time ||
                            hp_block_read(events->blocks, events->rank, number, &cursor->block) < 0;
    }
    return &cursor->block.signatures
                .items[cursor->block.events.items[cursor->next_event].signature];
}

/* These two need a row that has been peeked at. */
static uint64_t next_begin(const struct hp_event_cursor *cursor)
{
    return HP_MAX(cursor->time, cursor->row->begin) +
           cursor->block.events.items[cursor->next_event].gap;
}

static uint32_t step(struct hp_event_cursor *cursor)
{
    cursor->time = next_begin(cursor);
    return cursor->block.events.items[cursor->next_event++].length;
}

static void add_op(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    if (signature->op == HP_OP_NONE || signature->op == HP_OP_PARTNER)
        return;
    const uint64_t *object = hp_map_find(&cursor->events->object_numbers, signature->object);
    *HP_PUSH(cursor->ops) = (struct hp_event_op){.op = signature->op,
                                                 .object = object ? (uint32_t)*object : HP_NONE,
                                                 .peer = signature->peer,
                                                 .tag = signature->tag,
                                                 .request = signature->request,
                                                 .flags = signature->flags,
                                                 .sent = signature->sent,
                                                 .received = signature->received};
}

static struct hp_run_path_row path_of(const struct hp_event_cursor *cursor, uint32_t path)
{
    return cursor->events->run->paths.items[cursor->events->rank->paths.first + path];
}

static void take_call(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    struct hp_event *event = &cursor->event;
    struct hp_run_path_row path = path_of(cursor, signature->path);
    event->node = path.node;
    if (path.counted)
        event->calls = signature->op == HP_OP_POLL ? HP_MAX(signature->request, 1) : 1;
    uint32_t length = step(cursor);
    event->begin_ticks = cursor->time;
    cursor->time = hp_block_call_end(cursor->row, cursor->time, length);
    add_op(cursor, signature);
    while ((signature = peek(cursor)) && signature->kind == HP_EVENT_MORE) {
        add_op(cursor, signature);
        step(cursor);
    }
}

/* A long sleep is reported in several rows of the same time. */
static void take_off_cpu(struct hp_event_cursor *cursor)
{
    struct hp_event *event = &cursor->event;
    uint64_t earliest = cursor->covered;
    const struct hp_signature *next;
    do
        event->weight_ns += step(cursor);
    while ((next = peek(cursor)) && next->kind == HP_EVENT_OFF_CPU &&
           next_begin(cursor) == cursor->time);
    double slope =
        hp_clock_map_slope(cursor->rank_clock.curve, (int64_t)earliest, (int64_t)cursor->time);
    uint64_t ticks = (uint64_t)HP_MAX(hp_time_round((double)event->weight_ns / slope), 0);
    event->begin_ticks = cursor->time - HP_MIN(ticks, cursor->time - earliest);
}

static void take_pause(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    cursor->event.kind = HP_EVENT_RESUME;
    cursor->event.begin_ticks = cursor->time;
    step(cursor);
    if (cursor->with_muted) {
        add_op(cursor, signature);
        return;
    }
    while (time_of(cursor, cursor->time) < cursor->events->span.to_ns &&
           (signature = peek(cursor)) &&
           (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_MUTED))
        step(cursor);
}

/* False if the row makes no event. */
static bool take_row(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    struct hp_event *event = &cursor->event;
    event->kind = signature->kind;
    switch (signature->kind) {
    case HP_EVENT_CALL:
        take_call(cursor, signature);
        break;
    case HP_EVENT_SAMPLE:
        event->node = path_of(cursor, signature->path).node;
        event->weight_ns = step(cursor);
        event->begin_ticks = cursor->time;
        break;
    case HP_EVENT_OFF_CPU:
        take_off_cpu(cursor);
        break;
    case HP_EVENT_RESUME:
    case HP_EVENT_MUTED:
        take_pause(cursor, signature);
        break;
    case HP_EVENT_REGION_BEGIN:
    case HP_EVENT_REGION_END:
    case HP_EVENT_MARK:
        step(cursor);
        event->begin_ticks = cursor->time;
        event->request = signature->request;
        event->node = hp_run_node_of(cursor->events->run, cursor->events->rank, signature->path,
                                     HP_FRAME_REGION);
        return event->node != HP_NONE;
    default:
        step(cursor);
        return false;
    }
    cursor->covered = cursor->time;
    return true;
}

static bool take_damage(struct hp_event_cursor *cursor)
{
    cursor->event.kind = HP_EVENT_RESUME;
    cursor->event.damaged = true;
    cursor->event.begin_ticks = cursor->time;
    cursor->covered = cursor->time = HP_MAX(cursor->time, cursor->row->end);
    cursor->at_damage = false;
    cursor->damaged_blocks++;
    return true;
}

static bool take_open_call(struct hp_event_cursor *cursor)
{
    const struct hp_run *run = cursor->events->run;
    const struct hp_rank_row *rank = cursor->events->rank;
    cursor->ended = true;
    for (size_t i = 0; i < rank->open_calls.count; i++) {
        const struct hp_unfinished_row *call = &run->open_calls.items[rank->open_calls.first + i];
        struct hp_run_path_row path = path_of(cursor, call->path);
        if (call->thread != cursor->thread || !hp_frame_is_call(hp_run_node_kind(run, path.node)))
            continue;
        cursor->event = (struct hp_event){.kind = HP_EVENT_CALL,
                                          .node = path.node,
                                          .begin_ticks = HP_MAX(call->begin, cursor->time),
                                          .calls = path.counted != 0,
                                          .unfinished = true,
                                          .awaited = call};
        cursor->time = HP_MAX(rank->state_ticks, cursor->event.begin_ticks);
        return true;
    }
    return false;
}

static bool take(struct hp_event_cursor *cursor)
{
    cursor->event = (struct hp_event){.node = HP_NONE};
    cursor->ops.count = 0;
    const struct hp_signature *signature = peek(cursor);
    if (signature)
        return take_row(cursor, signature);
    return cursor->at_damage ? take_damage(cursor) : take_open_call(cursor);
}

const struct hp_event *hp_event_next(struct hp_event_cursor *cursor)
{
    struct hp_event *event = &cursor->event;
    while (!cursor->ended) {
        if (!take(cursor))
            continue;
        struct hp_interval span = cursor->events->span;
        int64_t begin = time_of(cursor, event->begin_ticks), end = time_of(cursor, cursor->time);
        event->begin_ns = begin;
        event->end_ns = HP_MAX(end, begin);
        event->end_ticks = cursor->time;
        event->ops = cursor->ops.items;
        event->op_count = cursor->ops.count;
        /* Past the span, a later event may still report time off the CPU that lies within it. */
        if (end >= span.to_ns && time_of(cursor, cursor->covered) >= span.to_ns)
            cursor->ended = true;
        if (hp_interval_overlaps(span, event->begin_ns, event->end_ns))
            return event;
    }
    return NULL;
}
