#include "analysis/export/roll_call.h"

#include <stdlib.h>

static struct hp_attendance *attendance_of(struct hp_roll_call *roll_call, uint32_t rank,
                                           uint32_t object)
{
    uint64_t *known = hp_map_at(&roll_call->index, hp_key_of(rank, object));
    if (!*known) {
        *HP_PUSH(roll_call->attendances) = (struct hp_attendance){0};
        *known = roll_call->attendances.count;
    }
    return &roll_call->attendances.items[*known - 1];
}

static void add_missed(struct hp_tick_ranges *missed, uint64_t number)
{
    struct hp_tick_range *last = missed->count ? &missed->items[missed->count - 1] : NULL;
    if (last && last->begin <= number && number <= last->end)
        last->end = HP_MAX(last->end, number + 1);
    else
        *HP_PUSH(*missed) = (struct hp_tick_range){number, number + 1, 0};
}

struct pending {
    uint32_t object; /* HP_NONE once it is settled */
    uint64_t number;
};

/* A thread's non-blocking collectives whose start is exported. OTF2 tells what one was only in the
 * record of its end, so it is missed unless the same thread completes it within the export. */
struct started {
    struct hp_map index; /* a request to 1 + its place */
    struct pending *items;
    size_t count, capacity;
};

static void settle(struct hp_roll_call *roll_call, struct pending *pending, bool completed)
{
    if (pending->object != HP_NONE && !completed)
        add_missed(&roll_call->missed[pending->object], pending->number);
    pending->object = HP_NONE;
}

static struct pending *pending_of(struct started *started, uint32_t request)
{
    uint64_t *known = hp_map_at(&started->index, request);
    if (!*known) {
        *HP_PUSH(*started) = (struct pending){.object = HP_NONE};
        *known = started->count;
    }
    return &started->items[*known - 1];
}

static void count_event(struct hp_roll_call *roll_call, uint32_t rank, const struct hp_event *event,
                        struct started *started)
{
    bool is_exported = event->kind == HP_EVENT_CALL &&
                       hp_interval_overlaps(roll_call->job->span, event->begin_ns, event->end_ns);
    for (const struct hp_event_op *op = event->ops; op != event->ops + event->op_count; op++) {
        bool has_request = op->request && op->op != HP_OP_POLL && op->op != HP_OP_PROBE;
        if (has_request && started->count)
            settle(roll_call, pending_of(started, op->request),
                   is_exported && op->op == HP_OP_DONE);
        if (op->op != HP_OP_COLLECTIVE || op->object == HP_NONE)
            continue;
        struct hp_attendance *attendance = attendance_of(roll_call, rank, op->object);
        uint64_t number = attendance->next++;
        if (!is_exported) {
            add_missed(&attendance->missed, number);
            add_missed(&roll_call->missed[op->object], number);
        } else if (has_request) {
            *pending_of(started, op->request) = (struct pending){op->object, number};
        }
    }
}

static void count_rank(void *context, const struct hp_rank_trace *events)
{
    const struct hp_roll_call *roll_call = context;
    struct hp_interval from_start = {.to_ns = roll_call->job->span.to_ns};
    for (uint32_t thread = 0; thread < events->row->threads.count; thread++) {
        struct hp_event_cursor cursor;
        hp_event_cursor_init(&cursor, events, thread, from_start);
        cursor.with_muted = true;
        struct started started = {0};
        for (const struct hp_event *event; (event = hp_event_next(&cursor));)
            if (event->op_count)
                count_event(context, events->index, event, &started);
        for (size_t i = 0; i < started.count; i++)
            settle(context, &started.items[i], false);
        hp_map_deinit(&started.index);
        free(started.items);
        hp_event_cursor_deinit(&cursor);
    }
}

void hp_roll_call_init(struct hp_roll_call *roll_call, struct hp_export *job)
{
    *roll_call = (struct hp_roll_call){.job = job};
    roll_call->missed = hp_alloc(job->run->objects.count, sizeof *roll_call->missed);
    hp_export_ranks(job, count_rank, roll_call);
    for (size_t i = 0; i < job->run->objects.count; i++)
        hp_tick_ranges_normalise(&roll_call->missed[i]);
    for (size_t i = 0; i < roll_call->attendances.count; i++)
        roll_call->attendances.items[i].next = 0;
}

void hp_roll_call_deinit(struct hp_roll_call *roll_call)
{
    for (size_t i = 0; roll_call->missed && i < roll_call->job->run->objects.count; i++)
        free(roll_call->missed[i].items);
    for (size_t i = 0; i < roll_call->attendances.count; i++)
        free(roll_call->attendances.items[i].missed.items);
    free(roll_call->missed);
    free(roll_call->attendances.items);
    hp_map_deinit(&roll_call->index);
}

bool hp_roll_call_next_is_common(struct hp_roll_call *roll_call, uint32_t rank, uint32_t object)
{
    struct hp_attendance *own = attendance_of(roll_call, rank, object);
    if (own->passed < own->missed.count && own->missed.items[own->passed].begin == own->next)
        own->next = own->missed.items[own->passed++].end;
    uint64_t number = own->next++;
    const struct hp_tick_ranges *missed = &roll_call->missed[object];
    return hp_tick_ranges_length_before(missed, number + 1) ==
           hp_tick_ranges_length_before(missed, number);
}
