/* All counters side by side, for each function, rank or region. */
#ifndef HP_ANALYSIS_COUNTERS_COUNTER_MATRIX_H
#define HP_ANALYSIS_COUNTERS_COUNTER_MATRIX_H

#include "analysis/counters/counters.h"

struct hp_counter_matrix_row {
    uint32_t function; /* or the region's; HP_NONE in a row of a rank or of the run */
    int32_t rank;      /* or -1 */
    double ns, total_ns;
    /* By counter, and NaN where it was not measured. A function's `own` leaves out its callees, and
     * a rank's or the run's leaves out MPI calls. A region's is its total. */
    double *own, *total;
    double weight; /* its largest share of any counter */
};

struct hp_counter_matrix {
    HP_ARRAY(struct hp_counter_matrix_row) rows;
};

/* Functions and regions come in order of weight. The run has one row. */
struct hp_counter_matrix hp_counter_matrix_of_functions(const struct hp_counter_sums *counts);
struct hp_counter_matrix hp_counter_matrix_of_ranks(const struct hp_counter_sums *counts);
struct hp_counter_matrix hp_counter_matrix_of_regions(const struct hp_counter_sums *counts);
struct hp_counter_matrix hp_counter_matrix_of_run(const struct hp_counter_sums *counts);
void hp_counter_matrix_deinit(struct hp_counter_matrix *matrix);

/* The part of a function's own count that may be another's; NaN if that is unknown. */
double hp_counter_rough_part(const struct hp_counter_sums *counts,
                             const struct hp_counter_matrix_row *row, size_t counter);

#endif
