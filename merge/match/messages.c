/* The message matcher.
 *
 * A channel is a sender, a receiver, a communicator and a tag. MPI does not let messages overtake
 * each other on a channel, so its n-th send belongs to its n-th receive in the order of posting. No
 * global order of time is needed: a worker takes one receiver, reads its receives, and pulls sends
 * from each sender's bucket as they are needed. A send that it passes on the way waits in its
 * channel's queue, as an unexpected message does in MPI.
 *
 * Receives are matched in the order in which they ended. Before one is, so are those of its channel
 * that were surely posted before it: by its own thread, or in a call that had returned by then. MPI
 * gives no order to receives that two threads post at once, and this way the one that ends first
 * gets the earlier message, so none seems to arrive before it was sent.
 *
 *     rank 0 sends, all to rank 1    a (tag 7)   b (tag 9)   c (tag 7)
 *     rank 1 posts                   R1 (tag 7)  R2 (tag 7)  R3 (tag 9), and they end R3, R2, R1
 *
 *     R3 ends   pulls a, which goes to the queue of tag 7, and then b    R3 gets b
 *     R2 ends   R1 was posted before it, and takes a; then c is pulled   R2 gets c
 *     R1 ends                                                            R1 has a
 *
 * Memory is the receives that are open at one time, and the queued sends. */
#include "merge/match/join.h"

#include "merge/clocks/constraints.h"
#include "merge/parallel/pool.h"
#include "runtime/base/min_heap.h"

#include <fnmatch.h>
#include <stdlib.h>

struct job {
    const struct hp_join *join;
    uint8_t *send_modes;            /* by node: the enum hp_send_mode that its name tells */
    struct hp_shuffle *constraints; /* if this is set, nothing else is made */
    struct hp_table_builder *messages;
    struct hp_shuffle *dependencies;
    bool *is_sequential; /* by rank: one thread made all its operations, and all were recorded */
};

/* A rank that the receiver expects messages from, or gets any from. */
struct sender {
    uint32_t rank;            /* a row of the run's `ranks`; HP_NONE if it was not recorded */
    bool is_skipped;          /* it shares the receiver's host, and only constraints are wanted */
    bool both_are_sequential; /* it and the receiver */
    uint32_t pair;            /* a row of the run's `pairs`, or HP_NONE */
    struct hp_pair counts;    /* a copy, since neighbouring rows belong to other workers */
    struct hp_rank_clock clock;
    struct hp_shuffle_reader sends;
    struct hp_operation deferred_send; /* the latest send, if that was a deferred one */
    uint64_t eager_bytes;              /* a send of up to so many is taken to need no receiver */
    size_t queued;                     /* sends, over all its channels */
    size_t owed; /* sends not yet read, whose receives were freed or never ended */
};

/* A queued send, or a receive that has been read but whose turn has not come. */
struct held {
    struct hp_operation operation;
    uint32_t next;   /* in its channel's queue, or among the free ones; 0 ends a list */
    uint32_t sender; /* its place in `senders` */
    bool is_matched; /* a receive that has left the queue */
    uint32_t send;   /* what that was matched with, or 0 */
};

/* One worker's state, for the receiver that it is at. */
struct matcher {
    const struct job *job;
    const struct hp_run *run;
    struct hp_shuffle *records;
    uint32_t receiver;
    struct hp_rank_clock clock;
    /* The call that completed the latest receive. */
    uint64_t receiving_call_number;
    struct hp_call_entry receiving_call;
    int64_t receiving_end_ns;
    /* That call's late-sender dependency, or NULL. It may be changed only until the next record is
     * put into `dependencies`. */
    struct hp_dependency *late_sender;

    HP_ARRAY(struct sender) senders;
    struct hp_map sender_index; /* a rank of MPI_COMM_WORLD to 1 + its place */
    struct hp_map deferred;     /* the id of a deferred record, once read, to its place in `held` */

    HP_ARRAY(struct held) held; /* place 0 is not used */
    uint32_t first_free;
    /* From a channel to the first and last places of its queue. Empty ones are removed. */
    struct hp_map queued_sends, queued_receives;
    /* By channel, how many of its next sends belong to receives that were freed, or never ended. */
    struct hp_map owed_sends;
    struct hp_min_heap waiting;    /* places of receives, by the order in which they ended */
    struct hp_map freed_wildcards; /* their envelopes, and how many there were */

    int64_t unmeasured;
    struct hp_codec *codec;
    struct hp_row_writer messages;
    struct hp_shuffle_writer dependencies, constraints;
};

/* ---- What comes of a match ------------------------------------------------------------------ */

static inline bool is_recorded(const struct hp_operation_call *call)
{
    return call->node != HP_NONE;
}

