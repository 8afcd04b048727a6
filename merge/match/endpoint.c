/* One rank's part in matching: its calls become notices to others and receives in its inbox. */
#include "merge/match/matcher.h"

#include <stdlib.h>

enum {
    FLIGHTS_PER_WRITE = 4096,
    LOW_REQUESTS = 256
};

static struct hp_run *run_of(const struct hp_endpoint *endpoint)
{
    return endpoint->matcher->job->run;
}

static void look_up_object(struct hp_endpoint *endpoint, uint32_t number)
{
    const uint64_t *object = hp_map_find(&endpoint->object_numbers, number);
    endpoint->last_number = number;
    endpoint->last_object = object ? (uint32_t)*object : HP_NONE;
}

static inline uint32_t object_of(struct hp_endpoint *endpoint, const struct hp_signature *signature)
{
    if (signature->object != endpoint->last_number)
        look_up_object(endpoint, signature->object);
    return endpoint->last_object;
}

/* hp_run_find_rank, without a call where no rank is missing. */
static inline uint32_t row_of(const struct hp_matcher *matcher, int32_t rank)
{
    return (uint32_t)rank < matcher->unbroken ? (uint32_t)rank
                                              : hp_run_find_rank(matcher->job->run, rank);
}

static struct hp_source describe_source(void *context, int32_t source)
{
    const struct hp_endpoint *endpoint = context;
    uint32_t index = hp_run_find_rank(run_of(endpoint), source);
    if (index == HP_NONE)
        return (struct hp_source){HP_NONE, INT64_MIN};
    return (struct hp_source){hp_run_find_pair(run_of(endpoint), source, endpoint->rank->rank),
                              endpoint->matcher->coverage[index].last_ns};
}

void hp_matcher_flush_flights(struct hp_matcher *matcher)
{
    hp_spill_file_append(matcher->job->flights, matcher->flights.items,
                         matcher->flights.count * sizeof(struct hp_flight));
    matcher->flights.count = 0;
}

/* A pair's counts belong to the owner of its receiver. */
static void settle_message(void *context, const struct hp_message *message)
{
    const struct hp_endpoint *endpoint = context;
    struct hp_matcher *matcher = endpoint->matcher;
    const struct hp_run *run = run_of(endpoint);
    if (message->pair == HP_NONE)
        return;
    struct hp_pair *pair = &run->pairs.items[message->pair];
    uint32_t source = row_of(matcher, message->source);
    const struct hp_coverage *sender = &matcher->coverage[source];
    const struct hp_coverage *receiver = &matcher->coverage[endpoint->index];
    if (message->outcome == HP_NEVER_RECEIVED) {
        pair->unmatched += receiver->whole;
    } else if (message->outcome == HP_NEVER_SENT) {
        /* A call that never returned may well have sent it. */
        pair->unmatched += sender->whole && !run->ranks.items[source].open_calls.count;
    } else {
        pair->matched++;
    }
    if (message->outcome != HP_MATCHED)
        return;
    if (sender->host == receiver->host) {
        pair->reversed += message->received_ns < message->sent_ns;
        return;
    }
    *HP_PUSH(matcher->flights) = (struct hp_flight){.sent_ns = message->sent_ns,
                                                    .received_ns = message->received_ns,
                                                    .from = sender->host,
                                                    .to = receiver->host,
                                                    .pair = message->pair};
    if (matcher->flights.count == FLIGHTS_PER_WRITE)
        hp_matcher_flush_flights(matcher);
}

void hp_endpoint_notify(struct hp_endpoint *endpoint, const struct hp_notice *notice)
{
    if (notice->kind == HP_NOTICE_SEND) {
        hp_inbox_add_send(endpoint->inbox, notice->envelope,
                          (struct hp_send){notice->value, notice->doubt, notice->muted});
        return;
    }
    bool cancelled = notice->kind == HP_NOTICE_CANCEL;
    hp_inbox_resolve_send(endpoint->inbox, notice->envelope, notice->doubt, cancelled);
    uint32_t number = describe_source(endpoint, notice->envelope.source).pair;
    if (cancelled && !notice->muted && number != HP_NONE) {
        run_of(endpoint)->pairs.items[number].messages--;
        run_of(endpoint)->pairs.items[number].bytes -= notice->bytes;
    }
}

