/* The inboxes carry the numbers of letters and operations in place of times, and so hand back both
 * ends of each message. Operations made while recording was off go through them too. */
#include "merge/waits/traffic.h"

#include <stdlib.h>

static struct hp_source describe(void *context, int32_t source)
{
    const struct hp_plan *plan = ((const struct hp_traffic *)context)->trace->plan;
    uint32_t rank = hp_run_find_rank(plan->run, source);
    return (struct hp_source){0, rank == HP_NONE ? INT64_MIN : plan->rosters[rank].last_ns};
}

static inline void free_letter(struct hp_traffic *traffic, uint32_t number)
{
    traffic->letters.items[number].operation = traffic->first_free_letter;
    traffic->first_free_letter = number;
}

/* A receive that was posted before its send began cannot have held that up. */
static inline void reply(struct hp_traffic *traffic, const struct hp_letter *letter,
                         const struct hp_point *posted)
{
    traffic->trace->unmeasured += (letter->need.step == HP_NO_STEP) != (posted->step == HP_NO_STEP);
    if (!letter->operation)
        return;
    struct hp_need need = hp_need_of(posted, HP_LATE_RECEIVER);
    need.lane = posted->time > letter->need.time ? need.lane : HP_NONE;
    hp_tell_need(traffic->trace->worker, letter->sender, letter->operation, &need);
}

/* Empties the next place of the queue, and returns it. */
static inline struct hp_answer *take_oldest(struct hp_traffic *traffic)
{
    struct hp_answer *answer = &traffic->answers[traffic->next_answer++ % HP_ANSWERS_QUEUED];
    if (!answer->operation)
        return answer;
    if (answer->is_receive)
        reply(traffic, &answer->letter, &traffic->links.operations.items[answer->operation].start);
    hp_links_resolve(&traffic->links, answer->operation, &answer->letter.need);
    answer->operation = 0;
    return answer;
}

static inline struct hp_answer *queue_answer(struct hp_traffic *traffic, uint32_t operation,
                                             bool is_receive)
{
    hp_links_prefetch(&traffic->links, operation);
    struct hp_answer *answer = take_oldest(traffic);
    answer->operation = operation;
    answer->is_receive = is_receive;
    return answer;
}

static void settle(void *context, const struct hp_message *message)
{
    static const struct hp_letter none = {.need = {.step = HP_NO_STEP, .lane = HP_NONE}};
    struct hp_traffic *traffic = context;
    uint32_t send = (uint32_t)message->sent_ns, receive = (uint32_t)message->received_ns;
    const struct hp_letter *letter = send ? &traffic->letters.items[send] : &none;
    if (receive)
        queue_answer(traffic, receive, true)->letter = *letter;
    else
        reply(traffic, letter, &HP_NO_POINT);
    if (send)
        free_letter(traffic, send);
}

static void init_station(struct hp_station *station, struct hp_traffic *traffic, uint32_t index)
{
    const struct hp_run *run = traffic->trace->run;
    const struct hp_rank_row *rank = &run->ranks.items[index];
    struct hp_inbox_owner owner = {describe, settle, traffic, &traffic->watermark};
    *station =
        (struct hp_station){.traffic = traffic,
                            .rank = index,
                            .world_rank = rank->rank,
                            .inbox = hp_inbox_create(owner),
                            .cancelled = &traffic->trace->plan->job->costs[index].ledger.cancelled,
                            .use_index = hp_run_object_numbers(run, rank)};
    for (size_t i = 0; i < station->use_index.capacity; i++) {
        struct hp_map_slot *slot = &station->use_index.slots[i];
        if (!slot->used)
            continue;
        *HP_PUSH(station->uses) = (struct hp_object_use){.object = (uint32_t)slot->value};
        slot->value = station->uses.count - 1;
    }
    while (station->requests.count < HP_SMALL_REQUESTS)
        (void)HP_PUSH(station->requests);
}

void hp_traffic_init(struct hp_traffic *traffic, struct hp_old_trace *trace)
{
    size_t ranks = hp_old_trace_rank_count(trace);
    *traffic =
        (struct hp_traffic){.trace = trace, .watermark = -HP_TIME_LIMIT, .holes.places = ranks};
    hp_links_init(&traffic->links, trace);
    hp_gatherings_init(&traffic->gatherings, trace, &traffic->watermark);
    (void)HP_PUSH(traffic->letters);
    traffic->stations = hp_alloc(ranks, sizeof *traffic->stations);
    for (size_t i = 0; i < ranks; i++)
        init_station(&traffic->stations[i], traffic, hp_old_trace_rank_at(trace, i));
}

void hp_traffic_settle(struct hp_traffic *traffic)
{
    for (size_t i = 0; i < hp_old_trace_rank_count(traffic->trace); i++)
        hp_inbox_destroy(traffic->stations[i].inbox);
}

