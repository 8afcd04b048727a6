/* --counters: reads a thread's counters at each sample, around each intercepted call and at the
 * ends of regions, and appends what they counted in between as events.
 *
 * Calls can be many, so their counts are summed by call path, and appended in batches. */
#include "runtime/collectors/counters.h"

#include "runtime/base/memory.h"
#include "runtime/collectors/collector.h"
#include "runtime/counters/bank.h"
#include "runtime/counters/sde.h"
#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/lane.h"
#include "runtime/probe/modules.h"
#include "runtime/probe/side.h"
#include "runtime/probe/stack.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ALL_COUNTERS = (1 << HP_MAX_COUNTERS) - 1,
    MAX_SITES = 64,                /* call paths in a batch */
    PAPI_STACK_BYTES = 256 * 1024, /* its components call into vendors' libraries */
    BATCH_NS = 10000000,           /* at most, while calls leave no room for samples */
};

struct site {
    uint32_t path;
    uint64_t before[HP_MAX_COUNTERS]; /* in gaps without a sample that ended in this call */
    uint64_t inside[HP_MAX_COUNTERS];
};

/* What has been said of a counter in the side table. */
struct reported {
    uint64_t enabled_ns, running_ns;
    uint32_t interruptions;
    bool counted;
};

/* One thread's state. When the thread ends, the next takes it over. */
struct tally {
    atomic_bool is_idle;
    struct tally *next; /* of all but the main thread's */
    bool is_main;
    struct hp_bank bank;
    uint64_t charged[HP_MAX_COUNTERS]; /* the part of each value that has been placed */
    struct reported reported[HP_MAX_COUNTERS];
    uint64_t begin, next_report; /* ticks */

    uint64_t batch_begin;
    bool batch_is_paused, batch_has_events;
    uint32_t sampled; /* a mask of the counters that were read at the latest sample of this gap */
    uint64_t held[HP_MAX_COUNTERS]; /* by the samples of a metered call in progress */
    struct site *open_site;         /* of the call in progress */
    uint32_t next_path_number, path_generation;
    size_t site_count;
    struct site sites[MAX_SITES];
};

static struct hp_bank_plan plan;
static struct hp_probe_api plain; /* as it was before this collector took over some of it */
static uint64_t batch_ticks;
static uint32_t switch_counters; /* a mask of those that count context switches */
static struct tally *_Atomic tallies;
static struct tally *main_tally;
static struct tally *inherited; /* in a forked child, until its thread starts */

static __thread struct tally *own __attribute__((tls_model("initial-exec")));

/* ---- The side table ------------------------------------------------------------------------ */

static void report_counter(struct hp_thread *thread, struct tally *tally, size_t number,
                           uint64_t now, const char *failure)
{
    const struct hp_counter *counter = &tally->bank.counters[number];
    struct reported *before = &tally->reported[number];
    struct reported sums = {.interruptions = tally->bank.events.interruptions,
                            .counted = counter->counted};
    hp_bank_times(&tally->bank, number, &sums.enabled_ns, &sums.running_ns);
    sums.enabled_ns = HP_MAX(sums.enabled_ns, before->enabled_ns);
    sums.running_ns = HP_MAX(sums.running_ns, before->running_ns);
    struct hp_counter_use_row row = {
        .head = {(int64_t)tally->begin, (int64_t)now, tally->is_main ? 0 : HP_NONE, HP_NONE,
                 HP_NONE, 0},
        .number = (uint32_t)number,
        .scope = counter->scope,
        .enabled_ns = sums.enabled_ns - before->enabled_ns,
        .running_ns = sums.running_ns - before->running_ns,
        .counted = counter->counted,
        .missed_threads = failure != NULL,
        .interruptions = counter->events ? sums.interruptions - before->interruptions : 0,
    };
    const char *name = plan.list.names[number];
    const struct hp_generic_event *generic = hp_generic_find(name);
    const char *texts[] = {name, generic ? generic->name : name, counter->source,
                           failure ? failure : counter->remark, NULL};
    if (hp_side_emit(thread, HP_SIDE_COUNTER_USES, &row, sizeof row, texts))
        *before = sums;
}