static inline void add_constraint(struct matcher *matcher, struct sender *sender,
                                  const struct hp_operation *send,
                                  const struct hp_operation *receive)
{
    const struct hp_rank_row *ranks = matcher->run->ranks.items;
    uint32_t from = ranks[sender->rank].host;
    int64_t sent_ns = hp_clock_cursor_at(&sender->clock.cursor.to_host, (int64_t)send->start.begin);
    int64_t received_ns = hp_clock_cursor_at(&matcher->clock.cursor.to_host,
                                             (int64_t)hp_end_of_call(hp_finishing_call(receive)));
    struct hp_clock_constraint *constraint =
        hp_shuffle_put(&matcher->constraints, from, sizeof *constraint);
    *constraint = (struct hp_clock_constraint){.sent_ns = sent_ns,
                                               .transit_ns = received_ns - sent_ns,
                                               .from = from,
                                               .to = ranks[matcher->receiver].host};
}

/* The receives that one call completes come one after another. */
static inline void time_receiving_call(struct matcher *matcher, const struct hp_operation *receive)
{
    if (matcher->receiving_call_number == receive->finish_call_number)
        return;
    struct hp_operation_call call = hp_finishing_call(receive);
    matcher->receiving_call_number = receive->finish_call_number;
    matcher->late_sender = NULL;
    matcher->receiving_call = hp_entry_in_run_time(&matcher->clock, call);
    int64_t end_ns = hp_time_at(&matcher->clock.cursor, hp_end_of_call(call));
    matcher->receiving_end_ns = HP_MAX(end_ns, matcher->receiving_call.begin_ns);
}

/* Of one call's late senders only the last matters, as wait_states.c would find. */
static inline void keep_last_sender(struct matcher *matcher, struct hp_call_entry sent)
{
    struct hp_dependency *kept = matcher->late_sender;
    int64_t transit_ns = kept->end_ns - sent.begin_ns;
    bool is_later = transit_ns < kept->transit_ns;
    if (HP_MAX(transit_ns, 0) == HP_MAX(kept->transit_ns, 0) && sent.thread != kept->partner)
        is_later = sent.thread < kept->partner;
    if (!is_later)
        return;
    kept->transit_ns = transit_ns;
    kept->value_ns = sent.kept_ns - matcher->receiving_call.kept_ns;
    kept->partner = sent.thread;
}

/* Adds the row of `messages`. The receiving call must have been timed. */
static inline void store_message(struct matcher *matcher, struct sender *sender,
                                 const struct hp_operation *send, struct hp_call_entry sent,
                                 int64_t send_end_ns, const struct hp_operation *receive)
{
    struct hp_call_entry finish = matcher->receiving_call;
    int64_t end_ns = matcher->receiving_end_ns;
    struct hp_message_row *row =
        hp_row_writer_add(&matcher->messages, finish.thread, HP_MIN(sent.begin_ns, finish.begin_ns),
                          HP_MAX(sent.begin_ns, end_ns), sizeof *row);
    *row = (struct hp_message_row){.sender = sent.thread,
                                   .object = send->object,
                                   .end_ns = end_ns,
                                   .receive_length_ns = end_ns - finish.begin_ns,
                                   .transit_ns = end_ns - sent.begin_ns,
                                   .send_length_ns = HP_MAX(send_end_ns - sent.begin_ns, 0),
                                   .lead_ns = sent.kept_ns - finish.kept_ns,
                                   .bytes = send->bytes,
                                   .send_node = send->start.node,
                                   .receive_node = receive->finish.node,
                                   .send_operation = send->place,
                                   .receive_operation = receive->place,
                                   .tag = send->tag,
                                   .unused = 0};
    sender->counts.reversed += end_ns < sent.begin_ns;
}

static inline bool is_recorded_message(const struct hp_operation *send)
{
    return !hp_operation_is_signal(send) && is_recorded(&send->start);
}

/* The receive waited for the send. Only what may be a wait becomes a dependency here: the replay
 * reads the others from the table of messages. */
static inline void add_late_sender(struct matcher *matcher, const struct hp_operation *send,
                                   struct hp_call_entry sent, const struct hp_operation *receive)
{
    struct hp_call_entry finish = matcher->receiving_call;
    int64_t end_ns = matcher->receiving_end_ns;
    bool is_message = is_recorded_message(send);
    bool is_unpolled = is_message && !hp_operation_was_polled(receive);
    if (is_unpolled && sent.begin_ns <= finish.begin_ns)
        return;
    if (is_unpolled && matcher->late_sender) {
        keep_last_sender(matcher, sent);
        return;
    }
    if (hp_pattern_is_optional(send->pattern) && sent.begin_ns > end_ns)
        return;
    struct hp_dependency *dependency = hp_add_dependency(
        &matcher->dependencies, matcher->receiver, receive, finish, end_ns, sent, send->pattern);
    if (is_message)
        dependency->kind = HP_NEEDS_MESSAGE;
    matcher->late_sender = is_unpolled ? dependency : NULL;
}

