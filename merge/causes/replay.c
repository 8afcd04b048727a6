/* Replays the run on a network that costs nothing, as Dimemas does for POP's transfer efficiency.
 *
 * The replay keeps a thread's time outside MPI and in MPI's file access. Its ideal time is that
 * kept time plus its lag: the waiting that is left. A call that depends on another thread's raises
 * the lag until its own ideal time is no earlier:
 *
 *     lag = max(lag, the partner's lag at its call + the partner's lead in kept time)
 *
 * For example, rank 0 works for 5 s and sends; rank 1 works for 2 s and receives. The lead is 3 s,
 * so that is rank 1's lag, however long the transfer really took. In a collective the member that
 * is last in the replay sets the time, who need not be the one that was last in the run.
 *
 * Dependencies are taken in the order in which their calls really returned. Whatever a partner did
 * before entering its call has been replayed by then. */
#include "merge/causes/state.h"

#include "merge/causes/time_order.h"
#include "merge/trace/indexed_table.h"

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

/* A thread's ideal time less its kept time, and how that has risen. */
struct lag {
    struct rise latest, previous; /* the last two of `rises`, which most questions are about */
    HP_ARRAY(struct rise) rises;
    int64_t first_ns;
};

/* Where the reading of a thread's rows is. */
struct source {
    HP_ARRAY(struct arrival) arrivals;
    size_t next_arrival;
    struct hp_row_range message_chunks; /* yet to be read */
    const struct hp_dependency_row *dependency;
    struct hp_row_cursor dependencies;
};

enum step_kind {
    STEP_MESSAGES, /* of one call */
    STEP_ENTRY,    /* into a collective */
    STEP_DEPENDENCY,
};

/* A record of the order of time. Its arrivals, or its one row of dependencies, follow it. */
struct step {
    uint32_t thread;
    uint16_t kind, arrivals;
};

struct collective {
    int64_t last_entry_ns; /* in ideal time */
    uint32_t waiters_left;
};

struct replay {
    struct hp_causes *causes;
    struct hp_trace_reader reader;
    struct hp_message_row *messages; /* one chunk */
    struct source *sources;          /* by thread, as `lags` is */
    struct lag *lags;
    struct hp_time_order steps;
    size_t rises_kept;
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
        if (rises[high - 1 - stride].ns <= ns) {
            low = high - stride;
            break;
        }
        high -= stride;
    }
    low = HP_PARTITION_POINT(i, low, high, rises[i].ns <= ns);
    return low ? rises[low - 1].lag_ns : lag->first_ns;
}

static inline int64_t lag_at(const struct replay *replay, uint32_t thread, int64_t ns)
{
    const struct lag *lag = &replay->lags[thread];
    if (lag->previous.ns > ns)
        return search_rises(lag, ns);
    return lag->latest.ns <= ns ? lag->latest.lag_ns : lag->previous.lag_ns;
}

/* In the call that returned at `end_ns`. */
static inline void raise_lag(struct replay *replay, uint32_t thread, int64_t end_ns, int64_t lag_ns)
{
    struct lag *lag = &replay->lags[thread];
    if (lag_ns <= lag->latest.lag_ns)
        return;
    if (end_ns > lag->latest.ns) {
        if (lag->rises.count == replay->rises_kept) {
            lag->rises.count /= 2;
            memcpy(lag->rises.items, lag->rises.items + lag->rises.count,
                   lag->rises.count * sizeof(struct rise));
        }
        (void)HP_PUSH(lag->rises);
        lag->previous = lag->latest;
        lag->latest.ns = end_ns;
    }
    lag->latest.lag_ns = hp_time_clamp(lag_ns);
    lag->rises.items[lag->rises.count - 1] = lag->latest;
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

/* The arrivals have one `end_ns`. */
static inline void depend_on_calls(struct replay *replay, uint32_t thread,
                                   const struct arrival *calls, size_t count)
{
    int64_t lag_ns = INT64_MIN;
    for (const struct arrival *call = calls; call < calls + count; call++) {
        if (is_open_at_end(replay, thread, call->sender, call->sent_ns))
            continue;
        int64_t needed_ns = lag_at(replay, call->sender, call->sent_ns) + call->lead_ns;
        lag_ns = HP_MAX(lag_ns, needed_ns);
    }
    raise_lag(replay, thread, calls->end_ns, lag_ns);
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
        HP_MAX(collective->last_entry_ns, row->value_ns + replay->lags[thread].latest.lag_ns);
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

/* ---- Steps ---------------------------------------------------------------------------------- */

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
        struct arrival call = {.end_ns = row->end_ns,
                               .sent_ns = partner_ns,
                               .lead_ns = row->value_ns,
                               .sender = row->partner};
        depend_on_calls(replay, thread, &call, 1);
    }
}

static inline void take_step(struct replay *replay, const struct step *step)
{
    const void *contents = step + 1;
    if (step->kind == STEP_MESSAGES)
        depend_on_calls(replay, step->thread, contents, step->arrivals);
    else if (step->kind == STEP_ENTRY)
        enter_collective(replay, step->thread, contents);
    else
        take_dependency(replay, step->thread, contents);
}

/* ---- Reading a thread's steps --------------------------------------------------------------- */

/* Leaves out the messages that were sent before the analysed interval, or received after it. */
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
        HP_RESIZE(source->arrivals, count);
        for (const struct hp_message_row *row = replay->messages; row < replay->messages + count;
             row++) {
            int64_t sent_ns = row->end_ns - row->transit_ns;
            source->arrivals.items[kept] = (struct arrival){.end_ns = row->end_ns,
                                                            .sent_ns = sent_ns,
                                                            .lead_ns = row->lead_ns,
                                                            .sender = row->sender};
            kept += sent_ns >= causes->begin_ns &&
                    row->end_ns - row->receive_length_ns < causes->common_end_ns;
        }
    }
    source->arrivals.count = kept;
    source->next_arrival = 0;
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

