/* Replays the run on a network that costs nothing, as Dimemas does for POP's transfer efficiency.
 *
 * The replay keeps a thread's time outside MPI and in MPI's file access. Its ideal time is that
 * kept time plus its lag. The lag starts at initial_lag(), which makes the ideal time 0 where the
 * analysis begins, and grows by the waiting that is left. A call that depends on another thread's
 * raises the lag until its own ideal time is no earlier:
 *
 *     lag = max(lag, the partner's lag at its call + the partner's lead in kept time)
 *
 * For example, rank 0 works for 5 s and sends; rank 1 works for 2 s and receives. The lead is 3 s,
 * so that is rank 1's lag, however long the transfer really took. In a collective the member that
 * is last in the replay sets the time, who need not be the one that was last in the run.
 *
 * A thread's step, a call with its dependencies, is ready once its partners have been replayed up
 * to their own calls. The earliest step of all is taken to be ready in any case, so a min-heap of
 * the threads would be enough. But most programs have many threads ready at once, and it is several
 * times quicker to sweep over them all for as long as that gets many steps done. */
#include "merge/causes/state.h"

#include "merge/trace/indexed_table.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

enum {
    /* Rises of the threads' lags that are kept, in all and at least for each; see thin_rises(). */
    RISES_KEPT = 1 << 20,
    MIN_RISES_KEPT = 64,
    /* A thread may be at most `rises_kept` / this many steps ahead of the earliest one. */
    RISES_PER_STEP_AHEAD = 8,
    PREFETCH_DISTANCE = 16, /* in threads */
    PREFETCHED_ARRIVALS = 16,
};

/* From `since_ns` on the run's timeline, a thread's lag is `lag_ns`. */
struct rise {
    int64_t since_ns, lag_ns;
};

/* What the replay needs of a message. A chunk of these is held for each thread. */
struct arrival {
    int64_t end_ns, sent_ns, lead_ns;
    uint32_t sender;
};

/* A thread's ideal time less its kept time, and how that has risen. */
struct lag {
    int64_t known_until_ns;       /* the end of its next step, or INT64_MAX after the last */
    struct rise latest, previous; /* the last two of `rises`, which most questions are about */
    HP_ARRAY(struct rise) rises;
    int64_t initial_lag_ns;
};

/* Where the reading of a thread's rows is. */
struct source {
    const struct arrival *arrival, *arrivals_end; /* those left in `arrivals` */
    const struct hp_dependency_row *dependency;   /* the next, or NULL */
    uint32_t steps_left; /* that it may take; refilled when it is the earliest */
    struct hp_row_cursor dependencies;
    struct arrival *arrivals;           /* room for any chunk */
    struct hp_row_range message_chunks; /* yet to be read */
};

struct collective {
    int64_t last_entry_ns; /* in ideal time */
    uint32_t entries_left, waiters_left;
};

struct replay {
    struct hp_causes *causes;
    struct hp_trace_reader reader;
    struct hp_arena arena;           /* of the sources */
    struct hp_message_row *messages; /* one chunk */
    struct source *sources;          /* by thread, as `lags` is */
    struct lag *lags;
    size_t rises_kept;
    /* The threads that may have steps left: `live` by number, and `due` keyed by a lower bound on
     * the time of the next step. */
    HP_ARRAY(uint32_t) live;
    struct hp_min_heap due;
    HP_ARRAY(struct collective) collectives;
    HP_ARRAY(uint32_t) free_collectives;
    struct hp_map collective_index; /* an object and an ordinal to 1 + a place */
};

/* ---- Lags ----------------------------------------------------------------------------------- */

static int64_t search_rises(const struct lag *lag, int64_t ns)
{
    const struct rise *rises = lag->rises.items;
    size_t low = 0, high = lag->rises.count;
    /* Most messages are recent, so the search gallops back from the end. */
    for (size_t stride = 1; stride < high; stride *= 2) {
        if (rises[high - 1 - stride].since_ns <= ns) {
            low = high - stride;
            break;
        }
        high -= stride;
    }
    low = HP_PARTITION_POINT(i, low, high, rises[i].since_ns <= ns);
    return low ? rises[low - 1].lag_ns : lag->initial_lag_ns;
}

