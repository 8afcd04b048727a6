/* Replays the run's dependencies with other timings, as Dimemas does.
 *
 * A thread's time in the replay is a base time plus its lag. A call that depends on another
 * thread's raises the lag until it comes no earlier than that one:
 *
 *     lag = max(lag, the partner's lag at its call + the partner's lead in base time)
 *
 * On a network that costs nothing, the base is the kept time: that outside MPI and in MPI's file
 * access. The merge has stored the leads in it. For example, rank 0 works for 5 s and sends; rank 1
 * works for 2 s and receives. The lead is 3 s, so that is rank 1's lag, however long the transfer
 * really took. In a collective the member that is last in the replay sets the time, who need not be
 * the one that was last in the run.
 *
 * With a list of changes, the base is the run's own time, and each change adds to the lag. Every
 * wait is among them, so that only the dependencies bring waiting back. If rank 0's work is halved,
 * its lag is -2.5 s at the send. Rank 1's is -3 s without its wait, and is raised to -2.5 s: the
 * lead of the partner that a call waited for is 0, and that of an earlier one is negative.
 *
 * A thread's step, a call with its dependencies, is ready once its partners have been replayed up
 * to their own calls. The earliest step of all is taken to be ready in any case, so a min-heap of
 * the threads would be enough. But most programs have many threads ready at once, and it is several
 * times quicker to sweep over them all for as long as that gets many steps done. */
#include "merge/causes/replay.h"

#include "merge/parallel/pool.h"
#include "merge/trace/indexed_table.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Rises of the threads' lags that are kept, in all and at least for each; see thin_rises(). */
    RISES_KEPT = 1 << 20,
    MIN_RISES_KEPT = 64,
    RISES_PER_GRANTED_STEP = 16, /* see grant_steps() */
    PREFETCH_DISTANCE = 16,      /* in threads */
    PREFETCHED_ARRIVALS = 16,
    PREFETCHED_CHANGES = 4,
    FEW_ARRIVALS = 16,      /* with no more than these left, a thread has room for a chunk */
    CHUNKS_PER_WORKER = 16, /* fewer are not worth its start */
};

/* From `since_ns` on the run's timeline, a thread's lag is `lag_ns`. */
struct rise {
    int64_t since_ns, lag_ns;
};

/* What the replay needs of a message. A chunk of these is held for each thread. */
struct arrival {
    int64_t end_ns, sent_ns;
    int64_t lead_ns; /* with changes: when the receiving call began */
    uint32_t sender;
    float delay_ns; /* by which the network is slower than the run's */
};

/* A thread's time in the replay less its base time, and how that has changed. */
struct lag {
    int64_t known_until_ns;       /* the end of its next step, or INT64_MAX after the last */
    struct rise latest, previous; /* the last two of `rises`, which most questions are about */
    HP_ARRAY(struct rise) rises;
    int64_t initial_lag_ns;
    int64_t change_due; /* the `order` of its next change, or INT64_MAX */
};

/* Where the reading of a thread's changes is. They are applied only when a lag is asked for. */
struct change_source {
    struct hp_shuffle_reader reader;
    const struct hp_time_change *next;
    int64_t awaited_ns; /* when the partner of its latest wait came */
    int64_t changed_ns; /* by the changes since that wait */
};

/* Where the reading of a thread's rows is. */
struct source {
    const struct arrival *arrival, *arrivals_end; /* those left in `arrivals` */
    const struct hp_dependency_row *dependency;   /* the next, or NULL */
    int64_t granted_at_ns; /* its `known_until_ns` when it got `steps_left` */
    uint32_t steps_left;
    bool is_at_link; /* that is its next step */
    const struct hp_thread_link *link, *links_end;
    struct hp_row_cursor dependencies;
    struct arrival *arrivals;           /* room for any chunk, and a few more */
    struct hp_row_range message_chunks; /* yet to be read */
};

struct collective {
    int64_t last_entry_ns; /* in the replay */
    uint32_t entries_left, waiters_left;
};

/* What one worker needs to read messages. */
struct loader {
    struct hp_trace_reader reader;
    struct hp_message_row *messages; /* one chunk */
    bool met_damage;
};

