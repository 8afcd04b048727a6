/* What keeps the GPUs from useful work, in words. docs/reference/gpu.md#advice gives the rules. */
#ifndef HP_ANALYSIS_GPU_ADVICE_H
#define HP_ANALYSIS_GPU_ADVICE_H

#include "analysis/gpu/work.h"

/* The GPUs and their work, for the summary; "" for a run without CUDA. The caller frees it. */
char *hp_gpu_describe_use(const struct hp_call_tree *tree);

/* Empty if nothing is large enough to matter. The caller frees it. */
char *hp_gpu_advise(const struct hp_gpu_totals *totals, const struct hp_call_tree *tree);

#endif
