/* A thread that makes every flush of CUPTI's buffers: twice a second, and on request. A flush can
 * hang, and this way it never takes a thread of the program with it. */
#ifndef HP_CUPTI_FLUSHER_H
#define HP_CUPTI_FLUSHER_H

#include <stdbool.h>

/* Returns 0 or an error number. */
int hp_flusher_start(void);

/* Delivers the buffers whose work has all finished, and waits a bounded time for that. `forced`
 * delivers the others too, at the price of the unfinished work's times. */
void hp_flusher_flush(bool forced);

/* Delivers everything, finished or not, and ends the thread. False if that took too long. */
bool hp_flusher_stop(void);

#endif