static void report(struct hp_thread *thread, struct tally *tally, uint64_t now)
{
    for (size_t i = 0; i < tally->bank.count; i++)
        if (tally->is_main || *tally->bank.counters[i].source)
            report_counter(thread, tally, i, now, NULL);
    tally->next_report = now + HP_MAX(now - tally->begin, batch_ticks); /* ever more rarely */
}

/* The merge ignores a counter until it is told that it works, and the process may be killed. */
static bool has_news(const struct tally *tally)
{
    for (size_t i = 0; i < tally->bank.count; i++)
        if (tally->bank.counters[i].counted && !tally->reported[i].counted)
            return true;
    return false;
}

/* Names the counters that the process has, but this thread lacks. */
static void report_failures(struct hp_thread *thread, struct tally *tally, int error)
{
    for (size_t i = 0; i < tally->bank.count; i++) {
        const struct hp_counter *counter = &tally->bank.counters[i];
        bool is_expected = main_tally && main_tally->bank.counters[i].scope == HP_SCOPE_THREAD &&
                           *main_tally->bank.counters[i].source;
        if (!hp_bank_is_open(&tally->bank, i))
            report_counter(thread, tally, i, tally->begin, hp_bank_explain(error));
        else if (counter->route == HP_COUNTER_UNAVAILABLE && is_expected)
            report_counter(thread, tally, i, tally->begin, counter->remark);
    }
}

/* ---- Batches ------------------------------------------------------------------------------- */

static void append_count(struct hp_thread *thread, struct tally *tally, struct hp_signature what,
                         uint64_t count, uint64_t ticks)
{
    struct hp_event_body body = {.begin = ticks, .length = (uint32_t)count, .signature = what};
    body.signature.sent = count - body.length;
    body.signature.flags = hp_event_flags;
    if (!tally->batch_is_paused)
        hp_lane_append(thread, HP_RECORD_EVENT, &(struct iovec){&body, sizeof body}, 1);
    tally->batch_has_events = true;
}

static void append_counts(struct hp_thread *thread, struct tally *tally, enum hp_event_kind kind,
                          uint32_t path, const uint64_t *counts, uint64_t ticks)
{
    for (size_t i = 0; i < tally->bank.count; i++)
        if (counts[i])
            append_count(thread, tally,
                         (struct hp_signature){.kind = kind, .path = path, .peer = (int32_t)i},
                         counts[i], ticks);
}

static void end_batch(struct hp_thread *thread, struct tally *tally, uint64_t ticks)
{
    for (const struct site *site = tally->sites; site < tally->sites + tally->site_count; site++) {
        append_counts(thread, tally, HP_EVENT_COUNTED_BEFORE, site->path, site->before, ticks);
        append_counts(thread, tally, HP_EVENT_COUNTED, site->path, site->inside, ticks);
    }
    if (!tally->batch_has_events) /* so that the next batch does not seem to cover this time */
        append_count(thread, tally,
                     (struct hp_signature){.kind = HP_EVENT_COUNTED, .path = HP_NONE}, 0, ticks);
    tally->site_count = 0;
    tally->batch_begin = ticks;
    tally->batch_has_events = false;
    tally->batch_is_paused = hp_event_flags & HP_FLAG_PAUSED;
    if (ticks >= tally->next_report || has_news(tally))
        report(thread, tally, ticks);
}

/* Adds to `counts` what the last reading found for the counters in `mask`. */
static void take_counts(struct tally *tally, uint32_t mask, uint64_t *counts)
{
    for (size_t i = 0; i < tally->bank.count; i++) {
        if (mask >> i & 1) {
            counts[i] += tally->bank.counters[i].value - tally->charged[i];
            tally->charged[i] = tally->bank.counters[i].value;
        }
    }
}

/* Also where an exception or a longjmp has left a call, so that its end was never seen. */
static void settle_call(struct tally *tally)
{
    if (tally->open_site)
        take_counts(tally, ALL_COUNTERS, tally->open_site->inside);
    tally->open_site = NULL;
}

/* What ran just before a sample, or after the last of a gap, is most likely what it found. */
static void charge_sample(struct hp_thread *thread, struct tally *tally, uint64_t ticks)
{
    uint64_t counts[HP_MAX_COUNTERS] = {0};
    settle_call(tally);
    take_counts(tally, tally->sampled, counts);
    append_counts(thread, tally, HP_EVENT_COUNTED, HP_SCRATCH_PATH, counts, ticks);
}

