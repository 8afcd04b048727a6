#include "merge/match/matcher.h"
#include "merge/match/pigeonholes.h"

#include <stdlib.h>

enum {
    /* Events of a round: enough to outweigh its barriers, few enough to stay in the cache. */
    ROUND_EVENTS = 256 * 1024,
    /* With many ranks no round does, and each turn of a rank begins by fetching its state. A turn
     * is then made worth that, as far as memory allows. */
    WORTHWHILE_EVENTS = 1024,
    MAX_ROUND_EVENTS = 4 * 1024 * 1024,
    MIN_RANK_EVENTS = 256,
    MAX_RANK_EVENTS = 16 * 1024,
    FIRST_STRIDE_NS = 1000 * 1000,
};

struct pass {
    const struct hp_match_job *job;
    struct hp_coverage *coverage;
    struct hp_quorum *quorums;
    struct hp_endpoint *endpoints;
    int64_t first_ns, last_ns;
    _Atomic int64_t collectives_matched, collectives_unmatched;
};

struct delivery {
    struct pass *pass;
    struct hp_matcher *matcher;
    struct hp_pigeonholes holes;
};

static int64_t common_time(const struct hp_match_job *job, size_t index, uint64_t ticks)
{
    const struct hp_rank_row *rank = &job->run->ranks.items[index];
    int64_t monotonic = hp_clock_map_at(hp_run_clock_map(job->run, rank->knots), (int64_t)ticks);
    return hp_clock_map_at(job->pace[rank->host], monotonic);
}

/* After a lost send or receive, every later one on its channel would get the wrong partner. */
static void find_coverage(struct pass *pass)
{
    const struct hp_match_job *job = pass->job;
    pass->first_ns = HP_TIME_LIMIT;
    pass->last_ns = -HP_TIME_LIMIT;
    for (size_t i = 0; i < job->run->ranks.count; i++) {
        const struct hp_rank_row *rank = &job->run->ranks.items[i];
        uint64_t end = 0;
        for (size_t j = 0; j < rank->blocks.count; j++)
            end = HP_MAX(end, job->run->blocks.items[rank->blocks.first + j].end);
        struct hp_coverage *coverage = &pass->coverage[i];
        coverage->host = rank->host;
        coverage->horizon = HP_MIN(end, job->costs[i].first_loss);
        coverage->last_ns = common_time(job, i, coverage->horizon);
        coverage->whole = rank->closed && !rank->damaged && !rank->profile_since &&
                          job->costs[i].first_loss == HP_NEVER;
        pass->first_ns = HP_MIN(pass->first_ns, common_time(job, i, job->costs[i].begin));
        pass->last_ns = HP_MAX(pass->last_ns, coverage->last_ns);
    }
}

static struct hp_quorum find_quorum(const struct pass *pass, struct hp_row_range members)
{
    const struct hp_run *run = pass->job->run;
    struct hp_quorum quorum = {.last_ns = INT64_MAX};
    for (size_t i = 0; i < members.count; i++) {
        struct hp_member_row row = run->members.items[members.first + i];
        for (int32_t j = 0; row.first >= 0 && j < row.count; j++) {
            uint32_t index = hp_run_find_rank(run, row.first + j * row.stride);
            if (index == HP_NONE)
                continue;
            quorum.members++;
            if (!pass->coverage[index].whole)
                quorum.last_ns = HP_MIN(quorum.last_ns, pass->coverage[index].last_ns);
        }
    }
    return quorum;
}

static void note_arrival(struct hp_matcher *matcher, const struct hp_notice *notice)
{
    const struct hp_quorum *quorum = &matcher->quorums[notice->envelope.object];
    uint64_t key = hp_collective_key(notice->envelope.object, (uint64_t)notice->value);
    uint64_t *arrivals = hp_map_find(&matcher->arrivals, key);
    /* A member whose events have run out will not come, and nobody knows whether it did. */
    if (!arrivals && quorum->last_ns < matcher->watermark)
        return;
    if (!arrivals)
        arrivals = hp_map_at(&matcher->arrivals, key);
    *arrivals |= (notice->muted ? HP_ARRIVAL_MUTED : 0) |
                 (quorum->last_ns != INT64_MAX ? HP_ARRIVAL_UNSURE : 0);
    if ((uint32_t)++ * arrivals < quorum->members)
        return;
    matcher->collectives_matched += !(*arrivals & HP_ARRIVAL_MUTED);
    hp_map_remove(&matcher->arrivals, key);
}

static void notify(void *context, const void *record)
{
    const struct hp_notice *notice = record;
    hp_endpoint_notify(&((struct pass *)context)->endpoints[notice->to], notice);
}

static void deliver(void *context, const void *records, size_t size)
{
    struct delivery *delivery = context;
    const struct hp_notice *notices = records;
    for (size_t i = 0; i < size / sizeof *notices; i++) {
        if (notices[i].kind == HP_NOTICE_COLLECTIVE)
            note_arrival(delivery->matcher, &notices[i]);
        else if (hp_pigeonholes_pay(&delivery->holes))
            hp_pigeonholes_add(&delivery->holes, notices[i].to / delivery->matcher->worker->count,
                               &notices[i]);
        else
            notify(delivery->pass, &notices[i]);
    }
}

/* Each round takes the ranks a stride beyond the slowest. The stride follows the rate of events,
 * and the budget holds a round in bounds when that rate jumps. */
