/* The interface of libhprof-cuda.so, which cupti/ builds and which does all work with CUPTI. It is
 * a library of its own, opened when the driver calls libhprof's InitializeInjection, so programs
 * without CUDA pay nothing. */
#ifndef HP_COLLECTORS_CUDA_PLUGIN_H
#define HP_COLLECTORS_CUDA_PLUGIN_H

#include "runtime/base/error.h"
#include "runtime/probe/api.h"

/* The one symbol that it exports. */
struct hp_cuda_plugin {
    void (*start)(const struct hp_probe_api *api, bool (*is_paused)(void));
    /* Delivers the work that has finished, and at the end of the process the rest too, within a
     * bounded time. Safe in a signal handler. */
    void (*flush)(enum hp_flush_reason reason);
    /* The program is about to use CUPTI itself: flush, stop and say so. */
    void (*yield)(void);
    /* For hprof-run, and without `start`: prints what --list-gpu-metrics `request` asks for, or
     * checks `chosen` if it is not NULL. Returns the exit status,
     * and sets `err` unless that is 0. */
    int (*list_metrics)(const char *request, const char *chosen, struct hp_error *err);
};

/* How hprof-run's options reach the library. */
#define HP_GPU_METRICS_VARIABLE "HPROF_INTERNAL_GPU_METRICS"
#define HP_GPU_KERNELS_VARIABLE "HPROF_INTERNAL_GPU_KERNELS"
#define HP_GPU_LAUNCHES_VARIABLE "HPROF_INTERNAL_GPU_LAUNCHES"

#define HP_CUDA_PLUGIN_SYMBOL "hp_cuda_plugin"

#endif
