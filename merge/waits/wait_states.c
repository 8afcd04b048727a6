/* A call waits from its entry until its partner's, or until it returns if that is sooner. Of
 * several dependencies in one call, only the longest wait counts. The exception is a call that
 * waits for a window's lock, whose holders and target each answer for their own part of it.
 *
 * The polls that lead up to a call waited for the same partner. So did the sleeps among them, if
 * the loop went on until a test succeeded; otherwise they were what the rank had to do. A probe
 * that found the message waited in place of the receive. All of these come before the call that
 * shows whom they waited for, so each rank is read backward, a page of call numbers at a time:
 *
 *     rank 0   ......................................|MPI_Send|
 *     rank 1   |MPI_Test|  work  |MPI_Test|sleep|MPI_Test......|MPI_Test (true)|
 *     waits    |--------|        |--------|-----|----|
 */
#include "merge/waits/wait_states.h"

#include "merge/parallel/pool.h"

#include <stdlib.h>

struct job {
    const struct hp_join *join;
    struct hp_shuffle *dependencies;
    struct hp_table_builder *waits, *dependency_table;
    uint32_t *rank_of_thread;
};

/* Something that a call may have waited for. */
struct candidate {
    int64_t until_ns;   /* when the partner came, or the call that needed it returned */
    int64_t partner_ns; /* when the partner entered its call */
    uint32_t partner;   /* HP_NONE: there is no candidate */
    uint8_t pattern;
    bool is_doubtful;
    uint64_t started; /* as in struct hp_dependency */
};

#define NO_CANDIDATE ((struct candidate){.partner = HP_NONE})

/* A candidate for the polls before its call. */
struct poll_candidate {
    struct candidate candidate;
    uint64_t since; /* ticks: steps that began before this did not wait for it */
    struct hp_preceding_polls polls;
    uint32_t node; /* of its call */
};

/* A candidate for a probe or status call that has yet to be reached. */
struct found_candidate {
    struct candidate candidate;
    uint32_t next; /* 1 + the place of another for the same call, or of a free one; or 0 */
};

struct thread {
    HP_ARRAY(struct poll_candidate) poll_candidates;
};

/* One worker's state, for the rank that it is at. */
struct finder {
    const struct job *job;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_time_cursor time;
    struct hp_codec *codec;
    struct hp_row_writer waits, dependency_table;
    struct thread *threads; /* of the rank */

    /* One page's records. `dependency_order` and `step_order` sort them by call number. */
    HP_ARRAY(struct hp_dependency) dependencies;
    HP_ARRAY(struct hp_polling_step) steps;
    struct hp_radix dependency_order, step_order;

    HP_ARRAY(const struct hp_dependency *) call_dependencies; /* of the call at hand */
    HP_ARRAY(struct found_candidate) found;
    struct hp_map found_index; /* a call's number to 1 + the place of its first */
    uint32_t first_free;
};

/* ---- Waits ---------------------------------------------------------------------------------- */

/* Of equally long waits the lowest pattern wins, so a late sender comes first. The order of the
 * records must not matter. */
static inline bool is_longer(const struct candidate *a, const struct candidate *b)
{
    if (b->partner == HP_NONE || a->until_ns != b->until_ns)
        return b->partner == HP_NONE || a->until_ns > b->until_ns;
    if (a->pattern != b->pattern || a->partner != b->partner)
        return hp_key_of(a->pattern, a->partner) < hp_key_of(b->pattern, b->partner);
    return a->is_doubtful != b->is_doubtful ? b->is_doubtful : a->partner_ns > b->partner_ns;
}

static inline void keep_longest(struct candidate *longest, const struct candidate *candidate)
{
    if (is_longer(candidate, longest))
        /* Field by field: a wide load of fields that were just stored stalls the processor. */
        *longest = (struct candidate){.until_ns = candidate->until_ns,
                                      .partner_ns = candidate->partner_ns,
                                      .partner = candidate->partner,
                                      .pattern = candidate->pattern,
                                      .is_doubtful = candidate->is_doubtful,
                                      .started = candidate->started};
}

static inline struct candidate candidate_of(const struct hp_dependency *dependency)
{
    int64_t partner_ns = dependency->end_ns - dependency->transit_ns;
    return (struct candidate){.until_ns = HP_MIN(partner_ns, dependency->end_ns),
                              .partner_ns = partner_ns,
                              .partner = dependency->partner,
                              .pattern = dependency->pattern,
                              .is_doubtful = dependency->is_doubtful,
                              .started = dependency->started};
}

