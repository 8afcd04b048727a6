#include "runtime/probe/thread.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/collector.h"
#include "runtime/collectors/os/wrapper.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/lane.h"
#include "runtime/probe/lane_pool.h"
#include "runtime/probe/path_cache.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signal_stack.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/usage.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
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

static bool attach(struct hp_thread *thread, enum hp_need need)
{
    struct hp_thread_body body = {.tid = (int32_t)syscall(SYS_gettid)};
    bool is_main = body.tid == getpid();
    thread->lane = hp_lane_take(need);
    if (!thread->lane)
        return false;
    thread->lane->is_working = false; /* its last thread may have exited from a handler */
    hp_path_cache_clear(&thread->lane->paths);
    find_stack(thread, is_main);
    body.begin = hp_now();
    hp_cpu_time_start_thread(thread, body.begin);
    if (!hp_lane_append(thread, HP_RECORD_THREAD, &(struct iovec){&body, sizeof body}, 1)) {
        hp_lane_give_back(thread->lane);
        thread->lane = NULL;
        return false;
    }
    if (is_main) /* it may have run as another program */
        hp_usage_report(thread, true);
    hp_meters_start_thread(thread);
    hp_signal_stack_lend(thread);
    pthread_setspecific(exit_key, thread);
    for (const struct hp_collector *const *each = hp_collectors; *each; each++)
        if ((*each)->start_thread)
            (*each)->start_thread(thread);
    return true;
}

bool hp_thread_attach(enum hp_need need)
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
    struct hp_lane *lane = thread->lane;
    if (!lane)
        return;
    bool in_call = thread->busy;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    for (const struct hp_collector *const *each = hp_collectors; *each; each++)
        if ((*each)->stop_thread)
            (*each)->stop_thread(thread);
    hp_meters_stop_thread(thread);
    hp_usage_report(thread, false);
    if (in_call) /* the call stays open, and the lane stays this thread's */
        return;
    hp_lane_event(thread, HP_EVENT_THREAD_END, HP_NONE, hp_cpu_time_settle_gap(thread), 0);
    thread->lane = NULL;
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
    struct hp_lane *lane = thread->lane;
    hp_thread_finish();
    if (lane && !thread->lane && hp_signal_stack_take_back(thread))
        hp_lane_give_back(lane);
}

void hp_threads_start(void)
{
    if (pthread_key_create(&exit_key, on_thread_exit) != 0)
        hp_recording = false;
}

void hp_thread_restart_in_child(void)
{
    struct hp_thread *thread = &hp_self;
    hp_lane_forget_all();
    /* Timers and perf mappings are not inherited. */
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

HP_EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*routine)(void *), void *argument)
{
    struct start *start =
        prepare_start((struct start){.routine.posix = routine, .argument = argument}, attributes);
    static struct hp_metered metered = {.callee = {"pthread_create", HP_FRAME_OS}};
    __typeof__(&pthread_create) real = HP_NEXT(pthread_create);
    struct hp_os_call call;
    hp_os_begin(&call, &metered, real, HP_NO_FILE, HP_CALL_SITE());
    int status =
        real(thread, attributes, start ? run_posix_thread : routine, start ? start : argument);
    hp_os_end(&call, HP_NO_BYTES);
    if (status != 0)
        free(start);
    return status;
}

/* glibc's does not go through pthread_create. */
HP_EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct start *start =
        prepare_start((struct start){.routine.c11 = routine, .argument = argument}, NULL);
    static struct hp_metered metered = {.callee = {"thrd_create", HP_FRAME_OS}};
    __typeof__(&thrd_create) real = HP_NEXT(thrd_create);
    struct hp_os_call call;
    hp_os_begin(&call, &metered, real, HP_NO_FILE, HP_CALL_SITE());
    int status = real(thread, start ? run_c11_thread : routine, start ? start : argument);
    hp_os_end(&call, HP_NO_BYTES);
    if (status != thrd_success)
        free(start);
    return status;
}
