/* The join of collectives. The n-th collective that each member starts on an object is one
 * instance. Each persistent collective is counted apart, as a series of its own.
 *
 * A bucket holds all members' records of some instances. It is read twice: to find who entered each
 * instance last, and then to tell each member whom it depended on. Only MPI_Scan and MPI_Exscan,
 * in which each member depends on those below it, hold their members in memory.
 *
 * A library's algorithm may hold a member back for one that MPI does not say it needs: a gather's
 * contributors for the root, or a broadcast's for their parent in a tree. That shows only in the
 * call still running when the other comes, so the root and the latest few members are kept. */
#include "merge/match/join.h"

#include "merge/parallel/pool.h"

#include <stdlib.h>

/* The members of an object. */
struct group {
    uint32_t recorded;
    bool has_unrecorded; /* such as ranks left out by --ranks */
    bool all_are_whole;
};

enum {
    LATE_MEMBERS = 4,
    /* A call that was held for a member takes at least this part of that one's call after it. */
    MIN_PART_OF_TRANSFER = 4,
    /* Members other than the root often come during a briefer call by chance. */
    MIN_WAIT_FOR_MEMBER_NS = 100000,
};

struct late_member {
    struct hp_call_entry entry;
    int64_t length_ns; /* of that call */
};

struct instance {
    uint32_t arrived;
    uint32_t waiters; /* whose calls are known to have needed the last member */
    uint32_t entries; /* that were recorded */
    uint8_t pattern;  /* HP_NO_PATTERN if the members disagree on what they are doing */
    bool has_paused_member;
    struct hp_call_entry last, root; /* their `thread` is HP_NONE until there is one */
    /* Only where not all members need each other; the latest is the first. */
    uint32_t late_count;
    struct late_member late[LATE_MEMBERS];
};

struct mpi_scan_member {
    struct hp_operation operation;
    uint32_t position; /* its rank in the object */
};

struct job {
    const struct hp_join *join;
    struct hp_shuffle *dependencies;
    uint32_t *rank_of_thread;
    HP_ARRAY(struct hp_row_range) buckets; /* their segments */
    _Atomic int64_t matched, unmatched;
};

/* One worker's state. */
struct joiner {
    struct job *job;
    const struct hp_run *run;
    struct hp_shuffle_writer dependencies;

    uint32_t object;
    struct group group;
    struct hp_map positions; /* for MPI_Scan: a rank of MPI_COMM_WORLD to its rank in the object */

    uint32_t rank; /* of the record at hand */
    struct hp_rank_clock clock;
    struct instance instances[HP_COLLECTIVES_PER_BUCKET];
    HP_ARRAY(struct mpi_scan_member) mpi_scan_members;
};

#define NO_CALL ((struct hp_call_entry){.thread = HP_NONE})

static void choose_object(struct joiner *joiner, uint32_t object)
{
    if (joiner->object == object)
        return;
    const struct hp_run *run = joiner->run;
    struct hp_row_range members = run->objects.items[object].members;
    struct group group = {.all_are_whole = true};
    for (size_t i = members.first; i < members.first + members.count; i++) {
        struct hp_member_row row = run->members.items[i];
        group.has_unrecorded |= row.first < 0;
        for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
            uint32_t rank = hp_run_find_rank(run, row.first + j * row.stride);
            group.has_unrecorded |= rank == HP_NONE;
            group.recorded += rank != HP_NONE;
            group.all_are_whole &= rank == HP_NONE || hp_rank_is_whole(run, rank);
        }
    }
    joiner->object = object;
    joiner->group = group;
    hp_map_deinit(&joiner->positions);
}

static inline void choose_rank(struct joiner *joiner, const struct hp_operation *operation)
{
    uint32_t rank = joiner->job->rank_of_thread[operation->start.thread];
    if (rank == joiner->rank)
        return;
    joiner->rank = rank;
    joiner->clock = hp_rank_clock_of(joiner->run, rank);
}

