#include "merge/trace/cursor.h"

#include "runtime/base/sort.h"

#include <stdlib.h>

size_t hp_thread_seek(const struct hp_rank_trace *rank, const struct hp_thread_trace *thread,
                      int64_t ns)
{
    const struct hp_block_row *blocks = rank->run->blocks.items;
    return HP_PARTITION_POINT(i, 0, thread->block_count,
                              hp_run_instant(rank->run, rank->row, blocks[thread->blocks[i]].end) <
                                  ns);
}

size_t hp_thread_skipped_blocks(const struct hp_rank_trace *rank,
                                const struct hp_thread_trace *thread, struct hp_time_filter filter)
{
    size_t count = 0;
    while (count < thread->block_count &&
           rank->run->blocks.items[thread->blocks[count]].end < filter.from)
        count++;
    return count;
}

static struct hp_run_path_row path_of(const struct hp_rank_trace *rank, uint32_t path)
{
    return rank->run->paths.items[rank->row->paths.first + path];
}

const struct hp_unfinished_row *hp_thread_open_call(const struct hp_rank_trace *rank,
                                                    uint32_t thread)
{
    struct hp_row_range calls = rank->row->open_calls;
    for (size_t i = calls.first; i < calls.first + calls.count; i++) {
        const struct hp_unfinished_row *call = &rank->run->open_calls.items[i];
        if (call->thread == thread &&
            hp_frame_is_call(hp_run_node_kind(rank->run, path_of(rank, call->path).node)))
            return call;
    }
    return NULL;
}

uint64_t hp_rank_ticks_in(const struct hp_rank_trace *rank, uint64_t ns, uint64_t from, uint64_t to)
{
    struct hp_clock_map clock = hp_run_clock_map(rank->run, rank->row->breakpoints);
    int64_t ticks =
        hp_time_round((double)ns / hp_clock_map_slope(clock, (int64_t)from, (int64_t)to));
    return (uint64_t)HP_MAX(ticks, 0);
}

void hp_event_cursor_init(struct hp_event_cursor *cursor, const struct hp_rank_trace *rank,
                          uint32_t thread, struct hp_interval interval)
{
    *cursor = (struct hp_event_cursor){.rank = rank,
                                       .thread = hp_thread_trace_of(rank, thread),
                                       .interval = interval,
                                       .clock = hp_time_cursor_of(rank->run, rank->row)};
    cursor->ended = !cursor->thread.counts;
    cursor->next_block = hp_thread_seek(rank, &cursor->thread, interval.from_ns);
    cursor->time = hp_thread_time_before(rank, &cursor->thread, cursor->next_block);
    cursor->covered = cursor->time;
}

void hp_event_cursor_deinit(struct hp_event_cursor *cursor)
{
    hp_batch_deinit(&cursor->batch);
    free(cursor->ops.items);
    *cursor = (struct hp_event_cursor){.ended = true};
}

/* The signature of the next row, which may be in the next block. NULL at the end and at damage. */
static const struct hp_signature *peek(struct hp_event_cursor *cursor)
{
    while (cursor->next_row == cursor->batch.count) {
        if (cursor->at_damage || cursor->next_block == cursor->thread.block_count)
            return NULL;
        uint64_t number = cursor->thread.blocks[cursor->next_block++];
        cursor->next_row = 0;
        cursor->covered = cursor->time;
        cursor->at_damage = !hp_batch_read(&cursor->batch, cursor->rank, number, cursor->time);
    }
    return hp_batch_signature(&cursor->batch, cursor->next_row);
}

/* Moves past a row that has been peeked at, and returns its `length`. */
static uint32_t pass_row(struct hp_event_cursor *cursor)
{
    cursor->time = cursor->batch.ends[cursor->next_row];
    return cursor->batch.events[cursor->next_row++].length;
}

/* The same for a row that may have an operation. */
static void take_operation(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    if (hp_op_is_listed(signature->op))
        *HP_PUSH(cursor->ops) = (struct hp_event_op){
            .op = signature->op,
            .object = hp_batch_resolved(&cursor->batch, cursor->next_row)->object,
            .peer = signature->peer,
            .tag = signature->tag,
            .request = signature->request,
            .flags = signature->flags,
            .sent = signature->sent,
            .received = signature->received};
    pass_row(cursor);
}

static void take_call(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    if (hp_batch_resolved(&cursor->batch, cursor->next_row)->counted)
        cursor->event.calls = signature->op == HP_OP_POLL ? HP_MAX(signature->request, 1) : 1;
    do
        take_operation(cursor, signature);
    while ((signature = peek(cursor)) && signature->kind == HP_EVENT_MORE);
}

