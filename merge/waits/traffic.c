/* The inboxes carry operations' numbers in place of times, and so hand back both ends of each
 * message. Operations made while recording was off go through them too, without a step. */
#include "merge/waits/traffic.h"

#include "merge/match/inbox.h"

#include <stdlib.h>

struct request {
    uint32_t operation;
    uint32_t receive; /* its handle in the inbox, if it is one */
    uint32_t doubter; /* of a send that may be cancelled: its receiver; else HP_NONE */
    struct hp_envelope sent;
};

struct hp_station {
    struct hp_traffic *traffic;
    struct hp_inbox *inbox;
    struct hp_map object_numbers;
    struct hp_map ordinals;      /* by object: the collectives started */
    struct hp_map request_index; /* a number to 1 + its place; the wrappers reuse few numbers */
    HP_ARRAY(struct request) requests;
    HP_ARRAY(uint32_t) unused;
};

static const struct hp_moment NEVER = {.step = HP_NO_STEP};

static struct hp_source describe(void *context, int32_t source)
{
    const struct hp_traffic *traffic = context;
    uint32_t rank = hp_run_find_rank(traffic->trace->run, source);
    return (struct hp_source){0, rank == HP_NONE ? INT64_MIN : traffic->last_ns[rank]};
}

static void settle(void *context, const struct hp_message *message)
{
    struct hp_traffic *traffic = context;
    struct hp_links *links = &traffic->links;
    uint32_t send = (uint32_t)message->sent_ns, receive = (uint32_t)message->received_ns;
    struct hp_moment sent = send ? links->operations.items[send].start : NEVER;
    struct hp_moment posted = receive ? links->operations.items[receive].start : NEVER;
    traffic->trace->unmeasured += (sent.step == HP_NO_STEP) != (posted.step == HP_NO_STEP);
    if (receive)
        hp_links_resolve(links, receive, hp_need_of(sent, HP_LATE_SENDER));
    if (send)
        hp_links_resolve(links, send, hp_need_of(posted, HP_LATE_RECEIVER));
}

void hp_traffic_init(struct hp_traffic *traffic, struct hp_trace *trace, const int64_t *last_ns)
{
    const struct hp_run *run = trace->run;
    *traffic = (struct hp_traffic){.trace = trace, .last_ns = last_ns};
    hp_links_init(&traffic->links, trace);
    hp_gatherings_init(&traffic->gatherings, &traffic->links, last_ns);
    traffic->stations = hp_alloc(run->ranks.count, sizeof *traffic->stations);
    for (size_t i = 0; i < run->ranks.count; i++)
        traffic->stations[i] = (struct hp_station){
            .traffic = traffic,
            .inbox =
                hp_inbox_create((struct hp_inbox_owner){describe, settle, traffic, &traffic->now}),
            .object_numbers = hp_run_object_numbers(run, &run->ranks.items[i])};
}

void hp_traffic_deinit(struct hp_traffic *traffic)
{
    traffic->now = INT64_MAX;
    for (size_t i = 0; i < traffic->trace->run->ranks.count; i++) {
        struct hp_station *station = &traffic->stations[i];
        hp_inbox_destroy(station->inbox);
        hp_map_deinit(&station->object_numbers);
        hp_map_deinit(&station->ordinals);
        hp_map_deinit(&station->request_index);
        free(station->requests.items);
        free(station->unused.items);
    }
    free(traffic->stations);
    hp_gatherings_deinit(&traffic->gatherings);
    hp_links_deinit(&traffic->links);
}

static struct hp_envelope envelope_of(const struct hp_station *station,
                                      const struct hp_signature *signature, int32_t source)
{
    const uint64_t *object = hp_map_find(&station->object_numbers, signature->object);
    return (struct hp_envelope){object ? (uint32_t)*object : HP_NONE, source, signature->tag,
                                signature->flags & HP_FLAG_PARTITIONED};
}

/* Only a request number that the rank cancels at some time puts a send in doubt. */
static bool is_in_doubt(const struct hp_trace *trace, uint32_t rank, uint32_t request)
{
    const struct hp_map *cancelled = &trace->job->costs[rank].ledger.cancelled;
    return request && cancelled->count && hp_map_find(cancelled, request);
}