struct replay {
    struct hp_replay *plan;
    struct change_source *changes; /* by thread; NULL without changes */
    struct loader *loaders;        /* by worker */
    unsigned workers;
    HP_ARRAY(uint32_t) nearly_empty; /* threads that have few arrivals left, and a further chunk */
    struct hp_arena arena;           /* of the sources */
    struct source *sources;          /* by thread, as `lags` is */
    struct lag *lags;
    size_t rises_kept;
    /* The threads that may have steps left: `live` by number, and `due` keyed by a lower bound on
     * the time of the next step. */
    HP_ARRAY(uint32_t) live;
    struct hp_min_heap due;
    int64_t all_known_until_ns; /* of the earliest thread, after the latest sweep */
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

/* Makes room, by thinning the older half of the rises to at most a quarter of all. One stays if it
 * differs enough from the last that did. So a message that was long under way gets a lag that is
 * off by less than that step, and large rises keep their times. */
static void thin_rises(struct lag *lag)
{
    struct rise *rises = lag->rises.items;
    size_t count = lag->rises.count, older = count / 2, kept = 1;
    double variation_ns = 0;
    for (size_t i = 1; i < older; i++)
        variation_ns += (double)llabs(rises[i].lag_ns - rises[i - 1].lag_ns);
    double step_ns = 4 * variation_ns / (double)count;
    for (size_t i = 1; i < count; i++)
        if (i >= older || (double)llabs(rises[i].lag_ns - rises[kept - 1].lag_ns) > step_ns)
            rises[kept++] = rises[i];
    lag->rises.count = kept;
}

static inline void set_lag(const struct replay *replay, struct lag *lag, int64_t since_ns,
                           int64_t lag_ns)
{
    if (since_ns > lag->latest.since_ns) {
        if (lag->rises.count == replay->rises_kept)
            thin_rises(lag);
        (void)HP_PUSH(lag->rises);
        lag->previous = lag->latest;
        lag->latest.since_ns = since_ns;
    }
    struct rise rise = {.since_ns = lag->latest.since_ns, .lag_ns = hp_time_clamp(lag_ns)};
    lag->latest.lag_ns = rise.lag_ns;
    lag->rises.items[lag->rises.count - 1] = rise;
}

/* In the call that returned at `end_ns`. */
static inline void raise_lag(struct replay *replay, uint32_t thread, int64_t end_ns, int64_t lag_ns)
{
    struct lag *lag = &replay->lags[thread];
    if (lag_ns > lag->latest.lag_ns)
        set_lag(replay, lag, end_ns, lag_ns);
}

/* Applies the thread's changes up to that `order`. */
static void apply_changes(const struct replay *replay, uint32_t thread, int64_t order)
{
    struct lag *lag = &replay->lags[thread];
    struct change_source *source = &replay->changes[thread];
    for (; source->next && source->next->order <= order;
         source->next = hp_shuffle_next(&source->reader)) {
        const struct hp_time_change *change = source->next;
        set_lag(replay, lag, change->order / 2, lag->latest.lag_ns + change->ns);
        source->changed_ns =
            change->awaited_ns ? 0 : hp_time_clamp(source->changed_ns + change->ns);
        if (change->awaited_ns)
            source->awaited_ns = change->awaited_ns;
    }
    lag->change_due = source->next ? source->next->order : INT64_MAX;
}

/* At the entry of a call. */
static inline int64_t lag_at(const struct replay *replay, uint32_t thread, int64_t ns)
{
    const struct lag *lag = &replay->lags[thread];
    if (replay->changes && lag->change_due <= hp_after_dependencies(ns))
        apply_changes(replay, thread, hp_after_dependencies(ns));
    if (lag->previous.since_ns > ns)
        return search_rises(lag, ns);
    return lag->latest.since_ns <= ns ? lag->latest.lag_ns : lag->previous.lag_ns;
}

/* With changes: the lead of a partner that came at `partner_ns`, over the end of any waiting in the
 * thread's call. Where polls or a probe did the waiting, what came between them and the call
 * follows the partner too. */
static int64_t lead_in_run(const struct replay *replay, uint32_t thread, int64_t begin_ns,
                           int64_t end_ns, int64_t partner_ns)
{
    apply_changes(replay, thread, hp_before_dependencies(end_ns));
    const struct change_source *source = &replay->changes[thread];
    if (partner_ns == source->awaited_ns)
        return source->changed_ns;
    return HP_MIN(partner_ns - HP_MAX(begin_ns, source->awaited_ns), 0);
}

/* A partner that comes after the end has not reached its call, so its lead does not apply. Such a
 * wait is added to `open_waits`, and gives true. */
static inline bool note_if_open_at_end(struct replay *replay, uint32_t thread, uint32_t partner,
                                       int64_t partner_ns)
{
    if (partner_ns <= replay->plan->end_ns)
        return false;
    *HP_PUSH(replay->plan->open_waits) =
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
    int64_t lag_ns = lag_at(replay, call->sender, call->sent_ns);
    if (!replay->changes)
        return lag_ns + call->lead_ns;
    return lag_ns + hp_time_round(call->delay_ns) +
           lead_in_run(replay, thread, call->lead_ns, call->end_ns, call->sent_ns);
}

/* ---- Collectives ---------------------------------------------------------------------------- */

static void enter_collective(struct replay *replay, uint32_t thread,
                             const struct hp_dependency_row *row)
{
    if (row->end_ns - row->length_ns < replay->plan->begin_ns)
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
    int64_t entry_ns = row->end_ns - row->length_ns;
    entry_ns = replay->changes ? entry_ns + lag_at(replay, thread, entry_ns)
                               : row->value_ns + replay->lags[thread].latest.lag_ns;
    collective->last_entry_ns = HP_MAX(collective->last_entry_ns, entry_ns);
}

static bool leave_collective(struct replay *replay, uint32_t thread,
                             const struct hp_dependency_row *row, bool is_earliest)
{
    uint64_t key = hp_key_of(row->object, row->ordinal);
    const uint64_t *place = hp_map_find(&replay->collective_index, key);
    struct collective *collective = place ? &replay->collectives.items[*place - 1] : NULL;
    if (!is_earliest && (!collective || collective->entries_left))
        return false;
    int64_t last_ns = row->end_ns - row->transit_ns, base_ns = row->value_ns;
    note_if_open_at_end(replay, thread, row->partner, last_ns);
    if (!collective)
        return true;
    if (replay->changes)
        base_ns = last_ns -
                  lead_in_run(replay, thread, row->end_ns - row->length_ns, row->end_ns, last_ns);
    raise_lag(replay, thread, row->end_ns, collective->last_entry_ns - base_ns);
    if (--collective->waiters_left == 0) {
        *HP_PUSH(replay->free_collectives) = (uint32_t)*place;
        hp_map_remove(&replay->collective_index, key);
    }
    return true;
}

/* ---- Reading a thread's rows ---------------------------------------------------------------- */

/* Adds a chunk to the few that are left. Leaves out messages sent before `begin_ns`, and those
 * whose receiving call began at or after `end_ns`. */
static void load_arrivals(const struct replay *replay, struct loader *loader, struct source *source)
{
    const struct hp_replay *plan = replay->plan;
    size_t left = (size_t)(source->arrivals_end - source->arrival), kept = left;
    memmove(source->arrivals, source->arrival, left * sizeof *source->arrivals);
    while (kept == left && source->message_chunks.count) {
        size_t chunk = source->message_chunks.first++;
        size_t count = hp_chunk_at(plan->trace, HP_MESSAGES, chunk)->count;
        source->message_chunks.count--;
        if (hp_chunk_read(&loader->reader, HP_MESSAGES, chunk, loader->messages) < 0) {
            loader->met_damage = true;
            continue;
        }
        for (const struct hp_message_row *row = loader->messages; row < loader->messages + count;
             row++) {
            int64_t sent_ns = row->end_ns - row->transit_ns;
            source->arrivals[kept] = (struct arrival){.end_ns = row->end_ns,
                                                      .sent_ns = sent_ns,
                                                      .lead_ns = row->lead_ns,
                                                      .sender = row->sender};
            if (replay->changes) {
                source->arrivals[kept].lead_ns = row->end_ns - row->receive_length_ns;
                source->arrivals[kept].delay_ns = (float)HP_MAX(
                    plan->extra_latency_ns + plan->extra_ns_per_byte * (double)row->bytes, 0);
            }
            kept +=
                sent_ns >= plan->begin_ns && row->end_ns - row->receive_length_ns < plan->end_ns;
        }
    }
    source->arrival = source->arrivals;
    source->arrivals_end = source->arrivals + kept;
}

static void load_some_threads(struct hp_worker *worker, void *context)
{
    const struct replay *replay = context;
    for (size_t i; hp_worker_next(worker, replay->nearly_empty.count, &i);)
        load_arrivals(replay, &replay->loaders[worker->index],
                      &replay->sources[replay->nearly_empty.items[i]]);
}

/* To decode messages takes as long as to replay them, and workers can share it: threads that run
 * the same code come to the ends of their chunks together. */
static void load_nearly_empty_threads(struct replay *replay)
{
    size_t workers = HP_MIN(replay->workers, replay->nearly_empty.count / CHUNKS_PER_WORKER);
    if (replay->nearly_empty.count)
        hp_pool_run((unsigned)HP_MAX(workers, 1), load_some_threads, replay);
    replay->nearly_empty.count = 0;
}

static inline void next_dependency(const struct replay *replay, struct source *source)
{
    const struct hp_replay *plan = replay->plan;
    const struct hp_dependency_row *row;
    do
        row = hp_row_next(&source->dependencies);
    while (row && (row->end_ns < plan->begin_ns || row->end_ns - row->length_ns >= plan->end_ns));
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
        load_arrivals(replay, replay->loaders, source);
    return true;
}

static inline bool take_dependency(struct replay *replay, uint32_t thread, struct source *source,
                                   bool is_earliest)
{
    const struct hp_replay *plan = replay->plan;
    const struct hp_dependency_row *row = source->dependency;
    int64_t begin_ns = row->end_ns - row->length_ns;
    struct arrival call = {.end_ns = row->end_ns,
                           .sent_ns = row->end_ns - row->transit_ns,
                           .lead_ns = replay->changes ? begin_ns : row->value_ns,
                           .sender = row->partner};
    if (row->kind == HP_NEEDS_UNRECORDED_CALL) {
        /* Nothing is known of the partner's work, so the wait for it stays. */
        int64_t wait_ns =
            hp_overlap(begin_ns, begin_ns + row->value_ns, plan->begin_ns, plan->end_ns);
        int64_t lag_ns = lag_at(replay, thread, begin_ns);
        if (replay->changes)
            apply_changes(replay, thread, hp_before_dependencies(row->end_ns));
        raise_lag(replay, thread, row->end_ns, replay->changes ? lag_ns : lag_ns + wait_ns);
    } else if (row->kind != HP_NEEDS_CALL) {
        if (!leave_collective(replay, thread, row, is_earliest))
            return false;
    } else if (call.sent_ns >= plan->begin_ns) {
        if (!is_ready(replay, thread, &call) && !is_earliest)
            return false;
        raise_lag(replay, thread, row->end_ns, needed_lag(replay, thread, &call));
    }
    next_dependency(replay, source);
    return true;
}

static bool take_link(struct replay *replay, uint32_t thread, struct source *source,
                      bool is_earliest)
{
    const struct hp_thread_link *link = source->link;
    if (replay->lags[link->other].known_until_ns <= link->ns && !is_earliest)
        return false;
    int64_t own_ns = lag_at(replay, thread, link->ns),
            lag_ns = lag_at(replay, link->other, link->ns);
    set_lag(replay, &replay->lags[thread], link->ns,
            link->is_start ? lag_ns : HP_MAX(own_ns, lag_ns));
    source->link++;
    source->is_at_link = false;
    return true;
}

/* Makes the thread's next link its next step, if that comes by `ns`. */
static inline bool reaches_link(struct source *source, int64_t ns, int64_t *known_until_ns)
{
    if (source->link == source->links_end || source->link->ns > ns)
        return false;
    *known_until_ns = source->link->ns;
    return source->is_at_link = true;
}

/* Goes on to the thread's next step. An entry into a collective depends on no other thread, so it
 * follows the step before at once. */
static inline void find_next_step(struct replay *replay, uint32_t thread, struct source *source)
{
    int64_t *known_until_ns = &replay->lags[thread].known_until_ns;
    for (; !is_at_messages(source); next_dependency(replay, source)) {
        const struct hp_dependency_row *row = source->dependency;
        if (reaches_link(source, row ? row->end_ns - row->length_ns : INT64_MAX, known_until_ns))
            return;
        if (row && row->kind >= HP_ENTERS_COLLECTIVE)
            enter_collective(replay, thread, row);
        if (!row || row->kind != HP_ENTERS_COLLECTIVE) {
            *known_until_ns = row ? row->end_ns : INT64_MAX;
            return;
        }
    }
    if (!reaches_link(source, source->arrival->end_ns - 1, known_until_ns))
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
        if (source->is_at_link       ? !take_link(replay, thread, source, is_first)
            : is_at_messages(source) ? !take_messages(replay, thread, source, is_first)
                                     : !take_dependency(replay, thread, source, is_first))
            break;
        find_next_step(replay, thread, source);
    }
    source->steps_left -= steps;
    return steps;
}

