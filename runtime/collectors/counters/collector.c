/* --counters: reads a thread's counters at each sample, around each intercepted call and at the
 * ends of regions, and appends what they counted in between as events.
 *
 * Calls can be many, so their counts are summed by call path, and appended in batches. */

#include "runtime/base/memory.h"
#include "runtime/collectors/counters/backend/event_set.h"
#include "runtime/collectors/counters/backend/sde.h"
#include "runtime/probe/api.h"
#include "runtime/probe/cpu_time.h"
#include "runtime/probe/heap.h"
#include "runtime/probe/hooks.h"
#include "runtime/probe/modules.h"
#include "runtime/probe/stack.h"
#include "runtime/probe/thread_buffer.h"

#include <errno.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    ALL_COUNTERS = (1 << HP_MAX_COUNTERS) - 1,
    MAX_BATCH_PATHS = 64,          /* call paths in a batch */
    PAPI_STACK_BYTES = 256 * 1024, /* its components call into vendors' libraries */
    BATCH_NS = 10000000,           /* at most, while calls leave no room for samples */
};

struct path_counts {
    uint32_t path;
    uint64_t before[HP_MAX_COUNTERS]; /* in gaps without a sample that ended in this call */
    uint64_t inside[HP_MAX_COUNTERS];
};

/* What has been said of a counter in the collector table. */
struct reported {
    uint64_t enabled_ns, running_ns;
    uint32_t interruptions;
    bool counted;
};

/* One thread's state. When the thread ends, the next takes it over. */
struct thread_counters {
    atomic_bool is_idle;
    struct thread_counters *next; /* of all but the main thread's */
    bool is_main;
    struct hp_event_set event_set;
    uint64_t attributed[HP_MAX_COUNTERS]; /* the part of each value that has been placed */
    struct reported reported[HP_MAX_COUNTERS];
    uint64_t begin, next_report; /* ticks */

    uint64_t batch_begin;
    bool batch_is_paused, batch_has_events;
    uint32_t sampled; /* a mask of the counters that were read at the latest sample of this gap */
    uint64_t deferred[HP_MAX_COUNTERS]; /* by the samples of a summed call in progress */
    struct path_counts *open_call;      /* of the call in progress */
    uint32_t next_path_number, path_generation;
    size_t path_count;
    struct path_counts paths[MAX_BATCH_PATHS];
};

static struct hp_counter_plan plan;

static uint64_t batch_ticks;
static uint32_t switch_counters; /* a mask of those that count context switches */
static struct thread_counters *_Atomic other_threads;
static struct thread_counters *main_thread;
static struct thread_counters *inherited; /* in a forked child, until its thread starts */

static __thread struct thread_counters *own __attribute__((tls_model("initial-exec")));

/* ---- The collector table --------------------------------------------------------------------- */

