#include "analysis/profile/run_totals.h"

#include <stdlib.h>

static void add_ranks(struct hp_run_totals *totals, const struct hp_query *query)
{
    bool *seen = hp_alloc(query->run.hosts.count, sizeof *seen), bounded = true;
    HP_FOR_EACH_RANK (rank, query) {
        int64_t error_ns = query->run.hosts.items[rank->host].error_ns;
        bounded &= error_ns != HP_UNKNOWN;
        totals->clock_error_ns = HP_MAX(totals->clock_error_ns, error_ns);
        totals->hosts += !seen[rank->host];
        seen[rank->host] = true;
        totals->compute_ns += rank->compute_ns;
        totals->mpi_ns += rank->mpi_ns;
        totals->off_cpu_ns += rank->off_cpu_ns;
        totals->events_lost += rank->events_lost;
    }
    if (!bounded)
        totals->clock_error_ns = HP_UNKNOWN;
    free(seen);
}

struct hp_run_totals hp_run_totals_of(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct hp_run_totals totals = {0};
    add_ranks(&totals, query);
    for (size_t f = 0; f < query->run.functions.count; f++) {
        totals.samples += tree->functions[f].samples;
        if (hp_function_kind(query, f) == HP_FRAME_MPI)
            totals.mpi_calls += tree->functions[f].calls;
        if (hp_function_starts_or_ends_mpi(query, f))
            totals.init_and_finalize_ns += tree->functions[f].self_ns;
    }
    for (size_t i = 0; i < query->run.pairs.count; i++) {
        const struct hp_pair *pair = &query->run.pairs.items[i];
        totals.messages += pair->messages;
        totals.bytes += pair->bytes;
        totals.matched += pair->matched;
        totals.unmatched += pair->unmatched;
        totals.reversed += pair->reversed;
    }
    return totals;
}
