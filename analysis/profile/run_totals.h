/* Sums over the chosen ranks that describe the run as a whole. */
#ifndef HP_ANALYSIS_PROFILE_RUN_TOTALS_H
#define HP_ANALYSIS_PROFILE_RUN_TOTALS_H

#include "analysis/profile/call_tree.h"

struct hp_run_totals {
    size_t hosts;
    int64_t compute_ns, mpi_ns, off_cpu_ns;
    int64_t init_and_finalize_ns; /* part of mpi_ns */
    int64_t clock_error_ns;       /* the worst of those hosts; HP_UNKNOWN if one has no bound */
    uint64_t mpi_calls, samples, events_lost;
    uint64_t messages, bytes, matched, unmatched, reversed;
};

struct hp_run_totals hp_run_totals_of(const struct hp_call_tree *tree);

#endif
