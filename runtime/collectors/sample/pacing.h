/* Tells whether the calling thread's code repeats in step with the kernel's tick, from its readings
 * of the clock. pacing.c explains how. All of it is safe in a signal handler, needs the sample
 * signal to be blocked, and may change errno. */
#ifndef HP_COLLECTORS_SAMPLE_PACING_H
#define HP_COLLECTORS_SAMPLE_PACING_H

#include <stdbool.h>
#include <stdint.h>

/* Watches the thread from now on, unless it does so already. */
void hp_pacing_watch(int64_t tick_ns);

/* Forgets what it has seen. */
void hp_pacing_stop(void);

/* The thread is handling a signal that a tick has sent. Returns whether it came on time. */
bool hp_pacing_note_tick(void);

/* The thread has used that much more CPU time. Returns whether it is in step with the tick. */
bool hp_pacing_advance(int64_t cpu_ns);

/* hprof has run since `begin_ticks`, which is no part of the program's rhythm. */
void hp_pacing_skip_since(uint64_t begin_ticks);

#endif