static uint32_t position_in_object(struct joiner *joiner)
{
    const struct hp_run *run = joiner->run;
    struct hp_row_range members = run->objects.items[joiner->object].members;
    bool is_known = joiner->positions.count > 0;
    for (size_t i = members.first; !is_known && i < members.first + members.count; i++) {
        struct hp_member_row row = run->members.items[i];
        for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
            size_t position = joiner->positions.count;
            *hp_map_at(&joiner->positions, (uint32_t)(row.first + j * row.stride)) = position;
        }
    }
    const uint64_t *position =
        hp_map_find(&joiner->positions, (uint32_t)run->ranks.items[joiner->rank].rank);
    return position ? (uint32_t)*position : HP_NONE;
}

static inline bool is_root(const struct joiner *joiner, const struct hp_operation *operation)
{
    return operation->peer == joiner->run->ranks.items[joiner->rank].rank;
}

/* The rest of the root's group in an inter-communicator has no part in a rooted operation. */
static inline bool takes_part(const struct hp_operation *operation)
{
    bool has_root =
        operation->pattern == HP_LATE_BROADCAST || operation->pattern == HP_EARLY_REDUCE;
    return operation->pattern != HP_NO_PATTERN && (!has_root || operation->peer != HP_PEER_NONE);
}

static inline bool needs_others(const struct joiner *joiner, const struct hp_operation *operation)
{
    if (operation->pattern == HP_LATE_BROADCAST)
        return takes_part(operation) && !is_root(joiner, operation);
    if (operation->pattern == HP_EARLY_REDUCE)
        return is_root(joiner, operation);
    return takes_part(operation);
}

/* Of equals, the lowest thread counts as the last, whatever the order of the records. */
static inline bool is_later(struct hp_call_entry a, struct hp_call_entry b)
{
    return b.thread == HP_NONE || a.begin_ns > b.begin_ns ||
           (a.begin_ns == b.begin_ns && a.thread < b.thread);
}

static inline void keep_last(struct hp_call_entry *last, struct hp_call_entry entry)
{
    if (is_later(entry, *last))
        *last = entry;
}

static void keep_late_member(struct instance *instance, struct late_member member)
{
    uint32_t at = instance->late_count;
    for (; at && is_later(member.entry, instance->late[at - 1].entry); at--)
        if (at < LATE_MEMBERS)
            instance->late[at] = instance->late[at - 1];
    if (at < LATE_MEMBERS)
        instance->late[at] = member;
    instance->late_count = HP_MIN(instance->late_count + 1, LATE_MEMBERS);
}

/* Whether MPI lets some members return before others have come. */
static inline bool has_free_members(enum hp_pattern pattern)
{
    return pattern == HP_LATE_BROADCAST || pattern == HP_EARLY_REDUCE || pattern == HP_EARLY_SCAN;
}

static inline struct instance *instance_of(struct joiner *joiner,
                                           const struct hp_operation *operation)
{
    return &joiner->instances[operation->ordinal % HP_COLLECTIVES_PER_BUCKET];
}

static void add_arrival(struct joiner *joiner, const struct hp_operation *operation)
{
    struct instance *instance = instance_of(joiner, operation);
    if (!instance->arrived++)
        instance->pattern = operation->pattern;
    if (instance->pattern != operation->pattern)
        instance->pattern = HP_NO_PATTERN;
    instance->has_paused_member |= operation->start.node == HP_NONE;
    if (!takes_part(operation))
        return;
    struct hp_call_entry entry = hp_entry_in_run_time(&joiner->clock, operation->start);
    keep_last(&instance->last, entry);
    if (is_root(joiner, operation))
        keep_last(&instance->root, entry);
    else if (has_free_members(operation->pattern) && entry.is_recorded)
        keep_late_member(instance, (struct late_member){
                                       .entry = entry,
                                       .length_ns = hp_time_round((double)operation->start.length *
                                                                  joiner->clock.ns_per_tick)});
    instance->entries += entry.is_recorded;
    instance->waiters += needs_others(joiner, operation) && operation->finish.node != HP_NONE;
}

/* When the call that ended the operation returned. */
static inline int64_t end_of_operation(struct joiner *joiner, const struct hp_operation *operation)
{
    return hp_time_at(&joiner->clock.cursor, hp_end_of_call(hp_finishing_call(operation)));
}

