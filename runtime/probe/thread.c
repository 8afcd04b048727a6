#include "runtime/probe/thread.h"

#include "runtime/base/memory.h"
#include "runtime/probe/call_statistics.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/path_cache.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signal_stack.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/thread_buffer.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <threads.h>
#include <unistd.h>

__thread struct hp_thread hp_self;

extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier): the loader's */

enum {
    ATTACH_RETRY_NS = 100000000
};

static pthread_key_t exit_key;

static uintptr_t page_end(const void *address)
{
    return ((uintptr_t)address | ((uintptr_t)getpagesize() - 1)) + 1;
}

/* pthread_getattr_np would allocate. For a thread that pthread_create started here, the bounds are
 * known already. */
static void find_stack(struct hp_thread *thread, bool is_main)
{
    struct rlimit limit;
    if (thread->stack_high)
        return;
    if (is_main && getrlimit(RLIMIT_STACK, &limit) == 0) {
        thread->stack_high = page_end(__libc_stack_end);
        /* The limit also covers the arguments and the environment, above that end. */
        thread->stack_low = thread->stack_high - HP_MIN(limit.rlim_cur, thread->stack_high / 128);
    } else if ((thread->stack_low = hp_mapping_start((uintptr_t)pthread_self()))) {
        thread->stack_high = (uintptr_t)pthread_self();
    }
}

/* How long the thread has waited for a core, which is schedstat's second number. -1 if unknown. */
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

/* Sends what the kernel knows of the calling thread. The recorder reads the same from outside, but
 * cannot catch a thread just as it begins or ends. Keeps errno. */
static void report_usage(struct hp_thread *thread, bool is_baseline)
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
    hp_ring_append(thread, HP_RECORD_USAGE, &(struct iovec){&body, sizeof body}, 1);
    errno = saved_errno;
}

static bool attach(struct hp_thread *thread, enum hp_memory_need need)
{
    struct hp_thread_body body = {.tid = (int32_t)syscall(SYS_gettid)};
    bool is_main = body.tid == getpid();
    thread->buffer = hp_thread_buffer_acquire(need);
    if (!thread->buffer)
        return false;
    thread->buffer->is_working = false; /* its last thread may have exited from a handler */
    hp_path_cache_clear(&thread->buffer->paths);
    find_stack(thread, is_main);
    body.begin = hp_now();
    hp_cpu_time_start_thread(thread, body.begin);
    if (!hp_ring_append(thread, HP_RECORD_THREAD, &(struct iovec){&body, sizeof body}, 1)) {
        hp_thread_buffer_release(thread->buffer);
        thread->buffer = NULL;
        return false;
    }
    if (is_main) /* it may have run as another program */
        report_usage(thread, true);
    hp_statistics_start_thread(thread);
    hp_signal_stack_lend(thread);
    pthread_setspecific(exit_key, thread);
    HP_RUN_HOOKS(start_thread, thread);
    return true;
}

bool hp_thread_attach(enum hp_memory_need need)
{
    struct hp_thread *thread = &hp_self;
    if (!hp_recording || hp_now() < thread->next_attach)
        return false;
    int saved_errno = errno;
    bool attached = attach(thread, need);
    if (!attached)
        hp_shortage_note(HP_SHORTAGE_RINGS);
    if (!attached && need == HP_NEEDED)
        thread->next_attach = hp_now() + hp_ticks_from_ns(&hp_setup.clock, ATTACH_RETRY_NS);
    errno = saved_errno;
    return attached;
}

void hp_thread_finish(void)
{
    struct hp_thread *thread = &hp_self;
    struct hp_thread_buffer *buffer = thread->buffer;
    if (!buffer)
        return;
    bool in_call = thread->busy;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    HP_RUN_HOOKS(stop_thread, thread);
    hp_statistics_stop_thread(thread);
    report_usage(thread, false);
    if (in_call) /* the call stays open, and the thread buffer stays this thread's */
        return;
    hp_ring_append_event(thread, HP_EVENT_THREAD_END, HP_NONE, hp_cpu_time_account_gap(thread), 0);
    thread->buffer = NULL;
    hp_thread_set_busy(thread, 0);
}

static void on_thread_exit(void *argument)
{
    struct hp_thread *thread = argument;
    /* The destructors of the program's keys come after this one, so it waits for the next round. */
    if (!thread->is_exiting) {
        thread->is_exiting = true;
        pthread_setspecific(exit_key, thread);
        return;
    }
    struct hp_thread_buffer *buffer = thread->buffer;
    hp_thread_finish();
    if (buffer && !thread->buffer && hp_signal_stack_take_back(thread))
        hp_thread_buffer_release(buffer);
}

