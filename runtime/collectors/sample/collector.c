/* Samples each thread's call stack as it uses CPU time. */

#include "runtime/base/memory.h"
#include "runtime/base/perf_clock.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    /* A timer counts against the user's limit on pending signals, which the program needs for its
     * own timers and to cancel a thread. hprof takes at most this part of it. */
    TIMER_SHARE = 8,
    /* A perf event's page is a mapping, of which a process may have 65,530. */
    MAX_PERF_CLOCKS = 1024,
};

static int64_t period_ns;
static _Atomic uint32_t timer_count, perf_clock_count;

/* What interrupts this thread: one of the two. */
static __thread struct sample_clock {
    int timer; /* the kernel's id + 1, or 0 */
    void *perf_page;
} own __attribute__((tls_model("initial-exec")));

static void record(struct hp_thread *thread, enum hp_frame_kind leaf_kind, const char *leaf_name,
                   uint64_t ticks, int64_t weight_ns)
{
    if (hp_stack_define_path(thread, HP_SCRATCH_PATH, leaf_kind, leaf_name))
        hp_ring_append_event(thread, HP_EVENT_SAMPLE, HP_SCRATCH_PATH, ticks,
                             (uint32_t)HP_MIN(HP_MAX(weight_ns, 1), 4 * HP_SECOND));
}

static void record_kernel(struct hp_thread *thread, uint64_t ticks, int64_t weight_ns)
{
    struct hp_captured_stack *stack = &thread->buffer->stack;
    stack->frame_count = 0;
    stack->truncated = false;
    record(thread, HP_FRAME_LABEL, HP_LABEL_KERNEL, ticks, weight_ns);
}

/* A timer fires only on the kernel's tick, so its samples weigh the CPU time since the one before.
 * A perf event skips kernel mode: its samples weigh one period, and the periods that it skipped,
 * as far as they lie in this gap between calls, go to a row of their own. */
static void take_sample(void *context)
{
    struct hp_thread *thread = &hp_self;
    uint64_t gap_begin = thread->gap_begin;
    int64_t gap_ns = hp_ticks_to_ns(&hp_setup.clock, hp_cpu_time_account_gap(thread) - gap_begin);
    int64_t weight_ns = thread->cpu_read_ns - thread->sample_cpu_ns;
    thread->sample_cpu_ns = thread->cpu_read_ns;
    if (own.perf_page) {
        int64_t skipped_ns = HP_MIN(weight_ns - period_ns, gap_ns);
        if (skipped_ns > period_ns / 2)
            record_kernel(thread, thread->gap_begin, skipped_ns);
        weight_ns = period_ns;
    }
    hp_stack_capture(thread, hp_arch_interrupted(context));
    record(thread, HP_FRAME_CODE, "", thread->gap_begin, weight_ns);
    HP_RUN_HOOKS(sample, thread);
}

static int64_t whole_periods_ns(int64_t ns)
{
    return ns > 0 ? ns - ns % period_ns : 0;
}

/* The timer's next sample inherits the CPU time before the call, even if one fell in the call: the
 * tick that brings a sample also preempts, and so may be what made the call long. A perf event's
 * cannot look back beyond the call, so the periods that it has skipped are due now. */
static void skip_long_call(struct hp_thread *thread, uint64_t gap_begin, uint64_t gap_end,
                           int64_t cpu_ns)
{
    int64_t sampled_ns = thread->sample_cpu_ns - thread->deferred_sample_ns;
    if (!own.perf_page) {
        thread->sample_cpu_ns = thread->cpu_read_ns - HP_MAX(cpu_ns - sampled_ns, 0);
        return;
    }
    int64_t skipped_ns = HP_MIN(whole_periods_ns(cpu_ns - sampled_ns),
                                hp_ticks_to_ns(&hp_setup.clock, gap_end - gap_begin));
    if (skipped_ns > 0)
        record_kernel(thread, gap_end, skipped_ns);
    thread->sample_cpu_ns += whole_periods_ns(thread->cpu_read_ns - thread->sample_cpu_ns);
}

