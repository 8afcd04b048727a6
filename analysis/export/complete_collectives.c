#include "analysis/export/complete_collectives.h"

#include <stdlib.h>

static struct hp_member_collectives *member_of(struct hp_complete_collectives *collectives,
                                               uint32_t rank, uint32_t object)
{
    uint64_t *known = hp_map_at(&collectives->index, hp_key_of(rank, object));
    if (!*known) {
        *HP_PUSH(collectives->members) = (struct hp_member_collectives){0};
        *known = collectives->members.count;
    }
    return &collectives->members.items[*known - 1];
}

static void add_missed(struct hp_tick_ranges *missed, uint64_t ordinal)
{
    struct hp_tick_range *last = missed->count ? &missed->items[missed->count - 1] : NULL;
    if (last && last->begin <= ordinal && ordinal <= last->end)
        last->end = HP_MAX(last->end, ordinal + 1);
    else
        *HP_PUSH(*missed) = (struct hp_tick_range){.begin = ordinal, .end = ordinal + 1};
}

struct pending {
    uint32_t object; /* HP_NONE once it has ended */
    uint64_t ordinal;
};

/* A thread's non-blocking collectives whose start is exported. OTF2 tells what one was only in the
 * record of its end, so it is missed unless the same thread completes it within the export. */
struct started_collectives {
    struct hp_map index; /* a request to 1 + its place */
    struct pending *items;
    size_t count, capacity;
};

static void end_pending(struct hp_complete_collectives *collectives, struct pending *pending,
                        bool completed)
{
    if (pending->object != HP_NONE && !completed)
        add_missed(&collectives->missed[pending->object], pending->ordinal);
    pending->object = HP_NONE;
}

static struct pending *pending_of(struct started_collectives *started, uint32_t request)
{
    uint64_t *known = hp_map_at(&started->index, request);
    if (!*known) {
        *HP_PUSH(*started) = (struct pending){.object = HP_NONE};
        *known = started->count;
    }
    return &started->items[*known - 1];
}

static void count_event(struct hp_complete_collectives *collectives, uint32_t rank,
                        const struct hp_event *event, struct started_collectives *started)
{
    bool is_exported =
        event->kind == HP_EVENT_CALL &&
        hp_interval_overlaps(collectives->export->interval, event->begin_ns, event->end_ns);
    for (const struct hp_event_op *op = event->ops; op != event->ops + event->op_count; op++) {
        bool has_request = op->request && op->op != HP_OP_POLL && op->op != HP_OP_PROBE;
        if (has_request && started->count)
            end_pending(collectives, pending_of(started, op->request),
                        is_exported && op->op == HP_OP_DONE);
        if (op->op != HP_OP_COLLECTIVE || op->object == HP_NONE)
            continue;
        struct hp_member_collectives *member = member_of(collectives, rank, op->object);
        uint64_t ordinal = member->next++;
        if (!is_exported) {
            add_missed(&member->missed, ordinal);
            add_missed(&collectives->missed[op->object], ordinal);
        } else if (has_request) {
            *pending_of(started, op->request) =
                (struct pending){.object = op->object, .ordinal = ordinal};
        }
    }
}

static void count_rank(void *context, const struct hp_rank_trace *rank_trace)
{
    const struct hp_complete_collectives *collectives = context;
    struct hp_interval from_start = {.to_ns = collectives->export->interval.to_ns};
    for (uint32_t thread = 0; thread < rank_trace->row->threads.count; thread++) {
        struct hp_event_cursor cursor;
        hp_event_cursor_init(&cursor, rank_trace, thread, from_start);
        cursor.with_paused_operations = true;
        struct started_collectives started = {0};
        for (const struct hp_event *event; (event = hp_event_next(&cursor));)
            if (event->op_count)
                count_event(context, rank_trace->index, event, &started);
        for (size_t i = 0; i < started.count; i++)
            end_pending(context, &started.items[i], false);
        hp_map_deinit(&started.index);
        free(started.items);
        hp_export_locate_damage(collectives->export, &cursor);
        hp_event_cursor_deinit(&cursor);
    }
}

void hp_complete_collectives_init(struct hp_complete_collectives *collectives,
                                  struct hp_export *export)
{
    *collectives = (struct hp_complete_collectives){.export = export};
    collectives->missed = hp_alloc(export->run->objects.count, sizeof *collectives->missed);
    hp_export_ranks(export, count_rank, collectives);
    for (size_t i = 0; i < export->run->objects.count; i++)
        hp_tick_ranges_normalise(&collectives->missed[i]);
    for (size_t i = 0; i < collectives->members.count; i++)
        collectives->members.items[i].next = 0;
}

void hp_complete_collectives_deinit(struct hp_complete_collectives *collectives)
{
    for (size_t i = 0; collectives->missed && i < collectives->export->run->objects.count; i++)
        free(collectives->missed[i].items);
    for (size_t i = 0; i < collectives->members.count; i++)
        free(collectives->members.items[i].missed.items);
    free(collectives->missed);
    free(collectives->members.items);
    hp_map_deinit(&collectives->index);
}

bool hp_complete_collectives_has_next(struct hp_complete_collectives *collectives, uint32_t rank,
                                      uint32_t object)
{
    struct hp_member_collectives *own = member_of(collectives, rank, object);
    if (own->passed < own->missed.count && own->missed.items[own->passed].begin == own->next)
        own->next = own->missed.items[own->passed++].end;
    uint64_t ordinal = own->next++;
    const struct hp_tick_ranges *missed = &collectives->missed[object];
    return hp_tick_ranges_length_before(missed, ordinal + 1) ==
           hp_tick_ranges_length_before(missed, ordinal);
}
