/* Two runs, or two sets of one run's ranks, side by side. It is no struct hp_view, since those take
 * one query. */
#ifndef HP_ANALYSIS_DIAGNOSIS_DIFF_H
#define HP_ANALYSIS_DIAGNOSIS_DIFF_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/table.h"

#define HP_DIFF_NAME "diff"
#define HP_DIFF_SUMMARY "What differs between RUN_A and RUN_B, or one run's --ranks and --against"

/* The times by which two runs are compared as wholes. */
enum hp_diff_metric {
    HP_DIFF_ELAPSED, /* between MPI_Init and MPI_Finalize */
    HP_DIFF_COMPUTE, /* the busiest rank's CPU time outside calls */
};

/* The two ways to measure elapsed time. Runs that are compared must all use the same. */
struct hp_elapsed {
    int64_t traced_ns; /* from the events, or HP_UNKNOWN if those do not cover the run */
    int64_t totals_ns; /* from the ranks' totals */
};

struct hp_elapsed hp_elapsed_of(const struct hp_query *query);

/* The busiest rank's CPU time outside calls. */
int64_t hp_most_compute(const struct hp_query *query);

/* Measures both runs in the same way. */
void hp_diff_measure(const struct hp_call_tree *trees, enum hp_diff_metric metric, int64_t *ns);

/* Initialises `table` with a row for each metric and then one for each function. `trees` has
 * run A and run B. */
void hp_diff_tabulate(const struct hp_call_tree *trees, struct hp_table *table);

/* The same where `trees` has two sets of the ranks of one run. */
void hp_diff_tabulate_ranks(const struct hp_call_tree *trees, struct hp_table *table);

#endif
