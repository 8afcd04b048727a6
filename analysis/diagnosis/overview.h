/* What hprof-merge prints. Its length does not depend on the size of the run. */
#ifndef HP_ANALYSIS_DIAGNOSIS_OVERVIEW_H
#define HP_ANALYSIS_DIAGNOSIS_OVERVIEW_H

#include "analysis/profile/call_tree.h"

#include <stdio.h>

void hp_overview_print(const struct hp_call_tree *tree, FILE *out);

#endif