/* NULL if nobody saw the operation end, or if it did not wait for `partner`. */
static struct hp_dependency *add_dependency(struct joiner *joiner,
                                            const struct hp_operation *operation,
                                            struct hp_call_entry partner)
{
    if (operation->finish.node == HP_NONE || partner.thread == HP_NONE)
        return NULL;
    struct hp_call_entry finish =
        hp_entry_in_run_time(&joiner->clock, hp_finishing_call(operation));
    int64_t end_ns = HP_MAX(end_of_operation(joiner, operation), finish.begin_ns);
    if (hp_pattern_is_optional(operation->pattern) && partner.begin_ns > end_ns)
        return NULL;
    struct hp_dependency *dependency =
        hp_add_dependency(&joiner->dependencies, joiner->rank, operation, finish, end_ns, partner,
                          operation->pattern);
    dependency->is_doubtful |=
        joiner->group.has_unrecorded && operation->pattern != HP_LATE_BROADCAST;
    dependency->object = operation->object;
    dependency->synchronises =
        operation->is_blocking_collective &&
        (operation->pattern == HP_WAIT_AT_BARRIER || operation->pattern == HP_WAIT_AT_ALL_TO_ALL);
    return dependency;
}

/* Tells apart the instances that the replay has open at one time. */
static uint32_t short_ordinal(const struct hp_operation *operation)
{
    return (uint32_t)(operation->ordinal + (operation->ordinal >> 32 << 24));
}

static void add_entry(struct joiner *joiner, const struct hp_operation *operation,
                      const struct instance *instance)
{
    struct hp_call_entry entry = hp_entry_in_run_time(&joiner->clock, operation->start);
    uint64_t bucket =
        hp_bucket(joiner->rank, (uint32_t)(operation->start_call_number >> HP_CALL_PAGE_BITS));
    struct hp_dependency *dependency =
        hp_shuffle_put(&joiner->dependencies, bucket, sizeof *dependency);
    *dependency = (struct hp_dependency){.call_number = operation->start_call_number,
                                         .end_ns = entry.begin_ns,
                                         .value_ns = entry.kept_ns,
                                         .thread = entry.thread,
                                         .partner = entry.thread,
                                         .object = operation->object,
                                         .ordinal = short_ordinal(operation),
                                         .waiters = instance->waiters,
                                         .entries = instance->entries,
                                         .kind = HP_ENTERS_COLLECTIVE,
                                         .pattern = HP_NO_PATTERN};
}

/* The member who came last in the run need not be the last in the replay, so where a collective
 * holds its waiters back, the replay gets the entry of every member. */
static void depend_on_all(struct joiner *joiner, const struct hp_operation *operation,
                          const struct instance *instance)
{
    struct hp_dependency *dependency =
        needs_others(joiner, operation) ? add_dependency(joiner, operation, instance->last) : NULL;
    if (hp_pattern_is_optional(operation->pattern) || !instance->last.is_recorded ||
        !instance->waiters)
        return;
    if (dependency) {
        dependency->kind = operation->is_blocking_collective ? HP_ENTERS_AND_NEEDS_COLLECTIVE
                                                             : HP_NEEDS_COLLECTIVE;
        /* Turns the last member's lead into this thread's own kept time. */
        dependency->value_ns = instance->last.kept_ns - dependency->value_ns;
        dependency->ordinal = short_ordinal(operation);
        dependency->waiters = instance->waiters;
        dependency->entries = instance->entries;
    }
    if (operation->start.node != HP_NONE && !(dependency && operation->is_blocking_collective))
        add_entry(joiner, operation, instance);
}

/* The latest member that may have held the operation back between the two times, or NO_CALL. */
static struct hp_call_entry find_awaited_member(const struct instance *instance, int64_t since_ns,
                                                int64_t end_ns)
{
    struct hp_call_entry awaited = NO_CALL, root = instance->root;
    if (root.is_recorded && root.begin_ns > since_ns && root.begin_ns <= end_ns) {
        awaited = root;
        since_ns = root.begin_ns;
    }
    for (const struct late_member *late = instance->late;
         late < instance->late + instance->late_count; late++)
        if (late->entry.begin_ns - since_ns >= MIN_WAIT_FOR_MEMBER_NS &&
            end_ns - late->entry.begin_ns >= late->length_ns / MIN_PART_OF_TRANSFER)
            keep_last(&awaited, late->entry);
    return awaited;
}

/* A member with much data for others needs one of them even if that came first, since in a replay
 * it may not: the root, or else the latest. NO_CALL for a member that only receives. */
