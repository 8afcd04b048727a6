/* The life of a recorded process: its start, its forks and its exit. */
#include "runtime/base/error.h"
#include "runtime/collectors/collector.h"
#include "runtime/collectors/cuda.h"
#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/frame_rule.h"
#include "runtime/probe/lane.h"
#include "runtime/probe/link.h"
#include "runtime/probe/meter.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/stats.h"
#include "runtime/probe/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    EXIT_PATIENCE_MS = 10000,
    SIGNAL_PATIENCE_MS = 2000
};

struct hp_setup hp_setup;
atomic_bool hp_recording;

static pid_t own_pid;
static bool is_rank;
static char home[PATH_MAX];

const char *hp_probe_home(void)
{
    return home;
}

void hp_probe_become_rank(void)
{
    is_rank = true;
}

void hp_probe_stop(void)
{
    hp_recording = false;
}

bool hp_probe_owns_process(void)
{
    return getpid() == own_pid;
}

bool hp_probe_reports_end(void)
{
    return hp_recording && hp_probe_owns_process() && (is_rank || own_pid == hp_setup.top_pid);
}

static void finish_collectors(void)
{
    for (const struct hp_collector *const *each = hp_collectors; *each; each++)
        if ((*each)->finish && hp_probe_owns_process())
            (*each)->finish();
}

void hp_probe_report_end(enum hp_ending ending, int code)
{
    int saved_errno = errno;
    finish_collectors();
    hp_cuda_end(ending);
    if (hp_probe_reports_end())
        hp_link_flush(ending, code,
                      ending == HP_ENDING_EXIT ? EXIT_PATIENCE_MS : SIGNAL_PATIENCE_MS);
    errno = saved_errno;
}

void hp_probe_warn(const char *text)
{
    int saved_errno = errno;
    struct hp_thread *thread = &hp_self;
    uintptr_t was_busy = thread->busy;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    struct iovec parts[] = {{"note", sizeof "note"}, {(void *)text, strlen(text) + 1}};
    if (thread->lane)
        hp_lane_append(thread, HP_RECORD_FACT, parts, 2);
    hp_thread_set_busy(thread, was_busy);
    if (hp_setup.flags & HP_SETUP_SPEAKS)
        hp_say("hprof-run", "%s", text);
    errno = saved_errno;
}

static void finish(int status)
{
    if (!hp_probe_owns_process())
        return;
    hp_signals_yield_to_fatal(2 * SIGNAL_PATIENCE_MS);
    finish_collectors();
    hp_thread_finish();
    hp_probe_report_end(HP_ENDING_EXIT, status & 0xff);
    if (own_pid == hp_setup.top_pid && (hp_setup.flags & HP_SETUP_STATS))
        hp_stats_print();
    own_pid = 0;
    hp_recording = false;
}

/* Registered before libc registers the loader's handler, so this runs after every destructor, and
 * after an MPI_Finalize that one of them makes. */
static void on_process_exit(int status, void *unused)
{
    (void)unused;
    if (hp_setup.flags & HP_SETUP_STATS)
        fflush(stdout); /* the program's last lines come before the report */
    finish(status);
}

/* Shells and Python's forked workers end this way. */
HP_EXPORT void _exit(int status)
{
    finish(status);
    for (;;)
        syscall(SYS_exit_group, status);
}

HP_EXPORT void _Exit(int status)
{
    _exit(status);
}

static void before_fork(void)
{
    if (hp_self.busy == 0)
        hp_thread_set_busy(&hp_self, HP_BUSY_IN_FORK);
}

static void after_fork(void)
{
    if (hp_self.busy == HP_BUSY_IN_FORK)
        hp_thread_set_busy(&hp_self, 0);
}

static void after_fork_in_child(void)
{
    own_pid = getpid();
    is_rank = false;
    hp_setup.flags &= ~HP_SETUP_SPEAKS;
    hp_thread_restart_in_child();
    /* A thread that was lost in the fork may have left libunwind in the middle of a step. And a
     * fork inside a call is MPI starting a daemon. */
    if (hp_slow_lock_is_held() || hp_self.busy != HP_BUSY_IN_FORK)
        hp_recording = false;
    if (hp_recording) {
        hp_link_introduce();
        hp_thread_attach();
    }
    after_fork();
}

static void find_home(void)
{
    Dl_info info;
    const char *slash = dladdr(&hp_setup, &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (slash && (size_t)(slash - info.dli_fname) < sizeof home)
        memcpy(home, info.dli_fname, slash - info.dli_fname);
}

static void start_recording(void)
{
    own_pid = getpid();
    hp_recording = true;
    hp_probe_api.pause(*hp_setup.capture_range || (hp_setup.flags & HP_SETUP_PROFILER_RANGE));
    hp_link_introduce();
    hp_cpu_time_start();
    hp_meters_start();
    hp_threads_start();
    const char *shortfall = hp_frame_rules_load();
    hp_signals_start();
    for (const struct hp_collector *const *each = hp_collectors; *each; each++)
        if ((*each)->start)
            (*each)->start();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    on_exit(on_process_exit, NULL);
    if (!hp_thread_attach())
        shortfall = "cannot share memory with the recorder, so the program runs unrecorded; check "
                    "the limits that 'ulimit -a' shows, of which file size must be 2 MiB or more";
    if (shortfall && own_pid == hp_setup.top_pid)
        hp_probe_warn(shortfall);
}

__attribute__((constructor)) void hp_probe_start(void)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&started))
        return;
    int saved_errno = errno;
    find_home();
    if (!hp_setup_import(&hp_setup))
        hp_setup.flags = 0;
    hp_thread_set_busy(&hp_self, HP_BUSY_OUTSIDE_CALL);
    if (hp_setup.flags & HP_SETUP_RECORDS)
        start_recording();
    hp_thread_set_busy(&hp_self, 0);
    dlerror(); /* the program must not find an error of hprof's there */
    errno = saved_errno;
}