static inline int64_t lag_at(const struct replay *replay, uint32_t thread, int64_t ns)
{
    const struct lag *lag = &replay->lags[thread];
    if (lag->previous.since_ns > ns)
        return search_rises(lag, ns);
    return lag->latest.since_ns <= ns ? lag->latest.lag_ns : lag->previous.lag_ns;
}

/* Makes room, by thinning the older half of the rises to at most a quarter of all. Their range of
 * lags is cut into equal cells, and the first rise in each stays. So a message that was long under
 * way gets a lag that is too low by less than one cell, and large rises keep their times. */
static void thin_rises(struct lag *lag)
{
    struct rise *rises = lag->rises.items;
    size_t count = lag->rises.count, older = count / 2, kept = 1;
    unsigned shift = 0;
    while ((rises[older - 1].lag_ns >> shift) - (rises[0].lag_ns >> shift) >= (int64_t)count / 4)
        shift++;
    for (size_t i = 1; i < count; i++)
        if (i >= older || rises[i].lag_ns >> shift != rises[kept - 1].lag_ns >> shift)
            rises[kept++] = rises[i];
    lag->rises.count = kept;
}

/* In the call that returned at `end_ns`. */
static inline void raise_lag(struct replay *replay, uint32_t thread, int64_t end_ns, int64_t lag_ns)
{
    struct lag *lag = &replay->lags[thread];
    if (lag_ns <= lag->latest.lag_ns)
        return;
    if (end_ns > lag->latest.since_ns) {
        if (lag->rises.count == replay->rises_kept)
            thin_rises(lag);
        (void)HP_PUSH(lag->rises);
        lag->previous = lag->latest;
        lag->latest.since_ns = end_ns;
    }
    struct rise rise = {.since_ns = lag->latest.since_ns, .lag_ns = hp_time_clamp(lag_ns)};
    lag->latest.lag_ns = rise.lag_ns;
    lag->rises.items[lag->rises.count - 1] = rise;
}

/* A partner that comes after the end has not reached its call, so its lead does not apply. Such a
 * wait is added to `open_waits`, and gives true. */
static inline bool note_if_open_at_end(struct replay *replay, uint32_t thread, uint32_t partner,
                                       int64_t partner_ns)
{
    if (partner_ns <= replay->causes->common_end_ns)
        return false;
    *HP_PUSH(replay->causes->open_waits) =
        (struct hp_open_wait){.thread = thread, .partner = partner};
    return true;
}

/* Whether the sender's lag at its call is known. */
static inline bool is_ready(const struct replay *replay, uint32_t thread,
                            const struct arrival *call)
{
    return replay->lags[call->sender].known_until_ns > call->sent_ns || call->sender == thread;
}

/* The lag that the thread needs for the sake of one call of another. */
static inline int64_t needed_lag(struct replay *replay, uint32_t thread, const struct arrival *call)
{
    if (note_if_open_at_end(replay, thread, call->sender, call->sent_ns))
        return INT64_MIN;
    return lag_at(replay, call->sender, call->sent_ns) + call->lead_ns;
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
        replay->collectives.items[*place - 1] = (struct collective){.last_entry_ns = -HP_TIME_LIMIT,
                                                                    .entries_left = row->entries,
                                                                    .waiters_left = row->waiters};
    }
    struct collective *collective = &replay->collectives.items[*place - 1];
    collective->entries_left--;
    collective->last_entry_ns =
        HP_MAX(collective->last_entry_ns, row->value_ns + replay->lags[thread].latest.lag_ns);
}

static bool leave_collective(struct replay *replay, uint32_t thread,
                             const struct hp_dependency_row *row, bool is_earliest)
{
    uint64_t key = hp_key_of(row->object, row->ordinal);
    const uint64_t *place = hp_map_find(&replay->collective_index, key);
    struct collective *collective = place ? &replay->collectives.items[*place - 1] : NULL;
    if (!is_earliest && (!collective || collective->entries_left))
        return false;
    note_if_open_at_end(replay, thread, row->partner, row->end_ns - row->transit_ns);
    if (!collective)
        return true;
    raise_lag(replay, thread, row->end_ns, collective->last_entry_ns - row->value_ns);
    if (--collective->waiters_left == 0) {
        *HP_PUSH(replay->free_collectives) = (uint32_t)*place;
        hp_map_remove(&replay->collective_index, key);
    }
    return true;
}

