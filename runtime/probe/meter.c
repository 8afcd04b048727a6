#include "runtime/probe/meter.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/counters.h"
#include "runtime/collectors/sample.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/path_cache.h"
#include "runtime/probe/signals.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

struct hp_meter_limits hp_meter_limits;

void hp_meters_start(void)
{
    const struct hp_tick_clock *clock = &hp_setup.clock;
    hp_meter_limits = (struct hp_meter_limits){
        .threshold = hp_ticks_from_ns(clock, hp_setup.threshold_ns),
        .window_begin = hp_setup.start_ticks + hp_ticks_from_ns(clock, hp_setup.delay_ns),
        .window_length =
            hp_setup.duration_ns ? hp_ticks_from_ns(clock, hp_setup.duration_ns) : INT64_MAX,
    };
}

bool hp_step_aside(struct hp_thread *thread, struct hp_aside *aside)
{
    if (!hp_recording)
        thread->meters_os = false;
    if (!hp_recording || thread->busy || !thread->lane || !hp_probe_owns_process())
        return false;
    aside->saved_errno = errno;
    aside->mask = hp_signals_mask(SIG_BLOCK, HP_HELD_SIGNALS);
    thread->holds_signals = true;
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    return true;
}

void hp_step_back(struct hp_thread *thread, const struct hp_aside *aside)
{
    hp_thread_set_busy(thread, 0);
    thread->holds_signals = false;
    hp_signals_mask(SIG_SETMASK, aside->mask);
    errno = aside->saved_errno;
}

/* The recorder takes a reading only if it finds the serial that it knows both before and after. */
bool hp_meter_assign(struct hp_thread *thread, uint32_t slot, uint64_t key, enum hp_tally_kind kind,
                     const char *name, uint32_t path)
{
    struct hp_lane *lane = thread->lane;
    struct hp_meter *meter = &hp_meters_of(thread)->slots[slot];
    struct hp_meter_body body = {.last = *meter,
                                 .serial = key ? ++lane->last_meter_serial : 0,
                                 .ticks = hp_now(),
                                 .slot = slot,
                                 .kind = kind,
                                 .path = path};
    meter->serial = 0;
    atomic_thread_fence(memory_order_release);
    *meter = (struct hp_meter){.least = UINT64_MAX};
    atomic_thread_fence(memory_order_release);
    meter->serial = body.serial;
    struct iovec parts[] = {{&body, sizeof body}, {(void *)name, strlen(name) + 1}};
    bool told = hp_lane_append(thread, HP_RECORD_METER, parts, HP_COUNT_OF(parts));
    lane->meter_keys[slot] = told ? key : 0;
    return told;
}

static uint32_t slot_of(struct hp_metered *function)
{
    static _Atomic uint32_t last_slot;
    uint32_t none = 0;
    if (!function->slot && last_slot + 1 < HP_FUNCTION_METERS) {
        uint32_t slot = ++last_slot;
        if (slot < HP_FUNCTION_METERS)
            atomic_compare_exchange_strong(&function->slot, &none, slot);
    }
    return function->slot;
}

struct hp_meter *hp_meter_introduce(struct hp_thread *thread, struct hp_metered *function)
{
    struct hp_aside aside;
    uint32_t slot = slot_of(function);
    if (!slot || !hp_step_aside(thread, &aside))
        return NULL;
    enum hp_tally_kind kind = function->callee.kind == HP_FRAME_OS ? HP_TALLY_OS : HP_TALLY_OPENMP;
    bool ready = thread->lane->meter_keys[slot] ||
                 hp_meter_assign(thread, slot, 1, kind, function->callee.name, HP_NONE);
    hp_step_back(thread, &aside);
    return ready ? &hp_meters_of(thread)->slots[slot] : NULL;
}

void hp_meters_start_thread(struct hp_thread *thread)
{
    struct hp_meters *meters = hp_meters_of(thread);
    meters->begin = meters->until = 0;
    meters->path = HP_NONE;
    meters->role = thread->role;
    meters->closed = !hp_meter_in_window(hp_now());
    thread->meters_os = hp_thread_traces_os(thread);
}

void hp_meters_stop_thread(struct hp_thread *thread)
{
    struct hp_meters *meters = hp_meters_of(thread);
    uint64_t begin = meters->begin, now = hp_now();
    thread->meters_os = false;
    thread->metered_code = NULL;
    meters->begin = 0;
    /* It was cancelled in that call, or a handler exits. Any later event shows a jump out of it. */
    if (begin >= thread->gap_begin && begin < now && meters->slot < HP_METERS)
        hp_meter_add_time(&meters->slots[meters->slot], now - begin);
    for (uint32_t slot = 0; slot < HP_METERS; slot++)
        if (thread->lane->meter_keys[slot])
            hp_meter_assign(thread, slot, 0, HP_TALLY_OS, "", HP_NONE);
}

