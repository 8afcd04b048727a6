/* Writes the counts of calls when the process ends. */
#include "runtime/collectors/calls/collector.h"

#include "runtime/collectors/calls/arcs.h"
#include "runtime/format/tables/arcs.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread.h"
#include "runtime/probe/thread_buffer.h"

#include <pthread.h>

static atomic_bool announced, finished;

static bool is_wanted(void)
{
    return (hp_setup.flags & HP_SETUP_TRACES_CALLS) && hp_recording && hp_arcs_exist();
}

static bool emit(enum hp_arc_kind kind, uint32_t path, uint64_t calls)
{
    int64_t now = (int64_t)hp_now();
    struct hp_arc_row row = {
        .head = {.begin = now, .end = now, .path = path, .region = HP_NONE},
        .kind = kind,
        .calls = calls,
    };
    return hp_ring_append_row(&hp_self, HP_ARCS_TABLE, &row, sizeof row, NULL);
}

static void announce(struct hp_thread *thread)
{
    if (thread->buffer && is_wanted() && !atomic_exchange(&announced, true))
        announced = emit(HP_ARC_OPENED, HP_NONE, 1);
}

void hp_calls_announce(void)
{
    struct hp_thread *thread = &hp_self;
    if (announced || thread->busy)
        return;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    announce(thread);
    hp_thread_set_busy(thread, 0);
}

static uint64_t frame_of(const struct hp_thread_arc *arc, enum hp_arc_place place)
{
    uint64_t number = arc->modules[place];
    if (!number)
        return 0;
    /* As in a stack, a return address stands for the call before it. */
    uintptr_t address = arc->addresses[place] - (place != HP_ARC_FUNCTION);
    return number << HP_FRAME_MODULE_SHIFT | (address - hp_module_numbered(number)->bias);
}

static void write_arc(const struct hp_thread_arc *arc, void *sum)
{
    uint64_t calls = arc->calls;
    bool from_hook = arc->addresses[HP_ARC_FUNCTION];
    struct hp_captured_stack *stack = &hp_self.buffer->stack;
    stack->frame_count = 0;
    stack->truncated = false;
    if (from_hook)
        stack->frames[stack->frame_count++] = frame_of(arc, HP_ARC_FUNCTION);
    stack->frames[stack->frame_count++] = frame_of(arc, HP_ARC_AT);
    stack->frames[stack->frame_count++] = frame_of(arc, HP_ARC_FROM);
    stack->frames[stack->frame_count++] = 0;
    *(uint64_t *)sum += calls;
    if (calls && hp_stack_define_path(&hp_self, HP_SCRATCH_PATH, HP_FRAME_CODE, ""))
        emit(from_hook ? HP_ARC_HOOK : HP_ARC_MCOUNT, HP_SCRATCH_PATH, calls);
}

static void write_arcs(void)
{
    announce(&hp_self);
    if (hp_setup.delay_ns || hp_setup.duration_ns) {
        emit(HP_ARC_TIME_LIMITED, HP_NONE, 1);
        return;
    }
    if (hp_arcs_missed_some()) {
        hp_probe_warn(
            "counting calls was given up: memory or descriptors ran out, or a thread made "
            "over a million different calls; instrument fewer files");
        return;
    }
    uint64_t sum = 0;
    hp_arcs_visit(write_arc, &sum);
    emit(HP_ARC_SUM, HP_NONE, sum);
    emit(HP_ARC_CLOSED, HP_NONE, 1);
}

/* Whatever this interrupts never resumes, so the thread buffer is free unless a record is half
 * written. Even a signal handler may now wait for the recorder, which is bounded. */
static void stop(void)
{
    struct hp_thread *thread = &hp_self;
    if (!is_wanted() || atomic_exchange(&finished, true))
        return;
    uintptr_t was_busy = thread->busy;
    bool was_in_handler = thread->in_handler;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    /* The last thread to end calls exit after it has given up its thread buffer. */
    if (!thread->buffer && !was_busy && !was_in_handler)
        hp_thread_attach(HP_NEEDED);
    thread->in_handler = false;
    if (thread->buffer && thread->buffer->head == thread->buffer->ring->head)
        write_arcs();
    thread->in_handler = was_in_handler;
    hp_thread_set_busy(thread, was_busy);
}

static void restart_in_child(void)
{
    hp_arcs_forget();
    announced = finished = false;
}

static bool start(void)
{
    if (hp_event_flags) /* what constructors called lies before the range to record */
        hp_arcs_forget();
    return true;
}

const struct hp_collector hp_calls_collector = {
    .start = start,
    .start_thread = announce,
    .fork_child = restart_in_child,
    .stop = stop,
};