/* ---- Reading a thread's rows ---------------------------------------------------------------- */

/* Leaves out messages sent before `begin_ns`, and those whose receiving call began at or after
 * `common_end_ns`. */
static void load_arrivals(struct replay *replay, struct source *source)
{
    const struct hp_causes *causes = replay->causes;
    size_t kept = 0;
    while (!kept && source->message_chunks.count) {
        size_t chunk = source->message_chunks.first++;
        size_t count = hp_chunk_at(replay->reader.trace, HP_MESSAGES, chunk)->count;
        source->message_chunks.count--;
        if (hp_chunk_read(&replay->reader, HP_MESSAGES, chunk, replay->messages) < 0) {
            replay->causes->is_damaged = true;
            continue;
        }
        for (const struct hp_message_row *row = replay->messages; row < replay->messages + count;
             row++) {
            int64_t sent_ns = row->end_ns - row->transit_ns;
            source->arrivals[kept] = (struct arrival){.end_ns = row->end_ns,
                                                      .sent_ns = sent_ns,
                                                      .lead_ns = row->lead_ns,
                                                      .sender = row->sender};
            kept += sent_ns >= causes->begin_ns &&
                    row->end_ns - row->receive_length_ns < causes->common_end_ns;
        }
    }
    source->arrival = source->arrivals;
    source->arrivals_end = source->arrivals + kept;
}

static inline void next_dependency(const struct replay *replay, struct source *source)
{
    const struct hp_causes *causes = replay->causes;
    const struct hp_dependency_row *row;
    do
        row = hp_row_next(&source->dependencies);
    while (row && (row->end_ns < causes->begin_ns ||
                   row->end_ns - row->length_ns >= causes->common_end_ns));
    source->dependency = row;
}

static inline bool is_at_messages(const struct source *source)
{
    return source->arrival != source->arrivals_end &&
           (!source->dependency || source->arrival->end_ns <= source->dependency->end_ns);
}

/* ---- Steps. Each returns false, and does nothing, if it is neither ready nor the earliest ---- */

static inline bool take_messages(struct replay *replay, uint32_t thread, struct source *source,
                                 bool is_earliest)
{
    const struct arrival *first = source->arrival, *end = first;
    for (; end < source->arrivals_end && end->end_ns == first->end_ns; end++)
        if (!is_ready(replay, thread, end) && !is_earliest)
            return false;
    int64_t lag_ns = INT64_MIN;
    for (const struct arrival *call = first; call < end; call++) {
        int64_t needed_ns = needed_lag(replay, thread, call);
        lag_ns = HP_MAX(lag_ns, needed_ns);
    }
    raise_lag(replay, thread, first->end_ns, lag_ns);
    source->arrival = end;
    if (end == source->arrivals_end)
        load_arrivals(replay, source);
    return true;
}

static inline bool take_dependency(struct replay *replay, uint32_t thread, struct source *source,
                                   bool is_earliest)
{
    const struct hp_causes *causes = replay->causes;
    const struct hp_dependency_row *row = source->dependency;
    int64_t begin_ns = row->end_ns - row->length_ns;
    struct arrival call = {
        .sent_ns = row->end_ns - row->transit_ns, .lead_ns = row->value_ns, .sender = row->partner};
    if (row->kind == HP_NEEDS_UNRECORDED_CALL) {
        /* Nothing is known of the partner's work, so the wait for it stays. */
        int64_t wait_ns =
            hp_overlap(begin_ns, begin_ns + row->value_ns, causes->begin_ns, causes->common_end_ns);
        raise_lag(replay, thread, row->end_ns, lag_at(replay, thread, begin_ns) + wait_ns);
    } else if (row->kind != HP_NEEDS_CALL) {
        if (!leave_collective(replay, thread, row, is_earliest))
            return false;
    } else if (call.sent_ns >= causes->begin_ns) {
        if (!is_ready(replay, thread, &call) && !is_earliest)
            return false;
        raise_lag(replay, thread, row->end_ns, needed_lag(replay, thread, &call));
    }
    next_dependency(replay, source);
    return true;
}

