/* What the views of counters share. */
#ifndef HP_ANALYSIS_COUNTERS_COUNTER_VIEWS_H
#define HP_ANALYSIS_COUNTERS_COUNTER_VIEWS_H

#include "analysis/counters/counter_matrix.h"
#include "analysis/profile/imbalance.h"
#include "analysis/profile/view.h"
#include "analysis/text/phrase.h"

/* "950", "12.3k", "4.56G"; "-" for NaN. */
struct hp_phrase hp_phrase_events(double count);

/* For a cell: HP_UNKNOWN for NaN. */
int64_t hp_count_cell(double count);

/* A view's `check_operand`, for one that may be given a counter's name. */
int hp_counter_check_operand(const struct hp_study *study, struct hp_error *err);

/* Whether the study names this counter, or none. */
bool hp_counter_is_chosen(const struct hp_study *study, size_t counter);

/* Adds the first `limit` lines with their own counts and the rates. `what` heads the first column.
 */
void hp_count_sheet_compose(const struct hp_counts_model *counts,
                            const struct hp_count_sheet *sheet, const char *what, size_t limit,
                            struct hp_document *document);

/* For the `imbalance` view: what the counters say about its findings. Nothing if there are none. */
void hp_counter_imbalance_compose_brief(const struct hp_imbalance *imbalance,
                                        const struct hp_call_tree *tree,
                                        struct hp_document *document);

#endif