/* True if, by the end of the send, the sender had received a message that the receiver sent after
 * posting this receive. The wait for that message took longer, so the late receiver can be skipped.
 * Most halo exchanges are like this. */
static inline bool needs_later_message(const struct sender *sender, const struct hp_operation *send,
                                       const struct hp_operation *receive)
{
    return sender->both_are_sequential && send->received_from_peer > receive->sent_to_peer &&
           !hp_operation_was_polled(send);
}

/* The send waited for the receive to be posted, if it was still running by then. One that always
 * needs its receiver gets the dependency also where that came in time, since in a replay it may
 * not. A send that returns before the posting shows that its size needs none. */
static inline void add_late_receiver(struct matcher *matcher, struct sender *sender,
                                     const struct hp_operation *send, int64_t sent_ns,
                                     int64_t send_end_ns, const struct hp_operation *receive)
{
    if (!is_recorded(&send->finish) || needs_later_message(sender, send, receive))
        return;
    enum hp_send_mode mode = send->mode;
    if (mode == HP_STANDARD_SEND && is_recorded(&send->start))
        mode = matcher->job->send_modes[send->start.node];
    bool needs_receiver = is_recorded(&receive->start) &&
                          (mode == HP_SYNCHRONOUS_SEND || send->bytes > sender->eager_bytes);
    int64_t posted_ns = hp_time_at(&matcher->clock.cursor, receive->start.begin);
    if (mode == HP_BUFFERED_SEND || (posted_ns <= sent_ns && !needs_receiver))
        return;
    struct hp_operation_call call = hp_finishing_call(send);
    bool is_blocking = !send->finish.begin && !send->finish.length;
    int64_t end_ns =
        is_blocking ? send_end_ns : hp_time_at(&sender->clock.cursor, hp_end_of_call(call));
    if (posted_ns > end_ns) {
        sender->eager_bytes = HP_MAX(sender->eager_bytes, send->bytes);
        return;
    }
    struct hp_call_entry finish = hp_entry_in_run_time(&sender->clock, call);
    if (posted_ns <= finish.begin_ns && !hp_operation_was_polled(send) && !needs_receiver)
        return;
    hp_add_dependency(&matcher->dependencies, sender->rank, send, finish, end_ns,
                      hp_entry_in_run_time(&matcher->clock, receive->start), HP_LATE_RECEIVER);
    matcher->late_sender = NULL;
}

static void count_never_received(struct matcher *matcher, struct sender *sender,
                                 const struct hp_operation *send)
{
    if (!is_recorded(&send->start))
        return;
    matcher->unmeasured++;
    if (!hp_operation_is_signal(send))
        sender->counts.unmatched += hp_rank_is_whole(matcher->run, matcher->receiver);
}

static void count_never_sent(struct matcher *matcher, struct sender *sender,
                             const struct hp_operation *receive)
{
    if (receive->outcome != HP_OUTCOME_COMPLETED)
        return;
    matcher->unmeasured += is_recorded(&receive->start);
    if (sender->rank == HP_NONE || !is_recorded(&receive->finish) ||
        hp_operation_is_signal(receive))
        return;
    /* A call that never returned may well have sent it. */
    sender->counts.unmatched += hp_rank_is_whole(matcher->run, sender->rank) &&
                                !matcher->run->ranks.items[sender->rank].open_calls.count;
}

static uint64_t envelope_key(const struct hp_operation *operation, int32_t source, int32_t tag)
{
    return hp_hash_mix(hp_key_of(operation->object, (uint32_t)source),
                       hp_key_of(operation->series << 8 | operation->channel_kind, (uint32_t)tag));
}

/* A wildcard receive that was freed has taken some message, and nobody knows which. Returns how
 * many of those that were posted so far could have taken `send`, or NULL for none. */
static uint64_t *freed_wildcards_for(const struct matcher *matcher, const struct sender *sender,
                                     const struct hp_operation *send)
{
    int32_t source = matcher->run->ranks.items[sender->rank].rank;
    const uint64_t keys[] = {envelope_key(send, source, HP_TAG_ANY),
                             envelope_key(send, HP_PEER_ANY, send->tag),
                             envelope_key(send, HP_PEER_ANY, HP_TAG_ANY)};
    for (size_t i = 0; i < HP_COUNT_OF(keys); i++) {
        uint64_t *left = hp_map_find(&matcher->freed_wildcards, keys[i]);
        if (left && *left)
            return left;
    }
    return NULL;
}

