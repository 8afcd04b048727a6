/* "Summed" calls: those of the C library and OpenMP, which are too many or too short to trace. Each
 * adds to a slot of statistics in the memory that its thread shares with the recorder
 * (protocol/call_statistics.h). Only a call that reaches the threshold also becomes an event.
 *
 * The thread is not busy during such a call. A signal handler may run on top of it, call MPI, exit
 * or jump away, and the thread may be cancelled in it; none of that needs cleaning up after. All of
 * this keeps errno and is safe in the program's signal handlers. */
#ifndef HP_PROBE_CALL_STATISTICS_H
#define HP_PROBE_CALL_STATISTICS_H

#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/thread_buffer.h"

/* A function whose calls are summed. */
struct hp_summed_function {
    struct hp_callee callee;
    struct hp_callee on_pipe; /* in its place, for a call on a descriptor that is not a file */
    _Atomic uint32_t slot;    /* 0 until its first call */
};

/* In ticks. */
extern struct hp_summed_call_limits {
    uint64_t threshold, recording_begin, recording_length;
} hp_summed_call_limits;

void hp_statistics_start(void);

/* In both, the thread is busy and has a buffer. */
void hp_statistics_start_thread(struct hp_thread *thread);
void hp_statistics_stop_thread(struct hp_thread *thread);

/* Makes the thread busy, and holds back the program's signals, so that no handler jumps out of
 * hprof or runs on its stack. False if nothing may be recorded now, as in a child of vfork. */
struct hp_critical_section {
    uint64_t mask;
    int saved_errno;
};
bool hp_critical_section_enter(struct hp_thread *thread, struct hp_critical_section *section);
void hp_critical_section_leave(struct hp_thread *thread, const struct hp_critical_section *section);

/* Hands the slot's sums to the recorder, and assigns it to something new, which the caller knows by
 * `key`. The thread must be busy. False if the record was dropped. */
bool hp_statistics_assign_slot(struct hp_thread *thread, uint32_t slot, uint64_t key,
                               enum hp_call_statistics_kind kind, const char *name, uint32_t path);

struct hp_call_statistics *hp_statistics_assign_function(struct hp_thread *thread,
                                                         struct hp_summed_function *function);

static inline struct hp_thread_statistics *hp_thread_statistics_of(const struct hp_thread *thread)
{
    return &thread->buffer->ring->thread_statistics;
}

/* NULL if the function's calls do not count now. The thread must have a thread buffer. */
static inline struct hp_call_statistics *
hp_statistics_of_function(struct hp_thread *thread, struct hp_summed_function *function)
{
    if (thread->busy || atomic_load_explicit(&hp_event_flags, memory_order_relaxed))
        return NULL;
    uint32_t slot = atomic_load_explicit(&function->slot, memory_order_relaxed);
    if (HP_UNLIKELY(!thread->buffer->slot_keys[slot]))
        return hp_statistics_assign_function(thread, function);
    return &hp_thread_statistics_of(thread)->slots[slot];
}

static inline bool hp_is_in_recorded_time(uint64_t ticks)
{
    return ticks - hp_summed_call_limits.recording_begin < hp_summed_call_limits.recording_length;
}

static inline void hp_statistics_add_time(struct hp_call_statistics *statistics, uint64_t ticks)
{
    statistics->ticks += ticks;
    if (ticks < statistics->min_ticks)
        statistics->min_ticks = ticks;
    if (ticks > statistics->max_ticks)
        statistics->max_ticks = ticks;
}

/* Samples in the module of `code`, in libc or in hprof now belong to the call. */
static inline void hp_summed_call_open(struct hp_thread *thread,
                                       const struct hp_summed_function *function, const void *code,
                                       uint64_t begin)
{
    struct hp_thread_statistics *thread_statistics = hp_thread_statistics_of(thread);
    thread->summed_code = code;
    thread->deferred_sample_ns = 0;
    atomic_store_explicit(&thread_statistics->slot, function->slot, memory_order_relaxed);
    atomic_store_explicit(&thread_statistics->begin, begin, memory_order_release);
}

/* Makes the call an event if it was long, and else emits the samples that it held back. `fd` is
 * the descriptor that it used, or negative. */
void hp_summed_call_trace(struct hp_thread *thread, const struct hp_summed_function *function,
                          struct hp_call_site site, uint64_t begin, uint64_t end, int fd);

static inline void hp_summed_call_close(struct hp_thread *thread,
                                        const struct hp_summed_function *function,
                                        struct hp_call_site site, uint64_t begin, uint64_t end,
                                        int fd)
{
    struct hp_thread_statistics *thread_statistics = hp_thread_statistics_of(thread);
    /* In this order, so that the recorder never counts the time twice. */
    atomic_store_explicit(&thread_statistics->begin, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    hp_statistics_add_time(&thread_statistics->slots[function->slot], end - begin);
    if (HP_UNLIKELY(end - begin >= hp_summed_call_limits.threshold || thread->deferred_sample_ns))
        hp_summed_call_trace(thread, function, site, begin, end, fd);
    thread->summed_code = NULL;
    thread->summed_end = end;
}

/* hp_cpu_time_account_gap, for a thread that is not busy. */
void hp_summed_call_account_gap(struct hp_thread *thread);

/* The time at which a call begins. Earlier time off the CPU must not be taken for the call's. */
static inline uint64_t hp_summed_call_begin_ticks(struct hp_thread *thread)
{
    uint64_t now = hp_now();
    if (!HP_UNLIKELY(now - thread->cpu_read_ticks > hp_max_ticks_between_cpu_reads))
        return now;
    hp_summed_call_account_gap(thread);
    return hp_now();
}

/* Counts and opens a call of the C library, whose real function is `code`. Returns the ticks at its
 * beginning, or 0 outside the recorded time. */
static inline uint64_t hp_os_call_open(struct hp_thread *thread,
                                       const struct hp_summed_function *function,
                                       struct hp_call_statistics *statistics, const void *code)
{
    uint64_t begin = hp_summed_call_begin_ticks(thread);
    if (!hp_is_in_recorded_time(begin))
        return 0;
    statistics->calls++;
    hp_summed_call_open(thread, function, code, begin);
    return begin;
}

/* Returns how long it lasted. A handler may have forked meanwhile, and this be the child. */
static inline uint64_t hp_os_call_close(const struct hp_summed_function *function,
                                        struct hp_call_site site, uint64_t begin, int fd)
{
    struct hp_thread *thread = &hp_self;
    uint64_t end = hp_now();
    end = end > begin ? end : begin;
    if (thread->sums_os_calls)
        hp_summed_call_close(thread, function, site, begin, end, fd);
    return end - begin;
}

/* Runs the sampler's `handler`, and holds the sample back if it falls in a summed call: whether
 * that call will count with its own time is known only when it ends. */
bool hp_summed_call_defer_sample(bool (*handler)(const siginfo_t *, void *), const siginfo_t *info,
                                 void *context);

#endif
