/* How each kernel's and copy's time is distributed over the ranks. */
#ifndef HP_ANALYSIS_GPU_IMBALANCE_H
#define HP_ANALYSIS_GPU_IMBALANCE_H

#include "analysis/gpu/work.h"
#include "analysis/profile/distribution.h"
#include "analysis/profile/view.h"

#include <math.h>

/* A kernel's or a copy's time over the ranks. */
struct hp_gpu_distribution {
    uint32_t function;
    struct hp_distribution time;
};

/* Over the ranks whose GPU work was recorded whole, by descending excess and then time. The caller
 * deinitialises each `time`, and frees the array. */
struct hp_gpu_distribution *hp_gpu_distributions_of(const struct hp_call_tree *tree, size_t *count);

/* Notes which ranks they leave out, if any. */
void hp_gpu_note_ranks_left_out(const struct hp_query *query, struct hp_table *table);

/* Adds up to `limit` of them as a table, if there are any. */
void hp_gpu_imbalance_compose(const struct hp_call_tree *tree, size_t limit,
                              struct hp_document *document);

#endif
