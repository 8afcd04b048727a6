#include "merge/whatif/affected_ranks.h"

#include "merge/match/roles.h"

#include <stdlib.h>

/* By node: whether time in it, or in a gap beside it, may change. A gap without samples takes after
 * a caller of its two calls, and a wait for a GPU after work that the profile lacks. */
static void find_affected_nodes(const struct hp_time_division *division, size_t scenario,
                                bool *is_affected)
{
    for (size_t n = 0; n < division->run->nodes.count; n++) {
        uint32_t parent = division->run->nodes.items[n].parent;
        struct hp_effect effect = division->node_effects[n * division->count + scenario];
        is_affected[n] = effect.removed != 0 || division->roles[n] == HP_ROLE_GPU_WAIT ||
                         (parent != HP_NONE && is_affected[parent]);
    }
}

static bool runs_any(const struct hp_run *run, const struct hp_rank_row *rank,
                     const bool *is_affected)
{
    bool runs = is_affected[HP_NODE_OFF_CPU] || is_affected[HP_NODE_UNSAMPLED];
    for (size_t i = rank->profile.first; i < rank->profile.first + rank->profile.count; i++)
        runs |= is_affected[run->profile.items[i].node];
    return runs;
}

bool *hp_find_affected_ranks(const struct hp_time_division *division)
{
    const struct hp_run *run = division->run;
    bool *ranks = hp_alloc(run->ranks.count, sizeof *ranks);
    bool *nodes = hp_alloc(run->nodes.count, sizeof *nodes);
    for (size_t i = 0; i < division->count; i++) {
        const struct hp_scenario *scenario = &division->scenarios[i];
        bool changes_machine =
            scenario->network || scenario->has_free_network || scenario->has_own_cores;
        find_affected_nodes(division, i, nodes);
        for (size_t r = 0; r < run->ranks.count; r++) {
            const struct hp_rank_row *rank = &run->ranks.items[r];
            ranks[r] |= changes_machine ||
                        (hp_scenario_applies_to(scenario, rank) && runs_any(run, rank, nodes));
        }
    }
    free(nodes);
    return ranks;
}
