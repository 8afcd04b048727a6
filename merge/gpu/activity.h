/* Sums up CUDA calls, regions, and the work, memory and idle time of GPUs. */
#ifndef HP_MERGE_GPU_ACTIVITY_H
#define HP_MERGE_GPU_ACTIVITY_H

#include "merge/trace/scan.h"

/* Replaces the run's gpus, gpu_work, timings, gpu_memory and gpu_idle, and appends the GPUs' rows
 * to those of hp_state_timeline_analysis, which must come before it. The GPUs must have been
 * identified. A query takes what does not depend on its time filter from the merge's results. */
extern const struct hp_analysis hp_gpu_analysis;

/* Drops the rows of ranks that are not chosen, and the timelines of GPUs that only they use.
 * `devices`, and what describes a GPU as a whole, `gpus` and `gpu_idle`, stay as they are. */
void hp_activity_select(struct hp_activity *activity, const struct hp_selection *selection);

#endif