static void take_held(struct tally *tally, uint64_t *counts)
{
    for (size_t i = 0; i < tally->bank.count; i++) {
        counts[i] += tally->held[i];
        tally->held[i] = 0;
    }
}

/* At an end of a region or a thread. The merge has to place what no sample stands for. */
static void end_stretch(struct hp_thread *thread, struct tally *tally, uint64_t ticks)
{
    uint64_t counts[HP_MAX_COUNTERS] = {0};
    charge_sample(thread, tally, ticks);
    take_counts(tally, ALL_COUNTERS, counts);
    take_held(tally, counts);
    append_counts(thread, tally, HP_EVENT_COUNTED_BEFORE, HP_NONE, counts, ticks);
    end_batch(thread, tally, ticks);
    tally->sampled = 0;
}

static void read_all(void *tally)
{
    hp_bank_read(&((struct tally *)tally)->bank, HP_READ_ALL);
}

static void read_kernel(void *tally)
{
    hp_bank_read(&((struct tally *)tally)->bank, HP_READ_KERNEL);
}

static void read_last(void *tally)
{
    hp_bank_read(&((struct tally *)tally)->bank, HP_READ_LAST);
}

/* PAPI needs several KB of stack. */
static void run_aside(struct hp_thread *thread, void (*function)(void *), struct tally *tally)
{
    int saved_errno = errno;
    hp_lane_work(thread->lane, function, tally);
    errno = saved_errno;
}

/* ---- Samples and regions ------------------------------------------------------------------- */

static uint64_t module_number_at(uintptr_t address)
{
    const struct hp_module *module = hp_module_find(address);
    return module ? module->number : 0;
}

/* The interrupted code must not hold libsde's lock, nor one of libc's that the holder of libsde's
 * may be waiting for. */
static enum hp_reading safe_reading(const struct hp_stack *stack)
{
    if (!hp_sde_code() || stack->truncated || !stack->frame_count)
        return HP_READ_KERNEL;
    uint64_t libsde = module_number_at(hp_sde_code());
    uint64_t libc = module_number_at((uintptr_t)gnu_get_libc_version);
    if (stack->frames[0] >> HP_FRAME_MODULE_SHIFT == libc)
        return HP_READ_KERNEL;
    for (uint32_t i = 0; i < stack->frame_count; i++)
        if (stack->frames[i] >> HP_FRAME_MODULE_SHIFT == libsde)
            return HP_READ_KERNEL;
    return HP_READ_PLAIN;
}

static uint32_t current_counters(const struct tally *tally)
{
    uint32_t mask = 0;
    for (size_t i = 0; i < tally->bank.count; i++)
        mask |= (uint32_t)tally->bank.counters[i].is_current << i;
    return mask;
}

void hp_counters_at_sample(struct hp_thread *thread)
{
    struct tally *tally = own;
    if (!tally)
        return;
    hp_bank_read(&tally->bank,
                 tally->is_main ? safe_reading(&thread->lane->stack) : HP_READ_KERNEL);
    tally->sampled = current_counters(tally);
    charge_sample(thread, tally, thread->gap_begin);
    end_batch(thread, tally, thread->gap_begin);
}

void hp_counters_at_region(struct hp_thread *thread, uint64_t ticks)
{
    struct tally *tally = own;
    if (!tally)
        return;
    run_aside(thread, read_all, tally);
    end_stretch(thread, tally, ticks);
}

/* ---- Calls --------------------------------------------------------------------------------- */

/* When the lane's cache of paths is emptied, their numbers start again. Those that have been given
 * out since then no longer mean what the sums were made for. */
static bool forget_reused_paths(struct tally *tally, const struct hp_path_cache *cache)
{
    bool was_emptied =
        cache->next_number < tally->next_path_number || cache->generation != tally->path_generation;
    tally->next_path_number = cache->next_number;
    tally->path_generation = cache->generation;
    for (size_t i = 0; was_emptied && i < tally->site_count; i++)
        if (tally->sites[i].path < cache->next_number)
            tally->sites[i].path = HP_NONE;
    return was_emptied;
}

