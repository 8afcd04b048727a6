/* Delay costs, after Boehme et al., "Identifying the root causes of wait states in large-scale
 * parallel applications" (2010), and the critical path.
 *
 * Since two threads last synchronised, the late one took longer than its waiter by the length of
 * the wait. As far as the late thread itself spent that extra time waiting, the cost passes on to
 * those earlier waits. The rest is the late thread's delay, and is charged to its interval.
 *
 *     rank 0   |------ work, 5 s ------|send
 *     rank 1   |work, 2 s|--wait, 3 s--|recv|work, 1 s|send
 *     rank 2   |work, 2 s|---------wait, 4 s----------|recv
 *
 * Rank 1 is 4 s late for rank 2, and waited for 3 s of them. So 1 s is charged to rank 1, and 3 s
 * pass to its wait, which then costs 6 s: all charged to rank 0. Costs always add up to the waits.
 *
 * The forward pass takes all waits in the order in which they ended, and logs each with the last
 * synchronisation before it. The backward pass reads the log in reverse, so that a wait has
 * received all its costs when it is reached. It also follows the critical path, which leads back
 * along a thread until a wait that lasted until the late thread came, and then along that one.
 *
 * Both are sequential, since each link of a chain of waits may lie on another rank. */
#include "merge/causes/state.h"

#include "merge/causes/time_order.h"
#include "merge/causes/weights.h"
#include "merge/trace/indexed_writer.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>
#include <string.h>

enum {
    COLLECTIVES_KEPT = 8, /* objects for each thread */
    /* Synchronised pairs for each thread, on average. Beyond that the oldest are forgotten. */
    PAIRS_KEPT = 32,
    MIN_PAIRS = 4096,
    /* A delay under 1/16 of its interval gets a separate group, so that its noise does not blur the
     * large delays. */
    SLIGHT_DELAY_RATIO = 16,
};

/* One call's wait, or that of a whole polling loop. With `waited_ns` 0 it marks only a
 * synchronisation point, or the start of a thread. */
struct wait {
    int64_t until_ns; /* when the late thread came; not cut to the analysed interval */
    int64_t begin_ns, waited_ns;
    uint32_t thread, late_thread; /* who waited, and for whom */
    uint32_t node;
    bool lasts_until_partner; /* false for polls that stopped before the late thread came */
    bool is_thread_start;
    uint16_t outside_share; /* of the wait, outside the --region; UINT16_MAX is all of it */
};

struct logged_wait {
    struct wait wait;
    int64_t since_ns;           /* when the two threads last synchronised */
    int64_t ours_ns, theirs_ns; /* the waiter's other waiting since then, and the late thread's */
};
HP_CHECK_SHUFFLE_RECORD(struct logged_wait);

/* ---- Forward: the last synchronisation before each wait ------------------------------------- */

struct pending_wait {
    struct wait wait;
    int64_t outside_ns;    /* the part of the wait outside the --region */
    uint32_t synchronised; /* as in hp_wait_state_row */
    bool is_for_lock;
};

/* A time, and how long each of two threads had waited by then. */
struct synchronisation {
    int64_t at_ns, waited_ns[2];
};

struct collective_point {
    int64_t at_ns, waited_ns;
    uint32_t object;
};

struct forward_thread {
    int64_t waited_ns, last_wait_end_ns, start_ns;
    int64_t last_waits_ns; /* the length of its latest waits that have hardly a gap between them */
    uint64_t partners;     /* a Bloom filter of the pairs that it is in */
    /* Its latest collectives that held all members, one for each object, the latest first. */
    unsigned collective_count;
    struct collective_point collectives[COLLECTIVES_KEPT];
};

/* Where the reading of a thread's wait states is. */
struct source {
    const struct hp_wait_state_row *next_row;
    HP_ARRAY(struct pending_wait) pending; /* that later rows may add to; the earliest last */
    struct hp_row_cursor rows;
};

struct pairs {
    HP_ARRAY(struct synchronisation) all; /* with the lower thread first */
    struct hp_map index;                  /* two threads to 1 + their place */
};

