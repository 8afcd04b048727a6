#include "analysis/system/openmp.h"

#include "analysis/profile/call_statistics.h"
#include "analysis/text/strbuf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double NOTABLE_SHARE = 0.05, MAX_UNCERTAIN_SHARE = 0.01;

static double start_ns_of(const struct hp_query *query, const struct hp_rank_row *rank)
{
    double ns = 0;
    HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
        if (hp_function_starts_or_ends_mpi(query, hp_node_function(query, spent->node)))
            ns += (double)spent->self_ns;
    return ns;
}

/* Where several threads begin regions, the sums do not say whether those overlap. The rank is then
 * at least as parallel as its busiest thread, and at most as all of them together. */
struct hp_parallel_share hp_parallel_share_of(const struct hp_query *query)
{
    struct hp_parallel_share share = {0};
    size_t count, at = 0;
    double uncertain_ns = 0;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    HP_FOR_EACH_RANK (rank, query) {
        struct hp_call_groups by_thread = {0};
        double parallel_ns = 0, all_ns = 0;
        for (; at < count && rows[at].head.rank <= rank->rank; at++) {
            const struct hp_call_statistics_row *row = &rows[at];
            if (row->kind != HP_STATISTICS_PARALLEL || *hp_query_text(query, row->name))
                continue;
            int64_t thread_ns = hp_call_groups_add(&by_thread, row->head.thread, row)->sum.ns;
            parallel_ns = fmax(parallel_ns, (double)thread_ns);
            all_ns += (double)row->ns;
            share.team_ns += (double)row->team_ns;
            share.wait_ns += (double)row->wait_ns;
            share.imbalance_ns += (double)row->imbalance_ns;
        }
        uncertain_ns += fmax(fmin(all_ns, (double)rank->wall_ns) - parallel_ns, 0);
        share.parallel_ns += all_ns;
        share.wall_ns += (double)rank->wall_ns;
        share.serial_ns += fmax((double)rank->wall_ns - parallel_ns, 0);
        share.start_ns += start_ns_of(query, rank);
        hp_call_groups_deinit(&by_thread);
    }
    share.may_overlap = uncertain_ns > MAX_UNCERTAIN_SHARE * share.wall_ns;
    if (query->is_of_interval || share.wall_ns <= 0 || share.may_overlap)
        share.serial_ns = NAN;
    return share.team_ns > 0 && share.parallel_ns > 0 ? share : (struct hp_parallel_share){0};
}

char *hp_parallel_describe(const struct hp_parallel_share *share)
{
    struct hp_strbuf buffer = {0};
    if (share->team_ns <= 0)
        return hp_strbuf_take(&buffer);
    if (!isnan(share->serial_ns)) {
        hp_strbuf_add(&buffer, "%.1f%% of the wall time is serial",
                      100 * share->serial_ns / share->wall_ns);
        if (share->start_ns >= NOTABLE_SHARE * share->wall_ns)
            hp_strbuf_add(&buffer, " (%.1f%% in MPI_Init and MPI_Finalize)",
                          100 * share->start_ns / share->wall_ns);
        hp_strbuf_add(&buffer, "; ");
    }
    hp_strbuf_add(&buffer, "in parallel regions, %.3g threads wait for %.1f%% of their time",
                  share->team_ns / share->parallel_ns, 100 * share->wait_ns / share->team_ns);
    return hp_strbuf_take(&buffer);
}

/* A region's frame hangs under its body with GCC, and with LLVM under the line that also calls the
 * body. */
bool *hp_nodes_in_parallel_regions(const struct hp_query *query)
{
    bool *inside = hp_alloc(query->run.nodes.count, sizeof *inside);
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_PARALLEL && rows[i].head.path != HP_NONE &&
            hp_node_parent(query, rows[i].head.path) != HP_NONE)
            inside[hp_node_parent(query, rows[i].head.path)] = true;
    for (size_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_node_row *node = &query->run.nodes.items[n];
        const char *name = hp_function_name(query, node->function);
        inside[n] = inside[n] || (node->parent != HP_NONE && inside[node->parent]) ||
                    strstr(name, "._omp_fn.") || strstr(name, "omp_outlined");
    }
    return inside;
}

double hp_team_cpu_imbalance_ns(const struct hp_query *query, const struct hp_rank_row *rank,
                                const bool *is_parallel, double threads)
{
    const struct hp_thread_cpu_row *rows = query->run.thread_cpu.items;
    size_t count = query->run.thread_cpu.count;
    size_t at = HP_PARTITION_POINT(i, 0, count, rows[i].rank < rank->rank);
    if (at == count || rows[at].rank != rank->rank)
        return 0;
    double team_ns = 0;
    HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
        if (is_parallel[spent->node] && hp_node_kind(query, spent->node) == HP_FRAME_CODE)
            team_ns += (double)spent->self_ns;
    double master_ns = team_ns - (double)rows[at].others_ns;
    return fmax(master_ns, fmin((double)rows[at].busiest_ns, team_ns)) - team_ns / threads;
}

/* A thread that is in MPI while its team stands at a barrier looks like the busiest, but that time
 * is no work to share out. */
static void leave_out_mpi(struct hp_sums *by_rank, const struct hp_query *query, const bool *inside)
{
    HP_FOR_EACH_RANK (rank, query) {
        int64_t mpi_ns = 0;
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            uint32_t node = spent->node;
            uint32_t function = hp_node_function(query, node);
            if (inside[node] && hp_function_kind(query, function) == HP_FRAME_MPI &&
                !hp_function_starts_or_ends_mpi(query, function))
                mpi_ns += spent->self_ns;
        }
        uint64_t key = (uint64_t)rank->rank;
        hp_sums_add(by_rank, key, -HP_MIN(mpi_ns, hp_sums_get(by_rank, key)));
    }
}

struct hp_thread_imbalance hp_thread_imbalance_of(const struct hp_query *query)
{
    struct hp_thread_imbalance imbalance = {.worst_region = HP_NONE};
    struct hp_sums by_node = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count && !query->is_of_interval; i++) {
        const struct hp_call_statistics_row *row = &rows[i];
        bool is_outermost =
            row->kind == HP_STATISTICS_PARALLEL && !*hp_query_text(query, row->name);
        if (!is_outermost || row->imbalance_ns <= 0)
            continue;
        hp_sums_add(&imbalance.by_rank, (uint64_t)row->head.rank, row->imbalance_ns);
        hp_sums_add(&by_node, row->head.path, row->imbalance_ns);
    }
    if (by_node.total) {
        imbalance.worst_region = (uint32_t)hp_sums_top(&by_node).index;
        bool *inside = hp_nodes_in_parallel_regions(query);
        leave_out_mpi(&imbalance.by_rank, query, inside);
        free(inside);
    }
    hp_sums_deinit(&by_node);
    return imbalance;
}
