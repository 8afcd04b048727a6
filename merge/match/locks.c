/* The join of passive-target epochs: who kept a rank from a window's lock, or from its target.
 *
 * No event shows when a lock is granted. Some libraries block in MPI_Win_lock, others in the first
 * transfer, flush or unlock. But a call that is still running when the holder of a conflicting
 * lock enters MPI_Win_unlock has waited for that holder. So all ranks' events are taken in time
 * order, the latest holds of each target are kept, and each call that returns looks back over them:
 *
 *     rank 0   |lock|------- hold -------|unlock|
 *     rank 1      |lock.....................|--- hold ---|unlock|
 *     rank 2         |lock|put|flush........................|
 *     waits of 2              |- rank 0 -|--- rank 1 ----|
 *
 * A hold begins where its epoch's own waiting ended, or else when MPI_Win_lock returned.
 *
 * A library without asynchronous progress also blocks while the target is outside MPI. That is
 * taken to have happened if no hold explains the time, and the call returned soon after the target
 * came back. A transfer that is merely long does not end just then. */
#include "merge/match/join.h"

#include "merge/match/lock_events.h"
#include "merge/parallel/pool.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

enum {
    HISTORY_LENGTH = 32,
    /* A call has a wait for each of its last holders. The earliest of them answers for the rest of
     * the queue, in which it has waited itself. */
    MAX_HOLDERS = 8,
    /* A wait for the target is this many times as long as what is left of the call after it. */
    MIN_ABSENCE_RATIO = 4,
    MAX_CLOCK_ERROR_NS = 1000000, /* that is allowed for */
};

/* A time in which a rank held a lock, or was outside MPI. */
struct obstacle {
    int64_t begin_ns;
    struct hp_call_entry end; /* the call that ended it */
    uint32_t rank;
    /* The rest is only for a hold. */
    uint32_t window;
    int64_t requested_ns, unlocked_ns; /* the entry of its first call, and the return of its last */
    bool is_certain;                   /* a library that locks lazily would have had the lock too */
};

/* The latest obstacles of one kind. Number n lies at n modulo the length. */
struct history {
    struct obstacle *items; /* NULL while there are none */
    uint64_t count;
};

struct target {
    struct history holds, exclusive_holds, absences;
};

struct epoch {
    int64_t requested_ns, held_since_ns;
    enum hp_lock_step type;
    bool has_waited, is_flushed;
};

struct stream {
    struct hp_shuffle_reader reader;
    struct hp_rank_clock clock;
    const struct hp_lock_event *next;
    uint32_t rank;
    bool has_entries; /* it is HP_LOCK_ENTRIES */
};

struct joiner {
    const struct hp_run *run;
    struct hp_shuffle_writer dependencies;
    struct target *targets;         /* by row of the run's ranks */
    struct target any_target;       /* the exclusive holds and the absences of them all */
    struct history holds_of_all;    /* by MPI_Win_lock_all */
    struct hp_map epoch_index;      /* to a place in `epochs` */
    HP_ARRAY(struct epoch) epochs;  /* the open ones, and free places */
    HP_ARRAY(uint32_t) free_epochs; /* those places */
    int64_t max_error_ns;
};

/* The call at hand. */
struct call {
    const struct hp_lock_event *event;
    struct hp_call_entry entry;
    int64_t end_ns;
    uint32_t rank;
    struct epoch *epoch;
};

struct wait {
    int64_t begin_ns, end_ns;
    const struct obstacle *obstacle; /* NULL: there is no wait */
};

struct lock_waits {
    struct wait items[MAX_HOLDERS]; /* the latest first */
    size_t count;
};

/* ---- Obstacles ------------------------------------------------------------------------------ */

static void remember(struct history *history, struct obstacle obstacle)
{
    if (!history->items)
        history->items = hp_alloc(HISTORY_LENGTH, sizeof *history->items);
    history->items[history->count++ % HISTORY_LENGTH] = obstacle;
}

/* The latest has the age 0. NULL if there is none that old. */
static const struct obstacle *recall(const struct history *history, uint64_t age)
{
    if (age >= HP_MIN(history->count, HISTORY_LENGTH))
        return NULL;
    return &history->items[(history->count - 1 - age) % HISTORY_LENGTH];
}