static void report_counter(struct hp_thread *thread, struct thread_counters *state, size_t number,
                           uint64_t now, const char *failure)
{
    const struct hp_counter *counter = &state->event_set.counters[number];
    struct reported *before = &state->reported[number];
    struct reported sums = {.interruptions = state->event_set.events.interruptions,
                            .counted = counter->counted};
    hp_event_set_times(&state->event_set, number, &sums.enabled_ns, &sums.running_ns);
    sums.enabled_ns = HP_MAX(sums.enabled_ns, before->enabled_ns);
    sums.running_ns = HP_MAX(sums.running_ns, before->running_ns);
    struct hp_counter_use_row row = {
        .head = {(int64_t)state->begin, (int64_t)now, state->is_main ? 0 : HP_NONE, HP_NONE,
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
    if (hp_ring_append_row(thread, HP_COUNTER_USE_TABLE, &row, sizeof row, texts))
        *before = sums;
}

static void report(struct hp_thread *thread, struct thread_counters *state, uint64_t now)
{
    for (size_t i = 0; i < state->event_set.count; i++)
        if (state->is_main || *state->event_set.counters[i].source)
            report_counter(thread, state, i, now, NULL);
    state->next_report = now + HP_MAX(now - state->begin, batch_ticks); /* ever more rarely */
}

/* The merge ignores a counter until it is told that it works, and the process may be killed. */
static bool has_unreported_counter(const struct thread_counters *state)
{
    for (size_t i = 0; i < state->event_set.count; i++)
        if (state->event_set.counters[i].counted && !state->reported[i].counted)
            return true;
    return false;
}

/* Names the counters that the process has, but this thread lacks. */
static void report_failures(struct hp_thread *thread, struct thread_counters *state, int error)
{
    for (size_t i = 0; i < state->event_set.count; i++) {
        const struct hp_counter *counter = &state->event_set.counters[i];
        bool is_expected = main_thread &&
                           main_thread->event_set.counters[i].scope == HP_SCOPE_THREAD &&
                           *main_thread->event_set.counters[i].source;
        if (!hp_event_set_is_open(&state->event_set, i))
            report_counter(thread, state, i, state->begin, hp_perf_error_text(error));
        else if (counter->route == HP_COUNTER_UNAVAILABLE && is_expected)
            report_counter(thread, state, i, state->begin, counter->remark);
    }
}

/* ---- Batches ------------------------------------------------------------------------------- */

static void append_count(struct hp_thread *thread, struct thread_counters *state,
                         struct hp_signature what, uint64_t count, uint64_t ticks)
{
    struct hp_event_body body = {.begin = ticks, .length = (uint32_t)count, .signature = what};
    body.signature.sent = count - body.length;
    body.signature.flags = hp_event_flags;
    if (!state->batch_is_paused)
        hp_ring_append(thread, HP_RECORD_EVENT, &(struct iovec){&body, sizeof body}, 1);
    state->batch_has_events = true;
}

static void append_counts(struct hp_thread *thread, struct thread_counters *state,
                          enum hp_event_kind kind, uint32_t path, const uint64_t *counts,
                          uint64_t ticks)
{
    for (size_t i = 0; i < state->event_set.count; i++)
        if (counts[i])
            append_count(thread, state,
                         (struct hp_signature){.kind = kind, .path = path, .peer = (int32_t)i},
                         counts[i], ticks);
}

static void end_batch(struct hp_thread *thread, struct thread_counters *state, uint64_t ticks)
{
    for (const struct path_counts *path_counts = state->paths;
         path_counts < state->paths + state->path_count; path_counts++) {
        append_counts(thread, state, HP_EVENT_COUNTED_BEFORE, path_counts->path,
                      path_counts->before, ticks);
        append_counts(thread, state, HP_EVENT_COUNTED, path_counts->path, path_counts->inside,
                      ticks);
    }
    if (!state->batch_has_events) /* so that the next batch does not seem to cover this time */
        append_count(thread, state,
                     (struct hp_signature){.kind = HP_EVENT_COUNTED, .path = HP_NONE}, 0, ticks);
    state->path_count = 0;
    state->batch_begin = ticks;
    state->batch_has_events = false;
    state->batch_is_paused = hp_event_flags & HP_FLAG_PAUSED;
    if (ticks >= state->next_report || has_unreported_counter(state))
        report(thread, state, ticks);
}

/* Adds to `counts` what the last reading found for the counters in `mask`. */
static void take_counts(struct thread_counters *state, uint32_t mask, uint64_t *counts)
{
    for (size_t i = 0; i < state->event_set.count; i++) {
        if (mask >> i & 1) {
            counts[i] += state->event_set.counters[i].value - state->attributed[i];
            state->attributed[i] = state->event_set.counters[i].value;
        }
    }
}

/* Also where an exception or a longjmp has left a call, so that its end was never seen. */
static void attribute_to_call(struct thread_counters *state)
{
    if (state->open_call)
        take_counts(state, ALL_COUNTERS, state->open_call->inside);
    state->open_call = NULL;
}

/* What ran just before a sample, or after the last of a gap, is most likely what it found. */
static void attribute_to_sample(struct hp_thread *thread, struct thread_counters *state,
                                uint64_t ticks)
{
    uint64_t counts[HP_MAX_COUNTERS] = {0};
    attribute_to_call(state);
    take_counts(state, state->sampled, counts);
    append_counts(thread, state, HP_EVENT_COUNTED, HP_SCRATCH_PATH, counts, ticks);
}

static void take_deferred(struct thread_counters *state, uint64_t *counts)
{
    for (size_t i = 0; i < state->event_set.count; i++) {
        counts[i] += state->deferred[i];
        state->deferred[i] = 0;
    }
}

/* At an end of a region or a thread. The merge has to place what no sample stands for. */
static void end_interval(struct hp_thread *thread, struct thread_counters *state, uint64_t ticks)
{
    uint64_t counts[HP_MAX_COUNTERS] = {0};
    attribute_to_sample(thread, state, ticks);
    take_counts(state, ALL_COUNTERS, counts);
    take_deferred(state, counts);
    append_counts(thread, state, HP_EVENT_COUNTED_BEFORE, HP_NONE, counts, ticks);
    end_batch(thread, state, ticks);
    state->sampled = 0;
}

static void read_all(void *state)
{
    hp_event_set_read(&((struct thread_counters *)state)->event_set, HP_READ_ALL);
}

static void read_kernel(void *state)
{
    hp_event_set_read(&((struct thread_counters *)state)->event_set, HP_READ_KERNEL);
}

static void read_last(void *state)
{
    hp_event_set_read(&((struct thread_counters *)state)->event_set, HP_READ_LAST);
}

/* PAPI needs several KB of stack. */
static void call_on_work_stack(struct hp_thread *thread, void (*function)(void *),
                               struct thread_counters *state)
{
    int saved_errno = errno;
    hp_call_on_work_stack(thread->buffer, function, state);
    errno = saved_errno;
}

/* ---- Samples and regions ------------------------------------------------------------------- */

static uint64_t module_number_at(uintptr_t address)
{
    const struct hp_mapped_module *module = hp_module_find(address);
    return module ? module->number : 0;
}

/* The interrupted code must not hold libsde's lock, nor one of libc's that the holder of libsde's
 * may be waiting for. */
static enum hp_reading safe_reading(const struct hp_captured_stack *stack)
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

static uint32_t current_counters(const struct thread_counters *state)
{
    uint32_t mask = 0;
    for (size_t i = 0; i < state->event_set.count; i++)
        mask |= (uint32_t)state->event_set.counters[i].is_current << i;
    return mask;
}

static void on_sample(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    hp_event_set_read(&state->event_set,
                      state->is_main ? safe_reading(&thread->buffer->stack) : HP_READ_KERNEL);
    state->sampled = current_counters(state);
    attribute_to_sample(thread, state, thread->gap_begin);
    end_batch(thread, state, thread->gap_begin);
}

static void on_region(struct hp_thread *thread, uint64_t ticks)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    call_on_work_stack(thread, read_all, state);
    end_interval(thread, state, ticks);
}

/* ---- Calls --------------------------------------------------------------------------------- */

/* When the thread buffer's cache of paths is emptied, their numbers start again. Those that have
 * been given out since then no longer mean what the sums were made for. */
static bool forget_reused_paths(struct thread_counters *state, const struct hp_path_cache *cache)
{
    bool was_emptied =
        cache->next_number < state->next_path_number || cache->generation != state->path_generation;
    state->next_path_number = cache->next_number;
    state->path_generation = cache->generation;
    for (size_t i = 0; was_emptied && i < state->path_count; i++)
        if (state->paths[i].path < cache->next_number)
            state->paths[i].path = HP_NONE;
    return was_emptied;
}

static struct path_counts *counts_of_path(struct thread_counters *state, uint32_t path)
{
    for (size_t i = state->path_count; i-- > 0;)
        if (state->paths[i].path == path)
            return &state->paths[i];
    struct path_counts *path_counts = &state->paths[state->path_count++];
    *path_counts = (struct path_counts){.path = path};
    return path_counts;
}

/* Both readings lie within the call's time, so that their cost does not pass for the program's. */
static void on_call_enter(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    call_on_work_stack(thread, read_all, state);
    attribute_to_call(state);
    bool must_end =
        forget_reused_paths(state, &thread->buffer->paths) || state->path_count == MAX_BATCH_PATHS;
    if (state->sampled)
        attribute_to_sample(thread, state, thread->call_begin);
    if (state->sampled || must_end)
        end_batch(thread, state, thread->call_begin);
    state->sampled = 0;
    state->open_call = counts_of_path(state, thread->call_path);
    take_counts(state, ALL_COUNTERS, state->open_call->before);
}

static void on_call_exit(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (state && state->open_call) {
        call_on_work_stack(thread, read_all, state);
        attribute_to_call(state);
    }
}

static void on_call_recorded(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    bool has_resumed = state->batch_is_paused && !(hp_event_flags & HP_FLAG_PAUSED);
    if (has_resumed || thread->gap_begin - state->batch_begin > batch_ticks)
        end_batch(thread, state, thread->gap_begin);
}

/* A batch ends here, so that the thread that pauses keeps all that came before and nothing else. */
static void on_pause(bool paused)
{
    struct hp_thread *thread = &hp_self;
    struct thread_counters *state = own;
    bool changes = state && paused != (bool)(hp_event_flags & HP_FLAG_PAUSED);
    if (changes && state->open_call && thread->call_state == HP_CALL_OPEN) {
        end_batch(thread, state, thread->call_begin);
        state->open_call = counts_of_path(state, thread->call_path);
        state->batch_is_paused = paused;
    } else if (changes && !thread->busy && hp_api->begin_append()) {
        on_region(thread, hp_now());
        state->batch_is_paused = paused;
        hp_api->end_append(thread);
    }
}

/* ---- Summed calls, which are too many to read the counters around each -------------------- */

static void on_sample_deferred(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    call_on_work_stack(thread, read_kernel, state);
    attribute_to_call(state);
    take_counts(state, current_counters(state), state->deferred);
}

/* A call that blocks has no samples, but is what causes context switches. */
static void on_summed_call(struct hp_thread *thread, uint32_t path)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    attribute_to_call(state);
    if (forget_reused_paths(state, &thread->buffer->paths) || state->path_count == MAX_BATCH_PATHS)
        end_batch(thread, state, thread->gap_begin);
    struct path_counts *path_counts = counts_of_path(state, path);
    take_deferred(state, path_counts->inside);
    if (switch_counters) {
        call_on_work_stack(thread, read_kernel, state);
        take_counts(state, switch_counters, path_counts->inside);
    }
    if (thread->gap_begin - state->batch_begin > batch_ticks)
        end_batch(thread, state, thread->gap_begin);
}

