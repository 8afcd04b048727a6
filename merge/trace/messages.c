/* All threads take turns in time order, and feed the inboxes that the merge matches with. Those
 * carry the numbers of `halves` in place of times, and so hand back both ends of each message. */
#include "merge/trace/messages.h"

#include "merge/match/inbox.h"
#include "merge/profile/costs.h"
#include "runtime/base/min_heap.h"

#include <stdlib.h>

/* One end of a message whose other end is not known yet. */
struct half {
    struct hp_message_end end;
    uint64_t bytes;
    uint32_t object;
    int32_t tag;
    bool muted;
    bool awaited; /* it began before the span's end, so the walk must go on for it */
};

struct request {
    uint32_t receive; /* its handle in the inbox, or 0 for a send that may yet be cancelled */
    uint32_t half, to;
    struct hp_envelope channel;
};

struct party {
    bool chosen, involved;
    struct hp_rank_trace events;
    struct hp_inbox *inbox; /* NULL unless it is involved */
    uint64_t horizon;       /* ticks after which its events are not used */
    int64_t last_ns;
    uint32_t live_threads;
    struct hp_map never_ended;   /* the ticks at which requests began that nothing completed */
    struct hp_map request_index; /* a number to 1 + its place */
    HP_ARRAY(struct request) requests;
    HP_ARRAY(uint32_t) unused;
};

struct speaker {
    struct hp_event_cursor cursor;
    uint32_t rank;
    const struct hp_event *call; /* NULL before its first turn */
    bool entered;
    HP_ARRAY(uint32_t) started; /* for each send of the call, its half or 0 */
};

struct walk {
    const struct hp_run *run;
    const struct hp_message_query *query;
    struct party *parties;
    HP_ARRAY(struct speaker) speakers;
    HP_ARRAY(struct half) halves; /* number 0 is not used */
    HP_ARRAY(uint32_t) unused;
    size_t awaited;
    int64_t now;
    bool stopped;
};

static uint32_t add_half(struct walk *walk, const struct speaker *speaker,
                         const struct hp_event_op *op)
{
    if (!walk->unused.count) {
        *HP_PUSH(walk->unused) = (uint32_t)walk->halves.count;
        (void)HP_PUSH(walk->halves);
    }
    const struct hp_event *call = speaker->call;
    uint32_t number = walk->unused.items[--walk->unused.count];
    bool muted = call->kind != HP_EVENT_CALL;
    walk->halves.items[number] =
        (struct half){.end = {speaker->rank, speaker->cursor.thread.number, call->node, call->begin_ns,
                              call->end_ns, (uint32_t)(op - call->ops)},
                      .bytes = op->op == HP_OP_SEND ? op->sent : op->received,
                      .object = op->object,
                      .tag = op->tag,
                      .muted = muted,
                      .awaited = !muted && call->begin_ns < walk->query->span.to_ns};
    walk->awaited += walk->halves.items[number].awaited;
    return number;
}

static void drop_half(struct walk *walk, uint32_t number)
{
    if (!number)
        return;
    walk->awaited -= walk->halves.items[number].awaited;
    *HP_PUSH(walk->unused) = number;
}

static struct hp_source describe(void *context, int32_t source)
{
    const struct walk *walk = context;
    uint32_t rank = hp_run_find_rank(walk->run, source);
    bool read = rank != HP_NONE && walk->parties[rank].involved;
    return (struct hp_source){0, read ? walk->parties[rank].last_ns : INT64_MIN};
}

static void settle(void *context, const struct hp_message *message)
{
    struct walk *walk = context;
    const struct half *send = &walk->halves.items[message->sent_ns];
    const struct half *receive = &walk->halves.items[message->received_ns];
    if (message->outcome == HP_MATCHED && !send->muted && !receive->muted && !walk->stopped &&
        hp_interval_overlaps(walk->query->span, HP_MIN(send->end.begin_ns, receive->end.end_ns),
                             HP_MAX(send->end.begin_ns, receive->end.end_ns))) {
        struct hp_matched_message matched = {send->end, receive->end, send->bytes, send->object,
                                             send->tag};
        walk->stopped = !walk->query->visit(walk->query->context, &matched);
    }
    drop_half(walk, (uint32_t)message->sent_ns);
    drop_half(walk, (uint32_t)message->received_ns);
}