/* Whether the wait may not be real: its partner is a guess, or the two hosts' clock errors could
 * explain it. */
static bool is_uncertain(const struct finder *finder, const struct candidate *wait,
                         int64_t begin_ns)
{
    const struct hp_run *run = finder->run;
    if (wait->is_doubtful)
        return true;
    uint32_t ours = finder->rank->host;
    uint32_t theirs = run->ranks.items[finder->job->rank_of_thread[wait->partner]].host;
    if (ours == theirs)
        return false;
    int64_t our_error = run->hosts.items[ours].error_ns;
    int64_t their_error = run->hosts.items[theirs].error_ns;
    return our_error < 0 || their_error < 0 ||
           wait->partner_ns - begin_ns - our_error <= their_error;
}

/* A call, or a step of a polling loop. */
struct waiter {
    int64_t begin_ns, end_ns;
    uint32_t thread, node;
    bool is_sleep;
};

/* Returns the new row, or NULL if there is no wait. */
static struct hp_wait_state_row *add_wait(struct finder *finder, const struct waiter *waiter,
                                          const struct candidate *wait)
{
    int64_t end_ns = HP_MIN(wait->until_ns, waiter->end_ns);
    if (wait->partner == HP_NONE || end_ns <= waiter->begin_ns)
        return NULL;
    struct hp_wait_state_row *row =
        hp_row_writer_add(&finder->waits, waiter->thread, waiter->begin_ns, end_ns, sizeof *row);
    *row = (struct hp_wait_state_row){.node = waiter->node,
                                      .cause = wait->partner,
                                      .end_ns = end_ns,
                                      .length_ns = end_ns - waiter->begin_ns,
                                      .remaining_ns = wait->until_ns - end_ns,
                                      .synchronised = HP_NONE,
                                      .pattern = wait->pattern,
                                      .uncertain = is_uncertain(finder, wait, waiter->begin_ns),
                                      .is_sleep = waiter->is_sleep};
    return row;
}

/* `wait` is the call's, or NULL. */
static void add_synchronisation(struct finder *finder, const struct hp_dependency *collective,
                                struct hp_wait_state_row *wait)
{
    int64_t ns = collective->end_ns - HP_MAX(collective->transit_ns, 0);
    if (wait && wait->end_ns == ns) {
        wait->synchronised = collective->object;
        return;
    }
    struct hp_wait_state_row *row =
        hp_row_writer_add(&finder->waits, collective->thread, ns, ns, sizeof *row);
    *row = (struct hp_wait_state_row){.node = collective->node,
                                      .cause = collective->thread,
                                      .end_ns = ns,
                                      .synchronised = collective->object,
                                      .pattern = collective->pattern};
}

/* ---- Polls and probes ----------------------------------------------------------------------- */

static inline struct thread *thread_at(const struct finder *finder, uint32_t thread)
{
    return &finder->threads[thread - finder->rank->threads.first];
}

/* MPI_Testall has a candidate for each request. Those that another outdoes are left out. */
static void add_poll_candidate(struct finder *finder, const struct hp_polling_step *step,
                               const struct candidate *candidate)
{
    uint64_t first_poll = HP_MIN(step->polls.any_site, step->polls.same_site);
    if (first_poll == HP_NEVER)
        return;
    struct poll_candidate added = {.candidate = *candidate,
                                   .since = HP_MAX(first_poll, candidate->started),
                                   .polls = step->polls,
                                   .node = step->node};
    struct thread *thread = thread_at(finder, step->thread);
    size_t kept = 0;
    bool is_outdone = false;
    for (size_t i = 0; i < thread->poll_candidates.count; i++) {
        struct poll_candidate other = thread->poll_candidates.items[i];
        bool is_alike = other.node == added.node && other.polls.any_site == added.polls.any_site &&
                        other.polls.same_site == added.polls.same_site;
        bool is_longer_one = is_longer(candidate, &other.candidate);
        is_outdone |= is_alike && !is_longer_one && other.since <= added.since;
        if (!is_alike || !is_longer_one || added.since > other.since)
            thread->poll_candidates.items[kept++] = other;
    }
    thread->poll_candidates.count = kept;
    if (!is_outdone)
        *HP_PUSH(thread->poll_candidates) = added;
}

