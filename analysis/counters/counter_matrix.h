/* All counters side by side, for each function, rank or region. */
#ifndef HP_ANALYSIS_COUNTERS_COUNTER_MATRIX_H
#define HP_ANALYSIS_COUNTERS_COUNTER_MATRIX_H

#include "analysis/counters/counters.h"

struct hp_count_line {
    uint32_t function; /* or the region's; HP_NONE in a line of a rank or of the run */
    int32_t rank;      /* or -1 */
    double ns, total_ns;
    /* By counter, and NaN where it was not measured. A function's `own` leaves out its callees, and
     * a rank's or the run's leaves out MPI calls. A region's is its total. */
    double *own, *total;
    double weight; /* its largest share of any counter */
};

struct hp_count_sheet {
    HP_ARRAY(struct hp_count_line) lines;
};

/* Functions and regions come in order of weight. The run has one line. */
struct hp_count_sheet hp_count_sheet_of_functions(const struct hp_counts_model *counts);
struct hp_count_sheet hp_count_sheet_of_ranks(const struct hp_counts_model *counts);
struct hp_count_sheet hp_count_sheet_of_regions(const struct hp_counts_model *counts);
struct hp_count_sheet hp_count_sheet_of_run(const struct hp_counts_model *counts);
void hp_count_sheet_deinit(struct hp_count_sheet *sheet);

/* The part of a function's own count that may be another's; NaN if that is unknown. */
double hp_count_line_roughness(const struct hp_counts_model *counts,
                               const struct hp_count_line *line, size_t counter);

#endif
