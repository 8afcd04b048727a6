/* The hot path: what happens around every intercepted call. */
#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/path_cache.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/thread.h"
#include "runtime/probe/thread_buffer.h"

enum {
    PREFETCH_BYTES = 512
};

static const struct hp_signature no_operation = {.peer = HP_PEER_NONE};

static void leave(struct hp_thread *thread);

static bool end_abandoned_call(struct hp_thread *thread)
{
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL); /* so that a sample does not do it too */
    leave(thread);
    return true;
}

/* An exception or longjmp may have left the call. The function that it went to has then made
 * another call, which overwrote one of the return addresses. Only an MPI call's frames stay on the
 * stack for as long as it lasts. */
bool hp_call_end_if_abandoned(struct hp_thread *thread)
{
    return hp_thread_owns_address(thread, thread->busy) && thread->call_state == HP_CALL_OPEN &&
           thread->path_entry->callee->kind == HP_FRAME_MPI &&
           !hp_path_entry_matches_stack(thread->path_entry) && end_abandoned_call(thread);
}

/* True if the new call is nested in the open one, and so has a deeper frame. Otherwise the open one
 * was abandoned: this ends it, and returns false. */
static bool is_nested_else_end_abandoned(struct hp_thread *thread, struct hp_call_site site)
{
    uintptr_t frame = (uintptr_t)site.frame;
    if (frame >= thread->busy && hp_thread_owns_address(thread, frame))
        return !end_abandoned_call(thread);
    return !hp_call_end_if_abandoned(thread) && thread->busy;
}

static inline void open_call(struct hp_thread *thread, const struct hp_path_entry *entry,
                             uint64_t now)
{
    struct hp_ring *ring = thread->buffer->ring;
    uint32_t path = entry->number;
    thread->call_begin = now;
    thread->path_entry = entry;
    thread->call_path = path;
    atomic_signal_fence(memory_order_release);
    thread->call_state = HP_CALL_OPEN;
    atomic_store_explicit(&ring->call_path, path, memory_order_relaxed);
    atomic_store_explicit(&ring->call_object, 0, memory_order_relaxed);
    atomic_store_explicit(&ring->call_begin, now, memory_order_release);
}

static __attribute__((noinline)) struct hp_thread *begin_call_slowly(const struct hp_callee *callee,
                                                                     struct hp_call_site site)
{
    struct hp_thread *thread = &hp_self;
    if (!thread->buffer && !hp_thread_attach(HP_NEEDED)) {
        if (hp_recording)
            hp_shortage_lose_event(HP_SHORTAGE_RINGS);
        return thread;
    }
    uint64_t now = hp_now();
    if (hp_cpu_clock_needs_reading(thread, now))
        now = hp_cpu_time_account_gap(thread);
    thread->call_begin = now;
    thread->path_entry = hp_path_cache_find(thread, callee, site);
    if (thread->path_entry)
        open_call(thread, thread->path_entry, now);
    return thread;
}

/* The usual case calls nothing, and so saves no registers. */
static inline struct hp_thread *begin_call(const struct hp_callee *callee, struct hp_call_site site)
{
    struct hp_thread *thread = &hp_self;
    hp_thread_set_busy(thread, (uintptr_t)site.frame);
    thread->call_state = HP_CALL_DROPPED;
    if (HP_UNLIKELY(!thread->buffer || !hp_setup.clock.counts_cycles))
        return begin_call_slowly(callee, site);
    uint64_t now = hp_arch_cycles();
    /* The end of the work must not count for the call. Tighter loops are spared the wait. */
    if (HP_UNLIKELY(callee->polls) && now - thread->gap_begin > hp_working_gap_ticks) {
        hp_arch_finish_instructions();
        now = hp_arch_cycles();
    }
    const struct hp_path_entry *entry = hp_cpu_clock_needs_reading(thread, now)
                                            ? NULL
                                            : hp_path_cache_look_up(thread, callee, site);
    if (HP_UNLIKELY(!entry))
        return begin_call_slowly(callee, site);
    open_call(thread, entry, now);
    return thread;
}

static __attribute__((noinline)) struct hp_thread *enter_while_busy(const struct hp_callee *callee,
                                                                    struct hp_call_site site)
{
    return is_nested_else_end_abandoned(&hp_self, site) ? NULL : begin_call(callee, site);
}