/* The gap goes on, since the sampler looks back over it for kernel time. Returns the ticks now. */
static uint64_t settle_within_gap(struct hp_thread *thread)
{
    hp_cpu_time_skip_pause(thread);
    uint64_t gap_begin = thread->gap_begin, now = hp_cpu_time_settle_gap(thread);
    thread->gap_begin = gap_begin;
    return now;
}

void hp_meter_settle(struct hp_thread *thread)
{
    struct hp_aside aside;
    if (hp_step_aside(thread, &aside)) {
        settle_within_gap(thread);
        hp_step_back(thread, &aside);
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
    /* A mark is fresh when a call begins, so a longer wait since then was off the CPU too. */
    uint64_t before = begin - HP_MIN(thread->mark_ticks, begin);
    int64_t cpu_ns = hp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - thread->mark_cpu_ns;
    if (before <= hp_stale_mark_ticks)
        cpu_ns -= hp_ticks_to_ns(&hp_setup.clock, before);
    return cpu_ns < hp_setup.threshold_ns;
}

static void record_long_call(struct hp_thread *thread, uint32_t slot, uint32_t path, uint64_t begin,
                             uint64_t end)
{
    struct hp_long_call_body body = {
        .path = path, .slot = slot, .flags = hp_event_flags, .ticks = end - begin};
    hp_cpu_time_skip_pause(thread);
    body.begin = HP_MAX(begin, HP_MAX(thread->gap_begin, thread->mark_ticks));
    body.end = HP_MAX(end, body.begin);
    uint64_t gap_begin = thread->gap_begin;
    int64_t earlier_cpu_ns = thread->mark_cpu_ns;
    body.blocked_ns = hp_cpu_time_settle_around(thread, body.begin, body.end);
    uint64_t ticks_since = HP_MAX(thread->mark_ticks, body.end) - body.begin;
    int64_t most_since_ns = hp_ticks_to_ns(&hp_setup.clock, ticks_since) - body.blocked_ns;
    hp_sample_pass_call(thread, gap_begin, body.begin,
                        HP_MAX(earlier_cpu_ns, thread->mark_cpu_ns - most_since_ns));
    hp_lane_append(thread, HP_RECORD_LONG_CALL, &(struct iovec){&body, sizeof body}, 1);
}

void hp_meter_record(struct hp_thread *thread, const struct hp_metered *function,
                     struct hp_call_site site, uint64_t begin, uint64_t end)
{
    struct hp_aside aside;
    if (!hp_step_aside(thread, &aside))
        return;
    bool is_long = end - begin >= hp_meter_limits.threshold;
    if (is_long && hp_meter_limits.threshold && function->callee.kind == HP_FRAME_OS)
        is_long = !was_only_preempted(thread, begin);
    const struct hp_path_entry *entry = is_long || thread->metered_sample_ns
                                            ? hp_path_cache_find(thread, &function->callee, site)
                                            : NULL;
    if (entry && is_long)
        record_long_call(thread, function->slot, entry->number, begin, end);
    else if (entry)
        hp_lane_event(thread, HP_EVENT_SAMPLE, entry->number, settle_within_gap(thread),
                      (uint32_t)HP_MIN(thread->metered_sample_ns, 4 * HP_SECOND));
    if (entry)
        hp_counters_after_metered(thread, entry->number);
    thread->metered_sample_ns = 0;
    hp_step_back(thread, &aside);
}

static bool holds(const struct hp_module *module, const void *code)
{
    return (uintptr_t)code >= module->start && (uintptr_t)code < module->end;
}

static bool is_within_call(const struct hp_thread *thread, const void *context)
{
    const struct hp_module *module = hp_module_find(hp_arch_interrupted(context).ip);
    return module &&
           (module->is_hprof || module->is_openmp || holds(module, thread->metered_code) ||
            holds(module, (const void *)HP_NEXT(getpid)) ||
            (module->path && strcmp(module->path, "[vdso]") == 0));
}

bool hp_meter_filter_sample(bool (*handler)(const siginfo_t *, void *), const siginfo_t *info,
                            void *context)
{
    struct hp_thread *thread = &hp_self;
    if (!thread->metered_code || thread->busy || !thread->lane)
        return handler(info, context);
    hp_thread_set_busy(thread, HP_BUSY_OUTSIDE_CALL);
    if (!is_within_call(thread, context)) { /* a handler is running, or has jumped out of it */
        thread->metered_code = NULL;
        hp_thread_set_busy(thread, 0);
        return handler(info, context);
    }
    int64_t before_ns = thread->sample_cpu_ns;
    bool ours = handler(info, context); /* which only moves that mark, on a busy thread */
    if (ours)
        hp_counters_hold_sample(thread);
    if (!hp_meters_of(thread)->until)
        thread->metered_sample_ns += thread->sample_cpu_ns - before_ns;
    hp_thread_set_busy(thread, 0);
    return ours;
}
