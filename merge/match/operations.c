/* Follows one rank's operations through its requests.
 *
 * MPI matches sends in the order in which they start, and receives in the order in which they are
 * posted. But only its end shows whether an operation was cancelled, and whom a wildcard receive
 * heard from. So an operation takes its place in a queue when it starts, and is filled in when it
 * ends. Ended operations at the head are written when the queue is full, or when the rank ends:
 *
 *     call                      queue                                may be written
 *     MPI_Irecv(ANY, request 1) [receive ?]
 *     MPI_Send(to 3)            [receive ?] [send to 3]
 *     MPI_Wait(1), from 5       [receive from 5] [send to 3]         both, in this order
 *
 * A request that stays open would make the queue grow without limit. It is then written as a
 * placeholder, and again with its outcome when it ends; see `deferred_id`.
 *
 * The threads of a rank share its requests, so their calls are taken in the order of time. Sends
 * and collectives start when a call is entered. All else happens when it returns, since the
 * wrappers reuse request numbers in that order. */
#include "merge/match/operations.h"

#include "merge/match/coverage.h"
#include "merge/match/lock_events.h"
#include "merge/match/series.h"
#include "merge/parallel/pool.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

/* For what most events go through. The compiler would leave some of it as calls. */
#define HOT static inline __attribute__((always_inline))

enum {
    FIRST_QUEUE_SIZE = 64,
    /* The queue grows to this, or to several times the open operations if that is more. */
    USUAL_QUEUE_SIZE = 4096,
    QUEUE_PER_OPEN_OPERATION = 8,
    SMALL_REQUESTS = 256, /* request numbers below this index `requests` directly */
    PARTNER_LISTS = HP_PARTNER_START + 1,
};

/* A library may hold an origin back at either end of its epoch, so a post signals to both. */
enum signal {
    NEIGHBOUR_ENTERED,
    POSTED_FOR_START,
    POSTED_FOR_COMPLETE,
    EPOCH_COMPLETED,
};

static const uint8_t signal_patterns[] = {
    [NEIGHBOUR_ENTERED] = HP_WAIT_FOR_NEIGHBOURS,
    [POSTED_FOR_START] = HP_LATE_POST,
    [POSTED_FOR_COMPLETE] = HP_LATE_POST,
    [EPOCH_COMPLETED] = HP_EARLY_WAIT,
};

static const uint8_t collective_patterns[] = {
    [HP_COLLECTIVE_BARRIER] = HP_WAIT_AT_BARRIER,
    [HP_COLLECTIVE_ALL_TO_ALL] = HP_WAIT_AT_ALL_TO_ALL,
    [HP_COLLECTIVE_ONE_TO_ALL] = HP_LATE_BROADCAST,
    [HP_COLLECTIVE_ALL_TO_ONE] = HP_EARLY_REDUCE,
    [HP_COLLECTIVE_SCAN] = HP_EARLY_SCAN,
    [HP_COLLECTIVE_NEIGHBOUR] = HP_NO_PATTERN, /* its signals do the waiting */
    [HP_COLLECTIVE_MANAGE] = HP_WAIT_AT_MANAGEMENT,
};

/* What a rank's owner finds out about it. */
struct rank_result {
    struct hp_coverage_row coverage;
    HP_ARRAY(struct hp_thread_extent_row) thread_extents;
    HP_ARRAY(struct hp_classifier_state_row) classifier_states;
    HP_ARRAY(struct hp_poll_evidence_row) poll_evidence;
    HP_ARRAY(struct hp_unfinished_row) pending;
};

struct analysis {
    struct hp_run *run;
    struct hp_operations *operations;
    uint8_t *roles;
    bool follows_locks;
    struct rank_result *ranks;
};

/* All that the events of one signature have in common, looked up once for a batch. */
struct event_type {
    uint64_t bytes;
    uint32_t node, path, object, request;
    int32_t peer, tag;
    uint32_t receiver; /* of a send: a row of the run's ranks; HP_NONE if it cannot be matched */
    uint32_t traffic;  /* the peer's place in the rank's `traffic` */
    uint8_t kind, op, role, channel_kind;
    uint8_t mode;   /* enum hp_send_mode */
    uint8_t series; /* see HP_SERIES_SHIFT */
    bool starts_on_entry;
    bool is_counted;   /* it takes a `place` among its call's operations, as in the event cursor */
    bool may_be_plain; /* it is a call that has no part in polling, probing or MPI's life */
};

/* A non-blocking operation in progress. Most stand for one entry of the queue, a partitioned one
 * also for its signal, a neighbourhood collective for several, and a one-sided or file operation
 * for none. */
struct request {
    struct hp_row_range entries;
    uint64_t begin;
    uint32_t path; /* HP_NONE if recording was off */
    uint32_t thread, object;
    int32_t peer, tag;
    uint32_t traffic;
    uint32_t op; /* HP_OP_NONE while the request is not in use */
};

/* The rank's messages to and from one peer so far. */
struct traffic {
    uint64_t sent, received;
    uint64_t last_ended_send; /* the queue entry of the latest non-blocking one that completed */
};

/* What the rank has done with one of its objects. */
struct object_use {
    uint64_t collectives, file_collectives;
    struct hp_map series_counts; /* of the collectives in each, unless the rank's `series` has it */
    bool has_neighbours;
    HP_ARRAY(int32_t) partners[PARTNER_LISTS]; /* by enum hp_partner */
};

struct rank {
    struct analysis *analysis;
    const struct hp_rank_trace *trace;
    struct rank_result *result;
    struct hp_shuffle_writer records, polling_steps;
    int64_t unmeasured;
    bool follows_locks;
    struct hp_lock_writer locks;

    struct thread **threads; /* by number; NULL unless it is live */
    struct hp_min_heap due;  /* those with events left in their batch, by the time of the next */
    uint64_t call_number, receives_ended;

    /* Entry n lies at n modulo the size. Those before `head` have been written. */
    struct hp_operation *queue;
    uint64_t head, tail;
    size_t queue_size, open_count;
    struct hp_map deferred; /* an open entry before `head` to the address of its copy */

    HP_ARRAY(struct request) requests;
    struct hp_map large_requests; /* a number to its place above the small ones */
    HP_ARRAY(uint32_t) free_places;

    struct hp_map traffic_index;      /* a peer to its place in `traffic` */
    HP_ARRAY(struct traffic) traffic; /* place 0 stands for any peer */

    /* A persistent request's number to its series and, in the lower half, its starts so far. */
    struct hp_map series;

    struct hp_map use_index; /* an object to 1 + its place in `uses` */
    HP_ARRAY(struct object_use) uses;
    struct hp_map probes; /* an envelope to the number of the probe that found its message */
};

struct thread {
    struct rank *rank;
    struct hp_thread_extent_row *extent;
    struct hp_call_classifier classifier;
    uint32_t number;
    bool has_finalized;