static struct hp_call_entry find_receiving_member(const struct joiner *joiner,
                                                  const struct hp_operation *operation,
                                                  const struct instance *instance, int64_t end_ns)
{
    if (operation->pattern == HP_EARLY_REDUCE)
        return instance->root.is_recorded && instance->root.begin_ns <= end_ns ? instance->root
                                                                               : NO_CALL;
    if (operation->pattern == HP_LATE_BROADCAST && !is_root(joiner, operation))
        return NO_CALL;
    for (const struct late_member *late = instance->late;
         late < instance->late + instance->late_count; late++)
        if (late->entry.thread != operation->start.thread && late->entry.begin_ns <= end_ns)
            return late->entry;
    return NO_CALL;
}

/* Adds a wait that the library's algorithm caused. A member that receives the data is a late
 * receiver, as that of a message is. */
static void depend_on_late_member(struct joiner *joiner, const struct hp_operation *operation,
                                  const struct instance *instance)
{
    if (operation->finish.node == HP_NONE)
        return;
    int64_t end_ns = end_of_operation(joiner, operation);
    struct hp_call_entry finish =
        hp_entry_in_run_time(&joiner->clock, hp_finishing_call(operation));
    int64_t since_ns = hp_operation_was_polled(operation)
                           ? hp_time_at(&joiner->clock.cursor, operation->start.begin)
                           : finish.begin_ns;
    struct hp_call_entry awaited = find_awaited_member(instance, since_ns, end_ns);
    if (awaited.thread == HP_NONE && operation->mode == HP_SYNCHRONOUS_SEND)
        awaited = find_receiving_member(joiner, operation, instance, end_ns);
    bool awaits_root = awaited.thread == instance->root.thread;
    if (awaited.thread == HP_NONE || (awaits_root && operation->pattern == HP_LATE_BROADCAST))
        return;
    bool is_receiver = awaits_root || is_root(joiner, operation);
    struct hp_dependency *dependency =
        hp_add_dependency(&joiner->dependencies, joiner->rank, operation, finish, end_ns, awaited,
                          is_receiver ? HP_LATE_RECEIVER : operation->pattern);
    dependency->object = operation->object;
}

static void add_dependencies(struct joiner *joiner, const struct hp_operation *operation)
{
    const struct instance *instance = instance_of(joiner, operation);
    if (!takes_part(operation))
        return;
    if (has_free_members(instance->pattern) &&
        !(instance->pattern == HP_EARLY_REDUCE && is_root(joiner, operation)))
        depend_on_late_member(joiner, operation, instance);
    bool is_known =
        instance->pattern == HP_LATE_BROADCAST
            ? instance->root.thread != HP_NONE
            : instance->pattern != HP_NO_PATTERN && instance->arrived >= joiner->group.recorded;
    if (!is_known) {
        joiner->job->join->operations->unmeasured +=
            needs_others(joiner, operation) && operation->start.node != HP_NONE;
    } else if (instance->pattern == HP_EARLY_SCAN) {
        struct mpi_scan_member member = {.operation = *operation,
                                         .position = position_in_object(joiner)};
        *HP_PUSH(joiner->mpi_scan_members) = member;
    } else if (instance->pattern != HP_LATE_BROADCAST) {
        depend_on_all(joiner, operation, instance);
    } else if (needs_others(joiner, operation)) {
        add_dependency(joiner, operation, instance->root);
    }
}

static int by_instance_and_position(const void *left, const void *right)
{
    const struct mpi_scan_member *a = left, *b = right;
    if (a->operation.ordinal != b->operation.ordinal)
        return HP_COMPARE(a->operation.ordinal, b->operation.ordinal);
    return HP_COMPARE(hp_key_of(a->position, a->operation.start.thread),
                      hp_key_of(b->position, b->operation.start.thread));
}

static void add_mpi_scan_dependencies(struct joiner *joiner)
{
    struct mpi_scan_member *members = joiner->mpi_scan_members.items;
    hp_sort(members, joiner->mpi_scan_members.count, sizeof *members, by_instance_and_position);
    struct hp_call_entry last = NO_CALL;
    for (size_t i = 0; i < joiner->mpi_scan_members.count; i++) {
        const struct hp_operation *operation = &members[i].operation;
        if (i && operation->ordinal != members[i - 1].operation.ordinal)
            last = NO_CALL;
        choose_rank(joiner, operation);
        add_dependency(joiner, operation, last);
        keep_last(&last, hp_entry_in_run_time(&joiner->clock, operation->start));
    }
    joiner->mpi_scan_members.count = 0;
}