/* A long sleep is reported in several rows of the same time. */
static void take_off_cpu(struct hp_event_cursor *cursor)
{
    struct hp_event *event = &cursor->event;
    uint64_t earliest = cursor->covered;
    const struct hp_signature *next;
    do
        event->weight_ns += pass_row(cursor);
    while ((next = peek(cursor)) && next->kind == HP_EVENT_OFF_CPU &&
           cursor->batch.begins[cursor->next_row] == cursor->time);
    uint64_t ticks = hp_rank_ticks_in(cursor->rank, event->weight_ns, earliest, cursor->time);
    event->begin_ticks = cursor->time - HP_MIN(ticks, cursor->time - earliest);
}

static void take_pause(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    cursor->event.kind = HP_EVENT_RESUME;
    cursor->event.begin_ticks = cursor->time;
    if (cursor->with_paused_operations) {
        take_operation(cursor, signature);
        return;
    }
    do
        pass_row(cursor);
    while (hp_time_at(&cursor->clock, cursor->time) < cursor->interval.to_ns &&
           (signature = peek(cursor)) &&
           (signature->kind == HP_EVENT_RESUME || signature->kind == HP_EVENT_PAUSED));
}

/* False if the row makes no event. */
static bool take_row(struct hp_event_cursor *cursor, const struct hp_signature *signature)
{
    const struct hp_resolved_signature *resolved =
        hp_batch_resolved(&cursor->batch, cursor->next_row);
    struct hp_event *event = &cursor->event;
    event->kind = signature->kind;
    event->begin_ticks = cursor->batch.begins[cursor->next_row];
    switch (signature->kind) {
    case HP_EVENT_CALL:
        event->node = resolved->node;
        take_call(cursor, signature);
        break;
    case HP_EVENT_SAMPLE:
        event->node = resolved->node;
        event->weight_ns = pass_row(cursor);
        break;
    case HP_EVENT_OFF_CPU:
        take_off_cpu(cursor);
        break;
    case HP_EVENT_RESUME:
    case HP_EVENT_PAUSED:
        take_pause(cursor, signature);
        break;
    case HP_EVENT_REGION_BEGIN:
    case HP_EVENT_REGION_END:
    case HP_EVENT_MARK:
        event->node = resolved->node;
        event->request = signature->request;
        pass_row(cursor);
        return resolved->frame_kind == HP_FRAME_REGION;
    default:
        pass_row(cursor);
        return false;
    }
    cursor->covered = cursor->time;
    return true;
}

static void take_damage(struct hp_event_cursor *cursor)
{
    cursor->event.kind = HP_EVENT_RESUME;
    cursor->event.damaged = true;
    cursor->event.begin_ticks = cursor->time;
    cursor->covered = cursor->time = HP_MAX(cursor->time, cursor->batch.block->end);
    cursor->at_damage = false;
    cursor->damaged_blocks++;
}

static bool take_open_call(struct hp_event_cursor *cursor)
{
    const struct hp_unfinished_row *call = hp_thread_open_call(cursor->rank, cursor->thread.number);
    cursor->ended = true;
    if (!call)
        return false;
    struct hp_run_path_row path = path_of(cursor->rank, call->path);
    cursor->event = (struct hp_event){.kind = HP_EVENT_CALL,
                                      .node = path.node,
                                      .begin_ticks = HP_MAX(call->begin, cursor->time),
                                      .calls = path.counted != 0,
                                      .unfinished = true,
                                      .awaited = call};
    cursor->time = HP_MAX(cursor->rank->row->state_ticks, cursor->event.begin_ticks);
    return true;
}

/* Fills in `event` but for its operations and its times on the run's timeline. */
static bool take_event(struct hp_event_cursor *cursor)
{
    cursor->event = (struct hp_event){.node = HP_NONE};
    cursor->ops.count = 0;
    const struct hp_signature *signature = peek(cursor);
    if (signature)
        return take_row(cursor, signature);
    if (!cursor->at_damage)
        return take_open_call(cursor);
    take_damage(cursor);
    return true;
}

const struct hp_event *hp_event_next(struct hp_event_cursor *cursor)
{
    struct hp_event *event = &cursor->event;
    struct hp_interval interval = cursor->interval;
    while (!cursor->ended) {
        if (!take_event(cursor))
            continue;
        event->begin_ns = hp_time_at(&cursor->clock, event->begin_ticks);
        int64_t end_ns = hp_time_at(&cursor->clock, cursor->time);
        event->end_ns = HP_MAX(end_ns, event->begin_ns);
        event->end_ticks = cursor->time;
        event->ops = cursor->ops.items;
        event->op_count = cursor->ops.count;
        /* Past the interval, a later event may still report time off the CPU that lies within. */
        if (end_ns >= interval.to_ns &&
            hp_time_at(&cursor->clock, cursor->covered) >= interval.to_ns)
            cursor->ended = true;
        if (hp_interval_overlaps(interval, event->begin_ns, event->end_ns))
            return event;
    }
    return NULL;
}
