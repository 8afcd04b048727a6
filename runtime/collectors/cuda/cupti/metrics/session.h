/* What the ways of measuring share: the mode, this rank's devices, and failure. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_SESSION_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_SESSION_H

#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/metrics/plan.h"
#include "runtime/collectors/cuda/cupti/tracer.h"
#include "runtime/format/tables/gpu_metrics.h"

enum hp_gpu_metrics_mode {
    HP_GPU_METRICS_OFF,
    HP_GPU_METRICS_RANGES,
    HP_GPU_METRICS_PC,
    HP_GPU_METRICS_DEVICE
};

enum {
    HP_MAX_MEASURED_DEVICES = 64
};

/* It turns to HP_GPU_METRICS_OFF at the end, and after a failure. */
extern _Atomic enum hp_gpu_metrics_mode hp_gpu_metrics_mode;

struct hp_measured_device {
    struct hp_metric_plan *plan; /* NULL for PC sampling */
    uint32_t number;
    bool tried, is_ours;
};

/* The context's device, or HP_NONE. */
uint32_t hp_session_number_of(CUcontext context);

/* NULL if it cannot be measured, or another rank measures it. */
struct hp_measured_device *hp_session_device(uint32_t number);

/* Tells the user in one line for the whole job, and the report on this rank. */
void hp_session_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Ends the measuring. Tracing goes on. */
void hp_session_fail(const struct hp_error *err);

/* `texts` are the row's strings, and end with NULL. */
void hp_session_append(enum hp_collector_table_id table, const void *row, size_t size,
                       const char *const *texts);

#endif
