/* Replays the run on a network that costs nothing, as Dimemas does for POP's transfer efficiency.
 *
 * A thread's ideal time is its useful time plus its lag: the waiting that is left. A call that
 * depends on another thread's raises the lag until its own ideal time is no earlier:
 *
 *     lag = max(lag, the partner's lag when it entered its call + the partner's lead in useful
 * time)
 *
 * For example, rank 0 works for 5 s and sends; rank 1 works for 2 s and receives. The lead is 3 s,
 * so that is rank 1's lag, however long the transfer really took. In a collective the member that
 * is last in the replay sets the time, who need not be the one that was last in the run.
 *
 * Dependencies are taken in the order in which their calls really returned. Whatever a partner did
 * before entering its call has been replayed by then. */
#include "merge/causes/state.h"

#include "merge/trace/indexed_table.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Rises of the threads' lags that are kept, in all and at least for each. A message sent before
     * all of them is taken to have had none, since it can hardly be what its receiver waits for. */
    RISES_KEPT = 1 << 20,
    MIN_RISES_KEPT = 64,
};

struct rise {
    int64_t ns, lag_ns;
};

/* What the replay needs of a message. A chunk of these is held for each thread. */
struct arrival {
    int64_t end_ns, sent_ns, lead_ns;
    uint32_t sender;
};

/* What other threads ask about. It lies apart, so that more of it stays in the cache. */
struct lag {
    int64_t ns;       /* ideal time less useful time */
    int64_t since_ns; /* its last rise */
};

struct thread {
    const struct arrival *arrival, *arrivals_end;
    const struct hp_dependency_row *dependency;
    bool has_entered; /* the collective of that dependency */
    HP_ARRAY(struct rise) rises;
    int64_t first_lag_ns;

    HP_ARRAY(struct arrival) arrivals;
    struct hp_row_range message_chunks; /* yet to be read */
    struct hp_row_cursor dependencies;
};

struct collective {
    int64_t last_entry_ns; /* in ideal time */
    uint32_t waiters_left;
};

struct replay {
    struct hp_causes *causes;
    struct hp_trace_reader reader;
    struct hp_message_row *messages; /* one chunk */
    struct thread *threads;
    struct lag *lags;
    size_t rises_kept;
    HP_ARRAY(struct collective) collectives;
    HP_ARRAY(uint32_t) free_collectives;
    struct hp_map collective_index; /* an object and an ordinal to 1 + a place */
};

/* ---- Lags ----------------------------------------------------------------------------------- */