/* Goes on to the thread's next step. An entry into a collective depends on no other thread, so it
 * follows the step before at once. */
static inline void find_next_step(struct replay *replay, uint32_t thread, struct source *source)
{
    int64_t *known_until_ns = &replay->lags[thread].known_until_ns;
    for (; !is_at_messages(source); next_dependency(replay, source)) {
        const struct hp_dependency_row *row = source->dependency;
        if (row && row->kind >= HP_ENTERS_COLLECTIVE)
            enter_collective(replay, thread, row);
        if (!row || row->kind != HP_ENTERS_COLLECTIVE) {
            *known_until_ns = row ? row->end_ns : INT64_MAX;
            return;
        }
    }
    *known_until_ns = source->arrival->end_ns;
}

/* Takes the thread's steps while they are ready, and returns how many. */
static inline size_t take_steps(struct replay *replay, uint32_t thread, bool is_earliest)
{
    struct source *source = &replay->sources[thread];
    size_t steps = 0;
    for (; steps < source->steps_left && replay->lags[thread].known_until_ns != INT64_MAX;
         steps++) {
        bool is_first = is_earliest && !steps;
        if (is_at_messages(source) ? !take_messages(replay, thread, source, is_first)
                                   : !take_dependency(replay, thread, source, is_first))
            break;
        find_next_step(replay, thread, source);
    }
    source->steps_left -= steps;
    return steps;
}

/* ---- The order of the threads --------------------------------------------------------------- */

/* When the thread's next step ended, or INT64_MAX. A call that seems to return before its partner
 * came, as clock errors allow, counts from then. */
static int64_t due_time(const struct replay *replay, uint32_t thread)
{
    const struct source *source = &replay->sources[thread];
    int64_t end_ns = replay->lags[thread].known_until_ns, due_ns = end_ns;
    if (!is_at_messages(source))
        return source->dependency ? end_ns - HP_MIN(source->dependency->transit_ns, 0) : INT64_MAX;
    for (const struct arrival *call = source->arrival;
         call < source->arrivals_end && call->end_ns == end_ns; call++)
        due_ns = HP_MAX(due_ns, call->sent_ns);
    return due_ns;
}

static void take_earliest(struct replay *replay)
{
    while (replay->due.count) {
        struct hp_min_heap_entry first = replay->due.items[0];
        uint32_t thread = (uint32_t)first.item;
        int64_t due_ns = due_time(replay, thread);
        if (due_ns == INT64_MAX) {
            hp_min_heap_pop(&replay->due);
        } else if (due_ns > first.key) {
            hp_min_heap_replace_first(&replay->due, due_ns, thread);
        } else {
            replay->sources[thread].steps_left = replay->rises_kept / RISES_PER_STEP_AHEAD;
            take_steps(replay, thread, true);
            return;
        }
    }
}

static inline void prefetch_thread(const struct replay *replay, uint32_t thread)
{
    const struct source *source = &replay->sources[thread];
    const struct lag *lag = &replay->lags[thread];
    for (size_t i = 0; i < PREFETCHED_ARRIVALS && source->arrival + i < source->arrivals_end;
         i += 2)
        __builtin_prefetch(source->arrival + i);
    hp_row_cursor_prefetch(&source->dependencies, 2);
    if (lag->rises.count)
        __builtin_prefetch(lag->rises.items + lag->rises.count);
}

/* Returns the number of steps that it took. */
static size_t sweep(struct replay *replay)
{
    uint32_t *live = replay->live.items;
    size_t steps = 0, kept = 0;
    for (size_t i = 0; i < replay->live.count; i++) {
        if (i + PREFETCH_DISTANCE < replay->live.count)
            prefetch_thread(replay, live[i + PREFETCH_DISTANCE]);
        steps += take_steps(replay, live[i], false);
        live[kept] = live[i];
        kept += replay->lags[live[i]].known_until_ns != INT64_MAX;
    }
    replay->live.count = kept;
    return steps;
}