/* `send` is NULL if there is none. A message with an end that was made while recording was off is
 * neither matched nor unmatched. */
static inline void take_match(struct matcher *matcher, struct sender *sender,
                              const struct hp_operation *send, const struct hp_operation *receive)
{
    if (!send) {
        count_never_sent(matcher, sender, receive);
        return;
    }
    if (receive->outcome == HP_OUTCOME_UNFINISHED) {
        count_never_received(matcher, sender, send);
        return;
    }
    bool is_freed = receive->outcome == HP_OUTCOME_FREED;
    bool counts_as_matched =
        is_recorded_message(send) && (is_freed || is_recorded(&receive->finish));
    sender->counts.matched += counts_as_matched;
    if (matcher->freed_wildcards.count && freed_wildcards_for(matcher, sender, send)) {
        matcher->unmeasured++; /* the receive may have taken a later message than this one */
        return;
    }
    /* A wait is not measured if exactly one end of its message is known. */
    matcher->unmeasured += is_recorded(&send->start) != (!is_freed && is_recorded(&receive->start));
    if (is_freed)
        return;
    if (matcher->job->constraints) {
        if (counts_as_matched)
            add_constraint(matcher, sender, send, receive);
        return;
    }
    struct hp_call_entry sent = hp_entry_in_run_time(&sender->clock, send->start);
    int64_t send_end_ns = hp_time_at(&sender->clock.cursor, hp_end_of_call(send->start));
    if (is_recorded(&receive->finish)) {
        time_receiving_call(matcher, receive);
        if (is_recorded_message(send))
            store_message(matcher, sender, send, sent, send_end_ns, receive);
        add_late_sender(matcher, send, sent, receive);
    }
    add_late_receiver(matcher, sender, send, sent.begin_ns, send_end_ns, receive);
}

/* ---- Channels ------------------------------------------------------------------------------- */

static uint64_t channel_key(const struct hp_operation *operation, uint32_t sender)
{
    return envelope_key(operation, (int32_t)sender, operation->tag);
}

/* For two operations of one sender. */
static inline bool share_channel(const struct hp_operation *a, const struct hp_operation *b)
{
    return a->tag == b->tag && a->object == b->object && a->channel_kind == b->channel_kind &&
           a->series == b->series;
}

/* `operation` must not lie in `held`, which may move. */
static uint32_t hold(struct matcher *matcher, const struct hp_operation *operation, uint32_t sender)
{
    uint32_t place = matcher->first_free;
    if (place) {
        matcher->first_free = matcher->held.items[place].next;
    } else {
        place = (uint32_t)matcher->held.count;
        (void)HP_PUSH(matcher->held);
    }
    matcher->held.items[place] = (struct held){.operation = *operation, .sender = sender};
    return place;
}

static void release(struct matcher *matcher, uint32_t place)
{
    if (!place)
        return;
    matcher->held.items[place].next = matcher->first_free;
    matcher->first_free = place;
}

static void enqueue(struct matcher *matcher, struct hp_map *queues, uint32_t place)
{
    const struct held *held = &matcher->held.items[place];
    uint64_t *queue = hp_map_at(queues, channel_key(&held->operation, held->sender));
    uint32_t first = (uint32_t)(*queue >> 32), last = (uint32_t)*queue;
    if (last)
        matcher->held.items[last].next = place;
    *queue = hp_key_of(first ? first : place, place);
}

/* The first place in a channel's queue, or 0. */
static uint32_t first_in(const struct hp_map *queues, uint64_t channel)
{
    const uint64_t *queue = hp_map_find(queues, channel);
    return queue ? (uint32_t)(*queue >> 32) : 0;
}

/* Takes `place` out of its queue, in which it follows `previous`, or is the first if that is 0. */
static void dequeue(struct matcher *matcher, struct hp_map *queues, uint64_t channel,
                    uint32_t previous, uint32_t place)
{
    uint64_t *queue = hp_map_find(queues, channel);
    uint32_t first = (uint32_t)(*queue >> 32), last = (uint32_t)*queue;
    uint32_t next = matcher->held.items[place].next;
    if (previous)
        matcher->held.items[previous].next = next;
    else
        first = next;
    if (first)
        *queue = hp_key_of(first, last == place ? previous : last);
    else
        hp_map_remove(queues, channel);
}

/* ---- Reading the records -------------------------------------------------------------------- */