static int64_t search_rises(const struct thread *thread, int64_t ns)
{
    const struct rise *rises = thread->rises.items;
    size_t low = 0, high = thread->rises.count;
    /* Most messages are recent, so the search gallops back from the end. */
    for (size_t stride = 1; stride < high; stride *= 2) {
        if (rises[high - 1 - stride].ns <= ns) {
            low = high - stride;
            break;
        }
        high -= stride;
    }
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (rises[middle].ns <= ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? rises[low - 1].lag_ns : thread->first_lag_ns;
}

static inline int64_t lag_at(const struct replay *replay, uint32_t thread, int64_t ns)
{
    const struct lag *lag = &replay->lags[thread];
    return lag->since_ns <= ns ? lag->ns : search_rises(&replay->threads[thread], ns);
}

/* In the call that returned at `end_ns`. */
static inline void raise_lag(struct replay *replay, uint32_t index, int64_t end_ns, int64_t lag_ns)
{
    struct lag *lag = &replay->lags[index];
    if (lag_ns <= lag->ns)
        return;
    struct thread *thread = &replay->threads[index];
    if (end_ns > lag->since_ns) {
        if (thread->rises.count == replay->rises_kept) {
            thread->rises.count /= 2;
            memcpy(thread->rises.items, thread->rises.items + thread->rises.count,
                   thread->rises.count * sizeof(struct rise));
        }
        HP_PUSH(thread->rises)->ns = lag->since_ns = end_ns;
    }
    thread->rises.items[thread->rises.count - 1].lag_ns = lag->ns = hp_time_clamp(lag_ns);
}

/* A partner that comes after the end has not reached its call, so its lead does not apply. */
static inline bool is_open_at_end(struct replay *replay, uint32_t thread, uint32_t partner,
                                  int64_t partner_ns)
{
    if (partner_ns <= replay->causes->common_end_ns)
        return false;
    *HP_PUSH(replay->causes->open_waits) =
        (struct hp_open_wait){.thread = thread, .partner = partner};
    return true;
}

static inline void depend_on_call(struct replay *replay, uint32_t thread, struct arrival call)
{
    if (!is_open_at_end(replay, thread, call.sender, call.sent_ns))
        raise_lag(replay, thread, call.end_ns,
                  lag_at(replay, call.sender, call.sent_ns) + call.lead_ns);
}

/* ---- Collectives ---------------------------------------------------------------------------- */

static void enter_collective(struct replay *replay, uint32_t thread,
                             const struct hp_dependency_row *row)
{
    if (row->end_ns - row->length_ns < replay->causes->begin_ns)
        return;
    uint64_t *place = hp_map_at(&replay->collective_index, hp_key_of(row->object, row->ordinal));
    if (!*place) {
        if (replay->free_collectives.count) {
            *place = replay->free_collectives.items[--replay->free_collectives.count];
        } else {
            (void)HP_PUSH(replay->collectives);
            *place = replay->collectives.count;
        }
        replay->collectives.items[*place - 1] =
            (struct collective){.last_entry_ns = -HP_TIME_LIMIT, .waiters_left = row->waiters};
    }
    struct collective *collective = &replay->collectives.items[*place - 1];
    collective->last_entry_ns =
        HP_MAX(collective->last_entry_ns, row->value_ns + replay->lags[thread].ns);
}

static void leave_collective(struct replay *replay, uint32_t thread,
                             const struct hp_dependency_row *row)
{
    is_open_at_end(replay, thread, row->partner, row->end_ns - row->transit_ns);
    uint64_t key = hp_key_of(row->object, row->ordinal);
    const uint64_t *place = hp_map_find(&replay->collective_index, key);
    if (!place)
        return;
    struct collective *collective = &replay->collectives.items[*place - 1];
    raise_lag(replay, thread, row->end_ns, collective->last_entry_ns - row->value_ns);
    if (--collective->waiters_left == 0) {
        *HP_PUSH(replay->free_collectives) = (uint32_t)*place;
        hp_map_remove(&replay->collective_index, key);
    }
}

/* ---- A thread's messages and other dependencies --------------------------------------------- */

/* Leaves out the messages that were sent before the analysed interval, or received after it. */
static void load_arrivals(struct replay *replay, struct thread *thread)
{
    const struct hp_causes *causes = replay->causes;
    size_t kept = 0;
    while (!kept && thread->message_chunks.count) {
        size_t chunk = thread->message_chunks.first++;
        size_t count = hp_chunk_at(replay->reader.trace, HP_MESSAGES, chunk)->count;
        thread->message_chunks.count--;
        if (hp_chunk_read(&replay->reader, HP_MESSAGES, chunk, replay->messages) < 0) {
            replay->causes->is_damaged = true;
            continue;
        }
        HP_RESIZE(thread->arrivals, count);
        for (const struct hp_message_row *row = replay->messages; row < replay->messages + count;
             row++) {
            int64_t sent_ns = row->end_ns - row->transit_ns;
            thread->arrivals.items[kept] = (struct arrival){.end_ns = row->end_ns,
                                                            .sent_ns = sent_ns,
                                                            .lead_ns = row->lead_ns,
                                                            .sender = row->sender};
            kept += sent_ns >= causes->begin_ns &&
                    row->end_ns - row->receive_ns < causes->common_end_ns;
        }
    }
    thread->arrival = kept ? thread->arrivals.items : NULL;
    thread->arrivals_end = kept ? thread->arrival + kept : NULL;
}

static inline void next_dependency(const struct replay *replay, struct thread *thread)
{
    const struct hp_causes *causes = replay->causes;
    const struct hp_dependency_row *row;
    do
        row = hp_row_next(&thread->dependencies);
    while (row && (row->end_ns < causes->begin_ns ||
                   row->end_ns - row->length_ns >= causes->common_end_ns));
    thread->dependency = row;
    thread->has_entered = false;
}

static void take_dependency(struct replay *replay, uint32_t thread,
                            const struct hp_dependency_row *row)
{
    const struct hp_causes *causes = replay->causes;
    int64_t begin_ns = row->end_ns - row->length_ns, partner_ns = row->end_ns - row->transit_ns;
    if (row->kind == HP_NEEDS_UNRECORDED_CALL) {
        /* Nothing is known of the partner's work, so the wait for it stays. */
        int64_t wait_ns =
            hp_overlap(begin_ns, begin_ns + row->value_ns, causes->begin_ns, causes->common_end_ns);
        raise_lag(replay, thread, row->end_ns, lag_at(replay, thread, begin_ns) + wait_ns);
    } else if (row->kind != HP_NEEDS_CALL) {
        leave_collective(replay, thread, row);
    } else if (partner_ns >= causes->begin_ns) {
        depend_on_call(replay, thread,
                       (struct arrival){.end_ns = row->end_ns,
                                        .sent_ns = partner_ns,
                                        .lead_ns = row->value_ns,
                                        .sender = row->partner});
    }
}

/* Replays the thread's calls that return by `limit_ns`. Returns when its next does, or INT64_MAX. A
 * call that seems to return before its partner came, as clock errors allow, counts from then. */
static int64_t advance(struct replay *replay, uint32_t index, int64_t limit_ns)
{
    struct thread *thread = &replay->threads[index];
    for (;;) {
        const struct hp_dependency_row *row = thread->dependency;
        const struct arrival *arrival = thread->arrival;
        if (arrival && (!row || arrival->end_ns <= row->end_ns)) {
            int64_t due_ns = HP_MAX(arrival->end_ns, arrival->sent_ns);
            if (due_ns > limit_ns)
                return due_ns;
            depend_on_call(replay, index, *arrival);
            if (++thread->arrival == thread->arrivals_end)
                load_arrivals(replay, thread);
            continue;
        }
        if (!row)
            return INT64_MAX;
        /* An entry depends on no other thread, so it need not wait for its turn. */
        if (row->kind >= HP_ENTERS_COLLECTIVE && !thread->has_entered)
            enter_collective(replay, index, row);
        thread->has_entered = true;
        if (row->kind != HP_ENTERS_COLLECTIVE) {
            int64_t due_ns = row->end_ns - HP_MIN(row->transit_ns, 0);
            if (due_ns > limit_ns)
                return due_ns;
            take_dependency(replay, index, row);
        }
        next_dependency(replay, thread);
    }
}

/* At the start of the analysed interval every ideal time is 0. A further thread that starts later
 * is taken to follow on from work of its rank. */
static int64_t first_lag(const struct hp_causes *causes, uint32_t thread, int64_t excluded_ns)
{
    int64_t zero_ns = causes->begin_ns;
    if (hp_is_main_thread(causes, thread)) {
        int64_t start_ns =
            hp_thread_time(causes, thread, causes->run->thread_extents.items[thread].begin);
        zero_ns = HP_MAX(zero_ns, start_ns);
    }
    return excluded_ns - zero_ns;
}

static void open_thread(struct replay *replay, uint32_t index, int64_t excluded_ns)
{
    const struct hp_causes *causes = replay->causes;
    struct hp_interval interval = {.from_ns = causes->begin_ns, .to_ns = causes->common_end_ns};
    struct thread *thread = &replay->threads[index];
    thread->first_lag_ns = first_lag(causes, index, excluded_ns);
    replay->lags[index] = (struct lag){.ns = thread->first_lag_ns, .since_ns = -1};
    thread->message_chunks = hp_chunks_find(replay->reader.trace, HP_MESSAGES, index, interval);
    load_arrivals(replay, thread);
    hp_row_cursor_init(&thread->dependencies, &replay->reader, HP_DEPENDENCIES, index, interval);
    next_dependency(replay, thread);
}

static void close_thread(struct replay *replay, uint32_t index)
{
    struct thread *thread = &replay->threads[index];
    replay->causes->lags[index] = replay->lags[index].ns - thread->first_lag_ns;
    if (thread->dependencies.damaged_chunks)
        replay->causes->is_damaged = true;
    hp_row_cursor_deinit(&thread->dependencies);
    free(thread->arrivals.items);
    free(thread->rises.items);
}

void hp_replay(struct hp_causes *causes, const int64_t *excluded_before_ns)
{
    const struct hp_run *run = causes->run;
    struct replay replay = {.causes = causes,
                            .messages = hp_alloc(HP_MAX_CHUNK_ROWS, sizeof *replay.messages),
                            .threads = hp_alloc(run->threads.count, sizeof *replay.threads),
                            .lags = hp_alloc(run->threads.count, sizeof *replay.lags)};
    hp_trace_reader_init(&replay.reader, causes->scan->trace);
    causes->lags = hp_alloc(run->threads.count, sizeof *causes->lags);
    struct hp_min_heap due = {0};
    for (uint32_t i = 0; i < run->threads.count; i++) {
        if (!run->thread_extents.items[i].has_operations || causes->rank_of_thread[i] == HP_NONE)
            continue;
        open_thread(&replay, i, excluded_before_ns[i]);
        hp_min_heap_push(&due, -1, i);
    }
    replay.rises_kept = MIN_RISES_KEPT;
    while (2 * replay.rises_kept * HP_MAX(due.count, 16) <= RISES_KEPT)
        replay.rises_kept *= 2;

    while (due.count && due.items[0].key != INT64_MAX) {
        uint32_t thread = (uint32_t)due.items[0].item;
        int64_t next_ns = advance(&replay, thread, hp_min_heap_second_key(&due));
        hp_min_heap_replace_first(&due, next_ns, thread);
    }

    for (size_t i = 0; i < due.count; i++)
        close_thread(&replay, (uint32_t)due.items[i].item);
    hp_trace_reader_deinit(&replay.reader);
    hp_map_deinit(&replay.collective_index);
    free(replay.collectives.items);
    free(replay.free_collectives.items);
    free(replay.messages);
    free(replay.threads);
    free(replay.lags);
    free(due.items);
}
