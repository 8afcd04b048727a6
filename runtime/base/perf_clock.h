/* The perf event that samples faster than the kernel's tick. */
#ifndef HP_BASE_PERF_CLOCK_H
#define HP_BASE_PERF_CLOCK_H

#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Up to this rate a POSIX timer is used, which needs no permission and sees kernel time too. */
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
