#include "analysis/diagnosis/efficiency.h"

#include "analysis/system/openmp.h"
#include "merge/match/roles.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>

/* Ranks without MPI that are useful for more of the time may be spinning while they wait. */
static const double MAX_CREDIBLE_WITHOUT_MPI = 0.95;

enum use {
    WORKING,
    OFF_CPU, /* or in an OpenMP wait, while no thread works */
    IDLE,
    IN_MPI,
    USES
};

/* Without MPI, any sleep or time off the CPU may be a wait for another rank. */
static enum use use_of(const struct hp_query *query, uint32_t function, bool uses_mpi)
{
    if (hp_frame_waits(hp_function_kind(query, function)))
        return IN_MPI;
    if (hp_function_is_off_cpu(query, function))
        return uses_mpi ? OFF_CPU : IDLE;
    if (hp_function_kind(query, function) == HP_FRAME_OPENMP)
        return OFF_CPU;
    bool sleeps = hp_function_kind(query, function) == HP_FRAME_OS &&
                  fnmatch(HP_OS_SLEEPS, hp_function_name(query, function), FNM_EXTMATCH) == 0;
    return hp_function_is_idle(query, function) || (sleeps && !uses_mpi) ? IDLE : WORKING;
}

/* By the query's ranks. Where a thread waited for the rank's others, their work stands in these
 * rows instead. The caller frees the result. */
static int64_t (*sum_uses(const struct hp_query *query, bool uses_mpi))[USES]
{
    int64_t(*by_rank)[USES] = hp_alloc(query->run.ranks.count, sizeof *by_rank);
    uint8_t *uses = hp_alloc(query->run.functions.count, sizeof *uses);
    for (uint32_t f = 0; f < query->run.functions.count; f++)
        uses[f] = (uint8_t)use_of(query, f, uses_mpi);
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        by_rank[hp_run_find_rank(&query->run, row->rank)]
               [uses[hp_node_function(query, row->node)]] += row->busy_ns;
    }
    free(uses);
    return by_rank;
}

static void sum_ranks(struct hp_efficiency *efficiency, const struct hp_query *query)
{
    const struct hp_wait_results *all = &query->run.wait_results;
    int64_t(*uses)[USES] = sum_uses(query, efficiency->uses_mpi);
    double count = (double)all->replays.count, useful_ns = 0;
    for (size_t i = 0; i < all->replays.count; i++) {
        const struct hp_replay_row *row = &all->replays.items[i];
        const int64_t *use = uses[hp_run_find_rank(&query->run, row->rank)];
        int64_t ns =
            use[IDLE] ? HP_MIN(row->useful_ns, use[WORKING] + use[OFF_CPU]) : row->useful_ns;
        useful_ns += (double)ns;
        efficiency->max_useful_ns = HP_MAX(efficiency->max_useful_ns, ns);
        efficiency->ideal_ns = HP_MAX(efficiency->ideal_ns, row->ideal_ns);
        efficiency->mean_working_ns += (double)HP_MIN(ns, use[WORKING]) / count;
        efficiency->max_working_ns = HP_MAX(efficiency->max_working_ns, HP_MIN(ns, use[WORKING]));
        efficiency->mean_idle_ns += (double)(row->useful_ns - ns) / count;
    }
    efficiency->mean_useful_ns = llround(useful_ns / count);
    efficiency->parallel = useful_ns / count / (double)efficiency->elapsed_ns;
    free(uses);
}

static double ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : NAN;
}

/* Outside parallel regions one thread of a team works, and inside all that do not wait. */
static double openmp_efficiency(const struct hp_query *query, double useful_ns)
{
    struct hp_parallel_share share = hp_parallel_share_of(query);
    if (share.team_ns <= share.parallel_ns || isnan(share.serial_ns))
        return NAN;
    double threads = share.team_ns / share.parallel_ns;
    double serial_ns = fmax(useful_ns - share.parallel_ns, 0);
    return fmax(serial_ns + share.team_ns - share.wait_ns, 0) /
           (threads * (serial_ns + share.parallel_ns));
}

bool hp_efficiency_of(const struct hp_query *query, struct hp_efficiency *efficiency)
{
    const struct hp_wait_results *all = &query->run.wait_results;
    if (!all->scope.count || !all->scope.items->elapsed_ns || !all->replays.count ||
        hp_waits_are_unseen(query))
        return false;
    *efficiency = (struct hp_efficiency){.elapsed_ns = all->scope.items->elapsed_ns};
    for (uint32_t f = 0; f < query->run.functions.count; f++)
        efficiency->uses_mpi |= hp_function_kind(query, f) == HP_FRAME_MPI;
    sum_ranks(efficiency, query);
    int64_t most_ns = efficiency->max_useful_ns, elapsed_ns = efficiency->elapsed_ns;
    /* The replay does not tell how much of its waiting falls inside a region. */
    efficiency->has_ideal = efficiency->uses_mpi && (!query->is_of_region || most_ns == elapsed_ns);
    if (!efficiency->has_ideal)
        efficiency->ideal_ns = elapsed_ns;
    efficiency->load_balance = efficiency->parallel / ratio(most_ns, elapsed_ns);
    efficiency->communication = ratio(most_ns, elapsed_ns);
    efficiency->serialisation = efficiency->has_ideal ? ratio(most_ns, efficiency->ideal_ns) : NAN;
    efficiency->transfer = efficiency->has_ideal ? ratio(efficiency->ideal_ns, elapsed_ns) : NAN;
    if (!efficiency->uses_mpi && hp_summary(query)->world_size > 1 &&
        efficiency->parallel > MAX_CREDIBLE_WITHOUT_MPI)
        efficiency->parallel = efficiency->load_balance = efficiency->communication = NAN;
    efficiency->openmp =
        openmp_efficiency(query, (double)efficiency->mean_useful_ns * (double)all->replays.count);
    efficiency->hybrid = efficiency->parallel * efficiency->openmp;
    return true;
}
