/* How the circumstances of two runs differ. */
#ifndef HP_ANALYSIS_DIAGNOSIS_DIFFERENCES_H
#define HP_ANALYSIS_DIAGNOSIS_DIFFERENCES_H

#include "analysis/table/table.h"

/* Adds a note for each difference, or one that there is none. */
void hp_differences_note(const struct hp_query *a, const struct hp_query *b,
                         struct hp_table *table);

/* Whether recording was off for some of the time. */
bool hp_query_has_pauses(const struct hp_query *query);

/* Why the runs' times do not measure the same thing, or NULL if they do. */
const char *hp_differences_in_recording(const struct hp_query *a, const struct hp_query *b);

#endif
