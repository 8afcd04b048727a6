/* Tells CPU time outside calls from time off the CPU, for a few instructions a call.
 *
 * A thread's CPU clock costs a system call to read, so it is read only after a long interval: a gap
 * between calls, or a call; and at the first call once a millisecond has passed. Short intervals
 * are taken to have been spent on the CPU, since a sleep or a preemption would have made them long.
 * Between two readings only the last interval is long, so whatever wall time the CPU clock missed
 * belongs to it.
 *
 * The thread must be busy and have a buffer. Safe in a signal handler. */
#ifndef HP_PROBE_CPU_TIME_H
#define HP_PROBE_CPU_TIME_H

#include "runtime/probe/probe.h"

extern uint64_t hp_long_gap_ticks, hp_max_ticks_between_cpu_reads;
extern uint64_t hp_working_gap_ticks; /* a longer gap before a poll may hold work */

/* When a pause last ended. A thread that slept through it must not count that sleep. */
extern _Atomic uint64_t hp_resumed_ticks;

void hp_cpu_time_start(void);
void hp_cpu_time_start_thread(struct hp_thread *thread, uint64_t now);

/* Starts the gap anew where a pause ended, if one has since the thread's last event. */
void hp_cpu_time_skip_pause(struct hp_thread *thread);

/* Starts the gap anew after a call that has left no event. */
void hp_cpu_time_skip_dropped_call(struct hp_thread *thread);

/* Records how much of the gap so far was off the CPU. Returns the ticks up to which that holds, and
 * leaves the thread's CPU time in its `cpu_read_ns`. */
uint64_t hp_cpu_time_account_gap(struct hp_thread *thread);

/* After a call that lasted more than the thread's `long_call_ticks`. Returns the ticks afterwards,
 * which is when the call ends. */
uint64_t hp_cpu_time_account_call(struct hp_thread *thread);

/* For a call that is recorded only once it is over: settles the gap up to `begin`, starts the next
 * at `end`, and returns the call's own time off the CPU. The thread has been idle since `end`. */
int64_t hp_cpu_time_account_around(struct hp_thread *thread, uint64_t begin, uint64_t end);

static inline bool hp_cpu_clock_needs_reading(const struct hp_thread *thread, uint64_t now)
{
    return now - thread->gap_begin > hp_long_gap_ticks ||
           now - thread->cpu_read_ticks > hp_max_ticks_between_cpu_reads;
}

#endif