    bool is_inside; /* the call at `next_event` has been entered, but has not returned */
    size_t next_event;
    const struct hp_batch *batch;
    HP_ARRAY(struct event_type) types;     /* by the batch's signatures */
    HP_ARRAY(struct hp_row_range) started; /* each operation's entries, while `is_inside` */

    /* Its current or latest call. */
    struct hp_operation_call call;
    uint64_t number_at_entry, number_at_return;       /* its two call numbers */
    uint32_t operations_entered, operations_returned; /* so far, which is the next one's `place` */
    enum hp_role role;
    bool follows_polls, is_plain;
    struct hp_classified_call classified; /* unless it is plain */

    struct hp_polling_step step; /* may yet be extended; there is none if `number` is 0 */
    uint64_t status_number;      /* of its latest call that found a request complete, and left it */
    uint64_t poll_begin;         /* of its latest poll */
    uint32_t poll_node;
};

/* ---- The queue ------------------------------------------------------------------------------ */

static inline struct hp_operation *queued(const struct rank *rank, uint64_t entry)
{
    return &rank->queue[entry & (rank->queue_size - 1)];
}

/* NULL if the entry has ended and been written. */
static inline struct hp_operation *find_entry(const struct rank *rank, uint64_t entry)
{
    if (entry >= rank->head)
        return queued(rank, entry);
    const uint64_t *address = hp_map_find(&rank->deferred, entry);
    return address ? (struct hp_operation *)(uintptr_t)*address : NULL; /* NOLINT(*int-to-ptr) */
}

static inline uint32_t receiver_of(const struct rank *rank, const struct hp_operation *operation)
{
    if (operation->kind == HP_OPERATION_RECEIVE)
        return rank->trace->index;
    return operation->receiver;
}

static inline uint64_t bucket_of(const struct rank *rank, const struct hp_operation *operation)
{
    if (operation->kind == HP_OPERATION_SEND)
        return hp_operation_bucket(receiver_of(rank, operation), HP_BUCKET_SENDS,
                                   rank->trace->index);
    if (operation->kind == HP_OPERATION_RECEIVE)
        return hp_operation_bucket(rank->trace->index, HP_BUCKET_RECEIVES, 0);
    /* Adding the object spreads the buckets of many short-lived ones over the processes. */
    uint32_t item = operation->object + (uint32_t)(operation->ordinal / HP_COLLECTIVES_PER_BUCKET);
    uint32_t on_file = operation->kind == HP_OPERATION_FILE_COLLECTIVE;
    return hp_operation_bucket(item, HP_BUCKET_COLLECTIVES, 2 * operation->object + on_file);
}

static inline void write_record(struct rank *rank, uint64_t bucket,
                                const struct hp_operation *operation)
{
    *(struct hp_operation *)hp_shuffle_put(&rank->records, bucket, sizeof *operation) = *operation;
}

static inline bool is_point_to_point(const struct hp_operation *operation)
{
    return operation->kind == HP_OPERATION_SEND || operation->kind == HP_OPERATION_RECEIVE;
}

static void write_ended_entries(struct rank *rank)
{
    for (; rank->head < rank->tail; rank->head++) {
        const struct hp_operation *operation = queued(rank, rank->head);
        if (operation->outcome == HP_OUTCOME_OPEN)
            return;
        write_record(rank, bucket_of(rank, operation), operation);
    }
}

/* Takes the open operation at the head out of the queue. Collectives need no place in any order. */
static void defer_head(struct rank *rank)
{
    struct hp_operation *copy = hp_alloc(1, sizeof *copy);
    *copy = *queued(rank, rank->head);
    *hp_map_at(&rank->deferred, rank->head++) = (uintptr_t)copy;
    if (!is_point_to_point(copy))
        return;
    copy->deferred_id = rank->head * rank->trace->run->ranks.count + rank->trace->index;
    write_record(rank, bucket_of(rank, copy), copy);
}

static void write_deferred_entry(struct rank *rank, uint64_t entry, struct hp_operation *operation)
{
    uint64_t bucket = is_point_to_point(operation)
                          ? hp_deferred_bucket(rank->trace->run, receiver_of(rank, operation),
                                               operation->deferred_id)
                          : bucket_of(rank, operation);
    write_record(rank, bucket, operation);
    hp_map_remove(&rank->deferred, entry);
    free(operation);
}

static void grow_queue(struct rank *rank)
{
    size_t size = HP_MAX(2 * rank->queue_size, FIRST_QUEUE_SIZE);
    struct hp_operation *queue = hp_alloc(size, sizeof *queue);
    for (uint64_t entry = rank->head; entry < rank->tail; entry++)
        queue[entry & (size - 1)] = *queued(rank, entry);
    free(rank->queue);
    rank->queue = queue;
    rank->queue_size = size;
}

/* Leaves at least half of the queue free, so that this is seldom called. */
static void make_room_in_queue(struct rank *rank)
{
    write_ended_entries(rank);
    size_t limit = HP_MAX(USUAL_QUEUE_SIZE, QUEUE_PER_OPEN_OPERATION * rank->open_count);
    while (2 * (rank->tail - rank->head) >= rank->queue_size) {
        if (rank->queue_size < limit) {
            grow_queue(rank);
        } else {
            defer_head(rank);
            write_ended_entries(rank);
        }
    }
}

/* The new entry is `tail - 1`. The caller adds what is particular to its kind. */
HOT struct hp_operation *start_operation(struct thread *thread, enum hp_operation_kind kind,
                                         uint32_t object, int32_t peer, int32_t tag)
{
    struct rank *rank = thread->rank;
    if (rank->tail - rank->head == rank->queue_size)
        make_room_in_queue(rank);
    rank->open_count++;
    struct hp_operation *operation = queued(rank, rank->tail++);
    /* Every member is named, or the compiler would first clear them all, which takes longer. */
    *operation = (struct hp_operation){
        .start = {.begin = thread->call.begin,
                  .length = thread->call.length,
                  .excluded = thread->call.excluded,
                  .node = thread->call.node,
                  .thread = thread->call.thread},
        .finish = {.begin = 0, .length = 0, .excluded = 0, .node = HP_NONE, .thread = 0},
        .finish_call_number = 0,
        .found_call_number = 0,
        .start_call_number = thread->number_at_entry,
        .deferred_id = 0,
        .bytes = 0,
        .tag = tag,
        .object = object,
        .peer = peer,
        .is_blocking_collective = false,
        .series = 0,
        .mode = HP_STANDARD_SEND,
        .follows_polls = false,
        .place = thread->operations_entered,
        .kind = kind,
        .channel_kind = HP_CHANNEL_ORDINARY,
        .outcome = HP_OUTCOME_OPEN,
        .pattern = HP_LATE_SENDER};
    return operation;
}