struct forward {
    struct hp_causes *causes;
    struct forward_thread *threads;
    struct source *sources; /* by thread */
    struct hp_arena arena;  /* of their rows */
    struct hp_time_order waits;
    struct pairs pairs, older_pairs;
    size_t pair_limit;
    struct hp_shuffle_writer log;
};

/* The pending wait that ends at `until_ns`, for `late_thread` unless that is HP_NONE; or a new one.
 */
static inline struct pending_wait *find_pending(struct source *source, uint32_t thread_row,
                                                int64_t until_ns, uint32_t late_thread)
{
    size_t at = source->pending.count;
    while (at && source->pending.items[at - 1].wait.until_ns <= until_ns)
        at--;
    struct pending_wait *same = at < source->pending.count ? &source->pending.items[at] : NULL;
    if (same && same->wait.until_ns == until_ns && same->wait.waited_ns &&
        same->synchronised == HP_NONE &&
        (late_thread == HP_NONE || same->wait.late_thread == late_thread))
        return same;
    for (struct pending_wait *to = HP_PUSH(source->pending); to > source->pending.items + at; to--)
        to[0] = to[-1];
    source->pending.items[at] = (struct pending_wait){
        .wait = {.until_ns = until_ns, .thread = thread_row, .late_thread = late_thread},
        .synchronised = HP_NONE};
    return &source->pending.items[at];
}

/* A wait outside the --region costs nothing itself, but passes on the costs of later ones. */
static void add_time_outside(const struct hp_causes *causes, struct pending_wait *pending,
                             int64_t begin_ns, int64_t end_ns)
{
    struct wait *wait = &pending->wait;
    const struct hp_visits *visits =
        causes->scan->ranks[causes->rank_of_thread[wait->thread]].visits;
    pending->outside_ns += end_ns - begin_ns - hp_visits_overlap(visits, begin_ns, end_ns);
    double share = (double)pending->outside_ns / (double)wait->waited_ns;
    wait->outside_share = (uint16_t)hp_time_round(share * UINT16_MAX);
}

/* The rows of one polling loop become one wait. */
static inline void add_row(const struct hp_causes *causes, struct source *source,
                           uint32_t thread_row, const struct hp_wait_state_row *row)
{
    int64_t begin_ns = hp_causes_clip(causes, row->end_ns - row->length_ns);
    int64_t end_ns = hp_causes_clip(causes, row->end_ns),
            until_ns = row->end_ns + row->remaining_ns;
    struct pending_wait *pending = NULL;
    if (end_ns > begin_ns && causes->rank_of_thread[row->cause] != HP_NONE) {
        pending = find_pending(source, thread_row, until_ns, row->cause);
        struct wait *wait = &pending->wait;
        wait->begin_ns = wait->waited_ns ? wait->begin_ns : begin_ns;
        wait->waited_ns += end_ns - begin_ns;
        wait->node = row->node;
        pending->is_for_lock = row->pattern == HP_WAIT_FOR_LOCK;
        wait->lasts_until_partner = hp_causes_clip(causes, until_ns) <= end_ns;
        if (causes->scan->ranks->visits)
            add_time_outside(causes, pending, begin_ns, end_ns);
    }
    if (row->synchronised == HP_NONE || end_ns != row->end_ns)
        return;
    if (!pending)
        pending = find_pending(source, thread_row, until_ns, HP_NONE);
    pending->synchronised = row->synchronised;
}

/* Reads on until no later row can come before the earliest pending wait. False if there is none. */
static inline bool complete_earliest_wait(const struct hp_causes *causes, struct source *source,
                                          uint32_t thread_row)
{
    for (; source->next_row; source->next_row = hp_row_next(&source->rows)) {
        size_t count = source->pending.count;
        if (count && source->next_row->end_ns - source->next_row->length_ns >
                         source->pending.items[count - 1].wait.until_ns)
            break;
        add_row(causes, source, thread_row, source->next_row);
    }
    return source->pending.count > 0;
}