static inline void *add_step(struct replay *replay, struct step step, int64_t ns, size_t size)
{
    struct step *added = hp_time_order_add(&replay->steps, ns, sizeof step + size);
    *added = step;
    return added + 1;
}

/* A call that seems to return before its partner came, as clock errors allow, counts from then. */
static inline void add_messages(struct replay *replay, uint32_t thread, struct source *source)
{
    const struct arrival *first = &source->arrivals.items[source->next_arrival];
    size_t left = source->arrivals.count - source->next_arrival, count = 0;
    int64_t due_ns = first->end_ns;
    for (; count < left && first[count].end_ns == first->end_ns; count++)
        due_ns = HP_MAX(due_ns, first[count].sent_ns);
    struct step step = {.thread = thread, .kind = STEP_MESSAGES, .arrivals = (uint16_t)count};
    struct arrival *copies = add_step(replay, step, due_ns, count * sizeof *first);
    for (size_t i = 0; i < count; i++)
        copies[i] = first[i];
    source->next_arrival += count;
    if (count == left)
        load_arrivals(replay, source);
}

/* An entry depends on no other thread, so it follows the thread's step before at once. */
static inline void add_dependency(struct replay *replay, uint32_t thread, struct source *source)
{
    const struct hp_dependency_row *row = source->dependency;
    if (row->kind >= HP_ENTERS_COLLECTIVE) {
        struct step step = {.thread = thread, .kind = STEP_ENTRY};
        *(struct hp_dependency_row *)add_step(replay, step, 0, sizeof *row) = *row;
    }
    if (row->kind != HP_ENTERS_COLLECTIVE) {
        struct step step = {.thread = thread, .kind = STEP_DEPENDENCY};
        int64_t due_ns = row->end_ns - HP_MIN(row->transit_ns, 0);
        *(struct hp_dependency_row *)add_step(replay, step, due_ns, sizeof *row) = *row;
    }
    next_dependency(replay, source);
}

static bool read_steps(void *context, uint32_t thread)
{
    struct replay *replay = context;
    struct source *source = &replay->sources[thread];
    for (size_t i = 0; i < HP_RECORDS_PER_READ; i++) {
        const struct hp_dependency_row *row = source->dependency;
        if (source->arrivals.count &&
            (!row || source->arrivals.items[source->next_arrival].end_ns <= row->end_ns))
            add_messages(replay, thread, source);
        else if (row)
            add_dependency(replay, thread, source);
        else
            return false;
    }
    return true;
}

/* ---- The whole replay ----------------------------------------------------------------------- */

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

static void open_thread(struct replay *replay, uint32_t thread, int64_t excluded_ns)
{
    const struct hp_causes *causes = replay->causes;
    struct hp_interval interval = {.from_ns = causes->begin_ns, .to_ns = causes->common_end_ns};
    struct rise first = {.ns = -1, .lag_ns = first_lag(causes, thread, excluded_ns)};
    replay->lags[thread] =
        (struct lag){.latest = first, .previous = first, .first_ns = first.lag_ns};
    struct source *source = &replay->sources[thread];
    source->message_chunks = hp_chunks_find(replay->reader.trace, HP_MESSAGES, thread, interval);
    load_arrivals(replay, source);
    hp_row_cursor_init(&source->dependencies, &replay->reader, HP_DEPENDENCIES, thread, interval);
    next_dependency(replay, source);
    hp_time_order_add_thread(&replay->steps, thread);
}

static void close_thread(struct replay *replay, uint32_t thread)
{
    struct source *source = &replay->sources[thread];
    struct lag *lag = &replay->lags[thread];
    replay->causes->lags[thread] = lag->latest.lag_ns - lag->first_ns;
    if (source->dependencies.damaged_chunks)
        replay->causes->is_damaged = true;
    hp_row_cursor_deinit(&source->dependencies);
    free(source->arrivals.items);
    free(lag->rises.items);
}

void hp_replay(struct hp_causes *causes, const int64_t *excluded_before_ns)
{
    const struct hp_run *run = causes->run;
    struct replay replay = {.causes = causes,
                            .messages = hp_alloc(HP_MAX_CHUNK_ROWS, sizeof *replay.messages),
                            .sources = hp_alloc(run->threads.count, sizeof *replay.sources),
                            .lags = hp_alloc(run->threads.count, sizeof *replay.lags),
                            .steps = {.read = read_steps, .context = &replay},
                            .rises_kept = MIN_RISES_KEPT};
    hp_trace_reader_init(&replay.reader, causes->scan->trace);
    causes->lags = hp_alloc(run->threads.count, sizeof *causes->lags);
    for (uint32_t i = 0; i < run->threads.count; i++)
        if (run->thread_extents.items[i].has_operations && causes->rank_of_thread[i] != HP_NONE)
            open_thread(&replay, i, excluded_before_ns[i]);
    while (2 * replay.rises_kept * HP_MAX(replay.steps.threads.count, 16) <= RISES_KEPT)
        replay.rises_kept *= 2;

    for (const struct step *step; (step = hp_time_order_next(&replay.steps));)
        take_step(&replay, step);

    for (uint32_t i = 0; i < run->threads.count; i++)
        close_thread(&replay, i);
    hp_time_order_deinit(&replay.steps);
    hp_trace_reader_deinit(&replay.reader);
    hp_map_deinit(&replay.collective_index);
    free(replay.collectives.items);
    free(replay.free_collectives.items);
    free(replay.messages);
    free(replay.sources);
    free(replay.lags);
}
