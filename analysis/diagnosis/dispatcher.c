/* A dispatcher is one end of nearly all messages. It exchanges them both ways with most ranks, more
 * often than the ranks meet in collectives.
 *
 * So does the root of a hand-written reduction, and either of two ranks that swap halos. But those
 * run the same code as the others, and exchange equally many messages with each.
 *
 * Call paths of its own are a further sign. But in a script, or where the compiler has merged two
 * calls, it has the workers'. It must then differ from them more clearly, most of all among three
 * ranks, where the middle one of any chain is a hub too. */
#include "analysis/diagnosis/dispatcher.h"

#include "analysis/diagnosis/root_causes.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_PART_OF_MESSAGES = 0.9, MIN_PART_OF_RANKS = 0.75;
static const double MIN_PART_OF_OWN_CALLS = 0.75; /* of those that move data */
/* These are of the mean worker's work. */
static const double MIN_WORKING_PART = 0.1, MAX_IDLE_PART = 0.3, MAX_PART_OF_WORKERS_CODE = 0.01;

enum {
    MIN_MESSAGES_PER_COLLECTIVE = 3, /* to each worker */
    MIN_SPREAD_ON_DEMAND = 4,        /* of those messages; setting up may explain fewer */
};

/* The least busy of the ranks that are one end of nearly all messages, or -1. */
static int32_t find_hub(const struct hp_query *query, const struct hp_sums *work)
{
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        const struct hp_pair *pair = &query->run.pairs.items[i];
        hp_sums_add(&by_rank, (uint64_t)pair->src, (int64_t)(uint32_t)pair->messages);
        hp_sums_add(&by_rank, (uint64_t)pair->dst, (int64_t)(uint32_t)pair->messages);
    }
    int32_t hub = -1;
    HP_FOR_EACH_RANK (rank, query)
        if (by_rank.total &&
            2 * (double)hp_sums_get(&by_rank, (uint64_t)rank->rank) >=
                MIN_PART_OF_MESSAGES * (double)by_rank.total &&
            (hub < 0 || hp_sums_get(work, (uint64_t)rank->rank) < hp_sums_get(work, (uint64_t)hub)))
            hub = rank->rank;
    hp_sums_deinit(&by_rank);
    return hub;
}

static bool is_code(const struct hp_query *query, uint32_t node)
{
    return hp_time_category_of(query, hp_node_function(query, node)) == HP_TIME_IN_CODE;
}

/* Whether the hub has a part in the functions that take most of the workers' time. Those that call
 * MPI do not count. Sets `common_ns` to its time in any that they run too. */
static bool runs_workers_code(const struct hp_query *query, int32_t hub, double *common_ns)
{
    struct hp_sums own = {0}, others = {0};
    bool *calls_mpi = hp_alloc(query->run.functions.count, sizeof *calls_mpi);
    for (uint32_t n = 0; n < query->run.nodes.count; n++)
        if (hp_node_kind(query, n) == HP_FRAME_MPI && hp_node_parent(query, n) != HP_NONE)
            calls_mpi[hp_node_function(query, hp_node_parent(query, n))] = true;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        if (is_code(query, row->node) && !calls_mpi[function])
            hp_sums_add(row->rank == hub ? &own : &others, function, row->busy_ns);
    }
    double workers = (double)query->run.ranks.count - 1, shared_ns = 0;
    *common_ns = 0;
    for (size_t i = 0; i < own.list.count; i++) {
        double ns = (double)own.list.items[i].weight;
        double workers_ns = (double)hp_sums_get(&others, own.list.items[i].index) / workers;
        *common_ns += fmin(ns, workers_ns);
        shared_ns += ns > MAX_PART_OF_WORKERS_CODE * workers_ns ? workers_ns : 0;
    }
    bool runs = 2 * shared_ns > (double)others.total / workers;
    free(calls_mpi);
    hp_sums_deinit(&own);
    hp_sums_deinit(&others);
    return runs;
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
    return own_ns >= shared_ns && own_calls >= MIN_PART_OF_OWN_CALLS * calls;
}

/* How many more messages it sent to one worker than to another. */
static uint64_t spread_of_messages(const struct hp_query *query,
                                   const struct hp_dispatcher *dispatcher)
{
    uint64_t fewest = UINT64_MAX, most = 0;
    HP_FOR_EACH_RANK (rank, query) {
        if (!hp_rank_set_has(&dispatcher->workers, rank->rank))
            continue;
        uint64_t sent = messages_between(&query->run, dispatcher->rank, rank->rank);
        fewest = HP_MIN(fewest, sent);
        most = HP_MAX(most, sent);
    }
    return most - fewest;
}

