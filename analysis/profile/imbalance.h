/* Each function's time over the chosen ranks, ordered so that the ones that make the difference
 * come first. docs/reference/views.md gives the rules. */
#ifndef HP_ANALYSIS_PROFILE_IMBALANCE_H
#define HP_ANALYSIS_PROFILE_IMBALANCE_H

#include "analysis/profile/call_graph.h"
#include "analysis/profile/distribution.h"

struct hp_imbalance_row {
    uint32_t function;
    bool waits; /* an MPI call or hprof's clock sync, where early ranks wait for late ones */
    struct hp_distribution total;
    /* Its total less the calls below it that wait, which would hide a slow rank. A function that
     * waits has its total here. */
    struct hp_distribution work;
    /* The part of the work's excess that no other row describes better. For a function that waits,
     * its mean less its minimum. */
    double own_ns;
    uint32_t caller;  /* through which most of the excess comes, or HP_NONE */
    bool significant; /* sampling noise cannot explain the slow ranks' extra time */
    bool finding;     /* significant, large, and its slow ranks are busier overall too */
    uint32_t depth;
};

struct hp_imbalance {
    struct hp_imbalance_row *rows; /* those that work, then those that wait */
    size_t count, working_count;
    /* Mean time per rank, less MPI's start and end: what an imbalance is measured against. */
    double active_ns;
    int64_t common_end_ns; /* up to which the ranks are compared; INT64_MAX for all of the time */
    bool is_scaled;        /* longer records were scaled down to that, for they cannot be cut */
};

void hp_imbalance_init(struct hp_imbalance *imbalance, const struct hp_call_tree *tree);
void hp_imbalance_deinit(struct hp_imbalance *imbalance);

/* For each function, its work on each rank that ran it, by ascending place among the ranks. The
 * caller frees the lists and the array. */
struct hp_order *hp_work_by_rank(const struct hp_call_tree *tree);

#endif
