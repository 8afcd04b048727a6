#include "runtime/probe/call_statistics.h"

#include "runtime/base/memory.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/path_cache.h"
#include "runtime/probe/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct hp_summed_call_limits hp_summed_call_limits;

void hp_statistics_start(void)
{
    const struct hp_tick_clock *clock = &hp_setup.clock;
    hp_summed_call_limits = (struct hp_summed_call_limits){
        .threshold = hp_ticks_from_ns(clock, hp_setup.threshold_ns),
        .recording_begin = hp_setup.start_ticks + hp_ticks_from_ns(clock, hp_setup.delay_ns),
        .recording_length =
            hp_setup.duration_ns ? hp_ticks_from_ns(clock, hp_setup.duration_ns) : INT64_MAX,
    };
}

bool hp_critical_section_enter(struct hp_thread *thread, struct hp_critical_section *section)
{
    if (!hp_recording)
        thread->sums_os_calls = false;
    if (!hp_recording || thread->busy || !thread->buffer || !hp_probe_owns_process())
        return false;
    section->saved_errno = errno;
    section->mask = hp_signals_mask(SIG_BLOCK, HP_HELD_SIGNALS);
    thread->holds_signals = true;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    return true;
}

void hp_critical_section_leave(struct hp_thread *thread, const struct hp_critical_section *section)
{
    hp_thread_set_busy(thread, 0);
    thread->holds_signals = false;
    hp_signals_mask(SIG_SETMASK, section->mask);
    errno = section->saved_errno;
}

/* The serial works like a seqlock: the recorder keeps what it has read of a slot only if the serial
 * is the one that it knows, both before and after. */
bool hp_statistics_assign_slot(struct hp_thread *thread, uint32_t slot, uint64_t key,
                               enum hp_call_statistics_kind kind, const char *name, uint32_t path)
{
    struct hp_thread_buffer *buffer = thread->buffer;
    struct hp_call_statistics *statistics = &hp_thread_statistics_of(thread)->slots[slot];
    struct hp_statistics_slot_body body = {.last = *statistics,
                                           .serial = key ? ++buffer->last_slot_serial : 0,
                                           .ticks = hp_now(),
                                           .slot = slot,
                                           .kind = kind,
                                           .path = path};
    statistics->serial = 0;
    atomic_thread_fence(memory_order_release);
    *statistics = (struct hp_call_statistics){.min_ticks = UINT64_MAX};
    atomic_thread_fence(memory_order_release);
    statistics->serial = body.serial;
    struct iovec parts[] = {{&body, sizeof body}, {(void *)name, strlen(name) + 1}};
    bool is_assigned = hp_ring_append(thread, HP_RECORD_STATISTICS_SLOT, parts, HP_COUNT_OF(parts));
    buffer->slot_keys[slot] = is_assigned ? key : 0;
    return is_assigned;
}

static uint32_t slot_of(struct hp_summed_function *function)
{
    static _Atomic uint32_t last_slot;
    uint32_t none = 0;
    if (!function->slot && last_slot + 1 < HP_FUNCTION_SLOTS) {
        uint32_t slot = ++last_slot;
        if (slot < HP_FUNCTION_SLOTS)
            atomic_compare_exchange_strong(&function->slot, &none, slot);
    }
    return function->slot;
}

struct hp_call_statistics *hp_statistics_assign_function(struct hp_thread *thread,
                                                         struct hp_summed_function *function)
{
    struct hp_critical_section section;
    uint32_t slot = slot_of(function);
    if (!slot || !hp_critical_section_enter(thread, &section))
        return NULL;
    enum hp_call_statistics_kind kind =
        function->callee.kind == HP_FRAME_OS ? HP_STATISTICS_OS : HP_STATISTICS_OPENMP;
    bool ready = thread->buffer->slot_keys[slot] ||
                 hp_statistics_assign_slot(thread, slot, 1, kind, function->callee.name, HP_NONE);
    hp_critical_section_leave(thread, &section);
    return ready ? &hp_thread_statistics_of(thread)->slots[slot] : NULL;
}