/* `thread` is in the call that completes the operation, or is NULL for any other outcome. */
HOT void end_operation(struct rank *rank, uint64_t entry, struct hp_operation *operation,
                       enum hp_operation_outcome outcome, const struct thread *thread)
{
    if (!operation || operation->outcome != HP_OUTCOME_OPEN)
        return;
    rank->open_count--;
    if (thread) {
        operation->finish = (struct hp_operation_call){
            .begin = thread->call.begin - operation->start.begin,
            .length = thread->call.length - operation->start.length,
            .excluded = thread->call.excluded - operation->start.excluded,
            .node = thread->call.node,
            .thread = thread->call.thread};
        operation->finish_call_number = thread->number_at_return;
        operation->follows_polls = thread->follows_polls;
        if (thread->status_number >= operation->start_call_number && !operation->found_call_number)
            operation->found_call_number = thread->status_number;
    }
    if (operation->kind == HP_OPERATION_RECEIVE)
        operation->end_order = rank->receives_ended++;
    else if (operation->kind == HP_OPERATION_SEND)
        operation->received_from_peer = 0;
    operation->outcome = outcome;
    if (entry < rank->head)
        write_deferred_entry(rank, entry, operation);
}

HOT void end_entry(struct rank *rank, uint64_t entry, enum hp_operation_outcome outcome,
                   const struct thread *thread)
{
    end_operation(rank, entry, find_entry(rank, entry), outcome, thread);
}

HOT void end_entries(struct rank *rank, struct hp_row_range entries,
                     enum hp_operation_outcome outcome, const struct thread *thread)
{
    for (uint64_t entry = entries.first; entry < entries.first + entries.count; entry++)
        end_entry(rank, entry, outcome, thread);
}

/* ---- Entering a call ------------------------------------------------------------------------ */

static inline bool is_recorded(const struct thread *thread)
{
    return thread->call.node != HP_NONE;
}

/* The entry of the rank's `series`. NULL for series 0, and in files without HP_OP_SERIES. */
static uint64_t *find_series(const struct rank *rank, const struct event_type *type)
{
    return type->series ? hp_map_find(&rank->series, type->request) : NULL;
}

/* Gives the send or receive that has just been started its series, and a signal that ends with it.
 */
static void make_partitioned(struct thread *thread, const struct event_type *type)
{
    const uint64_t *known = find_series(thread->rank, type);
    uint32_t series = known ? (uint32_t)(*known >> 32) : type->series;
    struct hp_operation *message = queued(thread->rank, thread->rank->tail - 1);
    message->series = series;
    struct hp_operation *signal =
        start_operation(thread, message->kind, message->object, message->peer, message->tag);
    signal->channel_kind = HP_CHANNEL_READY_SIGNAL;
    signal->series = series;
}

HOT void start_send(struct thread *thread, const struct event_type *type)
{
    thread->extent->communicates = true;
    if (type->receiver == HP_NONE) {
        thread->rank->unmeasured += is_recorded(thread);
        return;
    }
    struct hp_operation *send =
        start_operation(thread, HP_OPERATION_SEND, type->object, HP_PEER_NONE, type->tag);
    send->receiver = type->receiver;
    send->mode = type->mode;
    send->channel_kind = type->channel_kind;
    send->bytes = type->bytes;
    thread->rank->traffic.items[type->traffic].sent++;
    if (type->channel_kind == HP_CHANNEL_PARTITIONED)
        make_partitioned(thread, type);
}

static struct object_use *use_of(struct rank *rank, uint32_t object)
{
    uint64_t *place = hp_map_at(&rank->use_index, object);
    if (!*place) {
        *HP_PUSH(rank->uses) = (struct object_use){0};
        *place = rank->uses.count;
    }
    return &rank->uses.items[*place - 1];
}

/* A signal's sender waits for nothing, so it ends at once. */
static void add_signal(struct thread *thread, enum hp_operation_kind kind, uint32_t object,
                       enum signal signal, int32_t peer)
{
    struct rank *rank = thread->rank;
    bool sends = kind == HP_OPERATION_SEND;
    uint32_t receiver = sends ? hp_run_find_rank(rank->trace->run, peer) : rank->trace->index;
    if (receiver == HP_NONE)
        return;
    struct hp_operation *operation = start_operation(thread, kind, object, peer, (int32_t)signal);
    operation->channel_kind = HP_CHANNEL_SIGNAL;
    operation->pattern = signal_patterns[signal];
    if (sends) {
        operation->receiver = receiver;
        end_entry(rank, rank->tail - 1, HP_OUTCOME_FREED, NULL);
    }
}

static void add_signals(struct thread *thread, enum hp_operation_kind kind, uint32_t object,
                        enum signal signal, enum hp_partner list)
{
    const struct object_use *use = use_of(thread->rank, object);
    for (size_t i = 0; i < use->partners[list].count; i++)
        add_signal(thread, kind, object, signal, use->partners[list].items[i]);
}

static void add_partner(struct thread *thread, uint32_t object, enum hp_partner list, int32_t peer)
{
    struct object_use *use = use_of(thread->rank, object);
    use->has_neighbours |= list == HP_PARTNER_SOURCE;
    if (peer == HP_PEER_NONE)
        use->partners[list].count = 0;
    if (peer < 0)
        return;
    *HP_PUSH(use->partners[list]) = peer;
    if (list == HP_PARTNER_START)
        add_signal(thread, HP_OPERATION_RECEIVE, object, POSTED_FOR_START, peer);
    if (list == HP_PARTNER_POST) {
        add_signal(thread, HP_OPERATION_SEND, object, POSTED_FOR_START, peer);
        add_signal(thread, HP_OPERATION_SEND, object, POSTED_FOR_COMPLETE, peer);
    }
}

static void take_partner(struct thread *thread, const struct event_type *type)
{
    thread->extent->communicates = true;
    if (type->tag == HP_PARTNER_COMPLETE) {
        add_signals(thread, HP_OPERATION_SEND, type->object, EPOCH_COMPLETED, HP_PARTNER_START);
        add_signals(thread, HP_OPERATION_RECEIVE, type->object, POSTED_FOR_COMPLETE,
                    HP_PARTNER_START);
    } else if (type->tag == HP_PARTNER_WAIT) {
        add_signals(thread, HP_OPERATION_RECEIVE, type->object, EPOCH_COMPLETED, HP_PARTNER_POST);
    } else if (type->tag >= 0 && type->tag < PARTNER_LISTS) {
        add_partner(thread, type->object, (enum hp_partner)type->tag, type->peer);
    }
}