static void target_deinit(struct target *target)
{
    free(target->holds.items);
    free(target->exclusive_holds.items);
    free(target->absences.items);
}

/* NULL for a rank that was not recorded. */
static struct target *find_target(struct joiner *joiner, int32_t peer)
{
    if (peer == HP_PEER_ANY)
        return &joiner->any_target;
    uint32_t rank = hp_run_find_rank(joiner->run, peer);
    return rank == HP_NONE ? NULL : &joiner->targets[rank];
}

static int64_t clock_error(const struct hp_run *run, uint32_t rank)
{
    int64_t ns = run->hosts.items[run->ranks.items[rank].host].error_ns;
    return HP_MIN(HP_MAX(ns, 0), MAX_CLOCK_ERROR_NS);
}

/* Between hosts, an obstacle may seem to end just after the call that it held up. */
static bool ends_during(const struct joiner *joiner, const struct obstacle *obstacle,
                        const struct call *call)
{
    const struct hp_run *run = joiner->run;
    int64_t limit_ns = call->end_ns;
    if (run->ranks.items[obstacle->rank].host != run->ranks.items[call->rank].host)
        limit_ns += clock_error(run, obstacle->rank) + clock_error(run, call->rank);
    return obstacle->rank != call->rank && obstacle->end.begin_ns > call->entry.begin_ns &&
           obstacle->end.begin_ns <= limit_ns;
}

/* Whether this obstacle and all older ones ended before the call. */
static bool is_past(const struct joiner *joiner, const struct obstacle *obstacle,
                    const struct call *call)
{
    return !obstacle || obstacle->end.begin_ns + joiner->max_error_ns <= call->entry.begin_ns;
}

/* ---- Epochs --------------------------------------------------------------------------------- */

static uint64_t epoch_key(uint32_t rank, uint32_t window, int32_t target)
{
    return hp_hash_mix(hp_hash_mix(0, hp_key_of(rank, window)), (uint32_t)target);
}

static struct epoch *open_epoch(struct joiner *joiner, const struct call *call)
{
    const struct hp_lock_event *event = call->event;
    uint64_t key = epoch_key(call->rank, event->window, event->target);
    if (!hp_map_find(&joiner->epoch_index, key)) {
        if (!joiner->free_epochs.count) {
            *HP_PUSH(joiner->free_epochs) = (uint32_t)joiner->epochs.count;
            (void)HP_PUSH(joiner->epochs);
        }
        *hp_map_at(&joiner->epoch_index, key) =
            joiner->free_epochs.items[--joiner->free_epochs.count];
    }
    struct epoch *epoch = &joiner->epochs.items[*hp_map_find(&joiner->epoch_index, key)];
    *epoch = (struct epoch){.requested_ns = call->entry.begin_ns,
                            .held_since_ns = call->end_ns,
                            .type = (enum hp_lock_step)event->step};
    return epoch;
}

/* The epoch on that target, or else the one on all. NULL if there is neither. */
static struct epoch *find_epoch(const struct joiner *joiner, uint32_t rank, uint32_t window,
                                int32_t target)
{
    const uint64_t *place = hp_map_find(&joiner->epoch_index, epoch_key(rank, window, target));
    if (!place)
        place = hp_map_find(&joiner->epoch_index, epoch_key(rank, window, HP_PEER_ANY));
    return place ? &joiner->epochs.items[*place] : NULL;
}

static void close_epoch(struct joiner *joiner, const struct call *call)
{
    uint64_t key = epoch_key(call->rank, call->event->window, call->event->target);
    const uint64_t *place = hp_map_find(&joiner->epoch_index, key);
    if (!place)
        return;
    *HP_PUSH(joiner->free_epochs) = (uint32_t)*place;
    hp_map_remove(&joiner->epoch_index, key);
}

static void add_hold(struct joiner *joiner, const struct call *unlock)
{
    const struct epoch *epoch = unlock->epoch;
    struct target *target = find_target(joiner, unlock->event->target);
    if (!epoch || !target || epoch->type == HP_LOCK_UNCHECKED)
        return;
    struct obstacle hold = {.begin_ns = epoch->held_since_ns,
                            .end = unlock->entry,
                            .rank = unlock->rank,
                            .window = unlock->event->window,
                            .requested_ns = epoch->requested_ns,
                            .unlocked_ns = unlock->end_ns,
                            .is_certain = epoch->has_waited || epoch->is_flushed};
    remember(target == &joiner->any_target ? &joiner->holds_of_all : &target->holds, hold);
    if (epoch->type == HP_LOCK_EXCLUSIVE) {
        remember(&target->exclusive_holds, hold);
        remember(&joiner->any_target.exclusive_holds, hold);
    }
}