void hp_traffic_enter(struct hp_traffic *traffic, const struct hp_reader *call,
                      struct hp_visit *visit)
{
    struct hp_station *station = &traffic->stations[call->lane->rank];
    visit->started.count = 0;
    for (size_t i = 0; i < call->operations.count; i++) {
        const struct hp_signature *signature = &call->operations.items[i];
        if (signature->op != HP_OP_SEND && signature->op != HP_OP_COLLECTIVE)
            continue;
        uint32_t operation = hp_links_start(&traffic->links, visit->moment);
        *HP_PUSH(visit->started) = operation;
        struct hp_envelope envelope = envelope_of(station, signature, call->rank->rank);
        bool sends = signature->op == HP_OP_SEND;
        uint32_t to = sends ? hp_run_find_rank(traffic->trace->run, signature->peer) : 0;
        call->lane->communicates |= sends || signature->tag != HP_COLLECTIVE_MANAGE;
        if (envelope.object == HP_NONE || to == HP_NONE) {
            traffic->trace->unmeasured += to == HP_NONE && visit->moment.step != HP_NO_STEP;
            hp_links_resolve(&traffic->links, operation, HP_NO_NEED);
        } else if (sends) {
            bool doubt = is_in_doubt(traffic->trace, call->lane->rank, signature->request);
            hp_inbox_add_send(traffic->stations[to].inbox, envelope,
                              (struct hp_send){operation, doubt ? signature->request : 0, false});
        } else {
            uint64_t ordinal = (*hp_map_at(&station->ordinals, envelope.object))++;
            hp_gatherings_arrive(&traffic->gatherings,
                                 &(struct hp_arrival){signature, operation, envelope.object,
                                                      ordinal, call->rank->rank, traffic->now});
        }
    }
}

/* Takes a request off the books. False if there is none. */
static bool take_request(struct hp_station *station, uint32_t number, struct request *request)
{
    const uint64_t *known = number ? hp_map_find(&station->request_index, number) : NULL;
    if (!known)
        return false;
    *request = station->requests.items[*known - 1];
    *HP_PUSH(station->unused) = (uint32_t)*known;
    hp_map_remove(&station->request_index, number);
    return true;
}

/* Ends a request in any way but with a message received. */
static void end_request(struct hp_station *station, uint32_t number, const struct request *request,
                        enum hp_withdrawal how, struct hp_moment done)
{
    struct hp_traffic *traffic = station->traffic;
    bool cancelled = how == HP_RECEIVE_CANCELLED;
    if (request->receive)
        hp_inbox_withdraw(station->inbox, request->receive, how);
    if (request->doubter != HP_NONE)
        hp_inbox_resolve_send(traffic->stations[request->doubter].inbox, request->sent, number,
                              cancelled);
    if (request->receive || (request->doubter != HP_NONE && cancelled))
        hp_links_resolve(&traffic->links, request->operation, HP_NO_NEED);
    hp_links_complete(&traffic->links, request->operation, done);
}

static void keep_request(struct hp_station *station, uint32_t number, struct request request)
{
    struct request stale;
    if (take_request(station, number, &stale))
        end_request(station, number, &stale, HP_RECEIVE_FREED, NEVER);
    if (!station->unused.count) {
        (void)HP_PUSH(station->requests);
        *HP_PUSH(station->unused) = (uint32_t)station->requests.count;
    }
    uint32_t place = station->unused.items[--station->unused.count];
    station->requests.items[place - 1] = request;
    *hp_map_at(&station->request_index, number) = place;
}

static void leave_started(struct hp_station *station, const struct hp_reader *call,
                          const struct hp_signature *signature, uint32_t operation,
                          struct hp_moment moment)
{
    struct hp_traffic *traffic = station->traffic;
    if (!signature->request) {
        hp_links_complete(&traffic->links, operation, moment);
        return;
    }
    struct request request = {.operation = operation, .doubter = HP_NONE};
    if (signature->op == HP_OP_SEND &&
        is_in_doubt(traffic->trace, call->lane->rank, signature->request)) {
        request.sent = envelope_of(station, signature, call->rank->rank);
        if (request.sent.object != HP_NONE)
            request.doubter = hp_run_find_rank(traffic->trace->run, signature->peer);
    }
    keep_request(station, signature->request, request);
}