static bool leads_up_to(const struct hp_polling_step *step, const struct poll_candidate *later)
{
    if (step->class == HP_CLASS_CALL ||
        (step->class == HP_CLASS_POLLING_SLEEP && later->polls.same_site == HP_NEVER))
        return false;
    uint64_t poll = step->class == HP_CLASS_POLL ? step->begin : step->poll_begin;
    return poll >= later->since && (poll >= later->polls.any_site || step->node == later->node);
}

/* The longest of the later calls' waits that the step shares. Drops those that do not reach it. */
static struct candidate take_poll_candidates(struct finder *finder,
                                             const struct hp_polling_step *step)
{
    struct thread *thread = thread_at(finder, step->thread);
    struct candidate longest = NO_CANDIDATE;
    size_t kept = 0;
    for (size_t i = 0; i < thread->poll_candidates.count; i++) {
        struct poll_candidate later = thread->poll_candidates.items[i];
        if (step->begin < later.since)
            continue;
        thread->poll_candidates.items[kept++] = later;
        if (leads_up_to(step, &later))
            keep_longest(&longest, &later.candidate);
    }
    thread->poll_candidates.count = kept;
    return longest;
}

static void add_found_candidate(struct finder *finder, uint64_t number,
                                const struct candidate *candidate)
{
    uint32_t place = finder->first_free;
    if (place) {
        finder->first_free = finder->found.items[place - 1].next;
    } else {
        (void)HP_PUSH(finder->found);
        place = (uint32_t)finder->found.count;
    }
    uint64_t *first = hp_map_at(&finder->found_index, number);
    finder->found.items[place - 1] =
        (struct found_candidate){.candidate = *candidate, .next = (uint32_t)*first};
    *first = place;
}

static void take_found_candidates(struct finder *finder, const struct hp_polling_step *step,
                                  struct candidate *longest)
{
    const uint64_t *first = hp_map_find(&finder->found_index, step->number);
    if (!first)
        return;
    for (uint32_t place = (uint32_t)*first, next; place; place = next) {
        struct found_candidate *found = &finder->found.items[place - 1];
        if (found->candidate.started >= step->begin)
            found->candidate.started = 0; /* a probe finds a message before its receive starts */
        if (found->candidate.partner != step->thread) {
            keep_longest(longest, &found->candidate);
            add_poll_candidate(finder, step, &found->candidate);
        }
        next = found->next;
        found->next = finder->first_free;
        finder->first_free = place;
    }
    hp_map_remove(&finder->found_index, step->number);
}

/* ---- Dependencies for the replay ------------------------------------------------------------ */

static void store_dependency(struct finder *finder, const struct hp_dependency *dependency)
{
    struct hp_dependency_row *row = hp_row_writer_add(&finder->dependency_table, dependency->thread,
                                                      dependency->end_ns - dependency->length_ns,
                                                      dependency->end_ns, sizeof *row);
    *row = (struct hp_dependency_row){.kind = dependency->kind,
                                      .partner = dependency->partner,
                                      .end_ns = dependency->end_ns,
                                      .length_ns = dependency->length_ns,
                                      .transit_ns = dependency->transit_ns,
                                      .value_ns = dependency->value_ns,
                                      .object = dependency->object,
                                      .ordinal = dependency->ordinal,
                                      .waiters = dependency->waiters,
                                      .entries = dependency->entries};
}

/* By partner, the latest call first. At equal times a message comes before any other kind. */
static inline int compare_dependencies(const struct hp_dependency *a, const struct hp_dependency *b)
{
    if (a->partner != b->partner)
        return HP_COMPARE(a->partner, b->partner);
    if (a->transit_ns != b->transit_ns)
        return HP_COMPARE(a->transit_ns, b->transit_ns);
    if (a->kind != b->kind)
        return HP_COMPARE(b->kind, a->kind);
    if (a->value_ns != b->value_ns)
        return HP_COMPARE(b->value_ns, a->value_ns);
    return HP_COMPARE(hp_key_of(a->object, a->ordinal), hp_key_of(b->object, b->ordinal));
}

static int by_partner(const void *left, const void *right)
{
    return compare_dependencies(*(const struct hp_dependency *const *)left,
                                *(const struct hp_dependency *const *)right);
}