/* The row of `peer` if messages between it and `rank` are wanted, else HP_NONE. */
static uint32_t partner_of(const struct walk *walk, uint32_t rank, int32_t peer)
{
    uint32_t other = hp_run_find_rank(walk->run, peer);
    bool wanted = other != HP_NONE && walk->parties[other].involved &&
                  (walk->parties[rank].chosen || walk->parties[other].chosen);
    return wanted ? other : HP_NONE;
}

static struct hp_envelope envelope_of(const struct hp_event_op *op, int32_t source)
{
    return (struct hp_envelope){op->object, source, op->tag, op->flags & HP_FLAG_PARTITIONED};
}

/* A doubt that nothing ends would hold back its channel for the rest of the run. */
static bool may_be_cancelled(const struct party *party, const struct hp_event *call,
                             const struct hp_event_op *send)
{
    return send->request && !hp_map_find(&party->never_ended, call->begin_ticks);
}

/* Sends take their places in the order in which calls begin. */
static void enter(struct walk *walk, struct speaker *speaker)
{
    const struct party *party = &walk->parties[speaker->rank];
    speaker->started.count = 0;
    for (size_t i = 0; i < speaker->call->op_count; i++) {
        const struct hp_event_op *op = &speaker->call->ops[i];
        if (op->op != HP_OP_SEND)
            continue;
        uint32_t to = partner_of(walk, speaker->rank, op->peer), half = 0;
        if (to != HP_NONE && op->object != HP_NONE && op->tag != HP_TAG_ANY) {
            half = add_half(walk, speaker, op);
            uint32_t doubt = may_be_cancelled(party, speaker->call, op) ? op->request : 0;
            hp_inbox_add_send(walk->parties[to].inbox, envelope_of(op, party->events.row->rank),
                              (struct hp_send){half, doubt, false});
        }
        *HP_PUSH(speaker->started) = half;
    }
}

/* Ends a request in any way but with a message received. */
static void give_up(struct walk *walk, struct party *party, uint32_t number,
                    const struct request *request, enum hp_withdrawal how)
{
    if (request->receive) {
        hp_inbox_withdraw(party->inbox, request->receive, how);
        return;
    }
    bool cancelled = how == HP_RECEIVE_CANCELLED;
    hp_inbox_resolve_send(walk->parties[request->to].inbox, request->channel, number, cancelled);
    if (cancelled)
        drop_half(walk, request->half);
}

static bool take_request(struct party *party, uint32_t number, struct request *request)
{
    const uint64_t *known = number ? hp_map_find(&party->request_index, number) : NULL;
    if (!known)
        return false;
    *request = party->requests.items[*known - 1];
    *HP_PUSH(party->unused) = (uint32_t)*known;
    hp_map_remove(&party->request_index, number);
    return true;
}

static void end_request(struct walk *walk, struct party *party, uint32_t number,
                        enum hp_withdrawal how)
{
    struct request request;
    if (take_request(party, number, &request))
        give_up(walk, party, number, &request, how);
}

static void keep_request(struct walk *walk, struct party *party, uint32_t number,
                         struct request request)
{
    end_request(walk, party, number, HP_RECEIVE_FREED);
    if (!party->unused.count) {
        (void)HP_PUSH(party->requests);
        *HP_PUSH(party->unused) = (uint32_t)party->requests.count;
    }
    uint32_t place = party->unused.items[--party->unused.count];
    party->requests.items[place - 1] = request;
    *hp_map_at(&party->request_index, number) = place;
}

/* A muted operation takes place at the end of its stretch. */
static uint64_t entry_ticks(const struct hp_event *call)
{
    return call->kind == HP_EVENT_CALL ? call->begin_ticks : call->end_ticks;
}

static uint32_t post(struct party *party, const struct speaker *speaker,
                     const struct hp_event_op *op)
{
    struct hp_posting when = {entry_ticks(speaker->call), speaker->call->end_ticks,
                              speaker->cursor.thread.number};
    return hp_inbox_post(party->inbox, envelope_of(op, op->peer), when);
}