static void start_collective(struct thread *thread, const struct event_type *type)
{
    struct rank *rank = thread->rank;
    struct object_use *use = use_of(rank, type->object);
    bool on_file = type->op == HP_OP_FILE;
    uint64_t *known = find_series(rank, type), ordinal = 0;
    if (known && !hp_series_next_ordinal(known, &ordinal)) {
        use->collectives++;
        rank->unmeasured += is_recorded(thread);
        return;
    }
    struct hp_operation *collective =
        start_operation(thread, on_file ? HP_OPERATION_FILE_COLLECTIVE : HP_OPERATION_COLLECTIVE,
                        type->object, type->peer, 0);
    collective->is_blocking_collective = !type->request;
    collective->mode = type->bytes > HP_MAX_EAGER_LIMIT ? HP_SYNCHRONOUS_SEND : HP_STANDARD_SEND;
    if (on_file) {
        collective->ordinal = use->file_collectives++;
        collective->pattern = HP_WAIT_AT_FILE;
        return;
    }
    collective->earlier_collectives = use->collectives++;
    if (!known)
        ordinal = hp_key_of(type->series, 0) + (*hp_map_at(&use->series_counts, type->series))++;
    collective->ordinal = ordinal;
    if ((uint32_t)type->tag >= HP_COUNT_OF(collective_patterns)) {
        collective->pattern = HP_NO_PATTERN;
        rank->unmeasured += is_recorded(thread);
        return;
    }
    collective->pattern = collective_patterns[type->tag];
    thread->extent->communicates |= type->tag != HP_COLLECTIVE_MANAGE;
    if (type->tag == HP_COLLECTIVE_NEIGHBOUR) {
        rank->unmeasured += !use->has_neighbours && is_recorded(thread);
        add_signals(thread, HP_OPERATION_SEND, type->object, NEIGHBOUR_ENTERED, HP_PARTNER_TARGET);
        add_signals(thread, HP_OPERATION_RECEIVE, type->object, NEIGHBOUR_ENTERED,
                    HP_PARTNER_SOURCE);
    }
}

static const struct request *find_request(const struct rank *rank, uint32_t number)
{
    if (number < SMALL_REQUESTS)
        return &rank->requests.items[number];
    const uint64_t *place = hp_map_find(&rank->large_requests, number);
    return place ? &rank->requests.items[*place] : NULL;
}

/* Makes this call the one that sends the signal, unless a later one follows. */
static void take_ready_partitions(struct thread *thread, const struct event_type *type)
{
    const struct request *request = find_request(thread->rank, type->request);
    if (!request || request->op != HP_OP_SEND || request->entries.count != 2)
        return;
    struct hp_operation *signal = find_entry(thread->rank, request->entries.first + 1);
    if (signal)
        signal->start = thread->call;
    thread->extent->communicates = true;
}

/* Returns the entries of the queue that the operation has taken. */
HOT struct hp_row_range enter_operation(struct thread *thread, const struct event_type *type)
{
    uint64_t tail = thread->rank->tail;
    if (!type->starts_on_entry || type->object == HP_NONE)
        return (struct hp_row_range){0};
    if (type->op == HP_OP_SEND)
        start_send(thread, type);
    else if (type->op == HP_OP_PARTNER)
        take_partner(thread, type);
    else if (type->op == HP_OP_READY)
        take_ready_partitions(thread, type);
    else
        start_collective(thread, type);
    return (struct hp_row_range){.first = tail, .count = thread->rank->tail - tail};
}

/* ---- Requests ------------------------------------------------------------------------------- */

/* Frees the number. Returns its request, valid until the next one starts; NULL if there is none. */
HOT struct request *take_request(struct rank *rank, uint32_t number)
{
    uint32_t place = number;
    if (number >= SMALL_REQUESTS) {
        const uint64_t *known = hp_map_find(&rank->large_requests, number);
        if (!known)
            return NULL;
        place = (uint32_t)*known;
        *HP_PUSH(rank->free_places) = place;
        hp_map_remove(&rank->large_requests, number);
    }
    struct request *request = &rank->requests.items[place];
    if (request->op == HP_OP_NONE)
        return NULL;
    request->op = HP_OP_NONE;
    return request;
}

/* For any outcome but HP_OUTCOME_COMPLETED. */
HOT void end_request(struct rank *rank, uint32_t number, enum hp_operation_outcome outcome)
{
    const struct request *request = take_request(rank, number);
    if (request)
        end_entries(rank, request->entries, outcome, NULL);
}

static uint32_t place_large_request(struct rank *rank, uint32_t number)
{
    uint32_t place = (uint32_t)rank->requests.count;
    if (rank->free_places.count)
        place = rank->free_places.items[--rank->free_places.count];
    else
        (void)HP_PUSH(rank->requests);
    *hp_map_at(&rank->large_requests, number) = place;
    return place;
}

/* A number that is still in use was freed without a record of that. */
HOT void start_request(struct thread *thread, const struct event_type *type,
                       struct hp_row_range entries)
{
    struct rank *rank = thread->rank;
    uint32_t number = type->request;
    end_request(rank, number, HP_OUTCOME_FREED);
    uint32_t place = number < SMALL_REQUESTS ? number : place_large_request(rank, number);
    rank->requests.items[place] =
        (struct request){.entries = entries,
                         .begin = thread->call.begin,
                         .path = is_recorded(thread) ? type->path : HP_NONE,
                         .thread = thread->number,
                         .object = type->object,
                         .peer = type->peer,
                         .tag = type->tag,
                         .traffic = type->traffic,
                         .op = type->op};
}

/* ---- Returning from a call ------------------------------------------------------------------ */

HOT struct hp_row_range post_receive(struct thread *thread, const struct event_type *type)
{
    if (type->object == HP_NONE)
        return (struct hp_row_range){0};
    struct hp_operation *receive =
        start_operation(thread, HP_OPERATION_RECEIVE, type->object, type->peer, type->tag);
    receive->channel_kind = type->channel_kind;
    receive->sent_to_peer = thread->rank->traffic.items[type->traffic].sent;
    if (thread->role == HP_ROLE_MATCHED_PROBE)
        receive->found_call_number = thread->number_at_return;
    thread->extent->communicates = true;
    uint64_t first = thread->rank->tail - 1;
    if (type->channel_kind == HP_CHANNEL_PARTITIONED)
        make_partitioned(thread, type);
    return (struct hp_row_range){.first = first, .count = thread->rank->tail - first};
}

static uint64_t probe_key(const struct event_type *type)
{
    return hp_hash_mix(hp_hash_mix(0, type->object),
                       hp_key_of((uint32_t)type->peer, (uint32_t)type->tag));
}

/* Probes with one envelope find the same message until it is received, so the first one waited. */
static void take_probe(struct thread *thread, const struct event_type *type)
{
    uint64_t *number = hp_map_at(&thread->rank->probes, probe_key(type));
    if (!*number)
        *number = thread->number_at_return;
}

