/* Turns CUPTI's activity records into hprof's. The caller has `thread` from begin_append. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_RECORDS_H
#define HP_COLLECTORS_CUDA_CUPTI_RECORDS_H

#include "runtime/collectors/cuda/cupti/library.h"
#include "runtime/probe/api.h"

void hp_records_append(struct hp_thread *thread, const CUpti_Activity *record);
void hp_records_append_loss(struct hp_thread *thread, uint64_t count, uint16_t flags);

#endif
