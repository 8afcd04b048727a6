#include "analysis/system/teams.h"

#include "analysis/profile/tallies.h"

#include <stdlib.h>
#include <string.h>

/* By node, whether it lies in a parallel region. A region's frame hangs under its body with GCC,
 * and with LLVM under the line that also calls the body. `inside` starts with those parents. */
static void mark_regions(bool *inside, const struct hp_query *query)
{
    for (size_t n = 0; n < query->run.nodes.count; n++) {
        const struct hp_node_row *node = &query->run.nodes.items[n];
        inside[n] = inside[n] || (node->parent != HP_NONE && inside[node->parent]) ||
                    strstr(hp_function_name(query, node->function), "._omp_fn.") != NULL;
    }
}

/* A thread that is in MPI while its team stands at a barrier passes for the busiest, but that time
 * is no work to share out. */
static void leave_out_mpi(struct hp_sums *by_rank, const struct hp_query *query, const bool *inside)
{
    HP_FOR_EACH_RANK (rank, query) {
        int64_t mpi_ns = 0;
        HP_FOR_EACH_COST (cost, query, rank) {
            uint32_t node = cost->node;
            uint32_t function = hp_node_function(query, node);
            if (inside[node] && hp_function_kind(query, function) == HP_FRAME_MPI &&
                !hp_function_starts_or_ends_mpi(query, function))
                mpi_ns += cost->self_ns;
        }
        uint64_t key = (uint64_t)rank->rank;
        hp_sums_add(by_rank, key, -HP_MIN(mpi_ns, hp_sums_get(by_rank, key)));
    }
}

struct hp_teams hp_teams_of(const struct hp_query *query)
{
    struct hp_teams teams = {.worst_region = HP_NONE};
    struct hp_sums by_node = {0};
    bool *inside = hp_alloc(query->run.nodes.count, sizeof *inside);
    size_t count;
    const struct hp_tally_row *rows = hp_tallies_of(query, &count);
    for (size_t i = 0; i < count && !query->is_of_interval; i++) {
        const struct hp_tally_row *row = &rows[i];
        bool is_outermost = row->kind == HP_TALLY_PARALLEL && !*hp_query_text(query, row->name);
        if (!is_outermost || row->imbalance_ns <= 0)
            continue;
        hp_sums_add(&teams.by_rank, (uint64_t)row->head.rank, row->imbalance_ns);
        hp_sums_add(&by_node, row->head.path, row->imbalance_ns);
        uint32_t parent = hp_node_parent(query, row->head.path);
        if (parent != HP_NONE)
            inside[parent] = true;
    }
    if (by_node.total) {
        teams.worst_region = (uint32_t)hp_sums_top(&by_node).index;
        mark_regions(inside, query);
        leave_out_mpi(&teams.by_rank, query, inside);
    }
    hp_sums_deinit(&by_node);
    free(inside);
    return teams;
}
