/* The opening of hprof-merge's output, which is also the summary view's text form. */
#ifndef HP_ANALYSIS_VIEWS_SUMMARY_H
#define HP_ANALYSIS_VIEWS_SUMMARY_H

#include "analysis/model/imbalance.h"

#include <stdio.h>

void hp_summary_print(const struct hp_imbalance *imbalance, const struct hp_call_tree *tree,
                      FILE *out);

#endif