/* ---- Threads and processes ----------------------------------------------------------------- */

static struct thread_counters *acquire_state(bool is_main)
{
    for (struct thread_counters *state = other_threads; state && !is_main; state = state->next)
        if (atomic_exchange(&state->is_idle, false))
            return state;
    struct thread_counters *state = hp_heap_alloc_permanent(sizeof *state);
    if (!state)
        return NULL;
    int cancel_state; /* PAPI holds locks across functions that can cancel a thread */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    hp_event_set_init(&state->event_set, &plan, is_main);
    pthread_setcancelstate(cancel_state, NULL);
    state->is_main = is_main;
    if (is_main) {
        main_thread = state;
    } else {
        state->next = other_threads;
        while (!atomic_compare_exchange_weak(&other_threads, &state->next, state))
            ;
    }
    return state;
}

static void start_counting(void *argument)
{
    struct hp_thread *thread = argument;
    struct thread_counters *state = inherited;
    inherited = NULL;
    if (!state)
        state = acquire_state(!main_thread && syscall(SYS_gettid) == getpid());
    if (!state)
        return;
    state->begin = state->batch_begin = state->next_report = thread->gap_begin;
    state->batch_is_paused = hp_event_flags & HP_FLAG_PAUSED;
    state->sampled = 0;
    state->open_call = NULL;
    state->path_count = 0;
    report_failures(thread, state, hp_event_set_start(&state->event_set));
    hp_event_set_read(&state->event_set, HP_READ_KERNEL);
    take_counts(state, ALL_COUNTERS, (uint64_t[HP_MAX_COUNTERS]){0});
    if (state->is_main)
        report(thread, state, state->begin);
    own = state;
}