static void receive(struct walk *walk, const struct speaker *speaker, const struct hp_event_op *op)
{
    struct party *party = &walk->parties[speaker->rank];
    struct request request = {0};
    if (take_request(party, op->request, &request) && !request.receive)
        give_up(walk, party, op->request, &request, HP_RECEIVE_FREED);
    if (!request.receive && op->object == HP_NONE)
        return;
    uint32_t handle = request.receive ? request.receive : post(party, speaker, op);
    if (op->peer == HP_PEER_ANY || op->tag == HP_TAG_ANY)
        hp_inbox_withdraw(party->inbox, handle, HP_RECEIVE_FREED);
    else if (partner_of(walk, speaker->rank, op->peer) == HP_NONE)
        hp_inbox_withdraw(party->inbox, handle, HP_RECEIVE_CANCELLED);
    else
        hp_inbox_complete(party->inbox, handle, op->peer, op->tag, add_half(walk, speaker, op),
                          false);
}

/* Request numbers are reused in the order in which calls end. */
static void leave(struct walk *walk, const struct speaker *speaker)
{
    struct party *party = &walk->parties[speaker->rank];
    size_t sends = 0;
    for (size_t i = 0; i < speaker->call->op_count; i++) {
        const struct hp_event_op *op = &speaker->call->ops[i];
        if (op->op == HP_OP_SEND) {
            uint32_t half = speaker->started.items[sends++];
            if (half && may_be_cancelled(party, speaker->call, op))
                keep_request(walk, party, op->request,
                             (struct request){.half = half,
                                              .to = hp_run_find_rank(walk->run, op->peer),
                                              .channel = envelope_of(op, party->events.row->rank)});
        } else if (op->op == HP_OP_RECV_POST && op->request && op->object != HP_NONE) {
            keep_request(walk, party, op->request,
                         (struct request){.receive = post(party, speaker, op)});
        } else if (op->op == HP_OP_RECV) {
            receive(walk, speaker, op);
        } else if (op->op == HP_OP_CANCELLED) {
            end_request(walk, party, op->request, HP_RECEIVE_CANCELLED);
        } else if (op->op == HP_OP_DONE || op->op == HP_OP_ABANDONED) {
            end_request(walk, party, op->request, HP_RECEIVE_FREED);
        }
    }
}

static void close_party(struct walk *walk, struct party *party)
{
    for (size_t i = 0; i < party->request_index.capacity; i++) {
        const struct hp_map_slot *slot = &party->request_index.slots[i];
        if (slot->used)
            give_up(walk, party, (uint32_t)slot->key, &party->requests.items[slot->value - 1],
                    HP_RECEIVE_UNFINISHED);
    }
    hp_map_deinit(&party->request_index);
    hp_inbox_close(party->inbox);
}

/* After a lost send or receive, every later one on its channel would get the wrong partner. */
static bool find_call(struct party *party, struct speaker *speaker)
{
    while ((speaker->call = hp_event_next(&speaker->cursor))) {
        if (speaker->call->damaged)
            party->horizon = HP_MIN(party->horizon, speaker->call->begin_ticks);
        if (speaker->call->damaged || speaker->call->op_count)
            return !speaker->call->damaged;
    }
    return false;
}

/* Turns are ordered by twice the time, plus 1 for an entry: at equal times a call is left first. */
static void take_turn(struct walk *walk, struct hp_min_heap *turns, size_t number)
{
    struct speaker *speaker = &walk->speakers.items[number];
    struct party *party = &walk->parties[speaker->rank];
    const struct hp_event *call = speaker->call;
    bool usable =
        !call || (speaker->entered ? call->end_ticks : entry_ticks(call)) <= party->horizon;
    if (call && usable && !speaker->entered) {
        enter(walk, speaker);
        speaker->entered = true;
        hp_min_heap_push(turns, 2 * (uint64_t)call->end_ns, number);
        return;
    }
    if (call && usable)
        leave(walk, speaker);
    speaker->entered = false;
    if (usable && find_call(party, speaker)) {
        call = speaker->call;
        int64_t entry_ns = call->kind == HP_EVENT_CALL ? call->begin_ns : call->end_ns;
        hp_min_heap_push(turns, 2 * (uint64_t)entry_ns + 1, number);
        return;
    }
    hp_event_cursor_deinit(&speaker->cursor);
    if (!--party->live_threads)
        close_party(walk, party);
}

static void choose_parties(struct walk *walk)
{
    const struct hp_run *run = walk->run;
    const struct hp_rank_set *ranks = walk->query->ranks;
    for (size_t i = 0; i < run->ranks.count; i++)
        walk->parties[i].chosen =
            !ranks || !ranks->count || hp_rank_set_has(ranks, run->ranks.items[i].rank);
    for (size_t i = 0; i < run->pairs.count; i++) {
        uint32_t src = hp_run_find_rank(run, run->pairs.items[i].src);
        uint32_t dst = hp_run_find_rank(run, run->pairs.items[i].dst);
        if (src == HP_NONE || dst == HP_NONE)
            continue;
        int chosen = walk->parties[src].chosen + walk->parties[dst].chosen;
        if (chosen > (walk->query->both_ends ? 1 : 0))
            walk->parties[src].involved = walk->parties[dst].involved = true;
    }
}

