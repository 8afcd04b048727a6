#include "merge/causes/awaited_work.h"

#include "merge/match/call_classifier.h"
#include "merge/trace/cursor.h"
#include "merge/trace/gpu_cursor.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

/* ---- Work on a GPU -------------------------------------------------------------------------- */

enum {
    /* By this much work may seem to outlast the call that waited for it: the clocks differ. */
    GPU_CLOCK_SLACK_NS = 20000,
};

struct gpu_work {
    int64_t begin_ns, end_ns;
    int64_t launched_ns; /* of a copy, which its own call stands for; else INT64_MIN */
    uint32_t node;
};

struct hp_gpu_wait_reader {
    struct hp_gpu_cursor cursor;
    HP_ARRAY(struct gpu_work) recent;
    int64_t read_to_ns; /* where the latest work that was read begins */
};

struct hp_gpu_wait_reader *hp_gpu_wait_reader_create(const struct hp_rank_trace *rank,
                                                     int64_t from_ns)
{
    struct hp_gpu_wait_reader *reader = hp_alloc(1, sizeof *reader);
    hp_gpu_cursor_init(&reader->cursor, rank->reader,
                       (struct hp_interval){.from_ns = from_ns, .to_ns = INT64_MAX});
    hp_gpu_cursor_add_rank(&reader->cursor, rank->row);
    return reader;
}

void hp_gpu_wait_reader_destroy(struct hp_gpu_wait_reader *reader)
{
    if (!reader)
        return;
    hp_gpu_cursor_deinit(&reader->cursor);
    free(reader->recent.items);
    free(reader);
}

/* Leaves in `recent` the work that may overlap the interval. */
static void read_gpu_work(struct hp_gpu_wait_reader *reader, int64_t begin_ns, int64_t end_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < reader->recent.count; i++)
        if (reader->recent.items[i].end_ns > begin_ns)
            reader->recent.items[kept++] = reader->recent.items[i];
    reader->recent.count = kept;

    const struct hp_gpu_event *event;
    while (reader->read_to_ns < end_ns && (event = hp_gpu_next(&reader->cursor))) {
        if (!hp_gpu_kind_is_busy(event->row.kind) || !event->is_timed)
            continue;
        reader->read_to_ns = event->begin_ns;
        bool is_copy = event->row.kind == HP_GPU_COPY && event->row.launched;
        if (event->end_ns > begin_ns)
            *HP_PUSH(reader->recent) =
                (struct gpu_work){.begin_ns = event->begin_ns,
                                  .end_ns = event->end_ns,
                                  .launched_ns = is_copy ? event->launched_ns : INT64_MIN,
                                  .node = event->node};
    }
}

static int by_latest_end(const void *left, const void *right)
{
    const struct gpu_work *a = left, *b = right;
    if (a->end_ns != b->end_ns)
        return HP_COMPARE(b->end_ns, a->end_ns);
    if (a->begin_ns != b->begin_ns)
        return HP_COMPARE(a->begin_ns, b->begin_ns);
    return HP_COMPARE(a->node, b->node);
}

/* Work that outlasts the call was not waited for. Of the rest, what ends last held the call up. */
void hp_find_gpu_waits(struct hp_gpu_wait_reader *reader, int64_t begin_ns, int64_t end_ns,
                       struct hp_awaited_list *found)
{
    read_gpu_work(reader, begin_ns, end_ns);
    hp_sort(reader->recent.items, reader->recent.count, sizeof *reader->recent.items,
            by_latest_end);
    found->count = 0;
    int64_t unexplained_until_ns = end_ns;
    for (size_t i = 0; i < reader->recent.count; i++) {
        const struct gpu_work *work = &reader->recent.items[i];
        int64_t from_ns = HP_MAX(work->begin_ns, begin_ns);
        int64_t to_ns = HP_MIN(work->end_ns, unexplained_until_ns);
        if (work->end_ns > end_ns + GPU_CLOCK_SLACK_NS || work->launched_ns >= begin_ns ||
            to_ns <= from_ns)
            continue;
        *HP_PUSH(*found) = (struct hp_awaited_work){
            .begin_ns = from_ns, .end_ns = to_ns, .ns = to_ns - from_ns, .node = work->node};
        unexplained_until_ns = from_ns;
    }
}

/* ---- The work of other threads -------------------------------------------------------------- */

struct other_thread {
    struct hp_thread_trace trace;
    size_t next_block;
    HP_ARRAY(struct hp_awaited_work) work; /* of its latest block */
    size_t next;                           /* in that */
};

struct hp_other_threads {
    const struct hp_rank_trace *rank;
    const uint8_t *roles;
    struct other_thread **threads; /* by number; NULL before its start, and after its end */
    struct hp_batch batch;
    struct hp_time_cursor time;
    struct hp_min_heap due; /* by the end of their events, or by their starts */
};

