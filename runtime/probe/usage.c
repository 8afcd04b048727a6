#include "runtime/probe/usage.h"

#include "runtime/probe/descriptors.h"
#include "runtime/probe/lane.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The second number of the file. */
static int64_t read_runnable_ns(void)
{
    char text[96] = "";
    hp_read_small_file("/proc/thread-self/schedstat", text, sizeof text);
    const char *at = strchr(text, ' ');
    if (!at || strcmp(text, "0 0 0\n") == 0) /* the latter where the kernel keeps no figures */
        return -1;
    int64_t ns = 0;
    while (*++at >= '0' && *at <= '9')
        ns = ns * 10 + (*at - '0');
    return ns;
}

void hp_usage_report(struct hp_thread *thread, bool is_baseline)
{
    int saved_errno = errno;
    struct rusage usage = {0};
    struct hp_usage_body body = {.runnable_ns = read_runnable_ns(),
                                 .running_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                                 .core = sched_getcpu(),
                                 .role = thread->role,
                                 .is_baseline = is_baseline};
    getrusage(RUSAGE_THREAD, &usage);
    body.system_ns = usage.ru_stime.tv_sec * HP_SECOND + usage.ru_stime.tv_usec * 1000;
    body.preemptions = (uint64_t)usage.ru_nivcsw;
    prctl(PR_GET_NAME, body.name);
    syscall(SYS_sched_getaffinity, 0, sizeof body.cpus, body.cpus);
    body.ticks = hp_now();
    hp_lane_append(thread, HP_RECORD_USAGE, &(struct iovec){&body, sizeof body}, 1);
    errno = saved_errno;
}
