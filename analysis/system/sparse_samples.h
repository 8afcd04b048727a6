/* The summary's warning about ranks that took far fewer samples than their CPU time calls for. */
#ifndef HP_ANALYSIS_SYSTEM_SPARSE_SAMPLES_H
#define HP_ANALYSIS_SYSTEM_SPARSE_SAMPLES_H

#include "analysis/profile/call_tree.h"

/* NULL if there are none. The caller frees it. */
char *hp_sparse_samples_describe(const struct hp_call_tree *tree);

#endif