static void open_bucket(struct matcher *matcher, struct hp_shuffle_reader *reader, uint64_t bucket)
{
    hp_shuffle_reader_init(reader, matcher->records,
                           hp_shuffle_find(matcher->records, bucket, bucket), HP_FORWARD);
    reader->releases_segments = !matcher->job->constraints;
}

/* False only if a temporary file has failed. */
static bool take_deferred_record(struct matcher *matcher, uint64_t id,
                                 struct hp_operation *deferred)
{
    if (!hp_map_find(&matcher->deferred, id)) {
        struct hp_shuffle_reader reader;
        open_bucket(matcher, &reader, hp_deferred_bucket(matcher->run, matcher->receiver, id));
        for (const struct hp_operation *record; (record = hp_shuffle_next(&reader));)
            *hp_map_at(&matcher->deferred, record->deferred_id) = hold(matcher, record, HP_NONE);
        hp_shuffle_reader_deinit(&reader);
    }
    const uint64_t *place = hp_map_find(&matcher->deferred, id);
    if (!place)
        return false;
    *deferred = matcher->held.items[*place].operation;
    release(matcher, (uint32_t)*place);
    hp_map_remove(&matcher->deferred, id);
    return true;
}

/* NULL at the end. The operation is valid until the reader's next, and may be in `deferred`. */
static inline const struct hp_operation *next_operation(struct matcher *matcher,
                                                        struct hp_shuffle_reader *reader,
                                                        struct hp_operation *deferred)
{
    const struct hp_operation *operation = hp_shuffle_next(reader);
    if (!operation || !operation->deferred_id)
        return operation;
    return take_deferred_record(matcher, operation->deferred_id, deferred) ? deferred : NULL;
}

static uint32_t add_sender(struct matcher *matcher, int32_t world_rank)
{
    struct hp_run *run = matcher->job->join->run;
    const struct hp_rank_row *receiver = &run->ranks.items[matcher->receiver];
    struct sender *sender = HP_PUSH(matcher->senders);
    *sender = (struct sender){.rank = hp_run_find_rank(run, world_rank),
                              .pair = HP_NONE,
                              .eager_bytes = HP_MIN_EAGER_LIMIT};
    *hp_map_at(&matcher->sender_index, (uint32_t)world_rank) = matcher->senders.count;
    if (sender->rank != HP_NONE) {
        sender->pair = hp_run_find_pair(run, world_rank, receiver->rank);
        sender->is_skipped =
            matcher->job->constraints && run->ranks.items[sender->rank].host == receiver->host;
        const bool *is_sequential = matcher->job->is_sequential;
        sender->both_are_sequential =
            is_sequential[sender->rank] && is_sequential[matcher->receiver];
        sender->clock = hp_rank_clock_of(run, sender->rank);
        open_bucket(matcher, &sender->sends,
                    hp_operation_bucket(matcher->receiver, HP_BUCKET_SENDS, sender->rank));
    }
    if (sender->pair != HP_NONE)
        sender->counts = run->pairs.items[sender->pair];
    sender->counts.matched = sender->counts.unmatched = sender->counts.reversed = 0;
    return (uint32_t)matcher->senders.count - 1;
}

/* Returns its place in `senders`, which may move. */
static inline uint32_t find_sender(struct matcher *matcher, int32_t world_rank)
{
    const uint64_t *place = hp_map_find(&matcher->sender_index, (uint32_t)world_rank);
    return place ? (uint32_t)*place - 1 : add_sender(matcher, world_rank);
}

/* In `owed_sends`, the upper half counts freed receives and the lower unfinished ones. */
static const uint64_t ONE_FREED = (uint64_t)1 << 32;

/* Nobody saw such a receive end, so its send may lie far ahead, and all before it would have to be
 * queued. It is settled when that send is read. */
static void owe_send(struct matcher *matcher, const struct hp_operation *receive, uint32_t sender)
{
    bool is_freed = receive->outcome == HP_OUTCOME_FREED;
    *hp_map_at(&matcher->owed_sends, channel_key(receive, sender)) += is_freed ? ONE_FREED : 1;
    matcher->senders.items[sender].owed++;
}

static bool settle_owed_send(struct matcher *matcher, struct sender *sender,
                             const struct hp_operation *send)
{
    uint64_t channel = channel_key(send, (uint32_t)(sender - matcher->senders.items));
    uint64_t *owed = hp_map_find(&matcher->owed_sends, channel);
    if (!owed)
        return false;
    bool is_freed = *owed >= ONE_FREED;
    struct hp_operation receive = {.outcome = is_freed ? HP_OUTCOME_FREED : HP_OUTCOME_UNFINISHED};
    take_match(matcher, sender, send, &receive);
    *owed -= is_freed ? ONE_FREED : 1;
    if (!*owed)
        hp_map_remove(&matcher->owed_sends, channel);
    sender->owed--;
    return true;
}