/* ---- Waits for the lock --------------------------------------------------------------------- */

/* Where locks are taken lazily, a rank that asked later and left later stood behind this one. */
static bool was_queued_behind(const struct obstacle *hold, const struct call *call)
{
    return !hold->is_certain && call->event->step >= HP_LOCK_FLUSH &&
           hold->requested_ns > call->epoch->requested_ns && hold->unlocked_ns > call->end_ns;
}

/* Of `latest` and the holds that kept the call waiting before `before_ns`, the last to end. */
static const struct obstacle *latest_hold(const struct joiner *joiner,
                                          const struct history *history, const struct call *call,
                                          int64_t before_ns, const struct obstacle *latest)
{
    const struct obstacle *hold;
    for (uint64_t age = 0; !is_past(joiner, hold = recall(history, age), call); age++)
        if (hold->window == call->event->window && hold->begin_ns < before_ns &&
            (!latest || hold->end.begin_ns > latest->end.begin_ns) &&
            ends_during(joiner, hold, call) && !was_queued_behind(hold, call))
            latest = hold;
    return latest;
}

static void find_lock_waits(struct joiner *joiner, const struct call *call,
                            struct lock_waits *waits)
{
    const struct target *target = find_target(joiner, call->event->target);
    waits->count = 0;
    if (!target || call->epoch->type == HP_LOCK_UNCHECKED || call->epoch->is_flushed)
        return;
    bool is_exclusive = call->epoch->type == HP_LOCK_EXCLUSIVE;
    for (int64_t before_ns = call->end_ns; before_ns > call->entry.begin_ns;) {
        const struct obstacle *hold =
            latest_hold(joiner, is_exclusive ? &target->holds : &target->exclusive_holds, call,
                        before_ns, NULL);
        if (is_exclusive)
            hold = latest_hold(joiner, &joiner->holds_of_all, call, before_ns, hold);
        if (!hold)
            return;
        if (waits->count == MAX_HOLDERS) {
            waits->items[MAX_HOLDERS - 1].begin_ns = call->entry.begin_ns;
            return;
        }
        int64_t end_ns = HP_MIN(hold->end.begin_ns, before_ns);
        before_ns = HP_MAX(hold->begin_ns, call->entry.begin_ns);
        waits->items[waits->count++] =
            (struct wait){.begin_ns = before_ns, .end_ns = end_ns, .obstacle = hold};
    }
}

/* ---- Waits for the target ------------------------------------------------------------------- */

/* The part of an absence after the last hold in it, if the call's return bears it out. */
static struct wait wait_during(const struct obstacle *absence, const struct call *call,
                               const struct lock_waits *waits)
{
    int64_t begin_ns = HP_MAX(absence->begin_ns, call->entry.begin_ns);
    struct wait wait = {.begin_ns = begin_ns,
                        .end_ns = HP_MIN(absence->end.begin_ns, call->end_ns),
                        .obstacle = absence};
    int64_t rest_ns = call->end_ns - wait.end_ns;
    for (const struct wait *held = waits->items; held < waits->items + waits->count; held++) {
        rest_ns -= HP_MAX(held->end_ns - HP_MAX(held->begin_ns, wait.end_ns), 0);
        if (held->begin_ns < wait.end_ns)
            wait.begin_ns = HP_MAX(wait.begin_ns, held->end_ns);
    }
    if (wait.end_ns - wait.begin_ns <= MIN_ABSENCE_RATIO * HP_MAX(rest_ns, 0))
        return (struct wait){0};
    /* Holders that were done long before the target came held nobody up. */
    if (wait.end_ns - wait.begin_ns > wait.begin_ns - begin_ns)
        wait.begin_ns = begin_ns;
    return wait;
}

static int32_t awaited_target(const struct hp_lock_event *event)
{
    return event->target == HP_PEER_ANY && event->step >= HP_LOCK_FLUSH ? event->last_target
                                                                        : event->target;
}

