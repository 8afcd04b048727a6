/* The opening of hprof-merge's output, which is also the summary view's text form. */
#ifndef HP_ANALYSIS_DIAGNOSIS_SUMMARY_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_SUMMARY_VIEW_H

#include "analysis/profile/imbalance.h"

#include <stdio.h>

void hp_summary_print(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                      FILE *out);

#endif