/* A receive that was posted before the probe has taken an earlier message. */
static void link_to_probe(struct rank *rank, const struct event_type *type,
                          struct hp_operation *receive)
{
    const uint64_t *number = hp_map_find(&rank->probes, probe_key(type));
    if (!number || receive->start_call_number < *number)
        return;
    receive->found_call_number = *number;
    hp_map_remove(&rank->probes, probe_key(type));
}

/* One call may end a send first, and then a receive from the same peer. */
HOT void count_received(struct thread *thread, const struct event_type *type)
{
    struct rank *rank = thread->rank;
    struct traffic *traffic = &rank->traffic.items[type->traffic];
    traffic->received += type->channel_kind == HP_CHANNEL_ORDINARY;
    if (traffic->last_ended_send <= rank->head)
        return;
    struct hp_operation *send = queued(rank, traffic->last_ended_send);
    if (send->finish_call_number == thread->number_at_return)
        send->received_from_peer = traffic->received;
}

/* `step` is as in struct hp_lock_event. */
static void add_lock_event(struct thread *thread, uint32_t window, int32_t target, uint32_t step)
{
    if (window != HP_NONE)
        hp_lock_writer_leave(&thread->rank->locks,
                             (struct hp_lock_event){.call = thread->call,
                                                    .call_number = thread->number_at_return,
                                                    .window = window,
                                                    .target = target,
                                                    .step = step});
}

static void follow_locks(struct thread *thread, const struct event_type *type)
{
    if (type->op == HP_OP_LOCK && (uint32_t)type->tag < HP_LOCK_STEPS) {
        thread->extent->communicates = true;
        add_lock_event(thread, type->object, type->peer, (uint32_t)type->tag);
    } else if (type->op == HP_OP_ONE_SIDED) {
        add_lock_event(thread, type->object, type->peer, HP_LOCK_TRANSFER);
    } else if (type->op == HP_OP_DONE) {
        const struct request *request = find_request(thread->rank, type->request);
        if (request && request->op == HP_OP_ONE_SIDED)
            add_lock_event(thread, request->object, request->peer, HP_LOCK_TRANSFER);
    }
}

HOT void complete_request(struct thread *thread, uint32_t number)
{
    struct rank *rank = thread->rank;
    const struct request *request = take_request(rank, number);
    if (!request)
        return;
    uint64_t entry = request->entries.first;
    if (!request->traffic || request->entries.count != 1 || entry < rank->head ||
        queued(rank, entry)->kind != HP_OPERATION_SEND) {
        end_entries(rank, request->entries, HP_OUTCOME_COMPLETED, thread);
        return;
    }
    struct traffic *traffic = &rank->traffic.items[request->traffic];
    struct hp_operation *send = queued(rank, entry);
    end_operation(rank, entry, send, HP_OUTCOME_COMPLETED, thread);
    send->received_from_peer = traffic->received;
    traffic->last_ended_send = entry;
}

HOT void complete_receive(struct thread *thread, const struct event_type *type)
{
    struct rank *rank = thread->rank;
    const struct request *request = take_request(rank, type->request);
    struct hp_row_range entries = request ? request->entries : (struct hp_row_range){0};
    struct hp_operation *receive = entries.count ? find_entry(rank, entries.first) : NULL;
    if (!receive || receive->kind != HP_OPERATION_RECEIVE) {
        end_entries(rank, entries, HP_OUTCOME_FREED, NULL);
        entries = post_receive(thread, type);
        if (!entries.count)
            return;
        receive = find_entry(rank, entries.first);
    }
    if (type->peer == HP_PEER_ANY || type->tag == HP_TAG_ANY) {
        end_entries(rank, entries, HP_OUTCOME_FREED, NULL);
        return;
    }
    receive->peer = type->peer;
    receive->tag = type->tag;
    if (rank->probes.count)
        link_to_probe(rank, type, receive);
    receive->place = thread->operations_returned;
    end_operation(rank, entries.first, receive, HP_OUTCOME_COMPLETED, thread);
    count_received(thread, type);
    if (entries.count > 1)
        end_entries(rank, entries, HP_OUTCOME_COMPLETED, thread);
}

/* `started` is what enter_operation returned. */
HOT void leave_operation(struct thread *thread, const struct event_type *type,
                         struct hp_row_range started)
{
    struct rank *rank = thread->rank;
    enum hp_op op = type->op;
    if (rank->follows_locks)
        follow_locks(thread, type);
    if (op == HP_OP_RECV)
        complete_receive(thread, type);
    else if (op == HP_OP_DONE)
        complete_request(thread, type->request);
    else if (op == HP_OP_RECV_POST && type->request)
        start_request(thread, type, post_receive(thread, type));
    else if (op == HP_OP_READY)
        return;
    else if (type->starts_on_entry && !type->request)
        end_entries(rank, started, HP_OUTCOME_COMPLETED, thread);
    else if (type->request && (type->starts_on_entry || op == HP_OP_ONE_SIDED || op == HP_OP_FILE))
        start_request(thread, type, started);
    else if (op == HP_OP_CANCELLED)
        end_request(rank, type->request, HP_OUTCOME_CANCELLED);
    else if (op == HP_OP_ABANDONED)
        end_request(rank, type->request, HP_OUTCOME_FREED);
    else if (op == HP_OP_PROBE && is_recorded(thread))
        take_probe(thread, type);
    else if (op == HP_OP_SERIES)
        *hp_map_at(&rank->series, type->request) = hp_key_of((uint32_t)type->tag, 0);
}

/* ---- Polling steps -------------------------------------------------------------------------- */

static void write_step(struct thread *thread)
{
    struct rank *rank = thread->rank;
    if (!thread->step.number)
        return;
    uint64_t bucket =
        hp_bucket(rank->trace->index, (uint32_t)(thread->step.number >> HP_CALL_PAGE_BITS));
    *(struct hp_polling_step *)hp_shuffle_put(&rank->polling_steps, bucket, sizeof thread->step) =
        thread->step;
    thread->step.number = 0;
}

static void begin_step(struct thread *thread, enum hp_call_class class, uint64_t begin,
                       uint64_t end)
{
    write_step(thread);
    bool sleeps = class == HP_CLASS_POLLING_SLEEP;
    if (class == HP_CLASS_POLL) {
        thread->poll_begin = begin;
        thread->poll_node = thread->call.node;
    }
    thread->step = (struct hp_polling_step){.number = ++thread->rank->call_number,
                                            .begin = begin,
                                            .end = end,
                                            .polls = thread->classified.polls,
                                            .poll_begin = thread->poll_begin,
                                            .node = sleeps ? thread->poll_node : thread->call.node,
                                            .thread = thread->call.thread,
                                            .class = class};
}

