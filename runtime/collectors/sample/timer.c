/* Through system calls, since before glibc 2.34 the functions are in librt. */
#include "runtime/collectors/sample/timer.h"

#include "runtime/probe/signals.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    /* A timer counts against the user's limit on pending signals, which the program needs for its
     * own timers and to cancel a thread. hprof takes at most this part of it. */
    TIMER_SHARE = 8,
};

static _Atomic uint32_t timer_count;

bool hp_sample_timer_interrupts_sleeps(void)
{
    /* The versions that brought CONFIG_POSIX_CPU_TIMERS_TASK_WORK, as 100 * major + minor. */
#ifdef __x86_64__
    const long first_safe = 510;
#else
    const long first_safe = 516;
#endif
    struct utsname system = {0};
    uname(&system);
    char *rest;
    long major = strtol(system.release, &rest, 10);
    return *rest != '.' || 100 * major + strtol(rest + 1, NULL, 10) < first_safe;
}

bool hp_sample_timer_has_sent(const siginfo_t *info)
{
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_count;
}

int hp_sample_timer_create(int32_t tid, clockid_t clock)
{
    struct sigevent event = {.sigev_value.sival_ptr = (void *)&timer_count,
                             .sigev_signo = HP_SAMPLE_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = tid;
    int id;
    struct rlimit pending = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_SIGPENDING, &pending);
    if (timer_count++ > pending.rlim_cur / TIMER_SHARE ||
        syscall(SYS_timer_create, clock, &event, &id) < 0) {
        timer_count--;
        return 0;
    }
    return id + 1;
}

void hp_sample_timer_set(int timer, int64_t first_ns, int64_t period_ns)
{
    struct itimerspec times = {.it_interval = {period_ns / HP_SECOND, period_ns % HP_SECOND},
                               .it_value = {first_ns / HP_SECOND, first_ns % HP_SECOND}};
    if (timer)
        syscall(SYS_timer_settime, timer - 1, 0, &times, NULL);
}

void hp_sample_timer_destroy(int timer)
{
    if (timer) {
        syscall(SYS_timer_delete, timer - 1);
        timer_count--;
    }
}

void hp_sample_timers_forget(void)
{
    timer_count = 0;
}