/* Only a request number that the rank cancels at some time puts a send in doubt. */
static inline uint32_t doubt_about(const struct hp_endpoint *endpoint,
                                   const struct hp_signature *send)
{
    return endpoint->cancelled && hp_map_find(endpoint->cancelled, send->request) ? send->request
                                                                                  : 0;
}

static inline void tell_receiver(struct hp_endpoint *endpoint, const struct hp_signature *send,
                                 enum hp_notice_kind kind, uint64_t begin)
{
    uint32_t to = row_of(endpoint->matcher, send->peer), object = object_of(endpoint, send);
    if (to == HP_NONE || object == HP_NONE)
        return;
    struct hp_worker *worker = endpoint->matcher->worker;
    struct hp_notice *notice =
        hp_worker_reserve(worker, hp_worker_owner(worker, to), sizeof *notice);
    *notice = (struct hp_notice){
        .value = hp_clock_cursor_at(&endpoint->clock, (int64_t)begin),
        .envelope = {object, endpoint->rank->rank, send->tag, send->flags & HP_FLAG_PARTITIONED},
        .to = to,
        .doubt = doubt_about(endpoint, send),
        .bytes = send->sent,
        .kind = kind,
        .muted = send->kind == HP_EVENT_MUTED,
    };
}

static void arrive(struct hp_endpoint *endpoint, const struct hp_signature *collective)
{
    uint32_t object = object_of(endpoint, collective);
    if (object == HP_NONE)
        return;
    uint64_t ordinal = (*hp_map_at(&endpoint->collectives, object))++;
    struct hp_notice notice = {.value = (int64_t)ordinal,
                               .envelope.object = object,
                               .kind = HP_NOTICE_COLLECTIVE,
                               .muted = collective->kind == HP_EVENT_MUTED};
    struct hp_worker *worker = endpoint->matcher->worker;
    uint32_t item = (uint32_t)hp_collective_key(object, ordinal);
    hp_worker_post(worker, hp_worker_owner(worker, item), &notice, sizeof notice);
}

/* Sends and collectives take their places in the order in which calls begin. */
static void enter(void *context, const struct hp_call *call)
{
    struct hp_endpoint *endpoint = context;
    for (size_t i = 0; i < call->count; i++) {
        const struct hp_signature *signature = &call->signatures[call->events[i].signature];
        if (signature->op == HP_OP_SEND)
            tell_receiver(endpoint, signature, HP_NOTICE_SEND, call->begin);
        else if (signature->op == HP_OP_COLLECTIVE)
            arrive(endpoint, signature);
    }
}

static inline uint32_t post_receive(struct hp_endpoint *endpoint, const struct hp_call *call,
                                    const struct hp_signature *signature, uint32_t object)
{
    struct hp_envelope pattern = {object, signature->peer, signature->tag,
                                  signature->flags & HP_FLAG_PARTITIONED};
    return hp_inbox_post(endpoint->inbox, pattern,
                         (struct hp_posting){call->begin, call->end, call->thread});
}

/* Ends a request in any way but with a message. */
static inline void give_up(struct hp_endpoint *endpoint, const struct hp_request *request,
                           enum hp_withdrawal how)
{
    if (request->receive)
        hp_inbox_withdraw(endpoint->inbox, request->receive, how);
    else if (request->start.op == HP_OP_SEND && doubt_about(endpoint, &request->start))
        tell_receiver(endpoint, &request->start,
                      how == HP_RECEIVE_CANCELLED ? HP_NOTICE_CANCEL : HP_NOTICE_CONFIRM,
                      request->begin);
}

static struct hp_request *place_high_request(struct hp_endpoint *endpoint, uint32_t number)
{
    uint64_t *known = hp_map_at(&endpoint->high_places, number);
    if (!*known && endpoint->free_places.count) {
        *known = endpoint->free_places.items[--endpoint->free_places.count];
    } else if (!*known) {
        (void)HP_PUSH(endpoint->high_requests);
        *known = endpoint->high_requests.count;
    }
    return &endpoint->high_requests.items[*known - 1];
}