/* A call counts with its own time. Outside one, the periods that a perf event has skipped are left
 * for the next sample to report. */
static void drop_sample(struct hp_thread *thread)
{
    int64_t cpu_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (own.perf_page && thread->busy == HP_BUSY_OUTSIDE_CALL)
        cpu_ns = HP_MIN(cpu_ns, thread->sample_cpu_ns + period_ns);
    thread->sample_cpu_ns = cpu_ns;
}

static void stop_thread(struct hp_thread *thread)
{
    (void)thread;
    if (own.timer) {
        syscall(SYS_timer_delete, own.timer - 1);
        timer_count--;
    }
    if (own.perf_page) {
        munmap(own.perf_page, getpagesize());
        perf_clock_count--;
    }
    own = (struct sample_clock){0};
}

/* Timers and perf mappings are not inherited. */
static void fork_child(void)
{
    own = (struct sample_clock){0};
}

static bool on_signal(const siginfo_t *info, void *context)
{
    bool from_timer = info->si_code == SI_TIMER && info->si_value.sival_ptr == &period_ns;
    if (!from_timer && info->si_code != POLL_IN)
        return false;
    struct hp_thread *thread = &hp_self;
    if (!hp_recording && !thread->busy)
        stop_thread(thread);
    if (!thread->buffer || !hp_recording)
        return true;
    bool was_in_handler = thread->in_handler;
    thread->in_handler = true;
    if (thread->busy && !hp_call_end_if_abandoned(thread)) {
        drop_sample(thread);
    } else {
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        hp_call_on_work_stack(thread->buffer, take_sample, context);
        hp_thread_set_busy(thread, 0);
    }
    thread->in_handler = was_in_handler;
    return true;
}

/* The mapping holds the event, so the program has no descriptor that it could close. */
static void start_perf_clock(pid_t tid)
{
    int fd = perf_clock_count < MAX_PERF_CLOCKS ? hp_perf_clock_open(period_ns) : -1;
    if (fd < 0)
        return;
    if (fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) == 0 &&
        fcntl(fd, F_SETSIG, HP_SAMPLE_SIGNAL) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0) {
        void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
        own.perf_page = page == MAP_FAILED ? NULL : page;
    }
    syscall(SYS_close, fd);
    perf_clock_count += own.perf_page != NULL;
}

/* Through system calls, since before glibc 2.34 the functions are in librt. */
static void start_timer(pid_t tid)
{
    struct sigevent event = {.sigev_value.sival_ptr = &period_ns,
                             .sigev_signo = HP_SAMPLE_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = tid;
    int timer;
    struct rlimit pending = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_SIGPENDING, &pending);
    if (timer_count++ > pending.rlim_cur / TIMER_SHARE ||
        syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0) {
        timer_count--;
        hp_shortage_note(HP_SHORTAGE_TIMERS);
        return;
    }
    own.timer = timer + 1;
    /* The first sample comes at the first tick, which gives a short thread its chance. */
    struct itimerspec times = {{period_ns / HP_SECOND, period_ns % HP_SECOND}, {0, 1}};
    syscall(SYS_timer_settime, timer, 0, &times, NULL);
}

static bool start(void)
{
    if (!hp_setup.sample_rate)
        return false;
    period_ns = HP_SECOND / hp_setup.sample_rate;
    hp_signals_claim_sample(on_signal);
    return true;
}

static void start_thread(struct hp_thread *thread)
{
    pid_t tid = (pid_t)syscall(SYS_gettid);
    thread->sample_cpu_ns = thread->cpu_read_ns;
    hp_signals_unblock_sample();
    if (hp_setup.sample_rate > HP_TIMER_MAX_RATE) {
        hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
        start_perf_clock(tid);
        hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    }
    if (!own.perf_page)
        start_timer(tid);
}

const struct hp_collector hp_sample_collector = {
    .start = start,
    .start_thread = start_thread,
    .stop_thread = stop_thread,
    .fork_child = fork_child,
    .long_summed_call = skip_long_call,
};