static void sort_by_partner(const struct hp_dependency **items, size_t count)
{
    enum {
        MAX_INSERTION_SORT = 32
    };
    if (count > MAX_INSERTION_SORT) {
        hp_sort(items, count, sizeof(const struct hp_dependency *), by_partner);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        const struct hp_dependency *item = items[i];
        size_t at = i;
        for (; at && compare_dependencies(item, items[at - 1]) < 0; at--)
            items[at] = items[at - 1];
        items[at] = item;
    }
}

/* A call that needs two calls of one partner needs only the later one. */
static void store_dependencies(struct finder *finder)
{
    const struct hp_dependency **all = finder->call_dependencies.items;
    sort_by_partner(all, finder->call_dependencies.count);
    uint32_t needed_partner = HP_NONE;
    for (size_t i = 0; i < finder->call_dependencies.count; i++) {
        bool needs_call = all[i]->kind == HP_NEEDS_CALL || all[i]->kind == HP_NEEDS_MESSAGE;
        if (all[i]->kind < HP_DEPENDENCY_KINDS &&
            !(needs_call && all[i]->partner == needed_partner))
            store_dependency(finder, all[i]);
        if (needs_call)
            needed_partner = all[i]->partner;
    }
}

/* ---- Calls ---------------------------------------------------------------------------------- */

static inline bool is_in_lock_epoch(const struct hp_dependency *dependency)
{
    return dependency->pattern == HP_WAIT_FOR_LOCK || dependency->pattern == HP_WAIT_FOR_TARGET;
}

static int by_latest_partner(const void *left, const void *right)
{
    const struct hp_dependency *a = *(const struct hp_dependency *const *)left;
    const struct hp_dependency *b = *(const struct hp_dependency *const *)right;
    if (a->transit_ns != b->transit_ns)
        return HP_COMPARE(a->transit_ns, b->transit_ns);
    if (a->wait_offset_ns != b->wait_offset_ns)
        return HP_COMPARE(a->wait_offset_ns, b->wait_offset_ns);
    return HP_COMPARE(hp_key_of(a->pattern, a->partner), hp_key_of(b->pattern, b->partner));
}

/* Adds the call's waits in passive-target epochs, as far as they lie after `since_ns`. Those of
 * several requests may overlap. */
static void add_lock_waits(struct finder *finder, struct waiter waiter, int64_t since_ns)
{
    const struct hp_dependency **all = finder->call_dependencies.items;
    hp_sort(all, finder->call_dependencies.count, sizeof(const struct hp_dependency *),
            by_latest_partner);
    for (size_t i = 0; i < finder->call_dependencies.count; i++) {
        if (!is_in_lock_epoch(all[i]))
            continue;
        struct candidate wait = candidate_of(all[i]);
        wait.until_ns = HP_MIN(wait.until_ns, waiter.end_ns);
        waiter.begin_ns =
            HP_MAX(all[i]->end_ns - all[i]->length_ns + all[i]->wait_offset_ns, since_ns);
        if (add_wait(finder, &waiter, &wait))
            waiter.end_ns = waiter.begin_ns;
    }
}

/* `finder->call_dependencies` has the call's dependencies. `step` is its own, or NULL. */
static void take_call(struct finder *finder, const struct hp_polling_step *step)
{
    struct candidate longest = step ? take_poll_candidates(finder, step) : NO_CANDIDATE;
    const struct hp_dependency *synchronisation = NULL;
    bool has_lock_waits = false;
    for (size_t i = 0; i < finder->call_dependencies.count; i++) {
        const struct hp_dependency *dependency = finder->call_dependencies.items[i];
        has_lock_waits |= is_in_lock_epoch(dependency);
        if (dependency->pattern == HP_NO_PATTERN || is_in_lock_epoch(dependency))
            continue;
        struct candidate candidate = candidate_of(dependency);
        if (dependency->synchronises)
            synchronisation = dependency;
        if (dependency->found_call_number)
            add_found_candidate(finder, dependency->found_call_number, &candidate);
        if (dependency->partner == dependency->thread)
            continue;
        keep_longest(&longest, &candidate);
        if (step)
            add_poll_candidate(finder, step, &candidate);
    }

    struct waiter waiter;
    if (step) {
        take_found_candidates(finder, step, &longest);
        waiter = (struct waiter){.begin_ns = hp_time_at(&finder->time, step->begin),
                                 .end_ns = hp_time_at(&finder->time, step->end),
                                 .thread = step->thread,
                                 .node = step->node,
                                 .is_sleep = step->class == HP_CLASS_POLLING_SLEEP};
    } else {
        const struct hp_dependency *any = finder->call_dependencies.items[0];
        waiter = (struct waiter){.begin_ns = any->end_ns - any->length_ns,
                                 .end_ns = any->end_ns,
                                 .thread = any->thread,
                                 .node = any->node};
    }
    if (has_lock_waits)
        add_lock_waits(finder, waiter, longest.partner == HP_NONE ? 0 : longest.until_ns);
    struct hp_wait_state_row *wait = add_wait(finder, &waiter, &longest);
    if (synchronisation)
        add_synchronisation(finder, synchronisation, wait);
    store_dependencies(finder);
}