/* A member whose events have run out may have come or not; nobody knows. */
static void count_instances(struct joiner *joiner)
{
    int64_t matched = 0, unmatched = 0;
    for (size_t i = 0; i < HP_COLLECTIVES_PER_BUCKET; i++) {
        const struct instance *instance = &joiner->instances[i];
        if (!instance->arrived || instance->has_paused_member)
            continue;
        if (instance->arrived >= joiner->group.recorded)
            matched++;
        else
            unmatched += joiner->group.all_are_whole;
    }
    joiner->job->matched += matched;
    joiner->job->unmatched += unmatched;
}

static inline void read_bucket(struct joiner *joiner, struct hp_row_range segments,
                               void (*take)(struct joiner *, const struct hp_operation *))
{
    struct hp_shuffle_reader reader;
    hp_shuffle_reader_init(&reader, &joiner->job->join->operations->records, segments, HP_FORWARD);
    reader.releases_segments = take == add_dependencies;
    for (const struct hp_operation *operation; (operation = hp_shuffle_next(&reader));) {
        choose_rank(joiner, operation);
        take(joiner, operation);
    }
    hp_shuffle_reader_deinit(&reader);
}

static void join_bucket(struct joiner *joiner, struct hp_row_range segments)
{
    uint64_t bucket = joiner->job->join->operations->records.segments.items[segments.first].bucket;
    uint32_t part = (uint32_t)bucket % (1U << HP_BUCKET_KIND_SHIFT);
    bool on_file = part % 2;
    choose_object(joiner, part / 2);
    for (size_t i = 0; i < HP_COLLECTIVES_PER_BUCKET; i++)
        joiner->instances[i] = (struct instance){.last = NO_CALL, .root = NO_CALL};
    read_bucket(joiner, segments, add_arrival);
    read_bucket(joiner, segments, add_dependencies);
    add_mpi_scan_dependencies(joiner);
    if (!on_file)
        count_instances(joiner);
}

static void join_buckets(struct hp_worker *worker, void *context)
{
    struct job *job = context;
    struct joiner *joiner = hp_alloc(1, sizeof *joiner);
    joiner->job = job;
    joiner->run = job->join->run;
    joiner->dependencies.shuffle = job->dependencies;
    joiner->object = joiner->rank = HP_NONE;
    for (size_t i; hp_worker_next(worker, job->buckets.count, &i);) {
        if (worker->index == 0)
            hp_progress_show(job->join->progress, "matching collectives", (double)i,
                             (double)job->buckets.count);
        join_bucket(joiner, job->buckets.items[i]);
    }
    hp_shuffle_writer_close(&joiner->dependencies);
    hp_map_deinit(&joiner->positions);
    free(joiner->mpi_scan_members.items);
    free(joiner);
}

static void list_buckets(struct job *job)
{
    const struct hp_shuffle *records = &job->join->operations->records;
    for (size_t i = 0; i < records->segments.count;) {
        uint64_t bucket = records->segments.items[i].bucket;
        size_t first = i;
        while (i < records->segments.count && records->segments.items[i].bucket == bucket)
            i++;
        if ((uint32_t)bucket >> HP_BUCKET_KIND_SHIFT == HP_BUCKET_COLLECTIVES)
            *HP_PUSH(job->buckets) = (struct hp_row_range){.first = first, .count = i - first};
    }
}

void hp_join_collectives(const struct hp_join *join, struct hp_shuffle *dependencies)
{
    struct job job = {.join = join,
                      .dependencies = dependencies,
                      .rank_of_thread = hp_ranks_of_threads(join->run)};
    list_buckets(&job);
    hp_pool_run(hp_pool_size(join->workers, join->run->ranks.count), join_buckets, &job);
    int64_t counts[] = {job.matched, job.unmatched};
    hp_allreduce_sum(counts, HP_COUNT_OF(counts));
    join->run->summary.items->collectives_matched = (uint64_t)counts[0];
    join->run->summary.items->collectives_unmatched = (uint64_t)counts[1];
    free(job.rank_of_thread);
    free(job.buckets.items);
}
