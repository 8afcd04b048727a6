/* The perf event that samples between the kernel's ticks. */
#ifndef HP_BASE_PERF_CLOCK_H
#define HP_BASE_PERF_CLOCK_H

#include <errno.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Without perf events a POSIX timer takes the samples, at no more than this rate. */
#define HP_TIMER_MAX_RATE 250

/* Opens a disabled clock of a thread's CPU time that overflows every `period_ns`; `tid` 0 is the
 * calling thread. Samples taken in kernel mode would interrupt sleeps, and need more permission. */
static inline int hp_perf_clock_open(int tid, int64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
#ifdef PERF_ATTR_SIZE_VER7 /* it came with Linux 5.13, like remove_on_exec */
    struct perf_event_attr until_exec = attributes;
    until_exec.remove_on_exec = 1;
    int fd = (int)syscall(SYS_perf_event_open, &until_exec, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 || errno != EINVAL)
        return fd;
#endif
    return (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

#endif