static struct site *site_of(struct tally *tally, uint32_t path)
{
    for (size_t i = tally->site_count; i-- > 0;)
        if (tally->sites[i].path == path)
            return &tally->sites[i];
    struct site *site = &tally->sites[tally->site_count++];
    *site = (struct site){.path = path};
    return site;
}

static void begin_call(struct hp_thread *thread, struct tally *tally)
{
    run_aside(thread, read_all, tally);
    settle_call(tally);
    bool must_end =
        forget_reused_paths(tally, &thread->lane->paths) || tally->site_count == MAX_SITES;
    if (tally->sampled)
        charge_sample(thread, tally, thread->call_begin);
    if (tally->sampled || must_end)
        end_batch(thread, tally, thread->call_begin);
    tally->sampled = 0;
    tally->open_site = site_of(tally, thread->call_path);
    take_counts(tally, ALL_COUNTERS, tally->open_site->before);
}

/* Both readings lie within the call's time, so that their cost does not pass for the program's. */
static struct hp_thread *enter(const struct hp_callee *callee, struct hp_call_site site)
{
    struct hp_thread *thread = plain.enter(callee, site);
    if (thread && own && thread->call_state == HP_CALL_OPEN)
        begin_call(thread, own);
    return thread;
}

static void end_call(struct hp_thread *thread, struct tally *tally)
{
    if (tally && tally->open_site) {
        run_aside(thread, read_all, tally);
        settle_call(tally);
    }
}

static void emit(struct hp_thread *thread, const struct hp_signature *operation)
{
    end_call(thread, own);
    plain.emit(thread, operation);
}

static void leave(struct hp_thread *thread)
{
    struct tally *tally = own;
    if (thread->call_state == HP_CALL_OPEN)
        emit(thread, &(struct hp_signature){.peer = HP_PEER_NONE});
    if (tally && thread->call_state == HP_CALL_WRITTEN) {
        bool has_resumed = tally->batch_is_paused && !(hp_event_flags & HP_FLAG_PAUSED);
        if (has_resumed || thread->gap_begin - tally->batch_begin > batch_ticks)
            end_batch(thread, tally, thread->gap_begin);
    }
    plain.leave(thread);
}

/* A batch ends here, so that the thread that pauses keeps all that came before and nothing else. */
static void set_paused(bool paused)
{
    struct hp_thread *thread = &hp_self;
    struct tally *tally = own;
    bool changes = tally && paused != (bool)(hp_event_flags & HP_FLAG_PAUSED);
    if (changes && tally->open_site && thread->call_state == HP_CALL_OPEN) {
        end_batch(thread, tally, thread->call_begin);
        tally->open_site = site_of(tally, thread->call_path);
        tally->batch_is_paused = paused;
    } else if (changes && !thread->busy && plain.hold()) {
        hp_counters_at_region(thread, hp_now());
        tally->batch_is_paused = paused;
        plain.release(thread);
    }
    plain.pause(paused);
}

/* ---- Metered calls, which are too many to read the counters around each ------------------- */

void hp_counters_hold_sample(struct hp_thread *thread)
{
    struct tally *tally = own;
    if (!tally)
        return;
    run_aside(thread, read_kernel, tally);
    settle_call(tally);
    take_counts(tally, current_counters(tally), tally->held);
}

/* A call that blocks has no samples, but is what causes context switches. */
void hp_counters_after_metered(struct hp_thread *thread, uint32_t path)
{
    struct tally *tally = own;
    if (!tally)
        return;
    settle_call(tally);
    if (forget_reused_paths(tally, &thread->lane->paths) || tally->site_count == MAX_SITES)
        end_batch(thread, tally, thread->gap_begin);
    struct site *site = site_of(tally, path);
    take_held(tally, site->inside);
    if (switch_counters) {
        run_aside(thread, read_kernel, tally);
        take_counts(tally, switch_counters, site->inside);
    }
    if (thread->gap_begin - tally->batch_begin > batch_ticks)
        end_batch(thread, tally, thread->gap_begin);
}

/* ---- Threads and processes ----------------------------------------------------------------- */