void hp_traffic_deinit(struct hp_traffic *traffic)
{
    for (size_t i = 0; i < hp_old_trace_rank_count(traffic->trace); i++) {
        struct hp_station *station = &traffic->stations[i];
        for (size_t j = 0; j < station->uses.count; j++)
            for (size_t list = 0; list < HP_PARTNER_LISTS; list++)
                free(station->uses.items[j].partners[list].items);
        free(station->uses.items);
        free(station->requests.items);
        free(station->unused.items);
        hp_map_deinit(&station->use_index);
        hp_map_deinit(&station->request_index);
        hp_map_deinit(&station->probes);
    }
    free(traffic->stations);
    free(traffic->letters.items);
    hp_map_deinit(&traffic->doubts);
    hp_pigeonholes_deinit(&traffic->holes);
    hp_gatherings_deinit(&traffic->gatherings);
    hp_links_deinit(&traffic->links);
}

void hp_traffic_send(struct hp_traffic *traffic, enum hp_wait_notice_kind kind, uint32_t to,
                     struct hp_envelope envelope, uint32_t doubt, struct hp_letter letter)
{
    struct hp_worker *worker = traffic->trace->worker;
    struct hp_send_notice *notice =
        hp_worker_reserve(worker, hp_worker_owner(worker, to), sizeof *notice);
    letter.sender = worker->index;
    *notice = (struct hp_send_notice){.kind = kind,
                                      .place = (uint32_t)hp_old_trace_place(traffic->trace, to),
                                      .envelope = envelope,
                                      .doubt = doubt,
                                      .letter = letter};
}

static inline void take_send(struct hp_traffic *traffic, const struct hp_send_notice *notice)
{
    uint32_t number = traffic->first_free_letter;
    if (number) {
        traffic->first_free_letter = traffic->letters.items[number].operation;
    } else {
        number = (uint32_t)traffic->letters.count;
        (void)HP_PUSH(traffic->letters);
    }
    traffic->letters.items[number] = notice->letter;
    if (notice->doubt)
        *hp_map_at(&traffic->doubts, hp_key_of((uint32_t)notice->envelope.source, notice->doubt)) =
            number;
    hp_inbox_add_send(traffic->stations[notice->place].inbox, notice->envelope,
                      (struct hp_send){number, notice->doubt, false});
}

/* The inbox drops a cancelled send without a word. */
static void end_doubt(struct hp_traffic *traffic, const struct hp_send_notice *notice)
{
    uint64_t key = hp_key_of((uint32_t)notice->envelope.source, notice->doubt);
    const uint64_t *number = hp_map_find(&traffic->doubts, key);
    bool cancelled = notice->kind == HP_TELL_CANCEL;
    if (number && cancelled) {
        const struct hp_letter *letter = &traffic->letters.items[*number];
        if (letter->operation)
            hp_tell_need(traffic->trace->worker, letter->sender, letter->operation, &HP_NO_NEED);
        free_letter(traffic, (uint32_t)*number);
    }
    hp_map_remove(&traffic->doubts, key);
    hp_inbox_resolve_send(traffic->stations[notice->place].inbox, notice->envelope, notice->doubt,
                          cancelled);
}

static inline void take_notice_of_send(void *context, const void *record)
{
    const struct hp_send_notice *notice = record;
    if (notice->kind == HP_TELL_SEND)
        take_send(context, notice);
    else
        end_doubt(context, notice);
}

static void deliver(void *context, const void *notices, size_t size)
{
    struct hp_traffic *traffic = context;
    for (const char *at = notices, *end = at + size; at < end;) {
        const void *notice = at;
        uint32_t kind = *(const uint32_t *)notice;
        if (kind == HP_TELL_NEED) {
            const struct hp_need_notice *told = notice;
            queue_answer(traffic, told->operation, false)->letter.need = told->need;
            at += sizeof *told;
        } else if (kind == HP_TELL_NO_NEED) {
            hp_links_resolve(&traffic->links, ((const uint32_t *)notice)[1], &HP_NO_NEED);
            at += offsetof(struct hp_need_notice, need);
        } else if (kind == HP_TELL_ARRIVAL) {
            hp_gatherings_arrive(&traffic->gatherings, notice);
            at += sizeof(struct hp_arrival_notice);
        } else {
            const struct hp_send_notice *sent = notice;
            if (hp_pigeonholes_pay(&traffic->holes))
                hp_pigeonholes_add(&traffic->holes, sent->place, sent);
            else
                take_notice_of_send(traffic, sent);
            at += sizeof *sent;
        }
    }
}

void hp_traffic_exchange(struct hp_traffic *traffic)
{
    for (int answers = 0; answers < 2; answers++) {
        hp_worker_exchange(traffic->trace->worker, deliver, traffic);
        hp_pigeonholes_empty(&traffic->holes, take_notice_of_send, traffic);
        for (int i = 0; i < HP_ANSWERS_QUEUED; i++)
            take_oldest(traffic);
    }
}
