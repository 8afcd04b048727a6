/* Samples each thread's call stack as it uses CPU time. schedule.h says when. */

#include "runtime/base/memory.h"
#include "runtime/collectors/sample/pacing.h"
#include "runtime/collectors/sample/schedule.h"
#include "runtime/collectors/sample/timer.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signals.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"

struct sample {
    enum hp_sample_source source;
    void *context;
};

/* Unplaced time that was found while the thread could not record it. */
static __thread struct hp_sample_weights held_back __attribute__((tls_model("initial-exec")));

/* The end of the thread's last call, as far as samples have seen. */
static __thread struct {
    uint64_t ticks; /* or those of a later sample, which begins a gap as a call's end does */
    int64_t cpu_ns;
} last_call __attribute__((tls_model("initial-exec")));

/* The sample signal is blocked in its own handler. Elsewhere this keeps it out of the schedule. */
static uint64_t block_samples(void)
{
    return hp_signals_mask(SIG_BLOCK, HP_SIGNAL_BIT(HP_SAMPLE_SIGNAL));
}

static void record(struct hp_thread *thread, enum hp_frame_kind leaf_kind, const char *leaf_name,
                   uint64_t ticks, int64_t weight_ns)
{
    if (hp_stack_define_path(thread, HP_SCRATCH_PATH, leaf_kind, leaf_name))
        hp_ring_append_event(thread, HP_EVENT_SAMPLE, HP_SCRATCH_PATH, ticks,
                             (uint32_t)HP_MIN(weight_ns, 4 * HP_SECOND));
}

static void hold_back_unplaced(struct hp_sample_weights weights)
{
    if (weights.unplaced_ns) {
        held_back.unplaced_ns += weights.unplaced_ns;
        held_back.label = weights.label;
    }
}

/* Adds what was held back, as far as it fits into this gap. */
static void record_unplaced(struct hp_thread *thread, uint64_t ticks, int64_t gap_ns,
                            struct hp_sample_weights weights)
{
    held_back.unplaced_ns = HP_MIN(held_back.unplaced_ns, gap_ns);
    hold_back_unplaced(weights);
    weights = held_back;
    held_back.unplaced_ns = 0;
    if (!weights.unplaced_ns)
        return;
    struct hp_captured_stack *stack = &thread->buffer->stack;
    stack->frame_count = 0;
    stack->truncated = false;
    record(thread, HP_FRAME_LABEL, weights.label, ticks, weights.unplaced_ns);
}

static int64_t gap_so_far_ns(const struct hp_thread *thread)
{
    uint64_t now = hp_now();
    return hp_ticks_to_ns(&hp_setup.clock, now - HP_MIN(thread->gap_begin, now));
}

/* Between a call's end and the last reading of the CPU clock the thread was running, since that
 * clock is read after any long interval. */
static int64_t call_age_ns(const struct hp_thread *thread, int64_t cpu_ns)
{
    uint64_t end = HP_MAX(thread->gap_begin, thread->summed_end), read = thread->cpu_read_ticks;
    if (end > last_call.ticks) {
        last_call.ticks = end;
        last_call.cpu_ns =
            thread->cpu_read_ns + (end > read ? hp_ticks_to_ns(&hp_setup.clock, end - read)
                                              : -hp_ticks_to_ns(&hp_setup.clock, read - end));
    }
    return HP_MAX(cpu_ns - last_call.cpu_ns, 0);
}

static void take_sample(void *argument)
{
    const struct sample *sample = argument;
    struct hp_thread *thread = &hp_self;
    int64_t gap_ns = gap_so_far_ns(thread), cpu_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct hp_sample_weights weights =
        hp_sample_schedule_signal(sample->source, cpu_ns, gap_ns, call_age_ns(thread, cpu_ns));
    if (!weights.stack_ns && !weights.unplaced_ns)
        return;
    uint64_t now = last_call.ticks = hp_cpu_time_account_gap(thread);
    record_unplaced(thread, now, gap_ns, weights);
    if (!weights.stack_ns)
        return;
    hp_stack_capture(thread, hp_arch_interrupted(sample->context));
    record(thread, HP_FRAME_CODE, "", now, weights.stack_ns);
    HP_RUN_HOOKS(sample, thread);
}

/* A traced call counts with its own time. For a summed call, call_statistics.h takes over. */
static void drop_sample(struct hp_thread *thread, enum hp_sample_source source)
{
    bool is_in_gap = thread->busy == HP_BUSY_OUTSIDE_CALL;
    struct hp_sample_weights weights =
        hp_sample_schedule_signal(source, hp_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                                  is_in_gap ? gap_so_far_ns(thread) : 0, HP_NO_CALL_AGE);
    thread->dropped_sample_ns = weights.stack_ns;
    if (is_in_gap)
        hold_back_unplaced(weights);
}

static void skip_long_call(struct hp_thread *thread, uint64_t gap_begin, uint64_t gap_end,
                           int64_t cpu_ns)
{
    int64_t gap_ns = hp_ticks_to_ns(&hp_setup.clock, gap_end - gap_begin);
    uint64_t mask = block_samples();
    record_unplaced(thread, gap_end, gap_ns,
                    hp_sample_schedule_long_call(cpu_ns, thread->cpu_read_ns, gap_ns,
                                                 thread->deferred_sample_ns));
    hp_signals_mask(SIG_SETMASK, mask);
}

static void stop_thread(struct hp_thread *thread)
{
    (void)thread;
    uint64_t mask = block_samples();
    hp_sample_schedule_stop_thread();
    hp_signals_mask(SIG_SETMASK, mask);
}

static bool on_signal(const siginfo_t *info, void *context)
{
    bool from_timer = hp_sample_timer_has_sent(info);
    if (!from_timer && info->si_code != POLL_IN)
        return false;
    struct sample sample = {from_timer ? HP_SOURCE_TIMER : HP_SOURCE_PERF, context};
    struct hp_thread *thread = &hp_self;
    if (!hp_recording)
        hp_sample_schedule_stop_thread();
    if (!thread->buffer || !hp_recording)
        return true;
    uint64_t begin = hp_now();
    bool was_in_handler = thread->in_handler;
    thread->in_handler = true;
    if (thread->busy && !hp_call_end_if_abandoned(thread)) {
        drop_sample(thread, sample.source);
    } else {
        hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
        hp_call_on_work_stack(thread->buffer, take_sample, &sample);
        hp_thread_set_busy(thread, 0);
    }
    hp_pacing_skip_since(begin);
    thread->in_handler = was_in_handler;
    return true;
}

static bool start(void)
{
    if (!hp_setup.sample_rate)
        return false;
    hp_sample_schedule_start(hp_setup.sample_rate);
    hp_signals_claim_sample(on_signal);
    return true;
}

static void start_thread(struct hp_thread *thread)
{
    held_back.unplaced_ns = 0;
    hp_signals_unblock_sample();
    uint64_t mask = block_samples();
    if (!hp_sample_schedule_start_thread(thread->buffer->ring, thread->cpu_read_ns))
        hp_shortage_note(HP_SHORTAGE_TIMERS);
    hp_signals_mask(SIG_SETMASK, mask);
}

const struct hp_collector hp_sample_collector = {
    .start = start,
    .start_thread = start_thread,
    .stop_thread = stop_thread,
    .fork_child = hp_sample_schedule_fork_child,
    .long_summed_call = skip_long_call,
};
