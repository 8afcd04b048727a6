/* CUPTI's activity buffers: which kinds fill them, and their way into the thread's ring. */
#ifndef HP_CUPTI_ACTIVITY_H
#define HP_CUPTI_ACTIVITY_H

#include "runtime/collectors/cupti/library.h"

/* Fails only if kernels cannot be recorded; it warns about lesser kinds. */
CUptiResult hp_activity_start(void);
void hp_activity_stop(void);

/* Unified memory can be configured only once the driver is up, so this follows the first context.
 */
void hp_activity_start_unified_memory(void);

/* The program uses unified memory: tells the user, once, if that goes unrecorded. */
void hp_activity_expect_unified_memory(void);

/* May hang inside CUPTI, so it is for the flusher alone. */
void hp_activity_flush(bool forced);

#endif
