#include "analysis/system/openmp.h"

#include "analysis/profile/tallies.h"
#include "analysis/text/prose.h"

#include <math.h>

static const double NOTABLE_SHARE = 0.05, TOLERABLE_DOUBT = 0.01;

static double start_ns_of(const struct hp_query *query, const struct hp_rank_row *rank)
{
    double ns = 0;
    HP_FOR_EACH_COST (cost, query, rank)
        if (hp_function_starts_or_ends_mpi(query, hp_node_function(query, cost->node)))
            ns += (double)cost->self_ns;
    return ns;
}

/* Where several threads begin regions, the sums do not say whether those overlap. The rank is then
 * at least as parallel as its busiest thread, and at most as all of them together. */
struct hp_parallel_share hp_parallel_share_of(const struct hp_query *query)
{
    struct hp_parallel_share share = {0};
    size_t count, at = 0;
    double doubt_ns = 0;
    const struct hp_tally_row *rows = hp_tallies_of(query, &count);
    HP_FOR_EACH_RANK (rank, query) {
        struct hp_tally_groups by_thread = {0};
        double parallel_ns = 0, all_ns = 0;
        for (; at < count && rows[at].head.rank <= rank->rank; at++) {
            const struct hp_tally_row *row = &rows[at];
            if (row->kind != HP_TALLY_PARALLEL || *hp_query_text(query, row->name))
                continue;
            int64_t thread_ns = hp_tally_groups_add(&by_thread, row->head.thread, row)->sum.ns;
            parallel_ns = fmax(parallel_ns, (double)thread_ns);
            all_ns += (double)row->ns;
            share.team_ns += (double)row->team_ns;
            share.wait_ns += (double)row->wait_ns;
            share.imbalance_ns += (double)row->imbalance_ns;
        }
        doubt_ns += fmax(fmin(all_ns, (double)rank->wall_ns) - parallel_ns, 0);
        share.parallel_ns += all_ns;
        share.wall_ns += (double)rank->wall_ns;
        share.serial_ns += fmax((double)rank->wall_ns - parallel_ns, 0);
        share.start_ns += start_ns_of(query, rank);
        hp_tally_groups_deinit(&by_thread);
    }
    share.may_overlap = doubt_ns > TOLERABLE_DOUBT * share.wall_ns;
    if (query->is_of_interval || share.wall_ns <= 0 || share.may_overlap)
        share.serial_ns = NAN;
    return share.team_ns > 0 && share.parallel_ns > 0 ? share : (struct hp_parallel_share){0};
}

char *hp_parallel_describe(const struct hp_parallel_share *share)
{
    struct hp_prose prose = {0};
    if (share->team_ns <= 0)
        return hp_prose_take(&prose);
    if (!isnan(share->serial_ns)) {
        hp_prose_add(&prose, "%.1f%% of the wall time is serial",
                     100 * share->serial_ns / share->wall_ns);
        if (share->start_ns >= NOTABLE_SHARE * share->wall_ns)
            hp_prose_add(&prose, " (%.1f%% in MPI_Init and MPI_Finalize)",
                         100 * share->start_ns / share->wall_ns);
        hp_prose_add(&prose, "; ");
    }
    hp_prose_add(&prose, "in parallel regions, %.3g threads wait for %.1f%% of their time",
                 share->team_ns / share->parallel_ns, 100 * share->wait_ns / share->team_ns);
    return hp_prose_take(&prose);
}