static struct hp_thread *enter(const struct hp_callee *callee, struct hp_call_site site)
{
    return HP_UNLIKELY(hp_self.busy) ? enter_while_busy(callee, site) : begin_call(callee, site);
}

static void blocks_on(struct hp_thread *thread, uint32_t object, int32_t peer, int32_t tag)
{
    if (thread->call_state != HP_CALL_OPEN)
        return;
    struct hp_ring *ring = thread->buffer->ring;
    atomic_store_explicit(&ring->call_peer, peer, memory_order_relaxed);
    atomic_store_explicit(&ring->call_tag, tag, memory_order_relaxed);
    atomic_store_explicit(&ring->call_object, object, memory_order_release);
}

/* Only stores to the ring: a load would wait for the cache line from the recorder's core. */
static inline void write_signature(struct hp_event_body *body, const struct hp_thread *thread,
                                   const struct hp_signature *operation, enum hp_event_kind kind)
{
    uint64_t flags = atomic_load_explicit(&hp_event_flags, memory_order_relaxed);
    hp_arch_prefetch_to_write((char *)body + PREFETCH_BYTES);
    hp_signature_copy(&body->signature, operation, thread->call_path,
                      flags << HP_FLAGS_SHIFT | (uint64_t)kind << HP_KIND_SHIFT);
}

static inline void commit_call(struct hp_thread *thread, struct hp_event_body *body, uint64_t end)
{
    uint64_t begin = thread->call_begin;
    body->begin = begin;
    body->length = end > begin ? end - begin : 0;
    thread->gap_begin = end;
    thread->call_state = HP_CALL_WRITTEN;
    hp_ring_commit(thread->buffer);
}

static __attribute__((noinline)) void commit_call_slowly(struct hp_thread *thread,
                                                         struct hp_event_body *body)
{
    uint64_t end = hp_now();
    if (end - thread->call_begin > thread->long_call_ticks)
        end = hp_cpu_time_account_call(thread);
    commit_call(thread, body, end);
}

static inline void write_event(struct hp_thread *thread, struct hp_event_body *body,
                               const struct hp_signature *operation)
{
    if (thread->call_state != HP_CALL_OPEN) {
        write_signature(body, thread, operation, HP_EVENT_MORE);
        body->begin = thread->gap_begin;
        body->length = 0;
        hp_ring_commit(thread->buffer);
        return;
    }
    write_signature(body, thread, operation, HP_EVENT_CALL);
    /* Without a cycle counter every call takes the slow path, which reads the clock. */
    uint64_t end = hp_setup.clock.counts_cycles ? hp_arch_cycles() : UINT64_MAX;
    if (HP_UNLIKELY(end - thread->call_begin > thread->long_call_ticks))
        commit_call_slowly(thread, body);
    else
        commit_call(thread, body, end);
}

/* Makes room in the ring before it reads the clock, so that a wait for the recorder counts for the
 * call and not as the program's work. */
static __attribute__((noinline)) void emit_after_making_room(struct hp_thread *thread,
                                                             const struct hp_signature *operation)
{
    struct hp_event_body *body = hp_ring_reserve(thread, HP_RECORD_EVENT, sizeof *body);
    if (body)
        write_event(thread, body, operation);
    else
        thread->call_state = HP_CALL_DROPPED;
}

static void emit(struct hp_thread *thread, const struct hp_signature *operation)
{
    const size_t size = sizeof(struct hp_record) + sizeof(struct hp_event_body);
    if (HP_UNLIKELY(thread->call_state == HP_CALL_DROPPED))
        return;
    if (HP_UNLIKELY(!hp_ring_has_room(thread->buffer, size)))
        emit_after_making_room(thread, operation);
    else
        write_event(thread, hp_ring_claim(thread->buffer, HP_RECORD_EVENT, size), operation);
}

static inline void clear_call(struct hp_thread *thread)
{
    if (thread->buffer)
        atomic_store_explicit(&thread->buffer->ring->call_begin, 0, memory_order_release);
    thread->call_state = HP_CALL_DROPPED;
    hp_thread_set_busy(thread, 0);
}

static __attribute__((noinline)) void leave_unwritten(struct hp_thread *thread)
{
    emit(thread, &no_operation);
    if (thread->buffer && thread->call_state == HP_CALL_DROPPED)
        hp_cpu_time_skip_dropped_call(thread);
    clear_call(thread);
}