/* The key of the last of the first `left` items; -1 if there are none. */
static inline int64_t last_number(const struct hp_radix *order, size_t left)
{
    return left ? order->all.items[left - 1].key : -1;
}

static void take_page(struct finder *finder)
{
    const struct hp_radix *dependencies = &finder->dependency_order, *steps = &finder->step_order;
    size_t dependencies_left = dependencies->all.count, steps_left = steps->all.count;
    while (dependencies_left || steps_left) {
        int64_t number =
            HP_MAX(last_number(dependencies, dependencies_left), last_number(steps, steps_left));
        finder->call_dependencies.count = 0;
        while (last_number(dependencies, dependencies_left) == number)
            *HP_PUSH(finder->call_dependencies) = dependencies->all.items[--dependencies_left].item;
        bool has_step = last_number(steps, steps_left) == number;
        take_call(finder, has_step ? steps->all.items[--steps_left].item : NULL);
    }
}

/* ---- Pages and ranks ------------------------------------------------------------------------ */

/* The bucket of the last of `segments`; 0 if there are none. */
static uint64_t last_bucket(const struct hp_shuffle *shuffle, struct hp_row_range segments)
{
    return segments.count ? shuffle->segments.items[segments.first + segments.count - 1].bucket : 0;
}

/* Opens a reader on one bucket, which is taken off the end of `segments` if it is there. */
static void open_page(struct hp_shuffle_reader *reader, struct hp_shuffle *shuffle,
                      struct hp_row_range *segments, uint64_t bucket)
{
    struct hp_row_range page = hp_shuffle_find(shuffle, bucket, bucket);
    segments->count -= page.count;
    hp_shuffle_reader_init(reader, shuffle, page, HP_FORWARD);
    reader->releases_segments = true;
}

/* Both kinds of record begin with their call's number. */
static void sort_by_number(struct hp_radix *order, const void *records, size_t count, size_t size)
{
    HP_RESIZE(order->all, count);
    for (size_t i = 0; i < count; i++) {
        const uint64_t *number = (const void *)((const char *)records + i * size);
        order->all.items[i] = (struct hp_keyed){.key = (int64_t)*number, .item = number};
    }
    hp_radix_sort(order);
}

static void read_page(struct finder *finder, uint64_t bucket, struct hp_row_range *dependencies,
                      struct hp_row_range *steps)
{
    struct hp_shuffle_reader reader;
    open_page(&reader, finder->job->dependencies, dependencies, bucket);
    finder->dependencies.count = 0;
    for (const struct hp_dependency *dependency; (dependency = hp_shuffle_next(&reader));)
        *HP_PUSH(finder->dependencies) = *dependency;
    hp_shuffle_reader_deinit(&reader);
    sort_by_number(&finder->dependency_order, finder->dependencies.items,
                   finder->dependencies.count, sizeof(struct hp_dependency));

    open_page(&reader, &finder->job->join->operations->polling_steps, steps, bucket);
    finder->steps.count = 0;
    for (const struct hp_polling_step *step; (step = hp_shuffle_next(&reader));)
        *HP_PUSH(finder->steps) = *step;
    hp_shuffle_reader_deinit(&reader);
    sort_by_number(&finder->step_order, finder->steps.items, finder->steps.count,
                   sizeof(struct hp_polling_step));
}