static bool read_waits(void *context, uint32_t thread_row)
{
    struct forward *forward = context;
    struct source *source = &forward->sources[thread_row];
    for (size_t i = 0; i < HP_RECORDS_PER_READ; i++) {
        if (!complete_earliest_wait(forward->causes, source, thread_row))
            return false;
        const struct pending_wait *pending = &source->pending.items[--source->pending.count];
        /* At equal times waits come first, so that a collective's waiters look back beyond it
         * before its last member notes it. */
        bool only_synchronises = !pending->wait.waited_ns && !pending->wait.is_thread_start;
        int64_t sort_key = 2 * pending->wait.until_ns + only_synchronises;
        *(struct pending_wait *)hp_time_order_add(&forward->waits, sort_key) = *pending;
    }
    hp_row_cursor_prefetch(&source->rows, HP_RECORDS_PER_READ);
    return true;
}

static inline void note_collective(struct forward_thread *thread, uint32_t object, int64_t ns)
{
    unsigned at = 0;
    while (at < thread->collective_count && thread->collectives[at].object != object)
        at++;
    if (at == COLLECTIVES_KEPT)
        at--;
    else if (at == thread->collective_count)
        thread->collective_count++;
    for (; at; at--)
        thread->collectives[at] = thread->collectives[at - 1];
    thread->collectives[0] =
        (struct collective_point){.at_ns = ns, .waited_ns = thread->waited_ns, .object = object};
}

static inline struct synchronisation last_common_collective(const struct forward_thread *ours,
                                                            const struct forward_thread *theirs)
{
    for (unsigned i = 0; i < ours->collective_count; i++)
        for (unsigned j = 0; j < theirs->collective_count; j++)
            if (ours->collectives[i].object == theirs->collectives[j].object)
                return (struct synchronisation){.at_ns = ours->collectives[i].at_ns,
                                                .waited_ns = {ours->collectives[i].waited_ns,
                                                              theirs->collectives[j].waited_ns}};
    return (struct synchronisation){.at_ns = INT64_MIN};
}

static inline uint64_t pair_key(const struct wait *wait)
{
    return hp_key_of(HP_MIN(wait->thread, wait->late_thread),
                     HP_MAX(wait->thread, wait->late_thread));
}

static inline struct synchronisation *find_pair(const struct pairs *pairs, uint64_t key)
{
    const uint64_t *place = hp_map_find(&pairs->index, key);
    return place ? &pairs->all.items[*place - 1] : NULL;
}

static void forget_pairs(struct pairs *pairs)
{
    free(pairs->all.items);
    hp_map_deinit(&pairs->index);
    *pairs = (struct pairs){0};
}

/* Without a limit, ranks that each wait for all others in turn would need a square of pairs. */
static struct synchronisation *add_pair(struct forward *forward, uint64_t key)
{
    if (forward->pairs.all.count >= forward->pair_limit) {
        forget_pairs(&forward->older_pairs);
        forward->older_pairs = forward->pairs;
        forward->pairs = (struct pairs){0};
    }
    struct synchronisation *pair = HP_PUSH(forward->pairs.all);
    *hp_map_at(&forward->pairs.index, key) = forward->pairs.all.count;
    return pair;
}

/* Returns the two threads' last synchronisation, where `waited_ns[0]` is the waiter's. Records this
 * wait as their new one, unless it is in a synchronising collective. */
static inline struct synchronisation synchronise(struct forward *forward,
                                                 const struct pending_wait *pending)
{
    const struct wait *wait = &pending->wait;
    struct forward_thread *ours = &forward->threads[wait->thread];
    struct forward_thread *theirs = &forward->threads[wait->late_thread];
    int waiter_side = wait->thread > wait->late_thread; /* its place in a pair's `waited_ns` */
    uint64_t key = pair_key(wait);
    uint64_t bit = (uint64_t)1 << hp_hash_mix(0, key) % 64;
    struct synchronisation *recent = NULL;
    const struct synchronisation *known = NULL;
    if (ours->partners & theirs->partners & bit) {
        recent = find_pair(&forward->pairs, key);
        known = recent ? recent : find_pair(&forward->older_pairs, key);
    }
    struct synchronisation last = last_common_collective(ours, theirs);
    if (known && known->at_ns > last.at_ns)
        last = (struct synchronisation){
            .at_ns = known->at_ns,
            .waited_ns = {known->waited_ns[waiter_side], known->waited_ns[!waiter_side]}};
    if (pending->synchronised == HP_NONE) {
        recent = recent ? recent : add_pair(forward, key);
        ours->partners |= bit;
        theirs->partners |= bit;
        recent->at_ns = wait->until_ns;
        recent->waited_ns[waiter_side] = ours->waited_ns + wait->waited_ns;
        recent->waited_ns[!waiter_side] = theirs->waited_ns;
    }
    return last;
}

