/* What can be said where there are no events to analyse, as in profile mode. */
#ifndef HP_ANALYSIS_DIAGNOSIS_TOTALS_TEXT_H
#define HP_ANALYSIS_DIAGNOSIS_TOTALS_TEXT_H

#include "analysis/profile/call_tree.h"

/* Which rank is slow, in which function, and who waits for it, as far as whole-run totals show. The
 * caller frees it. */
char *hp_describe_totals(const struct hp_call_tree *tree);

#endif