static void run_rounds(struct pass *pass, struct hp_matcher *matcher)
{
    struct hp_worker *worker = matcher->worker;
    size_t ranks = pass->job->run->ranks.count;
    size_t least = HP_MAX(HP_MIN(WORTHWHILE_EVENTS, MAX_ROUND_EVENTS / ranks), MIN_RANK_EVENTS);
    int64_t budget = (int64_t)HP_MIN(HP_MAX(ROUND_EVENTS / ranks, least), MAX_RANK_EVENTS);
    int64_t stride = FIRST_STRIDE_NS;
    struct delivery delivery = {pass, matcher, {.places = ranks / worker->count + 1}};
    while (matcher->watermark != INT64_MAX) {
        int64_t until = matcher->watermark + stride, next = INT64_MAX, busiest = 0;
        for (size_t i = worker->index; i < ranks; i += worker->count) {
            struct hp_endpoint *endpoint = &pass->endpoints[i];
            if (endpoint->next_ns <= until) {
                int64_t done = (int64_t)hp_endpoint_advance(endpoint, until, (size_t)budget);
                busiest = HP_MAX(busiest, done);
            }
            next = HP_MIN(next, endpoint->next_ns);
        }
        /* Together, so that nobody waits between delivering and the next advance. */
        int64_t agreed[] = {next, -busiest};
        hp_worker_allreduce_min(worker, agreed, HP_COUNT_OF(agreed));
        hp_worker_exchange(worker, deliver, &delivery);
        hp_pigeonholes_empty(&delivery.holes, notify, pass);
        matcher->watermark = agreed[0];
        if (-agreed[1] >= budget)
            stride = HP_MAX(stride / 2, 1);
        else if (-agreed[1] < budget / 3)
            stride = HP_MIN(stride * 2, HP_TIME_LIMIT);
        if (worker->index == 0)
            hp_progress_show(pass->job->progress, "matching messages",
                             (double)matcher->watermark - (double)pass->first_ns,
                             (double)(pass->last_ns - pass->first_ns));
    }
    hp_pigeonholes_deinit(&delivery.holes);
}

static void work(struct hp_worker *worker, void *context)
{
    struct pass *pass = context;
    const struct hp_run *run = pass->job->run;
    struct hp_matcher matcher = {.job = pass->job,
                                 .worker = worker,
                                 .coverage = pass->coverage,
                                 .quorums = pass->quorums,
                                 .watermark = -HP_TIME_LIMIT};
    while (matcher.unbroken < run->ranks.count &&
           run->ranks.items[matcher.unbroken].rank == (int32_t)matcher.unbroken)
        matcher.unbroken++;
    hp_block_reader_init(&matcher.reader, run, pass->job->source);
    for (uint32_t i = worker->index; i < run->ranks.count; i += worker->count)
        hp_endpoint_init(&pass->endpoints[i], &matcher, i);
    run_rounds(pass, &matcher);
    for (size_t i = worker->index; i < run->ranks.count; i += worker->count)
        hp_endpoint_deinit(&pass->endpoints[i]);
    hp_matcher_flush_flights(&matcher);

    pass->collectives_matched += (int64_t)matcher.collectives_matched;
    for (size_t i = 0; i < matcher.arrivals.capacity; i++) {
        const struct hp_map_slot *slot = &matcher.arrivals.slots[i];
        if (slot->used && !(slot->value & (HP_ARRIVAL_MUTED | HP_ARRIVAL_UNSURE)))
            pass->collectives_unmatched++;
    }
    hp_map_deinit(&matcher.arrivals);
    free(matcher.flights.items);
    hp_block_reader_deinit(&matcher.reader);
}

static int by_begin(const void *left, const void *right)
{
    const struct hp_unfinished_row *a = left, *b = right;
    if (a->begin != b->begin)
        return HP_COMPARE(a->begin, b->begin);
    return a->peer != b->peer ? HP_COMPARE(a->peer, b->peer) : HP_COMPARE(a->tag, b->tag);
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

static void gather_results(struct pass *pass)
{
    static const struct hp_part parts[] = {HP_ARRAY_PART(struct hp_endpoint, pending), {0}};
    struct hp_run *run = pass->job->run;
    int64_t collectives[] = {pass->collectives_matched, pass->collectives_unmatched};
    hp_allreduce_sum(collectives, HP_COUNT_OF(collectives));
    run->summary.items->collectives_matched = (uint64_t)collectives[0];
    run->summary.items->collectives_unmatched = (uint64_t)collectives[1];
    hp_gather_items(pass->endpoints, run->ranks.count, sizeof *pass->endpoints, parts);
    gather_pairs(run);
}

void hp_match_run(const struct hp_match_job *job)
{
    struct hp_run *run = job->run;
    struct pass pass = {.job = job};
    pass.coverage = hp_alloc(run->ranks.count, sizeof *pass.coverage);
    pass.quorums = hp_alloc(run->objects.count, sizeof *pass.quorums);
    pass.endpoints = hp_alloc(run->ranks.count, sizeof *pass.endpoints);
    find_coverage(&pass);
    for (size_t i = 0; i < run->objects.count; i++)
        pass.quorums[i] = find_quorum(&pass, run->objects.items[i].members);

    hp_pool_run(hp_pool_size(job->threads, run->ranks.count), work, &pass);

    gather_results(&pass);
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_endpoint *endpoint = &pass.endpoints[i];
        hp_sort(endpoint->pending.items, endpoint->pending.count, sizeof *endpoint->pending.items,
                by_begin);
        run->ranks.items[i].pending =
            HP_APPEND(run->pending, endpoint->pending.items, endpoint->pending.count);
        free(endpoint->pending.items);
    }
    free(pass.coverage);
    free(pass.quorums);
    free(pass.endpoints);
}