/* The part of a thread's waiting since `since_ns` that came after `start_ns`, if spread evenly. */
static int64_t waited_after(const struct forward_thread *thread, int64_t ns, int64_t since_ns,
                            int64_t start_ns)
{
    if (thread->start_ns >= start_ns)
        return ns;
    if (thread->last_wait_end_ns <= start_ns)
        return 0;
    return (int64_t)((double)ns * (double)(thread->last_wait_end_ns - start_ns) /
                     (double)(thread->last_wait_end_ns - since_ns));
}

static inline void look_back(struct forward *forward, const struct pending_wait *pending,
                             struct logged_wait *logged)
{
    const struct wait *wait = &pending->wait;
    const struct forward_thread *ours = &forward->threads[wait->thread];
    const struct forward_thread *theirs = &forward->threads[wait->late_thread];
    /* A lock's holder is not late: all that it did during the wait kept the waiter back. */
    if (pending->is_for_lock) {
        logged->since_ns = wait->begin_ns;
        logged->theirs_ns =
            HP_MIN(HP_MAX(theirs->last_wait_end_ns - wait->begin_ns, 0), theirs->last_waits_ns);
        return;
    }
    /* A few polls amid work do not show that the two ranks were in step, and answer only for the
     * time that they span. */
    if (!wait->lasts_until_partner && wait->waited_ns < (wait->until_ns - wait->begin_ns) / 2) {
        logged->since_ns = wait->begin_ns;
        return;
    }
    struct synchronisation last = synchronise(forward, pending);
    logged->since_ns = HP_MAX(last.at_ns, forward->causes->begin_ns);
    logged->ours_ns = ours->waited_ns - last.waited_ns[0];
    logged->theirs_ns = theirs->waited_ns - last.waited_ns[1];

    /* Two threads can be compared only for as long as both have existed. */
    int64_t start_ns = HP_MIN(HP_MAX(ours->start_ns, theirs->start_ns), wait->begin_ns);
    if (start_ns <= logged->since_ns)
        return;
    logged->ours_ns = waited_after(ours, logged->ours_ns, logged->since_ns, start_ns);
    logged->theirs_ns = waited_after(theirs, logged->theirs_ns, logged->since_ns, start_ns);
    logged->since_ns = start_ns;
}

static inline void log_wait(struct forward *forward, const struct pending_wait *pending)
{
    const struct wait *wait = &pending->wait;
    struct forward_thread *thread = &forward->threads[wait->thread];
    if (wait->is_thread_start || wait->waited_ns) {
        struct logged_wait *logged = hp_shuffle_put(&forward->log, 0, sizeof *logged);
        *logged = (struct logged_wait){.wait = *wait, .since_ns = 0, .ours_ns = 0, .theirs_ns = 0};
        if (wait->is_thread_start) {
            thread->start_ns = wait->until_ns;
        } else {
            look_back(forward, pending, logged);
            bool follows =
                wait->begin_ns - thread->last_wait_end_ns <= wait->waited_ns / SLIGHT_DELAY_RATIO;
            thread->last_waits_ns = (follows ? thread->last_waits_ns : 0) + wait->waited_ns;
            thread->waited_ns += wait->waited_ns;
            thread->last_wait_end_ns = wait->until_ns;
        }
    }
    if (pending->synchronised != HP_NONE)
        note_collective(thread, pending->synchronised, wait->until_ns);
}