void hp_statistics_start_thread(struct hp_thread *thread)
{
    struct hp_thread_statistics *thread_statistics = hp_thread_statistics_of(thread);
    thread_statistics->begin = thread_statistics->until = 0;
    thread_statistics->path = HP_NONE;
    thread_statistics->role = thread->role;
    thread_statistics->suspended = !hp_is_in_recorded_time(hp_now());
    thread->sums_os_calls = hp_thread_traces_os(thread);
}

void hp_statistics_stop_thread(struct hp_thread *thread)
{
    struct hp_thread_statistics *thread_statistics = hp_thread_statistics_of(thread);
    uint64_t begin = thread_statistics->begin, now = hp_now();
    thread->sums_os_calls = false;
    thread->summed_code = NULL;
    thread_statistics->begin = 0;
    /* The thread ends inside a summed call if it was cancelled there, or a signal handler exits.
     * But a later event shows that a handler has jumped out of the call. */
    if (begin >= thread->gap_begin && begin < now && thread_statistics->slot < HP_STATISTICS_SLOTS)
        hp_statistics_add_time(&thread_statistics->slots[thread_statistics->slot], now - begin);
    for (uint32_t slot = 0; slot < HP_STATISTICS_SLOTS; slot++)
        if (thread->buffer->slot_keys[slot])
            hp_statistics_assign_slot(thread, slot, 0, HP_STATISTICS_OS, "", HP_NONE);
}

/* The gap goes on, since the sampler looks back over it for kernel time. Returns the ticks now. */
static uint64_t account_within_gap(struct hp_thread *thread)
{
    hp_cpu_time_skip_pause(thread);
    uint64_t gap_begin = thread->gap_begin, now = hp_cpu_time_account_gap(thread);
    thread->gap_begin = gap_begin;
    return now;
}

void hp_summed_call_account_gap(struct hp_thread *thread)
{
    struct hp_critical_section section;
    if (hp_critical_section_enter(thread, &section)) {
        account_within_gap(thread);
        hp_critical_section_leave(thread, &section);
    }
}

/* Whether the call is long only because the thread lost its core. That time is no more the call's
 * than that of any other code that is preempted. */
static bool was_only_preempted(struct hp_thread *thread, uint64_t begin)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0)
        return false;
    bool may_have_slept = usage.ru_nvcsw != thread->sleeps;
    thread->sleeps = usage.ru_nvcsw;
    if (may_have_slept)
        return false;
    /* The CPU clock was read shortly before the call began, so any longer time between the two was
     * off the CPU too. */
    uint64_t before = begin - HP_MIN(thread->cpu_read_ticks, begin);
    int64_t cpu_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread->cpu_read_ns;
    if (before <= hp_max_ticks_between_cpu_reads)
        cpu_ns -= hp_ticks_to_ns(&hp_setup.clock, before);
    return cpu_ns < hp_setup.threshold_ns;
}

static void record_long_call(struct hp_thread *thread, uint32_t slot, uint32_t path, uint64_t begin,
                             uint64_t end)
{
    struct hp_long_call_body body = {
        .path = path, .slot = slot, .flags = hp_event_flags, .ticks = end - begin};
    hp_cpu_time_skip_pause(thread);
    body.begin = HP_MAX(begin, HP_MAX(thread->gap_begin, thread->cpu_read_ticks));
    body.end = HP_MAX(end, body.begin);
    uint64_t gap_begin = thread->gap_begin;
    int64_t earlier_cpu_ns = thread->cpu_read_ns;
    body.blocked_ns = hp_cpu_time_account_around(thread, body.begin, body.end);
    uint64_t ticks_since = HP_MAX(thread->cpu_read_ticks, body.end) - body.begin;
    int64_t max_since_ns = hp_ticks_to_ns(&hp_setup.clock, ticks_since) - body.blocked_ns;
    HP_RUN_HOOKS(long_summed_call, thread, gap_begin, body.begin,
                 HP_MAX(earlier_cpu_ns, thread->cpu_read_ns - max_since_ns));
    hp_ring_append(thread, HP_RECORD_LONG_CALL, &(struct iovec){&body, sizeof body}, 1);
}

