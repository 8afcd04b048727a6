/* Every caller of a slow function is slow too. This decides which of them to name. */
#ifndef HP_ANALYSIS_PROFILE_BLAME_H
#define HP_ANALYSIS_PROFILE_BLAME_H

#include "analysis/profile/imbalance.h"

/* Sets `own_ns` and `caller` from `work`, in rows that are indexed by function. */
void hp_blame_assign(struct hp_imbalance_row *rows, const struct hp_call_tree *tree);

#endif