/* Gives the current call its `number_at_return`, which is that of its step if it has one. */
static void add_steps(struct thread *thread, bool may_find_message)
{
    const struct hp_classified_call *call = &thread->classified;
    uint64_t begin = call->gap == HP_GAP_JOINS_CALL ? call->gap_begin : thread->call.begin;
    if (call->gap == HP_GAP_IS_POLLING_SLEEP) {
        if (thread->step.number && thread->step.class == HP_CLASS_POLLING_SLEEP)
            thread->step.end = begin;
        else
            begin_step(thread, HP_CLASS_POLLING_SLEEP, call->gap_begin, begin);
    }
    if (call->is_amid_work && !may_find_message) {
        write_step(thread);
        thread->poll_begin = begin;
        thread->poll_node = call->node;
    } else if (call->continues_poll && thread->step.number) {
        thread->step.end = hp_end_of_call(thread->call);
        thread->step.polls = call->polls;
    } else if (call->class != HP_CLASS_CALL || thread->follows_polls || may_find_message) {
        begin_step(thread, call->class, begin, hp_end_of_call(thread->call));
    } else {
        write_step(thread);
    }
    thread->number_at_return =
        thread->step.number ? thread->step.number : ++thread->rank->call_number;
}

/* ---- A thread's events ---------------------------------------------------------------------- */

static void note_init_or_finalize(struct thread *thread)
{
    struct hp_thread_extent_row *extent = thread->extent;
    if (thread->role == HP_ROLE_INIT && !extent->init_end) {
        extent->init_begin = thread->call.begin;
        extent->init_end = hp_end_of_call(thread->call);
    } else if (thread->role == HP_ROLE_FINALIZE && !thread->has_finalized) {
        thread->has_finalized = true;
        extent->end = thread->call.begin;
    }
}

/* A call that the classifier has to look at, or an operation made while recording was off. */
static void enter_special_call(struct thread *thread, size_t event, const struct event_type *type)
{
    struct hp_operation_call *call = &thread->call;
    if (type->kind == HP_EVENT_PAUSED) {
        thread->is_plain = true;
        thread->extent->was_paused = true;
        hp_classify_unrecorded(&thread->classifier, call->begin);
        thread->extent->ends_paused = !thread->has_finalized;
        return;
    }
    thread->classified = hp_classify_call(&thread->classifier, thread->batch, event, thread->role);
    thread->follows_polls =
        type->op != HP_OP_NONE && (thread->classified.polls.any_site != HP_NEVER ||
                                   thread->classified.polls.same_site != HP_NEVER);
    if (thread->classified.gap == HP_GAP_JOINS_CALL && hp_role_is_communication(thread->role))
        call->excluded += call->begin - thread->classified.gap_begin;
    note_init_or_finalize(thread);
}

HOT void enter_call(struct thread *thread, size_t event, const struct event_type *type,
                    uint64_t begin, uint64_t end)
{
    thread->call.begin = begin;
    thread->call.length = end - begin;
    thread->call.excluded = thread->classifier.state.excluded;
    thread->call.node = type->node;
    thread->role = type->role;
    thread->number_at_entry = ++thread->rank->call_number;
    thread->operations_entered = thread->operations_returned = 0;
    thread->follows_polls = false;
    thread->extent->ends_paused = false;
    thread->is_plain = type->may_be_plain && hp_call_is_plain(&thread->classifier, HP_OP_NONE);
    if (thread->is_plain)
        hp_classify_plain_call(&thread->classifier, thread->role, begin, end);
    else
        enter_special_call(thread, event, type);
    if (thread->rank->follows_locks)
        hp_lock_writer_enter(&thread->rank->locks, thread->call,
                             hp_batch_signature(thread->batch, event), type->object);
}

HOT void leave_call(struct thread *thread, const struct event_type *type)
{
    if (thread->is_plain) {
        thread->number_at_return = ++thread->rank->call_number;
        return;
    }
    bool is_status = thread->role == HP_ROLE_REQUEST_STATUS && type->op == HP_OP_NONE;
    add_steps(thread,
              is_status || type->op == HP_OP_PROBE || thread->role == HP_ROLE_MATCHED_PROBE);
    if (is_status)
        thread->status_number = thread->number_at_return;
}

static void take_instant(struct thread *thread, size_t event)
{
    if (hp_batch_resolved(thread->batch, event)->kind != HP_EVENT_RESUME) {
        hp_classify_instant(&thread->classifier, thread->batch, event);
        return;
    }
    hp_classify_unrecorded(&thread->classifier, thread->batch->begins[event]);
    thread->rank->locks.in_mpi_until = 0;
    thread->extent->ends_paused = !thread->has_finalized;
}

static inline const struct event_type *type_of(const struct thread *thread, size_t event)
{
    return &thread->types.items[thread->batch->events[event].signature];
}

/* For a call that another thread's events may interrupt: starts its operations, from `event` on,
 * before any of them returns. */
static void enter_whole_call(struct thread *thread, size_t event)
{
    thread->started.count = 0;
    do {
        const struct event_type *type = type_of(thread, event++);
        *HP_PUSH(thread->started) = enter_operation(thread, type);
        thread->operations_entered += type->is_counted;
    } while (event < thread->batch->count && type_of(thread, event)->kind == HP_EVENT_MORE);
}

static void leave_whole_call(struct thread *thread, size_t first)
{
    if (type_of(thread, first)->kind != HP_EVENT_MORE)
        leave_call(thread, type_of(thread, first));
    for (size_t i = 0; i < thread->started.count; i++) {
        const struct event_type *type = type_of(thread, first + i);
        leave_operation(thread, type, thread->started.items[i]);
        thread->operations_returned += type->is_counted;
    }
    /* One call number is skipped for each operation, so that a page of call numbers holds a bounded
     * number of dependencies. */
    thread->rank->call_number += thread->started.count;
}

/* Goes through the thread's batch up to and including `limit`. Returns the time of what it does
 * next, or HP_NEVER at the end of the batch. */
static uint64_t advance(struct thread *thread, uint64_t limit)
{
    const struct hp_event_row *events = thread->batch->events;
    const uint64_t *begins = thread->batch->begins, *ends = thread->batch->ends;
    const struct event_type *types = thread->types.items;
    size_t event = thread->next_event, count = thread->batch->count;
    if (thread->is_inside) {
        if (ends[event] > limit)
            return ends[event];
        leave_whole_call(thread, event);
        event += thread->started.count;
        thread->is_inside = false;
    }
    for (; event < count && begins[event] <= limit; event++) {
        const struct event_type *type = &types[events[event].signature];
        bool is_call = type->kind == HP_EVENT_CALL || type->kind == HP_EVENT_PAUSED;
        if (is_call) {
            enter_call(thread, event, type, begins[event], ends[event]);
        } else if (type->kind != HP_EVENT_MORE) {
            take_instant(thread, event);
            continue;
        }
        if (ends[event] > limit) {
            enter_whole_call(thread, event);
            thread->is_inside = true;
            thread->next_event = event;
            return ends[event];
        }
        /* Nothing comes between this call's entry and its return, so each operation does both. */
        struct hp_row_range started = enter_operation(thread, type);
        if (is_call)
            leave_call(thread, type);
        leave_operation(thread, type, started);
        thread->operations_returned = thread->operations_entered += type->is_counted;
        thread->rank->call_number++; /* as in leave_whole_call() */
    }
    thread->next_event = event;
    return event < count ? begins[event] : HP_NEVER;
}

