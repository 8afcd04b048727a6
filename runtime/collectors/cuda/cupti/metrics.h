/* --gpu-metrics: the GPU's hardware counters, as the rest of the collector sees them. Without that
 * option all of this does nothing. The parts are in metrics/. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_H

#include "runtime/base/error.h"
#include "runtime/collectors/cuda/cupti/library.h"

void hp_gpu_metrics_start(void);
void hp_gpu_metrics_note_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource);

/* An outermost call is returning, so the driver holds none of its locks. */
void hp_gpu_metrics_note_return(void);

/* Around every launch in the driver. Others wait while one is measured. `kernel` is a mangled name,
 * or NULL for a graph. */
void hp_gpu_metrics_before_launch(const CUpti_CallbackData *call, const char *kernel,
                                  bool may_measure);
void hp_gpu_metrics_after_launch(bool failed);

/* Returns when no launch is being measured. */
void hp_gpu_metrics_await(void);

/* This thread has waited for a stream, an event or the device. */
void hp_gpu_metrics_note_wait(void);

enum hp_measured {
    HP_NOT_MEASURED,
    HP_MEASURED,
    HP_MEASURED_AGAIN, /* a further record for such a launch, which is to be left out */
};

/* For each record of a kernel. */
enum hp_measured hp_gpu_metrics_match(uint32_t correlation, const char *kernel);

/* After each flush: records the measured launches that CUPTI has passed over. `all` is for a flush
 * that has left nothing behind. */
void hp_gpu_metrics_supply_records(bool all);

/* Collects samples, on the flusher's thread. `last` ends all measuring. */
void hp_gpu_metrics_poll(bool last);

/* As `list_metrics` in plugin.h. */
int hp_gpu_metrics_print_list(const char *request, const char *chosen, struct hp_error *err);

#endif
