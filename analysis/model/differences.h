/* How the circumstances of two runs differ. */
#ifndef HP_ANALYSIS_MODEL_DIFFERENCES_H
#define HP_ANALYSIS_MODEL_DIFFERENCES_H

#include "analysis/table.h"

/* Adds a note for each difference, or one that there is none. */
void hp_differences_note(const struct hp_profile *a, const struct hp_profile *b,
                         struct hp_table *table);

#endif