/* The sender's next send that took place, and is not owed. */
static inline const struct hp_operation *next_send(struct matcher *matcher, struct sender *sender)
{
    const struct hp_operation *send;
    while ((send = next_operation(matcher, &sender->sends, &sender->deferred_send))) {
        if (send->outcome != HP_OUTCOME_CANCELLED) {
            if (!sender->owed || !settle_owed_send(matcher, sender, send))
                break;
        } else if (is_recorded_message(send) && !matcher->job->constraints) {
            /* The profile has counted it as a message. */
            sender->counts.messages--;
            sender->counts.bytes -= send->bytes;
        }
    }
    return send;
}

/* The first queued send of the receive's channel, now the caller's to release; or 0. */
static inline uint32_t take_queued_send(struct matcher *matcher, const struct hp_operation *receive,
                                        uint32_t sender)
{
    if (!matcher->senders.items[sender].queued)
        return 0;
    uint64_t channel = channel_key(receive, sender);
    uint32_t place = first_in(&matcher->queued_sends, channel);
    if (place) {
        dequeue(matcher, &matcher->queued_sends, channel, 0, place);
        matcher->senders.items[sender].queued--;
    }
    return place;
}

/* Reads on to the sender's next send on the receive's channel, and queues those before it. NULL if
 * there is none, or it is left for later. The send is valid until the sender's next. */
static inline const struct hp_operation *
pull_send(struct matcher *matcher, const struct hp_operation *receive, uint32_t sender)
{
    if (receive->outcome != HP_OUTCOME_COMPLETED) {
        owe_send(matcher, receive, sender);
        return NULL;
    }
    struct sender *from = &matcher->senders.items[sender];
    const struct hp_operation *send;
    while ((send = next_send(matcher, from)) && !share_channel(send, receive)) {
        enqueue(matcher, &matcher->queued_sends, hold(matcher, send, sender));
        from->queued++;
    }
    return send;
}

/* ---- Receives ------------------------------------------------------------------------------- */

static bool is_posted_before(const struct hp_operation *earlier, const struct hp_operation *later)
{
    return earlier->start.thread == later->start.thread ||
           hp_end_of_call(earlier->start) <= later->start.begin;
}

static void match_held_receive(struct matcher *matcher, uint32_t place)
{
    struct hp_operation receive = matcher->held.items[place].operation;
    uint32_t sender = matcher->held.items[place].sender;
    uint32_t send = take_queued_send(matcher, &receive, sender);
    const struct hp_operation *pulled = send ? NULL : pull_send(matcher, &receive, sender);
    if (pulled)
        send = hold(matcher, pulled, sender);
    matcher->held.items[place].send = send;
    matcher->held.items[place].is_matched = true;
}

/* Matches the queued receives of the channel that come before `receive`. That one is at
 * `own_place`, and is then matched too; or it is in no queue, with `own_place` 0. */
static void match_earlier_receives(struct matcher *matcher, struct hp_operation receive,
                                   uint32_t sender, uint32_t own_place)
{
    uint64_t channel = channel_key(&receive, sender);
    uint32_t previous = 0;
    for (uint32_t place = first_in(&matcher->queued_receives, channel), next; place; place = next) {
        next = matcher->held.items[place].next;
        if (!is_posted_before(&matcher->held.items[place].operation, &receive)) {
            previous = place;
            continue;
        }
        dequeue(matcher, &matcher->queued_receives, channel, previous, place);
        match_held_receive(matcher, place);
        if (place == own_place)
            return;
    }
}

static void end_held_receive(struct matcher *matcher, uint32_t place)
{
    const struct held *held = &matcher->held.items[place];
    if (held->sender != HP_NONE) {
        if (!held->is_matched)
            match_earlier_receives(matcher, held->operation, held->sender, place);
        held = &matcher->held.items[place];
        take_match(matcher, &matcher->senders.items[held->sender],
                   held->send ? &matcher->held.items[held->send].operation : NULL,
                   &held->operation);
        release(matcher, held->send);
    }
    release(matcher, place);
}

/* Most receives end in the order of their posting, and are never held. */
static inline void end_receive(struct matcher *matcher, const struct hp_operation *receive,
                               uint32_t sender)
{
    if (matcher->queued_receives.count)
        match_earlier_receives(matcher, *receive, sender, 0);
    uint32_t queued = take_queued_send(matcher, receive, sender);
    const struct hp_operation *send =
        queued ? &matcher->held.items[queued].operation : pull_send(matcher, receive, sender);
    take_match(matcher, &matcher->senders.items[sender], send, receive);
    release(matcher, queued);
}

