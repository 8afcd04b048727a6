/* CUPTI's callbacks, which time the program's calls of the CUDA runtime and driver. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_API_CALLS_H
#define HP_COLLECTORS_CUDA_CUPTI_API_CALLS_H

#include "runtime/collectors/cuda/cupti/library.h"

void CUPTIAPI hp_api_calls_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    const void *data);

CUptiResult hp_api_calls_start(void);

/* Times no further calls, and gives up the subscription unless a call still awaits its exit. */
void hp_api_calls_stop(void);

#endif