void hp_threads_start(void)
{
    if (pthread_key_create(&exit_key, on_thread_exit) != 0)
        hp_recording = false;
}

void hp_thread_restart_in_child(void)
{
    struct hp_thread *thread = &hp_self;
    hp_thread_buffers_forget();

    *thread = (struct hp_thread){
        .busy = thread->busy,
        .call_state = HP_CALL_DROPPED,
        .stack_low = thread->stack_low,
        .stack_high = thread->stack_high,
        .signal_stack = thread->signal_stack,
    };
}

struct start {
    union {
        void *(*posix)(void *);
        thrd_start_t c11;
    } routine;
    void *argument;
    size_t stack_bytes;
    bool sample_seems_blocked;
    enum hp_thread_role role;
};

/* NULL if the new thread is not to be recorded. */
static struct start *prepare_start(struct start start, const pthread_attr_t *attributes)
{
    hp_probe_start();
    pthread_attr_t defaults;
    pthread_attr_init(&defaults); /* which needs no pthread_attr_destroy */
    pthread_attr_getstacksize(attributes ? attributes : &defaults, &start.stack_bytes);
    struct start *copy = hp_recording ? malloc(sizeof *copy) : NULL;
    start.sample_seems_blocked = hp_sample_seems_blocked;
    if (hp_self.busy || hp_self.role == HP_THREAD_LIBRARY)
        start.role = HP_THREAD_LIBRARY;
    if (copy)
        *copy = start;
    return copy;
}

static struct start begin_thread(struct start *copy)
{
    struct start start = *copy;
    hp_self.role = (uint8_t)start.role;
    /* glibc puts a thread's descriptor in the last page of its stack. Its place in that page
     * varies, so the lower bound errs on the safe side. */
    hp_self.stack_high = (uintptr_t)pthread_self();
    hp_self.stack_low = hp_self.stack_high + (uintptr_t)getpagesize() - start.stack_bytes;
    free(copy);
    hp_sample_seems_blocked = start.sample_seems_blocked;
    hp_thread_set_busy(&hp_self, HP_BUSY_OUTSIDE_CALL);
    hp_thread_attach(HP_OPTIONAL);
    hp_thread_set_busy(&hp_self, 0);
    return start;
}

static void *run_posix_thread(void *argument)
{
    struct start start = begin_thread(argument);
    return start.routine.posix(start.argument);
}

static int run_c11_thread(void *argument)
{
    struct start start = begin_thread(argument);
    return start.routine.c11(start.argument);
}

/* Creating a thread counts as an OS call. Returns the ticks at its beginning, or 0 if it does not
 * count now. */
static uint64_t begin_creation(struct hp_summed_function *function, const void *real)
{
    struct hp_thread *thread = &hp_self;
    struct hp_call_statistics *statistics =
        thread->sums_os_calls ? hp_statistics_of_function(thread, function) : NULL;
    return statistics ? hp_os_call_open(thread, function, statistics, real) : 0;
}

HP_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument)
{
    struct start *start =
        prepare_start((struct start){.routine.posix = routine, .argument = argument}, attributes);
    static struct hp_summed_function summed = {
        .callee = {.name = "pthread_create", .kind = HP_FRAME_OS}};
    __typeof__(&pthread_create) real = HP_NEXT(pthread_create);
    uint64_t begin = begin_creation(&summed, real);
    int status =
        real(thread, attributes, start ? run_posix_thread : routine, start ? start : argument);
    if (begin)
        hp_os_call_close(&summed, HP_CALL_SITE(), begin, -1);
    if (status != 0)
        free(start);
    return status;
}

/* glibc's does not go through pthread_create. */
HP_EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct start *start =
        prepare_start((struct start){.routine.c11 = routine, .argument = argument}, NULL);
    static struct hp_summed_function summed = {
        .callee = {.name = "thrd_create", .kind = HP_FRAME_OS}};
    __typeof__(&thrd_create) real = HP_NEXT(thrd_create);
    uint64_t begin = begin_creation(&summed, real);
    int status = real(thread, start ? run_c11_thread : routine, start ? start : argument);
    if (begin)
        hp_os_call_close(&summed, HP_CALL_SITE(), begin, -1);
    if (status != thrd_success)
        free(start);
    return status;
}