/* The place of the receive's sender; HP_NONE if the receive takes no part in matching. */
static inline uint32_t sender_of(struct matcher *matcher, const struct hp_operation *receive)
{
    if (receive->outcome == HP_OUTCOME_CANCELLED)
        return HP_NONE;
    if (receive->peer == HP_PEER_ANY || receive->tag == HP_TAG_ANY) {
        if (receive->outcome == HP_OUTCOME_FREED)
            ++*hp_map_at(&matcher->freed_wildcards,
                         envelope_key(receive, receive->peer, receive->tag));
        return HP_NONE;
    }
    uint32_t sender = find_sender(matcher, receive->peer);
    return matcher->senders.items[sender].is_skipped ? HP_NONE : sender;
}

static void match_receives(struct matcher *matcher)
{
    struct hp_shuffle_reader reader;
    struct hp_operation deferred;
    open_bucket(matcher, &reader, hp_operation_bucket(matcher->receiver, HP_BUCKET_RECEIVES, 0));
    struct hp_min_heap *waiting = &matcher->waiting;
    uint64_t next_end_order = 0;
    for (const struct hp_operation *receive;
         (receive = next_operation(matcher, &reader, &deferred));) {
        uint32_t sender = sender_of(matcher, receive);
        if (receive->end_order != next_end_order) {
            uint32_t place = hold(matcher, receive, sender);
            if (sender != HP_NONE)
                enqueue(matcher, &matcher->queued_receives, place);
            hp_min_heap_push(waiting, (int64_t)receive->end_order, place);
            continue;
        }
        if (sender != HP_NONE)
            end_receive(matcher, receive, sender);
        for (next_end_order++; waiting->count && waiting->items[0].key == (int64_t)next_end_order;
             next_end_order++)
            end_held_receive(matcher, (uint32_t)hp_min_heap_pop(waiting).item);
    }
    hp_shuffle_reader_deinit(&reader);
}

/* ---- Sends that are left -------------------------------------------------------------------- */

static void take_leftover(struct matcher *matcher, struct sender *sender,
                          const struct hp_operation *send)
{
    uint64_t *left = freed_wildcards_for(matcher, sender, send);
    if (left)
        --*left;
    else
        count_never_received(matcher, sender, send);
}

static void count_leftover_sends(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->queued_sends.capacity; i++) {
        const struct hp_map_slot *queue = &matcher->queued_sends.slots[i];
        for (uint32_t place = queue->used ? (uint32_t)(queue->value >> 32) : 0; place;) {
            const struct held *held = &matcher->held.items[place];
            take_leftover(matcher, &matcher->senders.items[held->sender], &held->operation);
            place = held->next;
        }
    }
    struct hp_row_range segments = hp_shuffle_find(
        matcher->records, hp_operation_bucket(matcher->receiver, HP_BUCKET_SENDS, 0),
        hp_operation_bucket(matcher->receiver, HP_BUCKET_RECEIVES, 0) - 1);
    for (size_t i = segments.first; i < segments.first + segments.count; i++) {
        uint32_t rank = (uint32_t)matcher->records->segments.items[i].bucket;
        uint32_t place = find_sender(matcher, matcher->run->ranks.items[rank].rank);
        struct sender *sender = &matcher->senders.items[place];
        for (const struct hp_operation *send; (send = next_send(matcher, sender));)
            take_leftover(matcher, sender, send);
    }
}

/* ---- Receivers ------------------------------------------------------------------------------ */

/* Leaves the pair's ranks alone, which other workers are reading in their searches. */
static void store_counts(struct hp_pair *pair, const struct hp_pair *counts)
{
    pair->messages = counts->messages;
    pair->bytes = counts->bytes;
    pair->matched = counts->matched;
    pair->unmatched = counts->unmatched;
    pair->reversed = counts->reversed;
}

static void finish_receiver(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->senders.count; i++) {
        struct sender *sender = &matcher->senders.items[i];
        if (sender->pair != HP_NONE)
            store_counts(&matcher->job->join->run->pairs.items[sender->pair], &sender->counts);
        hp_shuffle_reader_deinit(&sender->sends);
    }
    matcher->senders.count = matcher->waiting.count = 0;
    matcher->held.count = 1;
    matcher->first_free = 0;
    hp_map_deinit(&matcher->sender_index);
    hp_map_deinit(&matcher->deferred);
    hp_map_deinit(&matcher->owed_sends);
    hp_map_deinit(&matcher->queued_sends);
    hp_map_deinit(&matcher->queued_receives);
    hp_map_deinit(&matcher->freed_wildcards);
}