/* ---- The order of the threads --------------------------------------------------------------- */

/* A thread that runs far ahead would thin rises that others have yet to ask about. So it takes a
 * few steps at a time, and gets more once all have come to where it got the last. */
static inline void grant_steps(struct replay *replay, uint32_t thread)
{
    replay->sources[thread].steps_left = replay->rises_kept / RISES_PER_GRANTED_STEP;
    replay->sources[thread].granted_at_ns = replay->lags[thread].known_until_ns;
}

/* When the thread's next step ended, or INT64_MAX. A call that seems to return before its partner
 * came, as clock errors allow, counts from then. */
static int64_t due_time(const struct replay *replay, uint32_t thread)
{
    const struct source *source = &replay->sources[thread];
    int64_t end_ns = replay->lags[thread].known_until_ns, due_ns = end_ns;
    if (source->is_at_link)
        return end_ns;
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
            grant_steps(replay, thread);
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
        hp_prefetch(source->arrival + i);
    hp_prefetch(source->dependency);
    hp_row_cursor_prefetch(&source->dependencies, 2);
    if (lag->rises.count) {
        hp_prefetch(lag->rises.items + lag->rises.count - 1);
        hp_prefetch(lag->rises.items + lag->rises.count + 3);
    }
    if (!replay->changes)
        return;
    hp_prefetch(replay->changes[thread].next);
    hp_shuffle_reader_prefetch(&replay->changes[thread].reader, PREFETCHED_CHANGES);
}