static void reach(void *rank_state, uint64_t ticks)
{
    struct rank *rank = rank_state;
    uint64_t last_valid = rank->result->coverage.last_valid;
    while (rank->due.count && (uint64_t)rank->due.items[0].key <= ticks) {
        struct hp_min_heap_entry first = rank->due.items[0];
        uint64_t next_thread_ticks = (uint64_t)hp_min_heap_second_key(&rank->due);
        uint64_t limit = HP_MIN(HP_MIN(ticks, last_valid), next_thread_ticks);
        uint64_t next = advance(rank->threads[first.item], limit);
        if (next > last_valid)
            hp_min_heap_pop(&rank->due);
        else
            hp_min_heap_replace_first(&rank->due, (int64_t)next, first.item);
    }
}

static uint32_t find_traffic(struct rank *rank, const struct hp_signature *signature)
{
    enum hp_op op = signature->op;
    if ((op != HP_OP_SEND && op != HP_OP_RECV_POST && op != HP_OP_RECV) || signature->peer < 0)
        return 0;
    uint64_t *place = hp_map_at(&rank->traffic_index, (uint64_t)signature->peer);
    if (!*place) {
        *place = rank->traffic.count;
        (void)HP_PUSH(rank->traffic);
    }
    return (uint32_t)*place;
}

static struct event_type type_of_signature(struct rank *rank, const struct hp_signature *signature,
                                           const struct hp_resolved_signature *resolved)
{
    enum hp_op op = signature->op;
    bool is_call = signature->kind == HP_EVENT_CALL;
    bool is_matchable = op == HP_OP_SEND && signature->tag != HP_TAG_ANY;
    enum hp_role role = is_call ? rank->analysis->roles[resolved->node] : HP_ROLE_OTHER;
    return (struct event_type){
        .bytes = signature->sent,
        .node = is_call ? resolved->node : HP_NONE,
        .path = signature->path,
        .object = resolved->object,
        .request = signature->request,
        .peer = signature->peer,
        .tag = signature->tag,
        .receiver = is_matchable ? hp_run_find_rank(rank->trace->run, signature->peer) : HP_NONE,
        .traffic = find_traffic(rank, signature),
        .kind = signature->kind,
        .op = op,
        .role = role,
        .channel_kind =
            signature->flags & HP_FLAG_PARTITIONED ? HP_CHANNEL_PARTITIONED : HP_CHANNEL_ORDINARY,
        .mode = signature->flags & HP_FLAG_SYNCHRONOUS ? HP_SYNCHRONOUS_SEND
                : signature->flags & HP_FLAG_BUFFERED  ? HP_BUFFERED_SEND
                                                       : HP_STANDARD_SEND,
        .series = signature->flags >> HP_SERIES_SHIFT & HP_LAST_SERIES,
        .starts_on_entry = op == HP_OP_SEND || op == HP_OP_COLLECTIVE || op == HP_OP_PARTNER ||
                           op == HP_OP_READY ||
                           (op == HP_OP_FILE && signature->flags & HP_FLAG_COLLECTIVE),
        .is_counted = hp_op_is_listed(op),
        .may_be_plain =
            is_call && op != HP_OP_POLL && op != HP_OP_PROBE && role < HP_ROLE_MATCHED_PROBE};
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct thread *thread = thread_state;
    struct rank *rank = thread->rank;
    struct hp_coverage_row *coverage = &rank->result->coverage;
    size_t block = batch->number - rank->trace->row->blocks.first;
    rank->result->classifier_states.items[block] = thread->classifier.state;
    rank->result->poll_evidence.items[block] = thread->classifier.evidence;
    thread->extent->has_events = true;
    if (batch->damaged) {
        coverage->last_valid = HP_MIN(coverage->last_valid, thread->classifier.last_event);
        coverage->lost_events = true;
    }
    if (batch->damaged || thread->is_inside || batch->begins[0] > coverage->last_valid)
        return;
    HP_RESIZE(thread->types, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++) {
        thread->types.items[i] =
            type_of_signature(rank, &batch->signatures[i], &batch->resolved[i]);
        thread->extent->has_operations |= batch->resolved[i].op != HP_OP_NONE;
    }
    thread->batch = batch;
    thread->next_event = 0;
    hp_min_heap_push(&rank->due, (int64_t)batch->begins[0], thread->number);
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *trace)
{
    struct rank *rank = rank_state;
    if (!trace->counts || !trace->block_count)
        return NULL;
    struct thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread){.rank = rank,
                              .number = trace->number,
                              .extent = &rank->result->thread_extents.items[trace->number],
                              .call = {.node = HP_NONE, .thread = trace->index}};
    thread->extent->begin = trace->begin;
    hp_call_classifier_init(&thread->classifier, rank->trace, trace->begin, NULL);
    rank->threads[trace->number] = thread;
    return thread;
}

static void end_thread(void *thread_state)
{
    struct thread *thread = thread_state;
    write_step(thread);
    if (!thread->has_finalized)
        thread->extent->end = thread->classifier.last_event;
    thread->rank->threads[thread->number] = NULL;
    free(thread->started.items);
    free(thread->types.items);
    free(thread);
}

/* ---- Ranks ---------------------------------------------------------------------------------- */

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct analysis *analysis = state;
    struct rank_result *result = &analysis->ranks[trace->index];
    result->coverage = hp_find_coverage(trace);
    HP_RESIZE(result->thread_extents, trace->row->threads.count);
    HP_RESIZE(result->classifier_states, trace->row->blocks.count);
    HP_RESIZE(result->poll_evidence, trace->row->blocks.count);
    struct rank *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank){.analysis = analysis,
                          .trace = trace,
                          .result = result,
                          .records.shuffle = &analysis->operations->records,
                          .polling_steps.shuffle = &analysis->operations->polling_steps,
                          .follows_locks = analysis->follows_locks,
                          .threads = hp_alloc(trace->row->threads.count, sizeof(struct thread *))};
    hp_lock_writer_init(&rank->locks, &analysis->operations->lock_events, trace);
    HP_RESIZE(rank->requests, SMALL_REQUESTS);
    /* A wildcard receive gets no upper bound on what was sent to its peer. */
    HP_PUSH(rank->traffic)->sent = INT64_MAX;
    return rank;
}

