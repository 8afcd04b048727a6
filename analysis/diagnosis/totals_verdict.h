/* Which rank is slow, in which function, and who waits for it, in a few sentences. They state
 * differences between whole-run totals, and no more than those show. They stand in for the findings
 * where there are no events to analyse. */
#ifndef HP_ANALYSIS_DIAGNOSIS_TOTALS_VERDICT_H
#define HP_ANALYSIS_DIAGNOSIS_TOTALS_VERDICT_H

#include "analysis/profile/imbalance.h"

/* The caller frees the text. */
char *hp_verdict_describe(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree);

#endif
