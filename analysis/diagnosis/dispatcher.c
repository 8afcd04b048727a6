/* A dispatcher is one end of nearly all messages. It exchanges them both ways with most ranks, more
 * often than the ranks meet in collectives, and does so at call paths of its own. Two ranks
 * that swap halos also fit the first two, so of two ranks the dispatcher must be nearly idle. */
#include "analysis/diagnosis/dispatcher.h"

#include "analysis/profile/sums.h"

#include <stdlib.h>

static const double MIN_PART_OF_MESSAGES = 0.9, MIN_PART_OF_RANKS = 0.75;
static const double MIN_PART_OF_OWN_CALLS = 0.75; /* of those that move data */
static const double MAX_BUSY_OF_TWO = 0.25;       /* of the worker's useful time */

enum {
    MIN_MESSAGES_PER_COLLECTIVE = 3, /* to each worker */
};

/* The least busy of the ranks that are one end of nearly all messages, or -1. */
static int32_t find_hub(const struct hp_query *query)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        const struct hp_pair *pair = &query->run.pairs.items[i];
        hp_sums_add(&by_rank, (uint64_t)pair->src, (int64_t)(uint32_t)pair->messages);
        hp_sums_add(&by_rank, (uint64_t)pair->dst, (int64_t)(uint32_t)pair->messages);
    }
    const struct hp_replay_row *hub = NULL;
    int64_t most_useful_ns = 0;
    for (size_t i = 0; by_rank.total && i < query->run.wait_results.replays.count; i++) {
        const struct hp_replay_row *row = &query->run.wait_results.replays.items[i];
        most_useful_ns = HP_MAX(most_useful_ns, row->useful_ns);
        if (2 * (double)hp_sums_get(&by_rank, (uint64_t)row->rank) >=
                MIN_PART_OF_MESSAGES * (double)by_rank.total &&
            (!hub || row->useful_ns < hub->useful_ns))
            hub = row;
    }
    hp_sums_deinit(&by_rank);
    if (hub && query->run.ranks.count == 2 &&
        (double)hub->useful_ns > MAX_BUSY_OF_TWO * (double)most_useful_ns)
        return -1;
    return hub ? hub->rank : -1;
}

static uint64_t messages_between(const struct hp_run *run, int32_t src, int32_t dst)
{
    uint32_t pair = hp_run_find_pair(run, src, dst);
    return pair == HP_NONE ? 0 : run->pairs.items[pair].messages;
}

static bool serves_workers(struct hp_dispatcher *dispatcher, const struct hp_query *query,
                           const struct hp_rank_row *hub)
{
    HP_FOR_EACH_RANK (rank, query) {
        uint64_t sent = messages_between(&query->run, hub->rank, rank->rank);
        if (rank != hub && sent && messages_between(&query->run, rank->rank, hub->rank)) {
            hp_rank_set_add(&dispatcher->workers, rank->rank, rank->rank);
            dispatcher->messages += sent;
        }
    }
    uint64_t collectives = 0, workers = hp_rank_set_size(&dispatcher->workers);
    for (size_t i = 0; i < hub->object_profile.count; i++)
        collectives += hp_object_profile_rows_of(query, hub)[i].collectives;
    /* MPI_Init and MPI_Finalize count as collectives. */
    collectives = HP_MAX(collectives, 3) - 2;
    return (double)workers >= MIN_PART_OF_RANKS * (double)(query->run.ranks.count - 1) &&
           dispatcher->messages / workers / MIN_MESSAGES_PER_COLLECTIVE >= collectives;
}

static bool receives_on_its_own(struct hp_dispatcher *dispatcher, const struct hp_query *query,
                                const struct hp_rank_row *hub)
{
    bool *is_called_by_worker = hp_alloc(query->run.nodes.count, sizeof *is_called_by_worker);
    HP_FOR_EACH_RANK (rank, query)
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            is_called_by_worker[spent->node] |= rank != hub;
    double own_calls = 0, calls = 0;
    HP_FOR_EACH_PROFILE_ROW (spent, query, hub) {
        calls += spent->sent || spent->received ? (double)spent->calls : 0;
        if (!is_called_by_worker[spent->node] && (spent->sent || spent->received))
            own_calls += (double)spent->calls;
    }
    int64_t own_ns = 0, shared_ns = 0;
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->rank != hub->rank || row->pattern != HP_LATE_SENDER)
            continue;
        dispatcher->waits_at[row->node] = !is_called_by_worker[row->node];
        *(is_called_by_worker[row->node] ? &shared_ns : &own_ns) += row->wait_ns;
    }
    for (size_t i = 0; i < query->run.wait_results.helper_waits.count; i++)
        if (query->run.wait_results.helper_waits.items[i].rank == hub->rank)
            own_ns -= query->run.wait_results.helper_waits.items[i].wait_ns;
    free(is_called_by_worker);
    return own_ns > shared_ns && own_calls >= MIN_PART_OF_OWN_CALLS * calls;
}

void hp_dispatcher_init(struct hp_dispatcher *dispatcher, const struct hp_query *query)
{
    *dispatcher = (struct hp_dispatcher){
        .rank = query->run.ranks.count < 2 ? -1 : find_hub(query),
        .waits_at = hp_alloc(query->run.nodes.count, sizeof *dispatcher->waits_at)};
    if (dispatcher->rank < 0)
        return;
    const struct hp_rank_row *hub =
        &query->run.ranks.items[hp_run_find_rank(&query->run, dispatcher->rank)];
    if (!serves_workers(dispatcher, query, hub) || !receives_on_its_own(dispatcher, query, hub))
        dispatcher->rank = -1;
}

void hp_dispatcher_deinit(struct hp_dispatcher *dispatcher)
{
    hp_rank_set_deinit(&dispatcher->workers);
    free(dispatcher->waits_at);
}