static int by_begin(const void *left, const void *right)
{
    const struct hp_unfinished_row *a = left, *b = right;
    if (a->begin != b->begin)
        return HP_COMPARE(a->begin, b->begin);
    return a->peer != b->peer ? HP_COMPARE(a->peer, b->peer) : HP_COMPARE(a->tag, b->tag);
}

/* A request is known to be pending only if the events show all that the rank did. */
static void list_pending(struct rank *rank)
{
    const struct hp_rank_row *row = rank->trace->row;
    struct rank_result *result = rank->result;
    if (result->coverage.lost_events || row->damaged || row->profile_since)
        return;
    for (size_t i = 0; i < rank->requests.count; i++) {
        const struct request *request = &rank->requests.items[i];
        if (request->op == HP_OP_NONE || request->path == HP_NONE)
            continue;
        bool is_collective = request->op == HP_OP_COLLECTIVE && request->entries.count;
        *HP_PUSH(result->pending) = (struct hp_unfinished_row){
            .begin = request->begin,
            .ordinal =
                is_collective ? find_entry(rank, request->entries.first)->earlier_collectives : 0,
            .thread = request->thread,
            .path = request->path,
            .object = request->object,
            .peer = request->peer,
            .tag = request->tag,
            .op = request->op};
    }
    hp_sort(result->pending.items, result->pending.count, sizeof *result->pending.items, by_begin);
}

static int ascending(const void *left, const void *right)
{
    return HP_COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void end_open_entries(struct rank *rank)
{
    HP_ARRAY(uint64_t) deferred = {0};
    for (size_t i = 0; i < rank->deferred.capacity; i++)
        if (rank->deferred.slots[i].used)
            *HP_PUSH(deferred) = rank->deferred.slots[i].key;
    hp_sort(deferred.items, deferred.count, sizeof *deferred.items, ascending);
    for (size_t i = 0; i < deferred.count; i++)
        end_entry(rank, deferred.items[i], HP_OUTCOME_UNFINISHED, NULL);
    free(deferred.items);
    struct hp_row_range queue = {.first = rank->head, .count = rank->tail - rank->head};
    end_entries(rank, queue, HP_OUTCOME_UNFINISHED, NULL);
    write_ended_entries(rank);
}

static void end_rank(void *rank_state)
{
    struct rank *rank = rank_state;
    list_pending(rank);
    end_open_entries(rank);
    hp_shuffle_writer_close(&rank->records);
    hp_shuffle_writer_close(&rank->polling_steps);
    hp_shuffle_writer_close(&rank->locks.events);
    rank->analysis->operations->unmeasured += rank->unmeasured;
    for (size_t i = 0; i < rank->uses.count; i++) {
        hp_map_deinit(&rank->uses.items[i].series_counts);
        for (size_t list = 0; list < PARTNER_LISTS; list++)
            free(rank->uses.items[i].partners[list].items);
    }
    free(rank->uses.items);
    free(rank->threads);
    free(rank->due.items);
    free(rank->queue);
    free(rank->requests.items);
    free(rank->free_places.items);
    hp_map_deinit(&rank->deferred);
    hp_map_deinit(&rank->large_requests);
    free(rank->traffic.items);
    hp_map_deinit(&rank->traffic_index);
    hp_map_deinit(&rank->series);
    hp_map_deinit(&rank->use_index);
    hp_map_deinit(&rank->probes);
    free(rank);
}

static void store_results(struct hp_run *run, const struct rank_result *results)
{
    run->coverage.count = run->pending.count = 0;
    HP_RESIZE(run->thread_extents, run->threads.count);
    HP_RESIZE(run->classifier_states, run->blocks.count);
    HP_RESIZE(run->poll_evidence, run->blocks.count);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *row = &run->ranks.items[i];
        const struct rank_result *result = &results[i];
        *HP_PUSH(run->coverage) = result->coverage;
        row->pending = HP_APPEND(run->pending, result->pending.items, result->pending.count);
        for (size_t j = 0; j < result->thread_extents.count; j++)
            run->thread_extents.items[row->threads.first + j] = result->thread_extents.items[j];
        for (size_t j = 0; j < result->classifier_states.count; j++) {
            run->poll_evidence.items[row->blocks.first + j] = result->poll_evidence.items[j];
            run->classifier_states.items[row->blocks.first + j] =
                result->classifier_states.items[j];
        }
    }
}

static int publish(void *state, struct hp_error *err)
{
    static const struct hp_part parts[] = {HP_PART(struct rank_result, coverage),
                                           HP_ARRAY_PART(struct rank_result, thread_extents),
                                           HP_ARRAY_PART(struct rank_result, classifier_states),
                                           HP_ARRAY_PART(struct rank_result, poll_evidence),
                                           HP_ARRAY_PART(struct rank_result, pending),
                                           {0}};
    struct analysis *analysis = state;
    struct hp_operations *operations = analysis->operations;
    size_t ranks = analysis->run->ranks.count;
    hp_gather_items(analysis->ranks, ranks, sizeof *analysis->ranks, parts);
    if (hp_is_root())
        store_results(analysis->run, analysis->ranks);
    hp_free_items(analysis->ranks, ranks, sizeof *analysis->ranks, parts);
    free(analysis->roles);
    free(analysis);

    hp_shuffle_finish(&operations->records, HP_MOVE_TO_OWNER);
    hp_shuffle_finish(&operations->polling_steps, HP_KEEP_LOCAL);
    hp_shuffle_finish(&operations->lock_events, HP_MOVE_TO_OWNER);
    return hp_spill_space_check(operations->records.space, err);
}

static const struct hp_analysis operations_analysis = {
    .name = "operations",
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .reach = reach,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};

struct hp_active_analysis hp_operations_begin(struct hp_operations *operations,
                                              struct hp_scan *scan)
{
    operations->unmeasured = 0;
    hp_shuffle_init(&operations->records, &scan->spill_space, sizeof(struct hp_operation),
                    scan->run->ranks.count);
    hp_shuffle_init(&operations->polling_steps, &scan->spill_space, sizeof(struct hp_polling_step),
                    scan->run->ranks.count);
    hp_shuffle_init(&operations->lock_events, &scan->spill_space, sizeof(struct hp_lock_event),
                    scan->run->ranks.count);
    struct analysis *analysis = hp_alloc(1, sizeof *analysis);
    *analysis =
        (struct analysis){.run = scan->run,
                          .operations = operations,
                          .roles = hp_roles_of_nodes(scan->run),
                          .follows_locks = hp_run_locks_windows(scan->run),
                          .ranks = hp_alloc(scan->run->ranks.count, sizeof *analysis->ranks)};
    return (struct hp_active_analysis){.analysis = &operations_analysis, .state = analysis};
}

void hp_operations_deinit(struct hp_operations *operations)
{
    hp_shuffle_deinit(&operations->records);
    hp_shuffle_deinit(&operations->polling_steps);
    hp_shuffle_deinit(&operations->lock_events);
}