/* Only a rank that lost events needs to be read ahead, to learn where. */
static void find_horizons(struct walk *walk, struct hp_block_source source)
{
    const struct hp_run *run = walk->run;
    struct hp_rank_costs *costs = hp_alloc(run->ranks.count, sizeof *costs);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        costs[i].wanted = walk->parties[i].involved && (rank->events_lost || rank->damaged);
        costs[i].window.to = costs[i].first_loss = HP_NEVER;
    }
    hp_costs_compute(run, source, 1, costs, &(struct hp_progress){0});
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        uint64_t end = 0;
        for (size_t j = 0; j < rank->blocks.count; j++)
            end = HP_MAX(end, run->blocks.items[rank->blocks.first + j].end);
        walk->parties[i].horizon = HP_MIN(end, costs[i].first_loss);
        walk->parties[i].last_ns = (int64_t)hp_run_instant(run, rank, walk->parties[i].horizon);
    }
    hp_costs_destroy(costs, run->ranks.count);
}

static void add_party(struct walk *walk, struct hp_trace_reader *blocks, struct hp_min_heap *turns,
                      uint32_t index)
{
    const struct hp_run *run = walk->run;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    struct party *party = &walk->parties[index];
    hp_rank_trace_init(&party->events, blocks, index);
    party->inbox = hp_inbox_create((struct hp_inbox_owner){describe, settle, walk, &walk->now});
    for (size_t i = 0; i < rank->pending.count; i++)
        hp_map_at(&party->never_ended, run->pending.items[rank->pending.first + i].begin);
    for (uint32_t thread = 0; thread < rank->threads.count; thread++) {
        struct speaker *speaker = HP_PUSH(walk->speakers);
        *speaker = (struct speaker){.rank = index};
        hp_event_cursor_init(&speaker->cursor, &party->events, thread, HP_WHOLE_RUN);
        speaker->cursor.with_muted = true;
        hp_min_heap_push(turns, 2 * hp_run_instant(run, rank, speaker->cursor.time),
                         walk->speakers.count - 1);
        party->live_threads++;
    }
}

static void deinit(struct walk *walk)
{
    walk->now = INT64_MAX;
    for (size_t i = 0; i < walk->speakers.count; i++) {
        hp_event_cursor_deinit(&walk->speakers.items[i].cursor);
        free(walk->speakers.items[i].started.items);
    }
    for (size_t i = 0; i < walk->run->ranks.count; i++) {
        struct party *party = &walk->parties[i];
        if (party->inbox)
            hp_inbox_destroy(party->inbox);
        hp_rank_trace_deinit(&party->events);
        hp_map_deinit(&party->never_ended);
        hp_map_deinit(&party->request_index);
        free(party->requests.items);
        free(party->unused.items);
    }
    free(walk->parties);
    free(walk->speakers.items);
    free(walk->halves.items);
    free(walk->unused.items);
}

void hp_messages_walk(const struct hp_trace *events, const struct hp_message_query *query)
{
    const struct hp_run *run = events->run;
    struct walk walk = {.run = run, .query = query};
    walk.parties = hp_alloc(run->ranks.count, sizeof *walk.parties);
    *HP_PUSH(walk.halves) = (struct half){0};
    choose_parties(&walk);
    find_horizons(&walk, events->blocks);
    struct hp_trace_reader blocks;
    hp_trace_reader_init(&blocks, events);
    struct hp_min_heap turns = {0};
    for (uint32_t i = 0; i < run->ranks.count; i++)
        if (walk.parties[i].involved)
            add_party(&walk, &blocks, &turns, i);

    while (turns.count && !walk.stopped) {
        struct hp_min_heap_entry turn = hp_min_heap_pop(&turns);
        walk.now = (int64_t)(turn.key / 2);
        if (walk.now >= query->span.to_ns && !walk.awaited)
            walk.stopped = true;
        else
            take_turn(&walk, &turns, turn.item);
    }
    deinit(&walk);
    free(turns.items);
    hp_trace_reader_deinit(&blocks);
}