static void take_all_steps(struct replay *replay)
{
    while (replay->live.count) {
        for (size_t i = 0; i < replay->live.count; i++)
            take_earliest(replay);
        while (sweep(replay) > replay->live.count / 4)
            continue;
    }
}

/* ---- The whole replay ----------------------------------------------------------------------- */

/* At the start of the analysed interval every ideal time is 0. For a thread other than the main
 * one, the time before its start counts as work. */
static int64_t initial_lag(const struct hp_causes *causes, uint32_t thread, int64_t excluded_ns)
{
    int64_t zero_ns = causes->begin_ns;
    if (hp_is_main_thread(causes, thread)) {
        int64_t start_ns =
            hp_thread_time(causes, thread, causes->run->thread_extents.items[thread].begin);
        zero_ns = HP_MAX(zero_ns, start_ns);
    }
    return excluded_ns - zero_ns;
}

static void open_thread(struct replay *replay, uint32_t thread, int64_t excluded_ns)
{
    const struct hp_causes *causes = replay->causes;
    struct hp_interval interval = {.from_ns = causes->begin_ns, .to_ns = causes->common_end_ns};
    struct rise first = {.since_ns = -1, .lag_ns = initial_lag(causes, thread, excluded_ns)};
    replay->lags[thread] =
        (struct lag){.latest = first, .previous = first, .initial_lag_ns = first.lag_ns};
    struct source *source = &replay->sources[thread];
    source->message_chunks = hp_chunks_find(replay->reader.trace, HP_MESSAGES, thread, interval);
    size_t rows = hp_chunks_max_rows(replay->reader.trace, HP_MESSAGES, source->message_chunks);
    source->arrivals = hp_arena_alloc(&replay->arena, rows * sizeof *source->arrivals);
    load_arrivals(replay, source);
    hp_row_cursor_init(&source->dependencies, &replay->reader, HP_DEPENDENCIES, thread, interval,
                       &replay->arena);
    next_dependency(replay, source);
    find_next_step(replay, thread, source);
    *HP_PUSH(replay->live) = thread;
    hp_min_heap_push(&replay->due, due_time(replay, thread), thread);
}

static void close_thread(struct replay *replay, uint32_t thread)
{
    struct source *source = &replay->sources[thread];
    struct lag *lag = &replay->lags[thread];
    replay->causes->lags[thread] = lag->latest.lag_ns - lag->initial_lag_ns;
    if (source->dependencies.damaged_chunks)
        replay->causes->is_damaged = true;
    hp_row_cursor_deinit(&source->dependencies);
    free(lag->rises.items);
}

void hp_replay(struct hp_causes *causes, const int64_t *excluded_before_ns)
{
    const struct hp_run *run = causes->run;
    struct replay replay = {.causes = causes,
                            .messages = hp_alloc(HP_MAX_CHUNK_ROWS, sizeof *replay.messages),
                            .sources = hp_alloc(run->threads.count, sizeof *replay.sources),
                            .lags = hp_alloc(run->threads.count, sizeof *replay.lags),
                            .rises_kept = MIN_RISES_KEPT};
    hp_trace_reader_init(&replay.reader, causes->scan->trace);
    causes->lags = hp_alloc(run->threads.count, sizeof *causes->lags);
    for (uint32_t i = 0; i < run->threads.count; i++) {
        replay.lags[i].known_until_ns = INT64_MAX;
        if (run->thread_extents.items[i].has_operations && causes->rank_of_thread[i] != HP_NONE)
            open_thread(&replay, i, excluded_before_ns[i]);
    }
    while (2 * replay.rises_kept * HP_MAX(replay.live.count, 16) <= RISES_KEPT)
        replay.rises_kept *= 2;

    take_all_steps(&replay);

    for (uint32_t i = 0; i < run->threads.count; i++)
        close_thread(&replay, i);
    hp_arena_deinit(&replay.arena);
    free(replay.live.items);
    free(replay.due.items);
    hp_trace_reader_deinit(&replay.reader);
    hp_map_deinit(&replay.collective_index);
    free(replay.collectives.items);
    free(replay.free_collectives.items);
    free(replay.messages);
    free(replay.sources);
    free(replay.lags);
}
