/* A thread that makes every flush of CUPTI's buffers: twice a second, and on request. A flush can
 * hang, and this way it never takes a thread of the program with it. */
#ifndef HP_COLLECTORS_CUDA_CUPTI_FLUSHER_H
#define HP_COLLECTORS_CUDA_CUPTI_FLUSHER_H

#include <stdbool.h>

enum {
    HP_FLUSH_TIMEOUT_MS = 5000
};

/* Returns 0 or an error number. */
int hp_flusher_start(void);

/* Delivers the buffers whose work has all finished. `forced` delivers the others too, at the price
 * of the unfinished work's times. False if that took too long, or an earlier flush that did is
 * still under way. Safe in a signal handler. */
bool hp_flusher_flush(bool forced, int timeout_ms);

/* From now on it flushes only on request. */
void hp_flusher_stop_periodic(void);

#endif
