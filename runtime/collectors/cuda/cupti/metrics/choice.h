/* Which launches the range profiler measures. Any thread may call these. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_CHOICE_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_CHOICE_H

#include "runtime/base/error.h"

#include <stdbool.h>

/* Reads --gpu-kernels and --gpu-launches. */
int hp_launch_filter_start(struct hp_error *err);

/* For every launch, by the kernel's mangled name or NULL for a graph: whether it is one to measure.
 * `captured` says that it may be building a graph instead of running. */
bool hp_launch_filter_wants(const char *kernel, bool captured);

/* Counts a launch of the kernel against --gpu-launches.
 * False if other threads have reached that limit. */
bool hp_launch_filter_take(const char *kernel);

/* Says if --gpu-kernels matched nothing, or if kernels were passed over for safety. */
void hp_launch_filter_finish(void);

#endif
