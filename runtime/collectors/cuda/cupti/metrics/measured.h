/* Sees to it that a measured launch has one record in the trace. CUPTI does not say what it reports
 * while its range profiler runs: nothing, one record for each pass, or kernels of its own too. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_MEASURED_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_MEASURED_H

#include "runtime/collectors/cuda/cupti/library.h"

struct hp_measured_launch {
    CUpti_ActivityKernel9
        record; /* for the case that CUPTI gives none; the caller adds its times */
    CUfunction function;
    CUlaunchConfig config;
};

/* At the entry of the launch. `kernel` must stay valid until its end. */
struct hp_measured_launch hp_measured_begin(const CUpti_CallbackData *call, const char *kernel,
                                            uint32_t device);

/* At its exit, if it ran. */
void hp_measured_end(const struct hp_measured_launch *launch);

#endif
