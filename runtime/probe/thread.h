/* The life of a recorded thread. */
#ifndef HP_PROBE_THREAD_H
#define HP_PROBE_THREAD_H

#include "runtime/probe/pages.h"
#include "runtime/probe/probe.h"

void hp_threads_start(void);

/* Gives the calling thread, which must be busy, a thread buffer and starts its
 * collectors. Keeps errno. */
bool hp_thread_attach(enum hp_memory_need need);

/* Stops the calling thread's collectors and records its end, unless it is inside a call. */
void hp_thread_finish(void);

/* In a forked child, whose one thread has its parent's state. */
void hp_thread_restart_in_child(void);

#endif
