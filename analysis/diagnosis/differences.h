/* How the circumstances of two runs, or two sets of ranks, differ. */
#ifndef HP_ANALYSIS_DIAGNOSIS_DIFFERENCES_H
#define HP_ANALYSIS_DIAGNOSIS_DIFFERENCES_H

#include "analysis/table/table.h"

/* Adds a note for each difference, or one that there is none. */
void hp_differences_note(const struct hp_query *a, const struct hp_query *b,
                         struct hp_table *table);

/* For two sets of one run's ranks: which they are, and their hosts and bindings if those differ. */
void hp_differences_note_ranks(const struct hp_query *a, const struct hp_query *b,
                               struct hp_table *table);

/* The number of ranks that ran, whether or not they were recorded or chosen. */
int64_t hp_query_size(const struct hp_query *query);

bool hp_queries_have_same_ranks(const struct hp_query *a, const struct hp_query *b);

/* Whether recording was off for some of the time. */
bool hp_query_has_pauses(const struct hp_query *query);

/* Why the runs' times do not measure the same thing, or NULL if they do. */
const char *hp_differences_in_recording(const struct hp_query *a, const struct hp_query *b);

#endif
