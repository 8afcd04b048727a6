/* Decides when the calling thread is sampled, and how much CPU time each sample stands for.
 * schedule.c explains how. All but the first function are safe in a signal handler, must not
 * interrupt each other, and may change errno. Times are readings of the thread's CPU clock. */
#ifndef HP_COLLECTORS_SAMPLE_SCHEDULE_H
#define HP_COLLECTORS_SAMPLE_SCHEDULE_H

#include "runtime/collectors/sample/call_ages.h"
#include "runtime/protocol/ring.h"

enum hp_sample_source {
    HP_SOURCE_PERF,
    HP_SOURCE_TIMER
};

/* CPU time that is to be recorded. Either part may be 0. */
struct hp_sample_weights {
    int64_t stack_ns;    /* for the stack that the signal interrupted */
    int64_t unplaced_ns; /* for no stack, but for `label` */
    const char *label;
};

void hp_sample_schedule_start(uint32_t rate);

/* False if the thread would need a timer, and gets none. */
bool hp_sample_schedule_start_thread(struct hp_ring *ring, int64_t now_ns);
void hp_sample_schedule_stop_thread(void);
void hp_sample_schedule_fork_child(void);

/* `gap_ns` is how long the thread has been outside calls; 0 inside one. `call_age_ns` is the
 * CPU time since any call ended, summed ones included, or HP_NO_CALL_AGE. */
struct hp_sample_weights hp_sample_schedule_signal(enum hp_sample_source source, int64_t now_ns,
                                                   int64_t gap_ns, int64_t call_age_ns);

/* A summed call that counts with its own time has ended. It began at `begin_ns`, after a gap of
 * `gap_ns`, and samples of `deferred_ns` fell into it. What is returned belongs to that gap. */
struct hp_sample_weights hp_sample_schedule_long_call(int64_t begin_ns, int64_t now_ns,
                                                      int64_t gap_ns, int64_t deferred_ns);

#endif