/* False if the receive is on an object that is not known. */
static bool post(struct hp_station *station, const struct hp_reader *call,
                 const struct hp_signature *signature, struct hp_moment moment,
                 struct request *request)
{
    struct hp_traffic *traffic = station->traffic;
    struct hp_envelope pattern = envelope_of(station, signature, signature->peer);
    if (pattern.object == HP_NONE)
        return false;
    struct hp_posting when = {call->begin_ticks, call->end_ticks, call->number};
    *request = (struct request){.operation = hp_links_start(&traffic->links, moment),
                                .receive = hp_inbox_post(station->inbox, pattern, when),
                                .doubter = HP_NONE};
    if (moment.step != HP_NO_STEP && traffic->trace->roles[call->node] == HP_ROLE_PROBE)
        traffic->links.operations.items[request->operation].found = moment.step;
    call->lane->communicates = true;
    return true;
}

static bool was_probed(const struct hp_visit *visit, const struct hp_signature *signature)
{
    return visit->probe.op == HP_OP_PROBE && visit->probe.object == signature->object &&
           visit->probe.peer == signature->peer && visit->probe.tag == signature->tag;
}

static void receive(struct hp_station *station, const struct hp_reader *call,
                    const struct hp_signature *signature, struct hp_visit *visit)
{
    struct hp_links *links = &station->traffic->links;
    struct request request = {0};
    if (take_request(station, signature->request, &request) && !request.receive)
        end_request(station, signature->request, &request, HP_RECEIVE_FREED, NEVER);
    if (!request.receive && !post(station, call, signature, visit->moment, &request))
        return;
    if (signature->peer == HP_PEER_ANY || signature->tag == HP_TAG_ANY) {
        end_request(station, signature->request, &request, HP_RECEIVE_FREED, NEVER);
        return;
    }
    if (was_probed(visit, signature)) {
        links->operations.items[request.operation].found = visit->probe_step;
        visit->probe.op = HP_OP_NONE;
    }
    hp_links_complete(links, request.operation, visit->moment);
    hp_inbox_complete(station->inbox, request.receive, signature->peer, signature->tag,
                      request.operation, false);
}

void hp_traffic_leave(struct hp_traffic *traffic, const struct hp_reader *call,
                      struct hp_visit *visit)
{
    struct hp_station *station = &traffic->stations[call->lane->rank];
    size_t started = 0;
    for (size_t i = 0; i < call->operations.count; i++) {
        const struct hp_signature *signature = &call->operations.items[i];
        enum hp_op op = signature->op;
        struct request request;
        if (op == HP_OP_SEND || op == HP_OP_COLLECTIVE) {
            leave_started(station, call, signature, visit->started.items[started++], visit->moment);
        } else if (op == HP_OP_RECV_POST) {
            if (signature->request && post(station, call, signature, visit->moment, &request))
                keep_request(station, signature->request, request);
        } else if (op == HP_OP_RECV) {
            receive(station, call, signature, visit);
        } else if (op == HP_OP_PROBE && !was_probed(visit, signature)) {
            visit->probe = *signature;
            visit->probe_step = visit->moment.step;
        } else if ((op == HP_OP_DONE || op == HP_OP_CANCELLED || op == HP_OP_ABANDONED) &&
                   take_request(station, signature->request, &request)) {
            end_request(station, signature->request, &request,
                        op == HP_OP_CANCELLED ? HP_RECEIVE_CANCELLED : HP_RECEIVE_FREED,
                        op == HP_OP_DONE ? visit->moment : NEVER);
        }
    }
}

void hp_traffic_close(struct hp_traffic *traffic, uint32_t rank)
{
    struct hp_station *station = &traffic->stations[rank];
    for (size_t i = 0; i < station->request_index.capacity; i++) {
        const struct hp_map_slot *slot = &station->request_index.slots[i];
        if (slot->used)
            end_request(station, (uint32_t)slot->key, &station->requests.items[slot->value - 1],
                        HP_RECEIVE_UNFINISHED, NEVER);
    }
    hp_map_deinit(&station->request_index);
    hp_inbox_close(station->inbox);
}
