#include "analysis/diagnosis/thread_losses.h"

#include "analysis/profile/call_statistics.h"
#include "analysis/system/openmp.h"
#include "merge/match/roles.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>

static const double MIN_TEAM = 1.5; /* the mean size of teams, for them to count */

/* ---- OpenMP --------------------------------------------------------------------------------- */

static struct hp_rank_set ranks_with_teams(const struct hp_query *query)
{
    struct hp_rank_set ranks = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_PARALLEL && rows[i].team_ns > rows[i].ns)
            hp_rank_set_add(&ranks, rows[i].head.rank, rows[i].head.rank);
    return ranks;
}

/* The code that those ranks run outside parallel regions. */
static struct hp_costs serial_code(const struct hp_query *query, const struct hp_rank_set *ranks)
{
    struct hp_costs costs = {0};
    bool *is_parallel = hp_nodes_in_parallel_regions(query);
    HP_FOR_EACH_RANK (rank, query)
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (!is_parallel[spent->node] && hp_node_kind(query, spent->node) == HP_FRAME_CODE &&
                !hp_module_is_openmp(
                    hp_function_module(query, hp_node_function(query, spent->node))) &&
                hp_rank_set_has(ranks, rank->rank))
                *HP_PUSH(costs) = (struct hp_cost){.ns = (double)spent->self_ns,
                                                   .samples = (double)spent->samples,
                                                   .node = spent->node,
                                                   .rank = rank->rank};
    free(is_parallel);
    return costs;
}

struct hp_thread_loss hp_find_serial_share(const struct hp_phase_finder *finder)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_parallel_share share = hp_parallel_share_of(query);
    if (share.team_ns <= 0 || isnan(share.serial_ns) ||
        share.team_ns < MIN_TEAM * share.parallel_ns)
        return (struct hp_thread_loss){0};
    struct hp_thread_loss loss = {.ranks = ranks_with_teams(query),
                                  .site = HP_NONE,
                                  .threads = share.team_ns / share.parallel_ns};
    struct hp_costs costs = serial_code(query, &loss.ranks);
    loss.node = hp_phase_find(finder, &costs, NULL);
    if (loss.node == HP_NONE) {
        hp_rank_set_deinit(&loss.ranks);
        loss = (struct hp_thread_loss){0};
    } else {
        /* Threads of the program's own may run such code while the regions do. */
        loss.ns = fmin(hp_costs_within(query, &costs, loss.node),
                       fmax(share.serial_ns - share.start_ns, 0)) /
                  (double)hp_rank_set_size(&loss.ranks);
        loss.lost_ns = loss.ns * (1 - 1 / loss.threads);
    }
    free(costs.items);
    return loss;
}

struct hp_thread_loss hp_find_uneven_threads(const struct hp_phase_finder *finder,
                                             const struct hp_core_waits *core_waits)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_thread_imbalance imbalance = hp_thread_imbalance_of(query);
    struct hp_thread_loss loss = {.site = imbalance.worst_region, .ns = INFINITY};
    if (loss.site == HP_NONE) {
        hp_sums_deinit(&imbalance.by_rank);
        return (struct hp_thread_loss){0};
    }
    struct hp_parallel_share share = hp_parallel_share_of(query);
    loss.threads = share.parallel_ns > 0 ? share.team_ns / share.parallel_ns : 1;
    bool *is_parallel = hp_nodes_in_parallel_regions(query);
    HP_FOR_EACH_RANK (rank, query) {
        double ns = (double)hp_sums_get(&imbalance.by_rank, (uint64_t)rank->rank);
        if (core_waits->ranks.count)
            ns = fmin(ns, hp_team_cpu_imbalance_ns(query, rank, is_parallel, loss.threads));
        loss.ns = fmin(loss.ns, ns);
    }
    free(is_parallel);
    hp_sums_deinit(&imbalance.by_rank);
    if (loss.ns <= 0 || hp_node_parent(query, loss.site) == HP_NONE)
        return (struct hp_thread_loss){0};
    loss.ranks = ranks_with_teams(query);
    loss.node = hp_node_parent(query, loss.site);
    loss.lost_ns = loss.ns;
    return loss;
}

/* ---- Locks ---------------------------------------------------------------------------------- */