static struct wait find_target_wait(struct joiner *joiner, const struct call *call,
                                    const struct lock_waits *waits)
{
    const struct target *target = find_target(joiner, awaited_target(call->event));
    struct wait longest = {0};
    if (!target)
        return longest;
    const struct obstacle *absence;
    for (uint64_t age = 0; !is_past(joiner, absence = recall(&target->absences, age), call);
         age++) {
        if (!ends_during(joiner, absence, call))
            continue;
        struct wait wait = wait_during(absence, call, waits);
        if (wait.end_ns - wait.begin_ns > longest.end_ns - longest.begin_ns)
            longest = wait;
    }
    return longest;
}

/* ---- Events --------------------------------------------------------------------------------- */

static void add_dependency(struct joiner *joiner, const struct call *call, struct wait wait,
                           enum hp_pattern pattern, bool is_replayed)
{
    const struct hp_lock_event *event = call->event;
    struct hp_operation operation = {.finish.node = event->call.node,
                                     .finish_call_number = event->call_number};
    struct hp_call_entry partner = wait.obstacle->end;
    /* Of holds that overlap, each answers only until the next one does. */
    if (!is_replayed)
        partner.begin_ns = wait.end_ns;
    struct hp_dependency *dependency = hp_add_dependency(
        &joiner->dependencies, call->rank, &operation, call->entry, call->end_ns, partner, pattern);
    dependency->kind = is_replayed ? HP_NEEDS_CALL : HP_NOT_REPLAYED;
    dependency->wait_offset_ns = wait.begin_ns - call->entry.begin_ns;
    dependency->is_doubtful = pattern == HP_WAIT_FOR_TARGET && awaited_target(event) == HP_PEER_ANY;
}

static void find_waits(struct joiner *joiner, const struct call *call)
{
    struct lock_waits held;
    find_lock_waits(joiner, call, &held);
    struct wait absent = find_target_wait(joiner, call, &held);
    int64_t until_ns = absent.end_ns;
    if (absent.obstacle)
        add_dependency(joiner, call, absent, HP_WAIT_FOR_TARGET, true);
    for (size_t i = 0; i < held.count; i++) {
        struct wait wait = held.items[i];
        if (absent.obstacle && wait.begin_ns < absent.end_ns)
            wait.end_ns = HP_MIN(wait.end_ns, absent.begin_ns);
        if (wait.end_ns <= wait.begin_ns)
            continue;
        add_dependency(joiner, call, wait, HP_WAIT_FOR_LOCK,
                       i == 0 && wait.end_ns == held.items[i].end_ns);
        until_ns = HP_MAX(until_ns, wait.end_ns);
    }
    struct epoch *epoch = call->epoch;
    if (until_ns && !epoch->is_flushed && (held.count || !epoch->has_waited)) {
        epoch->held_since_ns = until_ns;
        epoch->has_waited = true;
    }
}

static void take_call(struct joiner *joiner, struct call *call)
{
    const struct hp_lock_event *event = call->event;
    if (event->step < HP_LOCK_FLUSH)
        call->epoch = open_epoch(joiner, call);
    /* MPI_Win_flush_all also serves epochs on single targets. */
    if (!call->epoch && event->target == HP_PEER_ANY && event->step != HP_LOCK_RELEASE)
        call->epoch = find_epoch(joiner, call->rank, event->window, event->last_target);
    if (!call->epoch)
        return;
    if (call->entry.is_recorded)
        find_waits(joiner, call);
    if (event->step == HP_LOCK_RELEASE)
        close_epoch(joiner, call);
    /* A shared lock on all targets may be taken on each when it is first used. */
    else if (event->step == HP_LOCK_FLUSH && call->epoch->type == HP_LOCK_EXCLUSIVE)
        call->epoch->is_flushed = true;
}

static void take_event(struct joiner *joiner, struct stream *stream)
{
    const struct hp_lock_event *event = stream->next;
    struct call call = {.event = event,
                        .entry = hp_entry_in_run_time(&stream->clock, event->call),
                        .rank = stream->rank};
    if (event->step == HP_LOCK_BACK_IN_MPI) {
        struct obstacle absence = {.begin_ns =
                                       hp_time_at(&stream->clock.cursor, event->absent_since),
                                   .end = call.entry,
                                   .rank = stream->rank};
        remember(&joiner->targets[stream->rank].absences, absence);
        remember(&joiner->any_target.absences, absence);
        return;
    }
    call.end_ns = hp_time_at(&stream->clock.cursor, hp_end_of_call(event->call));
    call.end_ns = HP_MAX(call.end_ns, call.entry.begin_ns);
    call.epoch = find_epoch(joiner, stream->rank, event->window, event->target);
    if (stream->has_entries)
        add_hold(joiner, &call);
    else
        take_call(joiner, &call);
}

