/* How the chosen ranks' time divides between OpenMP's parallel regions and the rest, and how
 * unevenly their threads work. */
#ifndef HP_ANALYSIS_SYSTEM_OPENMP_H
#define HP_ANALYSIS_SYSTEM_OPENMP_H

#include "analysis/profile/sums.h"
#include "merge/query/query.h"

/* Sums over ranks, of the outermost regions. Without any, all is 0. */
struct hp_parallel_share {
    double wall_ns;
    /* NaN if `may_overlap`, or for an interval, which the regions' sums do not fit. */
    double serial_ns;
    double start_ns; /* in MPI_Init and MPI_Finalize, and so part of the serial time */
    double team_ns, wait_ns, imbalance_ns;
    double parallel_ns;
    bool may_overlap; /* several threads of a rank began regions, at unknown times */
};

struct hp_parallel_share hp_parallel_share_of(const struct hp_query *query);

/* One sentence, without its full stop; "" if there are no regions. The caller frees it. */
char *hp_parallel_describe(const struct hp_parallel_share *share);

/* By node, whether it lies in a parallel region. The caller frees the result. */
bool *hp_nodes_in_parallel_regions(const struct hp_query *query);

/* The CPU time that the rank's busiest thread spends in regions, less the mean of so many
 * `threads`. Waiting for cores does not change it, but imbalance that moves between threads cancels
 * out. `is_parallel` is from the function above. */
double hp_team_cpu_imbalance_ns(const struct hp_query *query, const struct hp_rank_row *rank,
                                const bool *is_parallel, double threads);

/* What equal work for each rank's OpenMP threads would save. */
struct hp_thread_imbalance {
    struct hp_sums by_rank;
    uint32_t worst_region; /* a node, or HP_NONE */
};

/* Finds nothing in an interval, to which the regions' sums cannot be cut. The caller
 * deinitialises `by_rank`. */
struct hp_thread_imbalance hp_thread_imbalance_of(const struct hp_query *query);

#endif
