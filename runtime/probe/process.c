/* The life of a recorded process: its start, its forks and its exit. */
#include "runtime/base/error.h"
#include "runtime/probe/api.h"
#include "runtime/probe/call_statistics.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/frame_rule.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/probe.h"
#include "runtime/probe/recorder_socket.h"
#include "runtime/probe/relink.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/thread.h"
#include "runtime/probe/thread_buffer.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>
#include <poll.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak gnu_get_libc_version /* musl has none */

enum {
    EXIT_TIMEOUT_MS = 10000,
    SIGNAL_TIMEOUT_MS = 2000
};

struct hp_setup hp_setup;
atomic_bool hp_recording;

static pid_t own_pid;
static bool is_rank;
static const struct hp_ring *rank_ring; /* of the thread that started MPI, or NULL */
static char library_folder[PATH_MAX];
static struct stat first_stderr;

const char *hp_probe_library_folder(void)
{
    return library_folder;
}

void hp_probe_become_rank(void)
{
    is_rank = true;
    rank_ring = hp_self.buffer ? hp_self.buffer->ring : NULL;
}

void hp_probe_stop(void)
{
    hp_setup.flags &= ~HP_SETUP_RECORDS; /* so MPI's functions get no wrappers from now on */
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

/* The program may have closed it, and opened a file of results under the same number. And a write
 * to a pipe without a reader would kill the program. */
static bool stderr_is_usable(void)
{
    struct stat now;
    struct pollfd state = {.fd = STDERR_FILENO};
    return syscall(SYS_fstat, STDERR_FILENO, &now) == 0 && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino &&
           syscall(SYS_ppoll, &state, 1, &(struct timespec){0}, NULL, 0) == 0;
}

void hp_probe_print(const char *line, size_t length)
{
    if (stderr_is_usable())
        syscall(SYS_write, STDERR_FILENO, line, length);
}

/* Other processes, such as daemons, may outlive the recorder. So may those that start MPI after the
 * first, such as the children of MPI_Comm_spawn. */
void hp_probe_lose_recorder(void)
{
    static const char line[] =
        "hprof-run: a rank has lost its recorder, which may have been killed for lack of memory; "
        "the job goes on, and hprof-merge will show which ranks were recorded only in part\n";
    bool matters = hp_probe_reports_end() && !(rank_ring && rank_ring->recorder_has_finished);
    if (atomic_exchange(&hp_recording, false) && matters && stderr_is_usable() &&
        hp_setup_first_to_warn(&hp_setup, ".recorder-lost"))
        hp_probe_print(line, sizeof line - 1);
}

static void start_collectors(void)
{
    size_t started = 0;
    for (const struct hp_collector *const *each = hp_collectors; *each; each++)
        if (!(*each)->start || (*each)->start())
            hp_started_collectors[started++] = *each;
    hp_api_choose();
}

static void stop_collectors(void)
{
    size_t count = 0;
    while (hp_started_collectors[count])
        count++;
    while (count--) {
        const struct hp_collector *collector = hp_started_collectors[count];
        if (collector->stop)
            collector->stop();
    }
}

/* Returns true if this process is to print the report. */
static bool report_end(enum hp_ending ending, int code)
{
    if (hp_probe_owns_process()) {
        stop_collectors();
        hp_api->flush(ending == HP_ENDING_SIGNAL ? HP_FLUSH_SIGNAL : HP_FLUSH_EXIT);
    }
    return hp_probe_reports_end() &&
           hp_recorder_socket_report_end(
               ending, code, ending == HP_ENDING_EXIT ? EXIT_TIMEOUT_MS : SIGNAL_TIMEOUT_MS);
}

void hp_probe_report_end(enum hp_ending ending, int code)
{
    int saved_errno = errno;
    report_end(ending, code);
    errno = saved_errno;
}

static void say(void *text)
{
    hp_say("hprof-run", "%s", (const char *)text);
}

void hp_probe_warn(const char *text)
{
    int saved_errno = errno;
    struct hp_thread *thread = &hp_self;
    uintptr_t was_busy = thread->busy;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    struct iovec parts[] = {{"note", sizeof "note"}, {(void *)text, strlen(text) + 1}};
    if (thread->buffer)
        hp_ring_append(thread, HP_RECORD_METADATA, parts, 2);
    bool prints_warnings = (hp_setup.flags & HP_SETUP_PRINTS_WARNINGS) && stderr_is_usable();
    if (prints_warnings && thread->buffer)
        hp_call_on_work_stack(thread->buffer, say, (void *)text);
    else if (prints_warnings)
        say((void *)text);
    hp_thread_set_busy(thread, was_busy);
    errno = saved_errno;
}

/* For --stats: runs hprof-merge on the run and waits for it. This is done from the program's own
 * process, since the launcher stops passing output on once that has ended. */
static void run_merge(void)
{
    static char merge[PATH_MAX + 32];
    snprintf(merge, sizeof merge, "%s/../../bin/hprof-merge", hp_probe_library_folder());
    /* Without the setup, libhprof stays idle in the merge. */
    char **environment = environ;
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, HP_SETUP_VARIABLE "=", sizeof HP_SETUP_VARIABLE) == 0)
            *entry = HP_SETUP_VARIABLE "=";
    pid_t child;
    char *arguments[] = {merge, hp_setup.folder, NULL};
    int error = posix_spawn(&child, merge, NULL, NULL, arguments, environment);
    if (error)
        hp_say("hprof-run", "cannot start %s: %s; run it by hand on %s", merge, strerror(error),
               hp_setup.folder);
    while (!error && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static void finish(int status)
{
    if (!hp_probe_owns_process())
        return;
    hp_signals_yield_to_fatal(2 * SIGNAL_TIMEOUT_MS);
    stop_collectors();
    hp_thread_finish();
    if (report_end(HP_ENDING_EXIT, status & 0xff))
        run_merge();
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
    HP_NEXT(_exit)(status); /* a sanitizer's may change the status */
    __builtin_unreachable();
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
    HP_RUN_HOOKS(fork_child);
    own_pid = getpid();
    is_rank = false;
    rank_ring = NULL;
    hp_descriptors_reset();
    hp_setup.flags &= ~HP_SETUP_PRINTS_WARNINGS;
    hp_thread_restart_in_child();
    /* A thread that was lost in the fork may have left libunwind in the middle of a step. And a
     * fork inside a call is MPI starting a daemon. */
    if (hp_unwind_lock_is_held() || hp_self.busy != HP_BUSY_IN_FORK)
        hp_recording = false;
    if (hp_recording) {
        hp_recorder_socket_set_identity();
        hp_thread_attach(HP_NEEDED);
    }
    after_fork();
}

static void find_library_folder(void)
{
    Dl_info info;
    const char *slash = dladdr(&hp_setup, &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (slash && (size_t)(slash - info.dli_fname) < sizeof library_folder)
        memcpy(library_folder, info.dli_fname, slash - info.dli_fname);
}

static void start_recording(void)
{
    own_pid = getpid();
    hp_recording = true;
    hp_api->pause(*hp_setup.capture_range || (hp_setup.flags & HP_SETUP_PROFILER_RANGE));
    hp_recorder_socket_set_identity();
    hp_cpu_time_start();
    hp_statistics_start();
    hp_threads_start();
    const char *shortfall = hp_frame_rules_load();
    hp_signals_start();
    start_collectors();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    on_exit(on_process_exit, NULL);
    if (!hp_thread_attach(HP_NEEDED) && hp_recording)
        shortfall = "cannot share memory with the recorder, so the program runs unrecorded; check "
                    "the limits on memory, open files and file size that 'ulimit -a' shows";
    if (shortfall && own_pid == hp_setup.top_pid)
        hp_probe_warn(shortfall);
}

__attribute__((constructor)) void hp_probe_start(void)
{
    static atomic_flag started = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&started))
        return;
    int saved_errno = errno;
    hp_relink_start();
    find_library_folder();
    syscall(SYS_fstat, STDERR_FILENO, &first_stderr);
    if (!hp_setup_import(&hp_setup))
        hp_setup.flags = 0;
    if (!gnu_get_libc_version) {
        if (hp_setup.flags & HP_SETUP_PRINTS_WARNINGS)
            hp_say("hprof-run",
                   "%s runs unrecorded, since its C library is not glibc; use an "
                   "image with glibc",
                   program_invocation_short_name);
        hp_setup.flags = 0;
    }
    hp_thread_set_busy(&hp_self, HP_BUSY_OUTSIDE_CALL);
    if (hp_setup.flags & HP_SETUP_RECORDS)
        start_recording();
    hp_thread_set_busy(&hp_self, 0);
    dlerror(); /* the program must not find an error of hprof's there */
    errno = saved_errno;
}