struct descriptor {
    int fd;
    bool is_pipe; /* or anything else at which a call waits for another process or thread */
};

/* Runs on the work stack. Unlike fstat, this statx does not make NFS write a file back. An eventfd
 * and its kin have no type, and of the devices only terminals cannot seek. */
static void classify_descriptor(void *argument)
{
    struct descriptor *descriptor = argument;
    struct statx status;
    if (syscall(SYS_statx, descriptor->fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE,
                &status) == 0 &&
        !S_ISCHR(status.stx_mode))
        descriptor->is_pipe =
            S_ISFIFO(status.stx_mode) || S_ISSOCK(status.stx_mode) || !(status.stx_mode & S_IFMT);
    else
        descriptor->is_pipe =
            syscall(SYS_lseek, descriptor->fd, 0L, SEEK_CUR) < 0 && errno == ESPIPE;
}

static const struct hp_callee *callee_on(struct hp_thread *thread,
                                         const struct hp_summed_function *function, int fd)
{
    struct descriptor descriptor = {.fd = fd};
    if (fd >= 0)
        hp_call_on_work_stack(thread->buffer, classify_descriptor, &descriptor);
    return descriptor.is_pipe ? &function->on_pipe : &function->callee;
}

void hp_summed_call_trace(struct hp_thread *thread, const struct hp_summed_function *function,
                          struct hp_call_site site, uint64_t begin, uint64_t end, int fd)
{
    struct hp_critical_section section;
    if (!hp_critical_section_enter(thread, &section))
        return;
    bool is_long = end - begin >= hp_summed_call_limits.threshold;
    if (is_long && hp_summed_call_limits.threshold && function->callee.kind == HP_FRAME_OS)
        is_long = !was_only_preempted(thread, begin);
    const struct hp_path_entry *entry =
        is_long || thread->deferred_sample_ns
            ? hp_path_cache_find(thread, callee_on(thread, function, fd), site)
            : NULL;
    if (entry && is_long)
        record_long_call(thread, function->slot, entry->number, begin, end);
    else if (entry)
        hp_ring_append_event(thread, HP_EVENT_SAMPLE, entry->number, account_within_gap(thread),
                             (uint32_t)HP_MIN(thread->deferred_sample_ns, 4 * HP_SECOND));
    if (entry)
        HP_RUN_HOOKS(summed_call, thread, entry->number);
    thread->deferred_sample_ns = 0;
    hp_critical_section_leave(thread, &section);
}

static bool holds(const struct hp_mapped_module *module, const void *code)
{
    return (uintptr_t)code >= module->start && (uintptr_t)code < module->end;
}

static bool is_within_call(const struct hp_thread *thread, const void *context)
{
    const struct hp_mapped_module *module = hp_module_find(hp_arch_interrupted(context).ip);
    return module && (module->is_hprof || module->is_openmp || holds(module, thread->summed_code) ||
                      holds(module, (const void *)HP_NEXT(getpid)) ||
                      (module->path && strcmp(module->path, "[vdso]") == 0));
}

bool hp_summed_call_defer_sample(bool (*handler)(const siginfo_t *, void *), const siginfo_t *info,
                                 void *context)
{
    struct hp_thread *thread = &hp_self;
    if (!thread->summed_code || thread->busy || !thread->buffer)
        return handler(info, context);
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    if (!is_within_call(thread, context)) { /* a handler is running, or has jumped out of it */
        thread->summed_code = NULL;
        hp_thread_set_busy(thread, 0);
        return handler(info, context);
    }
    thread->dropped_sample_ns = 0;
    bool ours = handler(info, context); /* records nothing on a busy thread */
    if (thread->dropped_sample_ns)
        HP_RUN_HOOKS(sample_deferred, thread);
    if (!hp_thread_statistics_of(thread)->until)
        thread->deferred_sample_ns += thread->dropped_sample_ns;
    hp_thread_set_busy(thread, 0);
    return ours;
}
