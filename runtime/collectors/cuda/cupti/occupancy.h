/* Theoretical occupancy, by NVIDIA's cuda_occupancy.h. It is worked out here, where that header is,
 * so that a build without CUDA can report it. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_OCCUPANCY_H
#define HP_COLLECTORS_CUDA_CUPTI_OCCUPANCY_H

#include "runtime/collectors/cuda/cupti/library.h"
#include "runtime/probe/api.h"

/* The records of one buffer go between these. The caller has `thread` from begin_append. */
void hp_occupancy_begin(void);
void hp_occupancy_take(const CUpti_Activity *record);
void hp_occupancy_end(struct hp_thread *thread);

#endif