/* With thousands of threads, what a wait needs of its two is seldom in the cache. */
static inline void prefetch_for(const struct forward *forward, const struct pending_wait *pending)
{
    const struct wait *wait = &pending->wait;
    hp_prefetch(&forward->threads[wait->thread]);
    hp_prefetch(&forward->threads[wait->thread].collectives[1]);
    if (!wait->waited_ns || pending->synchronised != HP_NONE)
        return;
    hp_prefetch(&forward->threads[wait->late_thread]);
    hp_prefetch(&forward->threads[wait->late_thread].collectives[1]);
    hp_map_prefetch(&forward->pairs.index, pair_key(wait));
}

static void open_thread(struct forward *forward, struct hp_trace_reader *reader,
                        uint32_t thread_row)
{
    const struct hp_causes *causes = forward->causes;
    struct source *source = &forward->sources[thread_row];
    int64_t start_ns =
        hp_thread_time(causes, thread_row, causes->run->thread_extents.items[thread_row].begin);
    if (!hp_is_main_thread(causes, thread_row) && start_ns > causes->begin_ns) {
        struct wait *start =
            &find_pending(source, thread_row, HP_MIN(start_ns, causes->end_ns), HP_NONE)->wait;
        start->is_thread_start = true;
    }
    struct hp_interval interval = {.from_ns = causes->begin_ns, .to_ns = causes->end_ns};
    hp_row_cursor_init(&source->rows, reader, HP_WAIT_STATES, thread_row, interval,
                       &forward->arena);
    source->next_row = hp_row_next(&source->rows);
    hp_time_order_add_thread(&forward->waits, thread_row);
}

static void close_thread(struct hp_causes *causes, struct source *source)
{
    if (source->rows.damaged_chunks)
        causes->is_damaged = true;
    hp_row_cursor_deinit(&source->rows);
    free(source->pending.items);
}

static void write_log(struct hp_causes *causes, struct hp_trace_reader *reader)
{
    const struct hp_run *run = causes->run;
    struct forward forward = {.causes = causes,
                              .threads = hp_alloc(run->threads.count, sizeof *forward.threads),
                              .sources = hp_alloc(run->threads.count, sizeof *forward.sources),
                              .waits = {.record_size = sizeof(struct pending_wait),
                                        .read = read_waits,
                                        .context = &forward},
                              .log.shuffle = &causes->wait_log};
    for (uint32_t i = 0; i < run->threads.count; i++)
        if (run->thread_extents.items[i].has_operations && causes->rank_of_thread[i] != HP_NONE &&
            !causes->is_helper[i])
            open_thread(&forward, reader, i);
    forward.pair_limit = HP_MAX(PAIRS_KEPT * forward.waits.threads.count, MIN_PAIRS);
    for (const struct pending_wait *pending; (pending = hp_time_order_next(&forward.waits));) {
        prefetch_for(&forward, hp_time_order_ahead(&forward.waits));
        log_wait(&forward, pending);
    }
    for (size_t i = 0; i < run->threads.count; i++)
        close_thread(causes, &forward.sources[i]);
    hp_arena_deinit(&forward.arena);
    hp_time_order_deinit(&forward.waits);
    hp_shuffle_writer_close(&forward.log);
    forget_pairs(&forward.pairs);
    forget_pairs(&forward.older_pairs);
    free(forward.threads);
    free(forward.sources);
}

/* ---- Backward: the costs and the critical path ---------------------------------------------- */

/* Costs that later waits have passed to a thread, each spread evenly over some of its waiting. */
struct passed_costs {
    int64_t waiting_read_ns;    /* the thread's waiting so far, going backward */
    int64_t unassigned_cost_ns; /* what no wait has taken yet */
    double rate;                /* cost per ns of waiting, summed over those that are still open */
    struct hp_min_heap ends; /* the `waiting_read_ns` at which each ends; the item holds its rate */
};

struct backward {
    struct hp_causes *causes;
    struct passed_costs *threads;
    struct hp_map group_index; /* to 1 + its place */
    struct hp_weight_writer *weights;

    uint32_t path_thread; /* or HP_NONE */
    int64_t path_end_ns;  /* of its segment on that thread */
    struct hp_row_writer path;
};

union rate {
    double value;
    size_t item;
};

