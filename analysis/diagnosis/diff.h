/* Two runs side by side. It is no struct hp_view, since those take one run. */
#ifndef HP_ANALYSIS_DIAGNOSIS_DIFF_H
#define HP_ANALYSIS_DIAGNOSIS_DIFF_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/table.h"

#define HP_DIFF_NAME "diff"
#define HP_DIFF_SUMMARY "What changed from one run to another; takes RUN_A RUN_B"

/* The times by which two runs are compared as wholes. */
enum hp_diff_metric {
    HP_DIFF_ELAPSED, /* between MPI_Init and MPI_Finalize */
    HP_DIFF_COMPUTE, /* the busiest rank's CPU time outside calls */
};

/* Measures both runs in the same way. */
void hp_diff_measure(const struct hp_call_tree *trees, enum hp_diff_metric metric, int64_t *ns);

/* Initialises `table` with a row for each metric and then one for each function. `trees` has
 * run A and run B. */
void hp_diff_tabulate(const struct hp_call_tree *trees, struct hp_table *table);

#endif
