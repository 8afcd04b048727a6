#include "merge/match/walk.h"

#include "merge/profile/costs.h"

#include <stdlib.h>

enum stage {
    BEFORE_BLOCK,
    BEFORE_CALL,
    IN_CALL,
    FINISHED
};

/* One thread's position. Its block is decoded only once the walk has reached it. */
struct hp_cursor {
    uint64_t time; /* of what it does next */
    enum stage stage;
    const uint64_t *next_block, *end_block;
    const struct hp_block_row *row;
    struct hp_block block;
    size_t next_event;
    uint64_t event_time; /* the end of the event before that one */
    struct hp_call call;
};

/* At equal times a call is left before another is entered. */
static bool comes_before(const struct hp_cursor *a, const struct hp_cursor *b)
{
    return a->time < b->time || (a->time == b->time && a->stage > b->stage);
}

static void sift_down(struct hp_walk *walk, size_t at)
{
    struct hp_cursor **heap = walk->heap;
    for (size_t child; (child = 2 * at + 1) < walk->heap_count; at = child) {
        if (child + 1 < walk->heap_count && comes_before(heap[child + 1], heap[child]))
            child++;
        if (!comes_before(heap[child], heap[at]))
            break;
        struct hp_cursor *earlier = heap[child];
        heap[child] = heap[at];
        heap[at] = earlier;
    }
}

static void await_block(struct hp_cursor *cursor, const struct hp_run *run)
{
    cursor->stage = cursor->next_block < cursor->end_block ? BEFORE_BLOCK : FINISHED;
    if (cursor->stage == BEFORE_BLOCK) {
        cursor->row = &run->blocks.items[*cursor->next_block];
        cursor->time = cursor->row->begin;
    }
}

void hp_walk_init(struct hp_walk *walk, const struct hp_run *run, const struct hp_rank_row *rank)
{
    *walk = (struct hp_walk){.rank = rank, .cursor_count = rank->threads.count};
    hp_block_order_init(&walk->order, run, rank);
    walk->cursors = hp_alloc(walk->cursor_count, sizeof *walk->cursors);
    walk->heap = hp_alloc(walk->cursor_count, sizeof(struct hp_cursor *));
    for (uint32_t i = 0; i < walk->cursor_count; i++) {
        struct hp_cursor *cursor = &walk->cursors[i];
        cursor->next_block = walk->order.numbers + walk->order.starts[i];
        cursor->end_block = walk->order.numbers + walk->order.starts[i + 1];
        cursor->call.thread = i;
        await_block(cursor, run);
        if (cursor->stage != FINISHED &&
            hp_process_counts(rank, run->threads.items[rank->threads.first + i].process))
            walk->heap[walk->heap_count++] = cursor;
    }
    for (size_t i = walk->heap_count / 2; i-- > 0;)
        sift_down(walk, i);
}

void hp_walk_deinit(struct hp_walk *walk)
{
    for (size_t i = 0; i < walk->cursor_count; i++)
        hp_block_deinit(&walk->cursors[i].block);
    hp_block_order_deinit(&walk->order);
    free(walk->cursors);
    free(walk->heap);
    *walk = (struct hp_walk){0};
}

uint64_t hp_walk_next_time(const struct hp_walk *walk)
{
    return walk->heap_count ? walk->heap[0]->time : UINT64_MAX;
}

static inline void find_call(struct hp_cursor *cursor, const struct hp_run *run)
{
    const struct hp_event_row *events = cursor->block.events.items;
    const struct hp_signature *signatures = cursor->block.signatures.items;
    size_t count = cursor->block.events.count;
    for (size_t i = cursor->next_event; i < count; i++) {
        uint8_t kind = signatures[events[i].signature].kind;
        cursor->event_time += events[i].gap;
        if (kind == HP_EVENT_CALL || kind == HP_EVENT_MUTED) {
            cursor->call.begin = cursor->event_time;
            if (kind == HP_EVENT_CALL)
                cursor->event_time =
                    hp_block_call_end(cursor->row, cursor->event_time, events[i].length);
        } else if (kind != HP_EVENT_MORE) {
            continue;
        }
        cursor->call.end = cursor->event_time;
        size_t end = i + 1;
        for (; end < count && signatures[events[end].signature].kind == HP_EVENT_MORE; end++)
            cursor->event_time += events[end].gap;
        cursor->call.events = events + i;
        cursor->call.count = end - i;
        cursor->next_event = end;
        cursor->time = kind == HP_EVENT_MORE ? cursor->call.end : cursor->call.begin;
        cursor->stage = BEFORE_CALL;
        return;
    }
    await_block(cursor, run);
}

static void load_block(const struct hp_walk *walk, struct hp_cursor *cursor,
                       struct hp_block_reader *reader)
{
    if (hp_block_read(reader, walk->rank, *cursor->next_block++, &cursor->block) < 0) {
        cursor->stage = FINISHED;
        return;
    }
    cursor->call.signatures = cursor->block.signatures.items;
    cursor->next_event = 0;
    cursor->event_time = cursor->row->begin;
    find_call(cursor, reader->run);
}

/* Makes the cursor's next visit, and without a turn through the heap those that come before any
 * other thread's. Returns the events that it went through. */
static size_t visit(struct hp_cursor *cursor, const struct hp_run *run, uint64_t until,
                    size_t budget, const struct hp_visitor *visitor)
{
    size_t done = 0;
    do {
        if (cursor->stage == BEFORE_CALL) {
            visitor->enter(visitor->context, &cursor->call);
            cursor->time = cursor->call.end;
            cursor->stage = IN_CALL;
            if (cursor->time > until)
                break;
        }
        visitor->leave(visitor->context, &cursor->call);
        done += cursor->call.count;
        find_call(cursor, run);
    } while (cursor->stage == BEFORE_CALL && cursor->time <= until && done < budget);
    return done;
}

/* The last time at which the first thread is sure to come before the others. */
static uint64_t end_of_lead(const struct hp_walk *walk, uint64_t until)
{
    for (size_t child = 1; child <= 2 && child < walk->heap_count; child++)
        until = HP_MIN(until, HP_MAX(walk->heap[child]->time, 1) - 1);
    return until;
}

size_t hp_walk_advance(struct hp_walk *walk, struct hp_block_reader *reader, uint64_t until,
                       size_t budget, const struct hp_visitor *visitor)
{
    size_t done = 0;
    while (walk->heap_count && walk->heap[0]->time <= until && done < budget) {
        struct hp_cursor *cursor = walk->heap[0];
        if (cursor->stage == BEFORE_BLOCK)
            load_block(walk, cursor, reader);
        else
            done += visit(cursor, reader->run, end_of_lead(walk, until), budget - done, visitor);
        if (cursor->stage == FINISHED) {
            hp_block_deinit(&cursor->block);
            walk->heap[0] = walk->heap[--walk->heap_count];
        }
        if (walk->heap_count > 1)
            sift_down(walk, 0);
    }
    return done;
}
