/* Tells the recorder which activity records CUPTI has yet to deliver, so that it can count them as
 * lost if the process ends before they come. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_PENDING_RECORDS_H
#define HP_COLLECTORS_CUDA_CUPTI_PENDING_RECORDS_H

#include "runtime/collectors/cuda/cupti/functions.h"

/* While a stream is captured into a graph, launches may not run. This is for the entry of the call
 * that begins that. */
void hp_stream_capture_begin(void);
bool hp_stream_capture_is_open(void);

/* For the exit of every outermost call. `roles` are its function's. */
void hp_pending_records_note_call(uint32_t roles, const CUpti_CallbackData *call, bool failed);

/* The number of records announced so far, to be read before a forced flush and passed
 * on after it. */
uint64_t hp_pending_records_count(void);
void hp_pending_records_flushed(uint64_t count);

#endif