static void match_receiver(struct matcher *matcher, uint32_t receiver)
{
    matcher->receiver = receiver;
    matcher->receiving_call_number = 0;
    matcher->clock = hp_rank_clock_of(matcher->run, receiver);
    if (matcher->job->constraints) {
        match_receives(matcher);
    } else {
        hp_row_writer_init(&matcher->messages, matcher->job->messages,
                           matcher->run->ranks.items[receiver].threads, HP_FORWARD, matcher->codec);
        match_receives(matcher);
        count_leftover_sends(matcher);
        hp_row_writer_close(&matcher->messages);
    }
    finish_receiver(matcher);
}

static void match_receivers(struct hp_worker *worker, void *context)
{
    const struct job *job = context;
    const struct hp_join *join = job->join;
    struct matcher matcher = {.job = job,
                              .run = join->run,
                              .records = &join->operations->records,
                              .codec = hp_codec_create(),
                              .dependencies.shuffle = job->dependencies,
                              .constraints.shuffle = job->constraints};
    (void)HP_PUSH(matcher.held);
    size_t ranks = join->run->ranks.count;
    for (size_t rank; hp_worker_next_owned(worker, ranks, &rank);) {
        if (worker->index == 0)
            hp_progress_show(join->progress, "matching messages", (double)rank, (double)ranks);
        match_receiver(&matcher, (uint32_t)rank);
    }
    hp_shuffle_writer_close(&matcher.constraints);
    if (!job->constraints)
        join->operations->unmeasured += matcher.unmeasured;
    hp_shuffle_writer_close(&matcher.dependencies);
    hp_codec_destroy(matcher.codec);
    free(matcher.senders.items);
    free(matcher.held.items);
    free(matcher.waiting.items);
}

/* A pair's counts are with the process of its receiver. */
static void gather_pairs(struct hp_run *run)
{
    HP_ARRAY(struct hp_pair) pairs = {0};
    for (size_t i = 0; !hp_is_root() && i < run->pairs.count; i++) {
        uint32_t receiver = hp_run_find_rank(run, run->pairs.items[i].dst);
        if (receiver != HP_NONE && hp_process_owns(receiver))
            *HP_PUSH(pairs) = run->pairs.items[i];
    }
    hp_gather_rows(&pairs, sizeof *pairs.items);
    for (size_t i = 0; i < pairs.count; i++)
        run->pairs.items[hp_run_find_pair(run, pairs.items[i].src, pairs.items[i].dst)] =
            pairs.items[i];
    free(pairs.items);
}

static bool is_sequential(const struct hp_run *run, uint32_t rank)
{
    struct hp_row_range threads = run->ranks.items[rank].threads;
    size_t with_operations = 0;
    for (size_t i = threads.first; i < threads.first + threads.count; i++) {
        if (run->thread_extents.items[i].was_paused)
            return false;
        with_operations += run->thread_extents.items[i].has_operations;
    }
    return with_operations == 1 && hp_rank_is_whole(run, rank);
}

static uint8_t *find_send_modes(const struct hp_run *run)
{
    uint8_t *modes = hp_alloc(run->nodes.count, sizeof *modes);
    for (size_t n = 0; n < run->nodes.count; n++) {
        const struct hp_function_row *function =
            &run->functions.items[run->nodes.items[n].function];
        if (function->kind != HP_FRAME_MPI)
            continue;
        const char *name = hp_run_text(run, function->name);
        if (fnmatch("MPI_@(B|Ib)send*", name, FNM_EXTMATCH) == 0)
            modes[n] = HP_BUFFERED_SEND;
        else if (fnmatch("MPI_@(S|Is)send*", name, FNM_EXTMATCH) == 0)
            modes[n] = HP_SYNCHRONOUS_SEND;
    }
    return modes;
}

static void run_job(struct job job)
{
    const struct hp_run *run = job.join->run;
    job.send_modes = find_send_modes(run);
    job.is_sequential = hp_alloc(run->ranks.count, sizeof *job.is_sequential);
    for (uint32_t i = 0; i < run->ranks.count; i++)
        job.is_sequential[i] = is_sequential(run, i);
    hp_pool_run(hp_pool_size(job.join->workers, job.join->run->ranks.count), match_receivers, &job);
    gather_pairs(job.join->run);
    free(job.is_sequential);
    free(job.send_modes);
}

void hp_join_for_clocks(const struct hp_join *join, struct hp_shuffle *constraints)
{
    run_job((struct job){.join = join, .constraints = constraints});
}

void hp_join_messages(const struct hp_join *join, struct hp_table_builder *messages,
                      struct hp_shuffle *dependencies)
{
    run_job((struct job){.join = join, .messages = messages, .dependencies = dependencies});
}