static void leave(struct hp_thread *thread)
{
    if (thread->call_state == HP_CALL_WRITTEN)
        clear_call(thread);
    else
        leave_unwritten(thread);
}

static void append(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                   size_t count)
{
    if (thread->buffer)
        hp_ring_append(thread, type, parts, count);
}

static void note_gpu_launch(uint32_t correlation)
{
    struct hp_thread *thread = &hp_self;
    if (!thread->busy || !thread->buffer || thread->call_state == HP_CALL_DROPPED)
        return;
    struct hp_launch_body body = {thread->call_begin, correlation, thread->call_path,
                                  hp_event_flags};
    hp_ring_append(thread, HP_RECORD_LAUNCH, &(struct iovec){&body, sizeof body}, 1);
}

static void end_append(struct hp_thread *thread)
{
    hp_thread_set_busy(thread, thread->busy_before_append);
}

static struct hp_thread *begin_append(void)
{
    struct hp_thread *thread = &hp_self;
    uintptr_t before = thread->busy;
    if (before == HP_BUSY_OUTSIDE_CALL || !hp_recording)
        return NULL;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    thread->busy_before_append = before;
    if (thread->buffer || hp_thread_attach(HP_NEEDED))
        return thread;
    end_append(thread);
    return NULL;
}

static void set_paused(bool paused)
{
    HP_RUN_HOOKS(pause, paused);
    bool resumes = !paused && hp_event_flags;
    if (resumes)
        hp_resumed_ticks = hp_now();
    hp_event_flags = paused ? HP_FLAG_PAUSED : 0;
    /* The call that resumes has ended its gap already, and no event may have shown the pause. */
    struct hp_thread *thread = &hp_self;
    if (resumes && thread->buffer && thread->call_state == HP_CALL_OPEN)
        hp_ring_append_event(thread, HP_EVENT_RESUME, HP_NONE, thread->call_begin, 0);
}

static void flush(enum hp_flush_reason reason)
{
    HP_RUN_HOOKS(flush, reason);
}

/* ---- The same calls, with the collectors' hooks around them -------------------------------- */

static struct hp_thread *enter_with_hooks(const struct hp_callee *callee, struct hp_call_site site)
{
    struct hp_thread *thread = enter(callee, site);
    if (thread && thread->call_state == HP_CALL_OPEN)
        HP_RUN_HOOKS(call_enter, thread);
    return thread;
}

static void emit_with_hooks(struct hp_thread *thread, const struct hp_signature *operation)
{
    if (thread->call_state == HP_CALL_OPEN)
        HP_RUN_HOOKS(call_exit, thread);
    emit(thread, operation);
}

static void leave_with_hooks(struct hp_thread *thread)
{
    if (thread->call_state == HP_CALL_OPEN)
        emit_with_hooks(thread, &no_operation);
    if (thread->call_state == HP_CALL_WRITTEN)
        HP_RUN_HOOKS(call_recorded, thread);
    leave(thread);
}

/* ---- The tables ---------------------------------------------------------------------------- */

#define API(enter_function, emit_function, leave_function)                                         \
    {                                                                                              \
        .enter = (enter_function), .blocks_on = blocks_on, .emit = (emit_function),                \
        .leave = (leave_function), .note_gpu_launch = note_gpu_launch,                             \
        .begin_append = begin_append, .end_append = end_append, .append = append,                  \
        .append_row = hp_ring_append_row, .pause = set_paused, .flush = flush,                     \
        .become_rank = hp_probe_become_rank, .stop = hp_probe_stop,                                \
        .report_end = hp_probe_report_end, .warn = hp_probe_warn, .resize = hp_heap_resize,        \
        .setup = &hp_setup,                                                                        \
    }

static const struct hp_probe_api api_without_hooks = API(enter, emit, leave);
static const struct hp_probe_api api_with_hooks =
    API(enter_with_hooks, emit_with_hooks, leave_with_hooks);

const struct hp_probe_api *hp_api = &api_without_hooks;

void hp_api_choose(void)
{
    const struct hp_collector *collector;
    for (size_t i = 0; (collector = hp_started_collectors[i]); i++)
        if (collector->call_enter || collector->call_exit || collector->call_recorded)
            hp_api = &api_with_hooks;
}
