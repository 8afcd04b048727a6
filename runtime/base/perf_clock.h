/* The perf event that samples between the kernel's ticks. */
#ifndef HP_BASE_PERF_CLOCK_H
#define HP_BASE_PERF_CLOCK_H

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without perf events a POSIX timer takes the samples, at no more than this rate. */
#define HP_TIMER_MAX_RATE 250

/* Opens a clock of the calling thread's CPU time that overflows every `period_ns`. Samples taken in
 * kernel mode would interrupt sleeps, and need more permission. */
static inline int hp_perf_clock_open(int64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

#endif