/* Goes on from `ns` along `thread`, which may be HP_NONE. */
static void move_path(struct backward *backward, uint32_t thread, int64_t ns)
{
    if (backward->path_thread != HP_NONE) {
        hp_weights_mark_critical_path(backward->weights, backward->path_thread, ns, 1);
        if (backward->path.table && ns < backward->path_end_ns) {
            struct hp_path_segment_row *row = hp_row_writer_add(
                &backward->path, backward->path_thread, ns, backward->path_end_ns, sizeof *row);
            *row = (struct hp_path_segment_row){.end_ns = backward->path_end_ns,
                                                .length_ns = backward->path_end_ns - ns};
        }
    }
    backward->path_thread = thread;
    backward->path_end_ns = ns;
    if (thread != HP_NONE)
        hp_weights_mark_critical_path(backward->weights, thread, ns, -1);
}

/* A thread is taken to have been started by its rank's main thread. */
static void pass_thread_start(struct backward *backward, const struct wait *start)
{
    const struct hp_causes *causes = backward->causes;
    if (start->thread != backward->path_thread)
        return;
    uint32_t representative = causes->representatives[causes->rank_of_thread[start->thread]];
    bool has_main = representative != HP_NONE && hp_is_main_thread(causes, representative);
    move_path(backward, has_main ? representative : HP_NONE, start->until_ns);
}

/* Passes `cost_ns` to the thread's previous `spread_over_ns` of waiting. The waiters of one
 * collective all look back equally far, so their costs become one. */
static inline void pass_cost_on(struct passed_costs *costs, int64_t cost_ns, int64_t spread_over_ns)
{
    union rate rate = {.value = (double)cost_ns / (double)spread_over_ns};
    int64_t end_ns = costs->waiting_read_ns + spread_over_ns;
    costs->unassigned_cost_ns += cost_ns;
    costs->rate += rate.value;
    struct hp_min_heap_entry *equal = hp_min_heap_guess(&costs->ends, end_ns);
    if (equal) {
        rate.value += (union rate){.item = equal->item}.value;
        equal->item = rate.item;
    } else {
        hp_min_heap_push(&costs->ends, end_ns, rate.item);
    }
}

/* Returns the cost that later waits passed to this one, which lasted `ns`. The last wait under a
 * cost takes what rounding has left. */
static inline int64_t take_passed_costs(struct passed_costs *costs, int64_t ns)
{
    costs->waiting_read_ns += ns;
    if (!costs->ends.count)
        return 0;
    double due_ns = costs->rate * (double)ns;
    while (costs->ends.count && costs->ends.items[0].key <= costs->waiting_read_ns) {
        struct hp_min_heap_entry end = hp_min_heap_pop(&costs->ends);
        double rate = (union rate){.item = end.item}.value;
        due_ns -= rate * (double)(costs->waiting_read_ns - end.key);
        costs->rate -= rate;
    }
    int64_t passed_ns = costs->unassigned_cost_ns;
    if (costs->ends.count)
        passed_ns = HP_MIN(HP_MAX(hp_time_round(due_ns), 0), passed_ns);
    else
        costs->rate = 0;
    costs->unassigned_cost_ns -= passed_ns;
    return passed_ns;
}

static inline uint32_t find_group(struct backward *backward, uint32_t rank, uint32_t site,
                                  bool is_slight)
{
    struct hp_causes *causes = backward->causes;
    uint64_t *place = hp_map_at(&backward->group_index, hp_key_of(2 * rank + is_slight, site));
    if (!*place) {
        *HP_PUSH(causes->groups) = (struct hp_delay_group){.rank = rank, .site = site};
        *place = causes->groups.count;
    }
    return (uint32_t)*place - 1;
}

/* Passes on the part of a wait's cost that the late thread's own waits explain, and charges that
 * thread the rest. */
