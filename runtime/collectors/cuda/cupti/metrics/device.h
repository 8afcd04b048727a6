/* --gpu-metrics device: CUPTI's PM sampling, of whole devices over time. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_METRICS_DEVICE_H
#define HP_COLLECTORS_CUDA_CUPTI_METRICS_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

void hp_device_sampling_start(uint32_t number);

/* For the flusher alone. */
void hp_device_sampling_poll(bool last);

#endif