struct hp_other_threads *hp_other_threads_create(const struct hp_rank_trace *rank, uint32_t waiter,
                                                 const uint8_t *roles, int64_t from_ns)
{
    struct hp_other_threads *others = hp_alloc(1, sizeof *others);
    *others = (struct hp_other_threads){
        .rank = rank,
        .roles = roles,
        .time = hp_time_cursor_of(rank->run, rank->row),
        .threads = hp_alloc(rank->row->threads.count, sizeof(struct other_thread *))};
    const struct hp_thread_extent_row *extents =
        rank->run->thread_extents.items + rank->row->threads.first;
    uint64_t from = hp_run_ticks_of(rank->run, rank->row, from_ns), to = extents[waiter].end;
    for (uint32_t i = 0; i < rank->row->threads.count; i++)
        if (i != waiter && extents[i].has_events && extents[i].end >= from &&
            extents[i].begin <= to)
            hp_min_heap_push(&others->due, hp_time_at(&others->time, extents[i].begin), i);
    return others;
}

static void close_thread(struct hp_other_threads *others, size_t number)
{
    if (others->threads[number])
        free(others->threads[number]->work.items);
    free(others->threads[number]);
    others->threads[number] = NULL;
}

void hp_other_threads_destroy(struct hp_other_threads *others)
{
    if (!others)
        return;
    for (size_t i = 0; i < others->due.count; i++)
        close_thread(others, others->due.items[i].item);
    hp_batch_deinit(&others->batch);
    free(others->threads);
    free(others->due.items);
    free(others);
}

static void add_work(struct hp_other_threads *others, struct other_thread *thread, size_t event)
{
    const struct hp_batch *batch = &others->batch;
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    bool is_sample = resolved->kind == HP_EVENT_SAMPLE;
    *HP_PUSH(thread->work) =
        (struct hp_awaited_work){.begin_ns = hp_time_at(&others->time, batch->begins[event]),
                                 .end_ns = hp_time_at(&others->time, batch->ends[event]),
                                 .ns = is_sample ? HP_MAX(batch->events[event].length, 1) : 0,
                                 .node = resolved->node,
                                 .thread = thread->trace.number};
}

static struct hp_awaited_work wake_at(int64_t ns, uint32_t node, uint32_t thread)
{
    return (struct hp_awaited_work){
        .begin_ns = ns, .end_ns = ns, .node = node, .thread = thread, .is_wake = true};
}

/* Work is a call on a file, or a sample that is in no wait for threads and no polling loop. */
static void read_block(struct hp_other_threads *others, struct other_thread *thread)
{
    const struct hp_batch *batch = &others->batch;
    hp_batch_read(&others->batch, others->rank, thread->trace.blocks[thread->next_block++], 0);
    struct hp_call_classifier classifier;
    hp_call_classifier_init(&classifier, others->rank, batch->block->begin,
                            &others->rank->run->classifier_states.items[batch->number]);
    thread->work.count = thread->next = 0;
    size_t before_gap = 0;
    for (size_t event = 0; event < batch->count; event++) {
        const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
        if (resolved->kind == HP_EVENT_CALL) {
            enum hp_role role = others->roles[resolved->node];
            if (hp_classify_call(&classifier, batch, event, role).gap != HP_GAP_IS_WORK)
                thread->work.count = before_gap;
            if (hp_role_is_file_io(role))
                add_work(others, thread, event);
            else if (role == HP_ROLE_THREAD_WAIT)
                *HP_PUSH(thread->work) = wake_at(hp_time_at(&others->time, batch->ends[event]),
                                                 resolved->node, thread->trace.number);
            before_gap = thread->work.count;
        } else if (resolved->kind == HP_EVENT_RESUME || resolved->kind == HP_EVENT_PAUSED) {
            hp_classify_unrecorded(&classifier, batch->begins[event]);
        } else if (resolved->kind != HP_EVENT_MORE) {
            hp_classify_instant(&classifier, batch, event);
            if (resolved->kind == HP_EVENT_SAMPLE &&
                others->roles[resolved->node] != HP_ROLE_THREAD_WAIT)
                add_work(others, thread, event);
        }
    }
}

/* Moves the first thread of the heap on to its next work. */
static void advance_first(struct hp_other_threads *others, int64_t from_ns)
{
    size_t number = others->due.items[0].item;
    struct other_thread *thread = others->threads[number];
    if (thread) {
        thread->next++;
    } else {
        thread = others->threads[number] = hp_alloc(1, sizeof *thread);
        thread->trace = hp_thread_trace_of(others->rank, (uint32_t)number);
        thread->next_block = hp_thread_seek(others->rank, &thread->trace, from_ns);
    }
    while (thread->next == thread->work.count && thread->next_block < thread->trace.block_count)
        read_block(others, thread);
    if (thread->next < thread->work.count) {
        hp_min_heap_replace_first(&others->due, thread->work.items[thread->next].end_ns, number);
        return;
    }
    hp_min_heap_pop(&others->due);
    close_thread(others, number);
}

bool hp_other_threads_next(struct hp_other_threads *others, int64_t from_ns, int64_t to_ns,
                           struct hp_awaited_work *work)
{
    bool is_found = false;
    while (!is_found && others->due.count && others->due.items[0].key <= to_ns) {
        struct hp_min_heap_entry first = others->due.items[0];
        const struct other_thread *thread = others->threads[first.item];
        is_found = first.key > from_ns;
        if (is_found)
            *work = thread ? thread->work.items[thread->next]
                           : wake_at(first.key, HP_NONE, (uint32_t)first.item);
        advance_first(others, from_ns);
    }
    return is_found;
}
