/* Everything goes through system calls. Before glibc 2.34 the timer's functions are in librt, and
 * MPI libraries patch mmap and munmap with hooks that take locks. */
#include "runtime/collectors/sample/sources.h"

#include "runtime/base/perf_clock.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/signals.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>

enum {
    /* A timer counts against the user's limit on pending signals, which the program needs for its
     * own timers and to cancel a thread. hprof takes at most this part of it. */
    TIMER_SHARE = 8,
    /* A perf event's page is a mapping, of which a process may have 65,530. */
    MAX_PERF_EVENTS = 512,
};

static _Atomic uint32_t timer_count, perf_count;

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

enum hp_sample_source hp_sample_source_of(const siginfo_t *info)
{
    if (info->si_code == SI_TIMER && info->si_value.sival_ptr == &timer_count)
        return HP_SOURCE_TIMER;
    return info->si_code == POLL_IN ? HP_SOURCE_PERF : HP_SOURCE_NONE;
}

/* A seccomp filter that came after hprof-run's trial may answer with SIGSYS. */
static bool may_open_perf_event(void)
{
    return (hp_setup.flags & HP_SETUP_HAS_PERF) &&
           ((hp_setup.flags & HP_SETUP_HAS_SECCOMP) || prctl(PR_GET_SECCOMP) <= 0);
}

/* A failed mmap may have removed what was at the page, so the address is then given up. */
static bool map_page(struct hp_sample_sources *sources, int protection, int flags, int fd)
{
    long page = syscall(SYS_mmap, sources->perf_page, (long)getpagesize(), protection,
                        flags | (sources->perf_page ? MAP_FIXED : 0), fd, 0L);
    perf_count += (page != -1) - (sources->perf_page != NULL);
    sources->perf_page = page == -1 ? NULL : (void *)page;
    sources->has_perf = page != -1 && fd >= 0;
    return page != -1;
}

/* The mapping holds the event, so the program has no descriptor that it could close. */
static bool open_perf_event(struct hp_sample_sources *sources, int64_t period_ns)
{
    if (!may_open_perf_event())
        return false;
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)syscall(SYS_gettid)};
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = hp_perf_clock_open(period_ns);
    bool is_open = fd >= 0 && syscall(SYS_fcntl, fd, F_SETOWN_EX, &owner) == 0 &&
                   syscall(SYS_fcntl, fd, F_SETSIG, HP_SAMPLE_SIGNAL) == 0 &&
                   syscall(SYS_fcntl, fd, F_SETFL, O_ASYNC) == 0 &&
                   map_page(sources, PROT_READ, MAP_SHARED, fd);
    if (fd >= 0)
        syscall(SYS_close, fd);
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    return is_open;
}

bool hp_sample_perf_open(struct hp_sample_sources *sources, int64_t period_ns)
{
    return perf_count < MAX_PERF_EVENTS && open_perf_event(sources, period_ns);
}

bool hp_sample_perf_reopen(struct hp_sample_sources *sources, int64_t period_ns)
{
    return sources->perf_page && open_perf_event(sources, period_ns);
}

void hp_sample_perf_close(struct hp_sample_sources *sources)
{
    if (sources->has_perf)
        map_page(sources, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

bool hp_sample_timer_create(struct hp_sample_sources *sources)
{
    struct sigevent event = {.sigev_value.sival_ptr = (void *)&timer_count,
                             .sigev_signo = HP_SAMPLE_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    int timer;
    struct rlimit pending = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_SIGPENDING, &pending);
    if (timer_count++ > pending.rlim_cur / TIMER_SHARE ||
        syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0) {
        timer_count--;
        return false;
    }
    sources->timer = timer + 1;
    return true;
}

void hp_sample_timer_set(const struct hp_sample_sources *sources, int64_t first_ns,
                         int64_t period_ns)
{
    struct itimerspec times = {.it_interval = {period_ns / HP_SECOND, period_ns % HP_SECOND},
                               .it_value = {first_ns / HP_SECOND, first_ns % HP_SECOND}};
    if (sources->timer)
        syscall(SYS_timer_settime, sources->timer - 1, 0, &times, NULL);
}

void hp_sample_timer_delete(struct hp_sample_sources *sources)
{
    int timer = sources->timer;
    if (!timer)
        return;
    sources->timer = 0;
    syscall(SYS_timer_delete, timer - 1);
    timer_count--;
}

void hp_sample_sources_deinit(struct hp_sample_sources *sources)
{
    hp_sample_timer_delete(sources);
    if (sources->perf_page) {
        syscall(SYS_munmap, sources->perf_page, (long)getpagesize());
        perf_count--;
    }
    *sources = (struct hp_sample_sources){0};
}

void hp_sample_sources_forget(struct hp_sample_sources *sources)
{
    *sources = (struct hp_sample_sources){0};
    timer_count = perf_count = 0;
}