static void take_rank(struct finder *finder, uint32_t index)
{
    const struct job *job = finder->job;
    struct hp_shuffle *all_steps = &job->join->operations->polling_steps;
    finder->rank = &finder->run->ranks.items[index];
    finder->time = hp_time_cursor_of(finder->run, finder->rank);
    struct hp_row_range threads = finder->rank->threads;
    finder->threads = hp_alloc(threads.count, sizeof *finder->threads);
    hp_row_writer_init(&finder->waits, job->waits, threads, HP_BACKWARD, finder->codec);
    hp_row_writer_init(&finder->dependency_table, job->dependency_table, threads, HP_BACKWARD,
                       finder->codec);

    uint64_t first = hp_bucket(index, 0), last = hp_bucket(index, UINT32_MAX);
    struct hp_row_range dependencies = hp_shuffle_find(job->dependencies, first, last);
    struct hp_row_range steps = hp_shuffle_find(all_steps, first, last);
    while (dependencies.count || steps.count) {
        uint64_t bucket =
            HP_MAX(last_bucket(job->dependencies, dependencies), last_bucket(all_steps, steps));
        read_page(finder, bucket, &dependencies, &steps);
        take_page(finder);
    }

    hp_row_writer_close(&finder->waits);
    hp_row_writer_close(&finder->dependency_table);
    for (size_t i = 0; i < threads.count; i++)
        free(finder->threads[i].poll_candidates.items);
    free(finder->threads);
    hp_map_deinit(&finder->found_index);
    finder->found.count = finder->first_free = 0;
}

static void take_ranks(struct hp_worker *worker, void *context)
{
    const struct job *job = context;
    struct finder finder = {.job = job, .run = job->join->run, .codec = hp_codec_create()};
    size_t ranks = finder.run->ranks.count;
    for (size_t rank; hp_worker_next_owned(worker, ranks, &rank);) {
        if (worker->index == 0)
            hp_progress_show(job->join->progress, "finding waits", (double)rank, (double)ranks);
        take_rank(&finder, (uint32_t)rank);
    }
    hp_codec_destroy(finder.codec);
    free(finder.dependencies.items);
    free(finder.steps.items);
    free(finder.call_dependencies.items);
    free(finder.found.items);
    hp_radix_deinit(&finder.dependency_order);
    hp_radix_deinit(&finder.step_order);
}

void hp_find_wait_states(const struct hp_join *join, struct hp_shuffle *dependencies,
                         struct hp_table_builder *waits, struct hp_table_builder *dependency_table)
{
    struct job job = {.join = join,
                      .dependencies = dependencies,
                      .waits = waits,
                      .dependency_table = dependency_table,
                      .rank_of_thread = hp_ranks_of_threads(join->run)};
    hp_pool_run(hp_pool_size(join->workers, join->run->ranks.count), take_ranks, &job);
    free(job.rank_of_thread);
}

/* ---- Where the analysis begins -------------------------------------------------------------- */

static bool calls_init(const struct hp_run *run, const struct hp_rank_row *rank,
                       const uint8_t *roles)
{
    for (size_t i = rank->profile.first; i < rank->profile.first + rank->profile.count; i++)
        if (roles[run->profile.items[i].node] == HP_ROLE_INIT)
            return true;
    return false;
}

/* When the rank leaves MPI_Init: 0 if that is not recorded. A rank whose events end before that has
 * no part in the analysis: it gives INT64_MAX, and its thread extents are cleared. */
static int64_t find_start(struct hp_run *run, const struct hp_rank_row *rank, const uint8_t *roles)
{
    if (!calls_init(run, rank, roles))
        return 0;
    struct hp_thread_extent_row *threads = run->thread_extents.items + rank->threads.first;
    for (size_t i = 0; i < rank->threads.count; i++) {
        if (!threads[i].init_end)
            continue;
        struct hp_time_cursor time = hp_time_cursor_of(run, rank);
        return hp_time_at(&time, threads[i].init_end);
    }
    for (size_t i = 0; i < rank->threads.count; i++)
        threads[i] = (struct hp_thread_extent_row){0};
    return INT64_MAX;
}

void hp_begin_wait_scope(const struct hp_join *join)
{
    struct hp_run *run = join->run;
    int64_t unmeasured = join->operations->unmeasured;
    hp_allreduce_sum(&unmeasured, 1);
    if (!hp_is_root())
        return;
    uint8_t *roles = hp_roles_of_nodes(run);
    int64_t begin_ns = INT64_MAX;
    for (size_t i = 0; i < run->ranks.count; i++) {
        int64_t start_ns = find_start(run, &run->ranks.items[i], roles);
        begin_ns = HP_MIN(begin_ns, start_ns);
    }
    free(roles);
    run->wait_results.scope.count = 0;
    if (begin_ns != INT64_MAX)
        *HP_PUSH(run->wait_results.scope) =
            (struct hp_wait_scope_row){.begin_ns = begin_ns, .unmeasured = (uint64_t)unmeasured};
}