/* ---- The order of the events ---------------------------------------------------------------- */

/* Entries come early by more than the clocks' error, so that a call finds all that may have ended
 * its wait. */
static int64_t due_time(const struct joiner *joiner, struct stream *stream)
{
    if (!stream->next)
        return INT64_MAX;
    struct hp_operation_call call = stream->next->call;
    if (stream->has_entries)
        return hp_time_at(&stream->clock.cursor, call.begin) - joiner->max_error_ns - 1;
    return hp_time_at(&stream->clock.cursor, hp_end_of_call(call));
}

/* `streams` are one rank's. Its own events stay in their order. */
static void take_next(struct joiner *joiner, struct stream *streams, enum hp_lock_stream which)
{
    struct stream *stream = &streams[which], *calls = &streams[HP_LOCK_CALLS];
    uint64_t entry = stream->has_entries ? stream->next->call.begin : 0;
    while (calls->next && calls->next->call.begin < entry &&
           hp_end_of_call(calls->next->call) <= entry) {
        take_event(joiner, calls);
        calls->next = hp_shuffle_next(&calls->reader);
    }
    take_event(joiner, stream);
    stream->next = hp_shuffle_next(&stream->reader);
}

static void take_all_events(struct joiner *joiner, struct hp_shuffle *events)
{
    size_t count = joiner->run->ranks.count * HP_LOCK_STREAMS;
    struct stream *streams = hp_alloc(count, sizeof *streams);
    struct hp_min_heap due = {0};
    for (uint32_t i = 0; i < count; i++) {
        struct stream *stream = &streams[i];
        stream->rank = i / HP_LOCK_STREAMS;
        stream->has_entries = i % HP_LOCK_STREAMS == HP_LOCK_ENTRIES;
        stream->clock = hp_rank_clock_of(joiner->run, stream->rank);
        hp_shuffle_reader_init(&stream->reader, events,
                               hp_shuffle_find(events, hp_bucket(0, i), hp_bucket(0, i)),
                               HP_FORWARD);
        stream->reader.releases_segments = true;
        stream->next = hp_shuffle_next(&stream->reader);
        hp_min_heap_push(&due, due_time(joiner, stream), i);
    }
    while (due.count && due.items[0].key != INT64_MAX) {
        size_t first = due.items[0].item, which = first % HP_LOCK_STREAMS;
        if (due_time(joiner, &streams[first]) <= due.items[0].key)
            take_next(joiner, &streams[first - which], (enum hp_lock_stream)which);
        hp_min_heap_replace_first(&due, due_time(joiner, &streams[first]), first);
    }
    for (size_t i = 0; i < count; i++)
        hp_shuffle_reader_deinit(&streams[i].reader);
    free(streams);
    free(due.items);
}

void hp_join_locks(const struct hp_join *join, struct hp_shuffle *dependencies)
{
    const struct hp_run *run = join->run;
    if (!join->operations->lock_events.segments.count || !hp_process_owns(0))
        return;
    struct joiner joiner = {.run = run,
                            .dependencies.shuffle = dependencies,
                            .targets = hp_alloc(run->ranks.count, sizeof *joiner.targets)};
    for (uint32_t i = 0; run->hosts.count > 1 && i < run->ranks.count; i++)
        joiner.max_error_ns = HP_MAX(joiner.max_error_ns, 2 * clock_error(run, i));
    take_all_events(&joiner, &join->operations->lock_events);
    hp_shuffle_writer_close(&joiner.dependencies);
    for (size_t i = 0; i < run->ranks.count; i++)
        target_deinit(&joiner.targets[i]);
    target_deinit(&joiner.any_target);
    free(joiner.targets);
    free(joiner.holds_of_all.items);
    hp_map_deinit(&joiner.epoch_index);
    free(joiner.epochs.items);
    free(joiner.free_epochs.items);
}