static void start_thread(struct hp_thread *thread)
{
    struct hp_thread_buffer *buffer = thread->buffer;
    if (buffer->work_top == buffer->work_stack + sizeof buffer->work_stack) {
        char *stack = hp_heap_alloc_permanent(PAPI_STACK_BYTES);
        if (!stack)
            return;
        buffer->work_top = stack + PAPI_STACK_BYTES;
    }
    hp_call_on_work_stack(buffer, start_counting, thread);
}

/* The process may be ending from a signal handler or from within a call, which then stays open. */
static void stop_thread(struct hp_thread *thread)
{
    struct thread_counters *state = own;
    if (!state)
        return;
    own = NULL;
    if (state->open_call && thread->call_state == HP_CALL_OPEN) {
        end_batch(thread, state, thread->call_begin);
    } else {
        call_on_work_stack(thread, read_last, state);
        end_interval(thread, state, hp_cpu_time_account_gap(thread));
    }
    report(thread, state, hp_now());
    hp_event_set_stop(&state->event_set);
    state->is_idle = true;
}

/* The inherited descriptors count the parent's threads. The child's one thread keeps its counters'
 * state, and starts it anew if the child is recorded. */
static void after_fork_in_child(void)
{
    int saved_errno = errno;
    hp_papi_restart_in_child();
    for (struct thread_counters *state = other_threads; state; state = state->next)
        hp_event_set_stop(&state->event_set);
    if (main_thread)
        hp_event_set_stop(&main_thread->event_set);
    if (own)
        hp_event_set_keep_kernel_only(&own->event_set);
    inherited = own;
    own = NULL;
    errno = saved_errno;
}

static bool start(void)
{
    const char *list = getenv(HP_COUNTERS_VARIABLE), *choice = getenv(HP_PAPI_VARIABLE);
    struct hp_error err;
    if (!list || !choice || hp_counter_list_parse(&plan.list, list, &err) < 0 || !plan.list.count)
        return false;
    for (size_t i = 0; i < plan.list.count; i++)
        if (hp_generic_find(plan.list.names[i]) == hp_generic_find("context-switches"))
            switch_counters |= 1U << i;
    hp_counter_plan_load(&plan, choice, hp_probe_library_folder());
    batch_ticks = hp_ticks_from_ns(&hp_setup.clock, BATCH_NS);
    return true;
}

const struct hp_collector hp_counters_collector = {
    .start = start,
    .start_thread = start_thread,
    .stop_thread = stop_thread,
    .fork_child = after_fork_in_child,
    .sample = on_sample,
    .call_enter = on_call_enter,
    .call_exit = on_call_exit,
    .call_recorded = on_call_recorded,
    .region = on_region,
    .sample_deferred = on_sample_deferred,
    .summed_call = on_summed_call,
    .pause = on_pause,
};