static struct tally *take_tally(bool is_main)
{
    for (struct tally *tally = tallies; tally && !is_main; tally = tally->next)
        if (atomic_exchange(&tally->is_idle, false))
            return tally;
    struct tally *tally = hp_heap_keep(sizeof *tally);
    if (!tally)
        return NULL;
    int cancel_state; /* PAPI holds locks across functions that can cancel a thread */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    hp_bank_init(&tally->bank, &plan, is_main);
    pthread_setcancelstate(cancel_state, NULL);
    tally->is_main = is_main;
    if (is_main) {
        main_tally = tally;
    } else {
        tally->next = tallies;
        while (!atomic_compare_exchange_weak(&tallies, &tally->next, tally))
            ;
    }
    return tally;
}

static void start_counting(void *argument)
{
    struct hp_thread *thread = argument;
    struct tally *tally = inherited;
    inherited = NULL;
    if (!tally)
        tally = take_tally(!main_tally && syscall(SYS_gettid) == getpid());
    if (!tally)
        return;
    tally->begin = tally->batch_begin = tally->next_report = thread->gap_begin;
    tally->batch_is_paused = hp_event_flags & HP_FLAG_PAUSED;
    tally->sampled = 0;
    tally->open_site = NULL;
    tally->site_count = 0;
    report_failures(thread, tally, hp_bank_start(&tally->bank));
    hp_bank_read(&tally->bank, HP_READ_KERNEL);
    take_counts(tally, ALL_COUNTERS, (uint64_t[HP_MAX_COUNTERS]){0});
    if (tally->is_main)
        report(thread, tally, tally->begin);
    own = tally;
}

static void start_thread(struct hp_thread *thread)
{
    struct hp_lane *lane = thread->lane;
    if (!plan.list.count)
        return;
    if (lane->work_top == lane->work_stack + sizeof lane->work_stack) {
        char *stack = hp_heap_keep(PAPI_STACK_BYTES);
        if (!stack)
            return;
        lane->work_top = stack + PAPI_STACK_BYTES;
    }
    hp_lane_work(lane, start_counting, thread);
}

/* The process may be ending from a signal handler or from within a call, which then stays open. */
static void stop_thread(struct hp_thread *thread)
{
    struct tally *tally = own;
    if (!tally)
        return;
    own = NULL;
    if (tally->open_site && thread->call_state == HP_CALL_OPEN) {
        end_batch(thread, tally, thread->call_begin);
    } else {
        run_aside(thread, read_last, tally);
        end_stretch(thread, tally, hp_cpu_time_settle_gap(thread));
    }
    report(thread, tally, hp_now());
    hp_bank_stop(&tally->bank);
    tally->is_idle = true;
}

/* The inherited descriptors count the parent's threads. The child's one thread keeps its tally, and
 * starts it anew if the child is recorded. */
static void after_fork_in_child(void)
{
    int saved_errno = errno;
    hp_papi_restart_in_child();
    for (struct tally *tally = tallies; tally; tally = tally->next)
        hp_bank_stop(&tally->bank);
    if (main_tally)
        hp_bank_stop(&main_tally->bank);
    if (own)
        hp_bank_restrict(&own->bank);
    inherited = own;
    own = NULL;
    errno = saved_errno;
}

static void start(void)
{
    const char *list = getenv(HP_COUNTERS_VARIABLE), *choice = getenv(HP_PAPI_VARIABLE);
    struct hp_error err;
    if (!list || !choice || hp_counter_list_parse(&plan.list, list, &err) < 0)
        plan.list.count = 0;
    if (!plan.list.count)
        return;
    for (size_t i = 0; i < plan.list.count; i++)
        if (hp_generic_find(plan.list.names[i]) == hp_generic_find("context-switches"))
            switch_counters |= 1U << i;
    hp_bank_plan_load(&plan, choice, hp_probe_home());
    batch_ticks = hp_ticks_from_ns(&hp_setup.clock, BATCH_NS);
    pthread_atfork(NULL, NULL, after_fork_in_child);
    /* Without counters, a call does not even test for them. */
    plain = hp_probe_api;
    hp_probe_api.enter = enter;
    hp_probe_api.emit = emit;
    hp_probe_api.leave = leave;
    hp_probe_api.pause = set_paused;
}

const struct hp_collector hp_counters_collector = {
    .start = start,
    .start_thread = start_thread,
    .stop_thread = stop_thread,
};