/* Whether an interpreter's own functions, which all scripts share, have most of the time. */
static bool is_interpreted(const struct hp_query *query)
{
    int64_t lead_ns = 0;
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        const char *module = hp_function_module(query, hp_node_function(query, row->node));
        if (hp_node_kind(query, row->node) == HP_FRAME_CODE)
            lead_ns += hp_module_is_interpreter(module) ? row->busy_ns : -row->busy_ns;
    }
    return lead_ns > 0;
}

/* Whether each worker has a fair part of the function in which they spend the most, as the stages
 * of a pipeline do not. */
static bool workers_are_alike(const struct hp_query *query, const struct hp_dispatcher *dispatcher)
{
    struct hp_sums by_function = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        if (row->rank != dispatcher->rank && is_code(query, row->node))
            hp_sums_add(&by_function, hp_node_function(query, row->node), row->busy_ns);
    }
    bool are_alike = false;
    if (by_function.total) {
        struct hp_sums busy = hp_busy_by_rank(query, (uint32_t)hp_sums_top(&by_function).index);
        struct hp_rank_set ranks = hp_sums_leading_ranks(&busy);
        are_alike = hp_rank_set_size(&ranks) == hp_rank_set_size(&dispatcher->workers);
        hp_rank_set_deinit(&ranks);
        hp_sums_deinit(&busy);
    }
    hp_sums_deinit(&by_function);
    return are_alike;
}

static void mark_all_receives(struct hp_dispatcher *dispatcher, const struct hp_query *query)
{
    for (size_t i = 0; i < query->run.wait_results.wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &query->run.wait_results.wait_sums.items[i];
        if (row->rank == dispatcher->rank && row->pattern == HP_LATE_SENDER)
            dispatcher->waits_at[row->node] = true;
    }
}

static bool dispatches(struct hp_dispatcher *dispatcher, const struct hp_query *query,
                       const struct hp_sums *work)
{
    const struct hp_rank_row *hub =
        &query->run.ranks.items[hp_run_find_rank(&query->run, dispatcher->rank)];
    if (!serves_workers(dispatcher, query, hub))
        return false;
    bool has_own_calls = receives_on_its_own(dispatcher, query, hub);
    double own_ns = (double)hp_sums_get(work, (uint64_t)hub->rank);
    double workers_ns = ((double)work->total - own_ns) / (double)(query->run.ranks.count - 1);
    double common_ns;
    bool runs_same_code = runs_workers_code(query, hub->rank, &common_ns);
    bool has_work = own_ns >= MIN_WORKING_PART * workers_ns;
    bool works_too = runs_same_code && has_work;
    dispatcher->is_idle = !works_too && own_ns - common_ns <= MAX_IDLE_PART * workers_ns;
    if (query->run.ranks.count == 2)
        return has_own_calls && dispatcher->is_idle;
    if (has_own_calls)
        return !works_too || spread_of_messages(query, dispatcher) > 0;
    mark_all_receives(dispatcher, query);
    if (spread_of_messages(query, dispatcher) >= MIN_SPREAD_ON_DEMAND)
        return true;
    if (query->run.ranks.count > 3)
        return !works_too;
    if (!runs_same_code)
        return !has_work || workers_are_alike(query, dispatcher);
    return !has_work && is_interpreted(query);
}

void hp_dispatcher_init(struct hp_dispatcher *dispatcher, const struct hp_query *query)
{
    struct hp_sums work = hp_work_of_ranks(query);
    *dispatcher = (struct hp_dispatcher){
        .rank = query->run.ranks.count < 2 ? -1 : find_hub(query, &work),
        .waits_at = hp_alloc(query->run.nodes.count, sizeof *dispatcher->waits_at)};
    if (dispatcher->rank >= 0 && !dispatches(dispatcher, query, &work))
        dispatcher->rank = -1;
    hp_sums_deinit(&work);
}

void hp_dispatcher_deinit(struct hp_dispatcher *dispatcher)
{
    hp_rank_set_deinit(&dispatcher->workers);
    free(dispatcher->waits_at);
}