/* Returns the number of steps that it took. */
static size_t sweep(struct replay *replay)
{
    uint32_t *live = replay->live.items;
    size_t steps = 0, kept = 0;
    int64_t earliest_ns = INT64_MAX;
    for (size_t i = 0; i < replay->live.count; i++) {
        if (i + PREFETCH_DISTANCE < replay->live.count)
            prefetch_thread(replay, live[i + PREFETCH_DISTANCE]);
        const struct source *source = &replay->sources[live[i]];
        if (source->granted_at_ns <= replay->all_known_until_ns)
            grant_steps(replay, live[i]);
        steps += take_steps(replay, live[i], false);
        if (source->arrivals_end - source->arrival <= FEW_ARRIVALS && source->message_chunks.count)
            *HP_PUSH(replay->nearly_empty) = live[i];
        earliest_ns = HP_MIN(earliest_ns, replay->lags[live[i]].known_until_ns);
        live[kept] = live[i];
        kept += replay->lags[live[i]].known_until_ns != INT64_MAX;
    }
    replay->live.count = kept;
    replay->all_known_until_ns = earliest_ns;
    load_nearly_empty_threads(replay);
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

static void open_changes(struct replay *replay, uint32_t thread)
{
    struct change_source *source = &replay->changes[thread];
    uint64_t bucket = hp_bucket(thread, replay->plan->changes_part);
    hp_shuffle_reader_init(&source->reader, replay->plan->changes,
                           hp_shuffle_find(replay->plan->changes, bucket, bucket), HP_FORWARD);
    source->next = hp_shuffle_next(&source->reader);
    replay->lags[thread].change_due = source->next ? source->next->order : INT64_MAX;
}

static void open_thread(struct replay *replay, uint32_t thread)
{
    const struct hp_replay *plan = replay->plan;
    const struct hp_replay_thread *given = &plan->threads[thread];
    struct hp_interval interval = {.from_ns = plan->begin_ns, .to_ns = plan->end_ns};
    struct rise first = {.since_ns = -1, .lag_ns = given->lag_ns};
    struct lag *lag = &replay->lags[thread];
    lag->latest = lag->previous = first;
    lag->initial_lag_ns = first.lag_ns;
    if (replay->changes)
        open_changes(replay, thread);
    struct source *source = &replay->sources[thread];
    source->message_chunks = hp_chunks_find(plan->trace, HP_MESSAGES, thread, interval);
    size_t rows = hp_chunks_max_rows(plan->trace, HP_MESSAGES, source->message_chunks);
    rows += source->message_chunks.count > 1 ? FEW_ARRIVALS : 0;
    source->arrivals = hp_arena_alloc(&replay->arena, rows * sizeof *source->arrivals);
    source->arrival = source->arrivals_end = source->arrivals;
    *HP_PUSH(replay->nearly_empty) = thread;
    hp_row_cursor_init(&source->dependencies, &replay->loaders->reader, HP_DEPENDENCIES, thread,
                       interval, &replay->arena);
    source->link = source->links_end = given->links;
    if (given->link_count)
        source->links_end += given->link_count;
    *HP_PUSH(replay->live) = thread;
}

static void find_first_steps(struct replay *replay)
{
    load_nearly_empty_threads(replay);
    for (size_t i = 0; i < replay->live.count; i++) {
        uint32_t thread = replay->live.items[i];
        next_dependency(replay, &replay->sources[thread]);
        find_next_step(replay, thread, &replay->sources[thread]);
        hp_min_heap_push(&replay->due, due_time(replay, thread), thread);
    }
}

static void create_loaders(struct replay *replay)
{
    replay->workers = HP_MAX(replay->plan->workers, 1);
    replay->loaders = hp_alloc(replay->workers, sizeof *replay->loaders);
    for (unsigned i = 0; i < replay->workers; i++) {
        hp_trace_reader_init(&replay->loaders[i].reader, replay->plan->trace);
        replay->loaders[i].messages = hp_alloc(HP_MAX_CHUNK_ROWS, sizeof(struct hp_message_row));
    }
}

static void destroy_loaders(struct replay *replay)
{
    for (unsigned i = 0; i < replay->workers; i++) {
        replay->plan->is_damaged |= replay->loaders[i].met_damage;
        hp_trace_reader_deinit(&replay->loaders[i].reader);
        free(replay->loaders[i].messages);
    }
    free(replay->loaders);
    free(replay->nearly_empty.items);
}

static void close_thread(struct replay *replay, uint32_t thread)
{
    struct source *source = &replay->sources[thread];
    struct lag *lag = &replay->lags[thread];
    if (replay->changes) {
        apply_changes(replay, thread, INT64_MAX);
        hp_shuffle_reader_deinit(&replay->changes[thread].reader);
    }
    replay->plan->threads[thread].lag_ns = lag->latest.lag_ns - lag->initial_lag_ns;
    if (source->dependencies.damaged_chunks)
        replay->plan->is_damaged = true;
    hp_row_cursor_deinit(&source->dependencies);
    free(lag->rises.items);
}

void hp_replay_run(struct hp_replay *plan)
{
    size_t threads = plan->trace->run->threads.count;
    struct replay replay = {.plan = plan,
                            .changes =
                                plan->changes ? hp_alloc(threads, sizeof *replay.changes) : NULL,
                            .sources = hp_alloc(threads, sizeof *replay.sources),
                            .lags = hp_alloc(threads, sizeof *replay.lags),
                            .rises_kept = MIN_RISES_KEPT};
    create_loaders(&replay);
    size_t replayed = 0;
    for (uint32_t i = 0; i < threads; i++) {
        replay.lags[i] = (struct lag){.known_until_ns = INT64_MAX, .change_due = INT64_MAX};
        replayed += plan->threads[i].is_replayed;
    }
    while (2 * replay.rises_kept * HP_MAX(replayed, 16) <= RISES_KEPT)
        replay.rises_kept *= 2;
    for (uint32_t i = 0; i < threads; i++)
        if (plan->threads[i].is_replayed)
            open_thread(&replay, i);

    find_first_steps(&replay);
    take_all_steps(&replay);

    for (uint32_t i = 0; i < threads; i++)
        if (plan->threads[i].is_replayed)
            close_thread(&replay, i);
    hp_arena_deinit(&replay.arena);
    free(replay.live.items);
    free(replay.due.items);
    destroy_loaders(&replay);
    hp_map_deinit(&replay.collective_index);
    free(replay.collectives.items);
    free(replay.free_collectives.items);
    free(replay.sources);
    free(replay.changes);
    free(replay.lags);
}

void hp_replay_deinit(struct hp_replay *plan)
{
    free(plan->threads);
    free(plan->open_waits.items);
}
