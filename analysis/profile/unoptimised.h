/* The summary's warning about hot code that was built without optimisation. */
#ifndef HP_ANALYSIS_PROFILE_UNOPTIMISED_H
#define HP_ANALYSIS_PROFILE_UNOPTIMISED_H

#include "analysis/profile/call_tree.h"

/* NULL if such code took little of the CPU time. The caller frees it. */
char *hp_unoptimised_describe(const struct hp_call_tree *tree);

#endif
