#include "analysis/system/teams.h"

#include "analysis/profile/tallies.h"

#include <stdlib.h>
#include <string.h>

/* By node, whether it lies in a parallel region. A region's frame hangs under its body with GCC,
 * and with LLVM under the line that also calls the body. `inside` starts with those parents. */
static void mark_regions(bool *inside, const struct hp_profile *profile)
{
    for (size_t n = 0; n < profile->node_count; n++) {
        const struct hp_node *node = &profile->nodes[n];
        inside[n] = inside[n] || (node->parent != HP_NONE && inside[node->parent]) ||
                    strstr(profile->functions[node->function].name, "._omp_fn.") != NULL;
    }
}

/* A thread that is in MPI while its team stands at a barrier passes for the busiest, but that time
 * is no work to share out. */
static void leave_out_mpi(struct hp_sums *by_rank, const struct hp_profile *profile,
                          const bool *inside)
{
    for (size_t r = 0; r < profile->rank_count; r++) {
        const struct hp_rank *rank = &profile->ranks[r];
        int64_t mpi_ns = 0;
        for (size_t i = 0; i < rank->cost_count; i++) {
            uint32_t node = rank->costs[i].node;
            const struct hp_function *function = &profile->functions[profile->nodes[node].function];
            if (inside[node] && function->kind == HP_FRAME_MPI &&
                !hp_function_starts_or_ends_mpi(function))
                mpi_ns += rank->costs[i].self_ns;
        }
        uint64_t key = (uint64_t)rank->rank;
        hp_sums_add(by_rank, key, -HP_MIN(mpi_ns, hp_sums_get(by_rank, key)));
    }
}

struct hp_teams hp_teams_of(const struct hp_profile *profile)
{
    struct hp_teams teams = {.worst_region = HP_NONE};
    struct hp_sums by_node = {0};
    bool *inside = hp_alloc(profile->node_count, sizeof *inside);
    size_t count;
    const struct hp_tally_row *rows = hp_tallies_of(profile, &count);
    for (size_t i = 0; i < count && !profile->is_of_span; i++) {
        const struct hp_tally_row *row = &rows[i];
        bool is_outermost = row->kind == HP_TALLY_PARALLEL && !profile->strings[row->name];
        if (!is_outermost || row->imbalance_ns <= 0)
            continue;
        hp_sums_add(&teams.by_rank, (uint64_t)row->head.rank, row->imbalance_ns);
        hp_sums_add(&by_node, row->head.path, row->imbalance_ns);
        uint32_t parent = profile->nodes[row->head.path].parent;
        if (parent != HP_NONE)
            inside[parent] = true;
    }
    if (by_node.total) {
        teams.worst_region = (uint32_t)hp_sums_top(&by_node).index;
        mark_regions(inside, profile);
        leave_out_mpi(&teams.by_rank, profile, inside);
    }
    hp_sums_deinit(&by_node);
    free(inside);
    return teams;
}