static inline struct hp_request *place_request(struct hp_endpoint *endpoint, uint32_t number)
{
    if (number >= LOW_REQUESTS)
        return place_high_request(endpoint, number);
    while (number >= endpoint->low_requests.count)
        (void)HP_PUSH(endpoint->low_requests);
    return &endpoint->low_requests.items[number];
}

static inline void start_request(struct hp_endpoint *endpoint, const struct hp_call *call,
                                 const struct hp_signature *signature)
{
    struct hp_request *request = place_request(endpoint, signature->request);
    if (request->active)
        give_up(endpoint, request, HP_RECEIVE_FREED);
    *request = (struct hp_request){.start = *signature,
                                   .begin = call->begin,
                                   .object = object_of(endpoint, signature),
                                   .thread = call->thread,
                                   .active = true};
    if (request->object != HP_NONE && signature->op == HP_OP_RECV_POST)
        request->receive = post_receive(endpoint, call, signature, request->object);
    if (request->object != HP_NONE && signature->op == HP_OP_COLLECTIVE)
        request->ordinal = *hp_map_at(&endpoint->collectives, request->object) - 1;
}

static struct hp_request *release_high_request(struct hp_endpoint *endpoint, uint32_t number)
{
    const uint64_t *known = hp_map_find(&endpoint->high_places, number);
    if (!known)
        return NULL;
    uint32_t place = (uint32_t)*known;
    hp_map_remove(&endpoint->high_places, number);
    *HP_PUSH(endpoint->free_places) = place;
    return &endpoint->high_requests.items[place - 1];
}

/* Frees the number. The result is valid until the next request starts; NULL if there is none. */
static inline const struct hp_request *end_request(struct hp_endpoint *endpoint, uint32_t number)
{
    struct hp_request *request = NULL;
    if (number < endpoint->low_requests.count)
        request = &endpoint->low_requests.items[number];
    else if (number >= LOW_REQUESTS)
        request = release_high_request(endpoint, number);
    if (!request || !request->active)
        return NULL;
    request->active = false;
    return request;
}

static void receive(struct hp_endpoint *endpoint, const struct hp_call *call,
                    const struct hp_signature *signature)
{
    const struct hp_request *request = end_request(endpoint, signature->request);
    uint32_t handle = request ? request->receive : 0;
    if (!handle) {
        if (request)
            give_up(endpoint, request, HP_RECEIVE_FREED);
        uint32_t object = object_of(endpoint, signature);
        if (object == HP_NONE)
            return;
        handle = post_receive(endpoint, call, signature, object);
    }
    hp_inbox_complete(endpoint->inbox, handle, signature->peer, signature->tag,
                      hp_clock_cursor_at(&endpoint->clock, (int64_t)call->end),
                      signature->kind == HP_EVENT_MUTED);
}

/* Request numbers are reused in the order in which calls end. */
static void leave(void *context, const struct hp_call *call)
{
    struct hp_endpoint *endpoint = context;
    for (size_t i = 0; i < call->count; i++) {
        const struct hp_signature *signature = &call->signatures[call->events[i].signature];
        const struct hp_request *request;
        switch (signature->op) {
        case HP_OP_SEND:
        case HP_OP_RECV_POST:
        case HP_OP_COLLECTIVE:
        case HP_OP_ONE_SIDED:
        case HP_OP_FILE:
            if (signature->request)
                start_request(endpoint, call, signature);
            break;
        case HP_OP_RECV:
            receive(endpoint, call, signature);
            break;
        case HP_OP_DONE:
        case HP_OP_CANCELLED:
        case HP_OP_ABANDONED:
            if ((request = end_request(endpoint, signature->request)))
                give_up(endpoint, request,
                        signature->op == HP_OP_CANCELLED ? HP_RECEIVE_CANCELLED : HP_RECEIVE_FREED);
            break;
        default:
            break;
        }
    }
}

