/* Takes the place of this folder where CUPTI's headers are too old for it. */
#include "runtime/collectors/cuda/cupti/metrics.h"
#include "runtime/collectors/cuda/cupti/tracer.h"

#include <stdlib.h>

#define PROBLEM                                                                                    \
    "this hprof was built with the headers of a CUPTI older than 12.6; build it again with "       \
    "cuda-cupti-dev 12.6 or later"

void hp_gpu_metrics_start(void)
{
    if (getenv(HP_GPU_METRICS_VARIABLE))
        hp_tracer_warn("GPU metrics are not measured, because " PROBLEM);
}

void hp_gpu_metrics_note_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    (void)id, (void)resource;
}

void hp_gpu_metrics_note_return(void)
{
}

void hp_gpu_metrics_before_launch(const CUpti_CallbackData *call, const char *kernel,
                                  bool may_measure)
{
    (void)call, (void)kernel, (void)may_measure;
}

void hp_gpu_metrics_after_launch(bool failed)
{
    (void)failed;
}

void hp_gpu_metrics_await(void)
{
}

void hp_gpu_metrics_note_wait(void)
{
}

enum hp_measured hp_gpu_metrics_match(uint32_t correlation, const char *kernel)
{
    (void)correlation, (void)kernel;
    return HP_NOT_MEASURED;
}

void hp_gpu_metrics_supply_records(bool all)
{
    (void)all;
}

void hp_gpu_metrics_poll(bool last)
{
    (void)last;
}

int hp_gpu_metrics_print_list(const char *request, const char *chosen, struct hp_error *err)
{
    (void)request, (void)chosen;
    hp_fail(err, PROBLEM);
    return HP_EXIT_FAILURE;
}
