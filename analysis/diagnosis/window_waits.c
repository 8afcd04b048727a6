#include "analysis/diagnosis/window_waits.h"

#include <stdlib.h>

static const double MIN_LOCK_PART = 0.25, MIN_TARGET_PART = 0.5; /* of a cause's cost */
/* For a counter: the target's turns over the mean waiter's, and the part of the waiters' waiting
 * that is for it. */
static const double MIN_EXCESS_OF_TURNS = 1.1, MIN_PART_OF_WAITING = 0.75;

bool hp_cause_is_under_lock(const struct hp_root_cause *cause)
{
    return (double)cause->lock_costs.total > MIN_LOCK_PART * (double)cause->cost_ns;
}

bool hp_cause_is_at_target(const struct hp_root_cause *cause)
{
    return !hp_cause_is_under_lock(cause) &&
           (double)cause->target_cost_ns > MIN_TARGET_PART * (double)cause->cost_ns;
}

static struct hp_sums waits_by_rank(const struct hp_query *query, enum hp_pattern pattern)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->pattern == pattern)
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    return by_rank;
}

struct hp_rank_set hp_contending_ranks(const struct hp_query *query, const uint32_t *sites,
                                       const struct hp_root_cause *cause)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->pattern == HP_WAIT_FOR_LOCK && hp_sums_get(&cause->sites, sites[row->node]))
            hp_sums_add(&by_rank, (uint64_t)row->rank, row->wait_ns);
    }
    struct hp_rank_set waiters = hp_sums_leading_ranks(&by_rank), ranks = {0};
    struct hp_rank_set holders = hp_sums_leading_ranks(&cause->lock_costs);
    HP_FOR_EACH_RANK (rank, query)
        if (hp_rank_set_has(&waiters, rank->rank) || hp_rank_set_has(&holders, rank->rank))
            hp_rank_set_add(&ranks, rank->rank, rank->rank);
    hp_rank_set_deinit(&waiters);
    hp_rank_set_deinit(&holders);
    hp_sums_deinit(&by_rank);
    return ranks;
}

/* It gains its own such waits, and its waiting for the ranks that it held up. */
int64_t hp_gain_of_busiest_rank_ns(const struct hp_query *query, const struct hp_root_cause *cause,
                                   enum hp_pattern pattern)
{
    struct hp_sums by_rank = waits_by_rank(query, pattern);
    int64_t own_ns = hp_sums_get(&by_rank, hp_sums_top(&cause->busy).index);
    hp_sums_deinit(&by_rank);
    return own_ns + cause->indirect_ns / HP_MAX((int64_t)query->run.ranks.count - 1, 1);
}

/* A call may need its target several times, but only the longest absence counts as a wait. So all
 * the time in those calls is taken. */
static int64_t time_in_waiting_calls_ns(const struct hp_query *query, const struct hp_sums *waiters)
{
    bool *waits_at = hp_alloc(query->run.nodes.count, sizeof *waits_at);
    const struct hp_wait_results *results = &query->run.wait_results;
    for (size_t i = 0; i < results->wait_sums.count; i++)
        if (results->wait_sums.items[i].pattern == HP_WAIT_FOR_TARGET)
            waits_at[results->wait_sums.items[i].node] = true;
    int64_t ns = waiters->total;
    for (size_t i = 0; i < results->critical.count; i++) {
        const struct hp_critical_row *row = &results->critical.items[i];
        if (waits_at[row->node] && hp_sums_get(waiters, (uint64_t)row->rank))
            ns += row->busy_ns;
    }
    free(waits_at);
    return ns;
}

/* The target of a counter comes to it more often than the ranks that wait for it, and those still
 * end with it, so that they wait for little else. */
int64_t hp_loss_at_task_counter_ns(const struct hp_query *query, const uint32_t *sites,
                                   const struct hp_root_cause *cause)
{
    int32_t target = (int32_t)hp_sums_top(&cause->costs).index;
    uint64_t site = hp_sums_top(&cause->sites).index;
    struct hp_sums waiters = waits_by_rank(query, HP_WAIT_FOR_TARGET);
    double own_turns = 0, others_turns = 0, others = 0, waited_ns = 0;
    HP_FOR_EACH_RANK (rank, query) {
        if (rank->rank != target && !hp_sums_get(&waiters, (uint64_t)rank->rank))
            continue;
        others += rank->rank != target;
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (sites[spent->node] == site)
                *(rank->rank == target ? &own_turns : &others_turns) += (double)spent->calls;
    }
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->rank != target && row->pattern != HP_WAIT_FOR_LOCK)
            waited_ns += (double)row->wait_ns;
    }
    bool is_counter = own_turns * others > MIN_EXCESS_OF_TURNS * others_turns &&
                      (double)waiters.total >= MIN_PART_OF_WAITING * waited_ns;
    int64_t ns = is_counter ? time_in_waiting_calls_ns(query, &waiters) : 0;
    hp_sums_deinit(&waiters);
    return ns / (int64_t)query->run.ranks.count;
}
