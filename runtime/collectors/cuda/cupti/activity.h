/* CUPTI's activity buffers: which kinds fill them, and their way into the thread's ring. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_ACTIVITY_H
#define HP_COLLECTORS_CUDA_CUPTI_ACTIVITY_H

#include "runtime/collectors/cuda/cupti/library.h"

/* Fails only if kernels cannot be recorded; it warns about lesser kinds. */
CUptiResult hp_activity_start(void);
void hp_activity_stop(void);

/* Unified memory's counters cost time, so they begin when the program first asks for such memory;
 * this tells the user, once, if they cannot. */
void hp_activity_expect_unified_memory(void);

/* With --cuda-memory-usage they begin with the first context instead, to cover __managed__
 * variables, which no call allocates. */
void hp_activity_note_context(void);

/* May hang inside CUPTI, so it is for the flusher alone. */
void hp_activity_flush(bool forced);

#endif