/* Sets `ranks`, `threads`, `ns` and `lost_ns` as a thread's mean and longest wait, and `site`. */
static void sum_lock_waits(struct hp_thread_loss *loss, const struct hp_query *query)
{
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    struct hp_sums by_rank = {0}, by_thread = {0}, by_node = {0};
    for (const struct hp_call_statistics_row *row = rows; row < rows + count; row++) {
        if (row->kind == HP_STATISTICS_TRACED && row->head.path != HP_NONE &&
            hp_name_is_of_lock(hp_node_name(query, row->head.path)))
            hp_sums_add(&by_node, row->head.path, row->ns);
        if ((row->kind != HP_STATISTICS_OS && row->kind != HP_STATISTICS_OPENMP) ||
            !hp_name_is_of_lock(hp_query_text(query, row->name)))
            continue;
        hp_sums_add(&by_rank, (uint64_t)row->head.rank, row->ns);
        hp_sums_add(&by_thread, hp_key_of((uint32_t)row->head.rank, row->head.thread), row->ns);
    }
    if (by_node.total && by_rank.total) {
        loss->ranks = hp_sums_leading_ranks(&by_rank);
        loss->site = (uint32_t)hp_sums_top(&by_node).index;
    }
    for (size_t i = 0; i < by_thread.list.count; i++) {
        if (hp_rank_set_has(&loss->ranks, (int32_t)(by_thread.list.items[i].index >> 32))) {
            loss->ns += (double)by_thread.list.items[i].weight;
            loss->threads++;
        }
    }
    if (loss->threads > 0) {
        /* A program may start new threads for each step. */
        uint32_t concurrent = 2;
        for (size_t i = 0; i < query->run.thread_cpu.count; i++)
            concurrent = HP_MAX(concurrent, query->run.thread_cpu.items[i].concurrent);
        loss->threads = fmin(loss->threads / (double)hp_rank_set_size(&loss->ranks), concurrent);
        loss->ns /= (double)hp_rank_set_size(&loss->ranks) * loss->threads;
        loss->lost_ns = fmax(loss->ns, (double)hp_sums_top(&by_thread).weight);
    }
    hp_sums_deinit(&by_rank);
    hp_sums_deinit(&by_thread);
    hp_sums_deinit(&by_node);
}

/* The node of `caller`'s function that a node lies at or below, or HP_NONE. */
static uint32_t frame_of(const struct hp_query *query, uint32_t node, uint32_t caller)
{
    while (node != HP_NONE && hp_node_function(query, node) != hp_node_function(query, caller))
        node = hp_node_parent(query, node);
    return node;
}

/* The code that the function of `caller` runs from that line on, up to the line by which it has
 * taken `ns`. */
static struct hp_costs code_after(const struct hp_call_tree *tree, uint32_t caller, double ns)
{
    const struct hp_query *query = tree->query;
    const struct hp_node_row *nodes = query->run.nodes.items;
    struct hp_order by_line = {0};
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        /* A call can have a sample too, but its time is a wait. */
        bool is_code = tree->node_sums[n].samples && !hp_frame_is_call(hp_node_kind(query, n));
        uint32_t frame = is_code ? frame_of(query, n, caller) : HP_NONE;
        if (frame != HP_NONE && nodes[frame].line >= nodes[caller].line)
            hp_order_add(&by_line, n, -(int64_t)nodes[frame].line, 0);
    }
    hp_order_sort(&by_line);
    struct hp_costs costs = {0};
    for (size_t i = 0; i < by_line.count; i++) {
        if (ns <= 0 && by_line.items[i].weight != by_line.items[i - 1].weight)
            break;
        const struct hp_profile_row *sum = &tree->node_sums[by_line.items[i].index];
        *HP_PUSH(costs) = (struct hp_cost){.ns = (double)sum->self_ns,
                                           .samples = (double)sum->samples,
                                           .node = (uint32_t)by_line.items[i].index};
        ns -= (double)sum->self_ns;
    }
    free(by_line.items);
    return costs;
}

/* Releases are not recorded. But a lock is held for at least as long as each thread waits for it,
 * so that much of the code after the locking call runs under it; half is asked for, since a holder
 * may also wait for a core. A function with too little after its call only takes the lock for its
 * own caller. */
struct hp_thread_loss hp_find_thread_lock(const struct hp_phase_finder *finder)
{
    const struct hp_query *query = finder->tree->query;
    struct hp_thread_loss loss = {.site = HP_NONE};
    sum_lock_waits(&loss, query);
    if (!loss.ranks.count)
        return loss;
    double ranks = (double)hp_rank_set_size(&loss.ranks), held_ns = 0;
    double wanted_ns = fmax(loss.ns * ranks / 2, 1);
    loss.node = hp_node_own_caller(query, loss.site);
    for (uint32_t caller = loss.node; caller != HP_NONE && held_ns < wanted_ns / 2;
         caller = hp_node_parent(query, caller)) {
        struct hp_costs costs = code_after(finder->tree, caller, wanted_ns);
        uint32_t phase = hp_phase_find(finder, &costs, NULL);
        double ns = phase == HP_NONE ? 0 : hp_costs_within(query, &costs, phase);
        if (ns > held_ns) {
            held_ns = ns;
            loss.node = query->run.nodes.items[caller].line ? phase : caller;
        }
        free(costs.items);
    }
    loss.lost_ns = fmin(loss.lost_ns, held_ns / ranks * (1 - 1 / fmax(loss.threads, 2)));
    if (loss.node == HP_NONE)
        hp_rank_set_deinit(&loss.ranks);
    return loss;
}