static inline void charge(struct backward *backward, const struct logged_wait *logged,
                          int64_t to_ns)
{
    struct hp_causes *causes = backward->causes;
    const struct wait *wait = &logged->wait;
    int64_t passed_ns = take_passed_costs(&backward->threads[wait->thread], wait->waited_ns);
    int64_t total_ns = wait->waited_ns + passed_ns;
    if (wait->outside_share)
        total_ns -= hp_time_round((double)wait->waited_ns * wait->outside_share / UINT16_MAX);
    int64_t cost_ns = total_ns;
    int64_t extra_waiting_ns = logged->theirs_ns - logged->ours_ns,
            delay_ns = wait->waited_ns - extra_waiting_ns;
    if (extra_waiting_ns > 0) {
        struct hp_apportioner parts = {.total = total_ns, .whole = (double)wait->waited_ns};
        int64_t passed_on_ns = hp_apportion(&parts, (double)extra_waiting_ns, delay_ns <= 0);
        pass_cost_on(&backward->threads[wait->late_thread], passed_on_ns, logged->theirs_ns);
        cost_ns -= passed_on_ns;
    }
    if (!cost_ns)
        return;

    uint32_t rank = causes->rank_of_thread[wait->late_thread];
    bool is_slight = delay_ns < (to_ns - logged->since_ns - logged->theirs_ns) / SLIGHT_DELAY_RATIO;
    uint32_t group = find_group(backward, rank, wait->node, is_slight);
    causes->groups.items[group].cost_ns += cost_ns;
    if (passed_ns)
        causes->groups.items[group].indirect_ns +=
            hp_time_round((double)cost_ns * (double)passed_ns / (double)total_ns);
    hp_add_to_periods(causes, causes->cost_periods[rank], HP_MIN(wait->begin_ns, to_ns), to_ns,
                      cost_ns);

    double weight = (double)cost_ns / (double)delay_ns;
    hp_weights_add_interval(backward->weights, wait->thread, hp_profile_of_group(group, HP_EARLY),
                            logged->since_ns, to_ns, weight);
    hp_weights_add_interval(backward->weights, wait->late_thread,
                            hp_profile_of_group(group, HP_LATE), logged->since_ns, to_ns, weight);
}

static void read_log(struct hp_causes *causes, struct hp_trace_reader *reader)
{
    size_t threads = causes->run->threads.count;
    struct backward backward = {.causes = causes,
                                .threads = hp_alloc(threads, sizeof *backward.threads),
                                .weights = hp_weight_writer_create(causes),
                                .path_thread = HP_NONE};
    if (causes->scan->critical_path)
        hp_row_writer_init(&backward.path, causes->scan->critical_path,
                           (struct hp_row_range){.count = threads}, HP_BACKWARD, reader->codec);
    move_path(&backward, causes->last_thread, causes->end_ns);

    struct hp_shuffle_reader log;
    hp_shuffle_reader_init(&log, &causes->wait_log, hp_shuffle_find(&causes->wait_log, 0, 0),
                           HP_BACKWARD);
    log.releases_segments = true;
    for (const struct logged_wait *logged; (logged = hp_shuffle_next(&log));) {
        const struct wait *wait = &logged->wait;
        if (wait->is_thread_start) {
            pass_thread_start(&backward, wait);
            continue;
        }
        int64_t to_ns = hp_causes_clip(causes, wait->until_ns);
        charge(&backward, logged, to_ns);
        if (wait->thread == backward.path_thread && wait->lasts_until_partner)
            move_path(&backward, wait->late_thread, to_ns);
    }
    hp_shuffle_reader_deinit(&log);

    move_path(&backward, HP_NONE, causes->begin_ns);
    for (size_t i = 0; i < threads; i++)
        free(backward.threads[i].ends.items);
    hp_row_writer_close(&backward.path);
    hp_weight_writer_close(backward.weights);
    hp_map_deinit(&backward.group_index);
    free(backward.threads);
}

void hp_propagate_delays(struct hp_causes *causes)
{
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, causes->scan->trace);
    hp_shuffle_init(&causes->wait_log, &causes->scan->spill_space, sizeof(struct logged_wait), 1);
    write_log(causes, &reader);
    hp_shuffle_finish(&causes->wait_log, HP_KEEP_LOCAL);
    read_log(causes, &reader);
    hp_trace_reader_deinit(&reader);
}