static void leave_unfinished(struct hp_endpoint *endpoint, const struct hp_request *requests,
                             size_t count, bool saw_all)
{
    for (size_t i = 0; i < count; i++) {
        const struct hp_request *request = &requests[i];
        if (!request->active)
            continue;
        give_up(endpoint, request, HP_RECEIVE_UNFINISHED);
        if (saw_all && request->start.kind != HP_EVENT_MUTED)
            *HP_PUSH(endpoint->pending) = (struct hp_unfinished_row){.begin = request->begin,
                                                                     .ordinal = request->ordinal,
                                                                     .thread = request->thread,
                                                                     .path = request->start.path,
                                                                     .object = request->object,
                                                                     .peer = request->start.peer,
                                                                     .tag = request->start.tag,
                                                                     .op = request->start.op};
    }
}

static void finish(struct hp_endpoint *endpoint, bool saw_all)
{
    leave_unfinished(endpoint, endpoint->low_requests.items, endpoint->low_requests.count, saw_all);
    leave_unfinished(endpoint, endpoint->high_requests.items, endpoint->high_requests.count,
                     saw_all);
    hp_inbox_close(endpoint->inbox);
    hp_walk_deinit(&endpoint->walk);
    endpoint->next_ns = INT64_MAX;
}

size_t hp_endpoint_advance(struct hp_endpoint *endpoint, int64_t until_ns, size_t budget)
{
    struct hp_matcher *matcher = endpoint->matcher;
    const struct hp_coverage *coverage = &matcher->coverage[endpoint->index];
    struct hp_clock_map pace = matcher->job->pace[endpoint->rank->host];
    int64_t ticks =
        hp_clock_map_inverse(endpoint->clock.curve, hp_clock_map_inverse(pace, until_ns));
    /* The next step is due, whatever rounding has done to its time. */
    uint64_t until = HP_MAX((uint64_t)HP_MAX(ticks, 0), hp_walk_next_time(&endpoint->walk));
    struct hp_visitor visitor = {enter, leave, endpoint};
    size_t done = hp_walk_advance(&endpoint->walk, &matcher->reader,
                                  HP_MIN(until, coverage->horizon), budget, &visitor);
    uint64_t next = hp_walk_next_time(&endpoint->walk);
    if (next > coverage->horizon) {
        const struct hp_rank_row *rank = endpoint->rank;
        finish(endpoint, next == UINT64_MAX && !rank->damaged && !rank->profile_since &&
                             matcher->job->costs[endpoint->index].first_loss == HP_NEVER);
        return done;
    }
    int64_t next_ns = hp_clock_map_at(pace, hp_clock_cursor_at(&endpoint->clock, (int64_t)next));
    endpoint->next_ns = HP_MIN(next_ns, coverage->last_ns);
    return done;
}

void hp_endpoint_init(struct hp_endpoint *endpoint, struct hp_matcher *matcher, uint32_t index)
{
    const struct hp_run *run = matcher->job->run;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    *endpoint = (struct hp_endpoint){.matcher = matcher,
                                     .rank = rank,
                                     .index = index,
                                     .clock.curve = hp_run_clock_map(run, rank->knots),
                                     .object_numbers = hp_run_object_numbers(run, rank),
                                     .next_ns = -HP_TIME_LIMIT};
    const struct hp_map *cancelled = &matcher->job->costs[index].ledger.cancelled;
    endpoint->cancelled = cancelled->count ? cancelled : NULL;
    look_up_object(endpoint, 0);
    endpoint->inbox = hp_inbox_create(
        (struct hp_inbox_owner){describe_source, settle_message, endpoint, &matcher->watermark});
    hp_walk_init(&endpoint->walk, run, rank);
}

void hp_endpoint_deinit(struct hp_endpoint *endpoint)
{
    hp_inbox_destroy(endpoint->inbox);
    hp_map_deinit(&endpoint->object_numbers);
    hp_map_deinit(&endpoint->collectives);
    hp_map_deinit(&endpoint->high_places);
    free(endpoint->low_requests.items);
    free(endpoint->high_requests.items);
    free(endpoint->free_places.items);
}
