/* What the views of counters share. */
#ifndef HP_ANALYSIS_COUNTERS_COUNTER_VIEWS_H
#define HP_ANALYSIS_COUNTERS_COUNTER_VIEWS_H

#include "analysis/counters/counter_matrix.h"
#include "analysis/profile/imbalance.h"
#include "analysis/profile/view.h"
#include "analysis/text/format.h"

/* "950", "12.3k", "4.56G"; "-" for NaN. */
struct hp_short_text hp_format_events(double count);

/* For a cell: HP_UNKNOWN for NaN. */
int64_t hp_count_cell(double count);

/* A view's `check_operand`, for one that may be given a counter's name. */
int hp_counter_check_operand(const struct hp_view_context *context, struct hp_error *err);

/* Whether the context names this counter, or none. */
bool hp_counter_is_chosen(const struct hp_view_context *context, size_t counter);

/* For the `imbalance` view: what the counters say about its findings. Nothing if there are none. */
void hp_counter_imbalance_compose_brief(const struct hp_imbalance *imbalance,
                                        const struct hp_call_tree *tree,
                                        struct hp_document *document);

#endif
