/* Two scans go through each thread's calls and the gaps between them. The first counts the samples
 * in each class of gaps, as merge/whatif/time_division.h describes, and the second writes the
 * changes. Both leave out the events of ranks where only the waits change. */
#include "merge/whatif/changes.h"

#include "merge/causes/helper_threads.h"
#include "merge/match/call_classifier.h"
#include "merge/trace/indexed_table.h"
#include "merge/whatif/affected_ranks.h"
#include "merge/whatif/balancing.h"
#include "merge/whatif/network.h"
#include "merge/whatif/thread_waits.h"
#include "runtime/base/min_heap.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_BINNED_NS = 1 << 15 /* shorter gaps share one class */
};

static const double MAX_CLOCK_DRIFT = 1e-3;
/* Of a gap: a wait that is this long, and begins as soon after it, follows the gap. */
static const double FOLLOWING_WAIT_PART = 0.125;

struct job {
    struct hp_scan *scan;
    struct hp_time_changes *changes;
    struct hp_time_division division;
    struct hp_network_timings timings;
    bool is_writing; /* the second scan */
    bool fits_network, changes_all_calls;
    bool changes_outside; /* of the region */
    bool *keeps_given;    /* by scenario; see struct hp_shared_work */
    bool *is_read;        /* by rank: the scan at hand needs its events */
};

/* What take_plain_calls needs of a signature of the batch at hand. */
struct shortcut {
    uint32_t node;
    uint32_t previous,
        class; /* of the latest short gap before it; the latter is HP_NONE at first */
    bool is_plain, is_operation, has_effect;
};

struct rank {
    double ns_per_tick;
    uint64_t short_ticks; /* HP_SLOW_CALL_NS, which is less than MIN_BINNED_NS */
    HP_ARRAY(struct shortcut) shortcuts;
    struct job *job;
    const struct hp_rank_trace *trace;
    struct hp_shuffle_writer writer;
    struct hp_awaited_list gpu_waits;
};

/* A thread's state in one scenario. */
struct balance {
    double given_ns;     /* since the last synchronisation */
    double unwritten_ns; /* what rounding has left */
    double due_ns; /* when a slower network completes its latest non-blocking collective, or 0 */
};

struct thread {
    struct rank *rank;
    struct job *job;
    struct hp_thread_trace trace;
    struct hp_thread_classes *classes;
    struct hp_call_classifier classifier;
    struct hp_time_cursor time;
    struct hp_time_filter filter;
    bool has_batches, has_ended;
    uint32_t previous;                         /* the node of its latest call, or HP_NONE */
    int64_t now_ns;                            /* the end of that */
    HP_ARRAY(struct hp_gap_sample) samples[2]; /* of the open gap: inside the region, and outside */
    struct hp_row_cursor waits;
    const struct hp_wait_state_row *wait; /* the next, or NULL */
    struct balance *balances;             /* by scenario */
    struct hp_min_heap endings;           /* for a main thread: of the others that communicate */
    struct hp_gpu_wait_reader *gpu_waits;
    struct hp_concurrent_work concurrent; /* in the first scan */
    struct {
        struct hp_thread_wait times;
        uint32_t class;
        double part; /* 0 before the first */
    } thread_wait;   /* its latest */
};

/* ---- A thread's time, in both scans --------------------------------------------------------- */

static uint32_t find_class(struct thread *thread, struct hp_class_key key)
{
    return hp_find_time_class(&thread->job->division, thread->classes, key);
}

/* Returns the work of the busiest of them. */
static double add_other_threads(struct thread *thread, uint32_t class, int64_t begin_ns,
                                int64_t end_ns)
{
    struct hp_awaited_work work;
    struct hp_map by_thread = {0};
    uint64_t busiest_ns = 0;
    while (hp_concurrent_work_next(&thread->concurrent, begin_ns, end_ns, &work)) {
        hp_add_others_work(&thread->job->division, thread->rank->trace->row, thread->classes, class,
                           work.node, (double)work.ns);
        uint64_t sum_ns = *hp_map_at(&by_thread, work.thread) += (uint64_t)work.ns;
        busiest_ns = HP_MAX(busiest_ns, sum_ns);
    }
    hp_map_deinit(&by_thread);
    return (double)busiest_ns;
}

static inline void write_change(struct thread *thread, size_t scenario, int64_t order, double ns,
                                int64_t awaited_ns)
{
    if (ns == 0)
        return;
    double *unwritten_ns = &thread->balances[scenario].unwritten_ns;
    int64_t whole_ns = hp_time_round(ns + *unwritten_ns);
    *unwritten_ns = HP_MIN(HP_MAX(*unwritten_ns + ns - (double)whole_ns, -1), 1);
    uint64_t bucket = hp_bucket(thread->trace.index, (uint32_t)scenario);
    *(struct hp_time_change *)hp_shuffle_put(&thread->rank->writer, bucket,
                                             sizeof(struct hp_time_change)) =
        (struct hp_time_change){.order = order, .ns = whole_ns, .awaited_ns = awaited_ns};
}

static inline int64_t clip(const struct thread *thread, int64_t ns)
{
    struct hp_interval interval = thread->job->scan->interval;
    return HP_MIN(HP_MAX(ns, interval.from_ns), interval.to_ns);
}

/* Takes out the waits that end by `ns`, and returns their sum. */
static inline int64_t take_waits(struct thread *thread, int64_t ns)
{
    int64_t sum_ns = 0;
    for (; thread->wait && clip(thread, thread->wait->end_ns) <= ns;
         thread->wait = hp_row_next(&thread->waits)) {
        const struct hp_wait_state_row *wait = thread->wait;
        int64_t end_ns = clip(thread, wait->end_ns);
        int64_t length_ns = end_ns - clip(thread, wait->end_ns - wait->length_ns);
        for (size_t i = 0; thread->job->is_writing && i < thread->job->division.count; i++)
            write_change(thread, i, hp_before_dependencies(end_ns), (double)-length_ns,
                         wait->end_ns + wait->remaining_ns);
        sum_ns += length_ns;
    }
    return sum_ns;
}

/* The part of those ticks that passes the filter. */
static inline double part_in_filter(struct hp_time_filter filter, uint64_t begin, uint64_t end)
{
    if (end <= begin)
        return 0;
    if (!filter.only && filter.from <= begin && end <= filter.to)
        return 1;
    return (double)hp_time_filter_overlap(filter, begin, end) / (double)(end - begin);
}

/* If threads that communicate end while this one is idle, it waits for them as for a message, and
 * their own replay says for how long. Takes out that wait, of at most `idle_ns`, and returns true.
 */
static bool take_join(struct thread *thread, int64_t begin_ns, int64_t end_ns, int64_t idle_ns)
{
    bool joins = false;
    while (thread->endings.count && thread->endings.items[0].key <= end_ns) {
        struct hp_min_heap_entry ending = hp_min_heap_pop(&thread->endings);
        if (ending.key <= begin_ns && !joins)
            continue;
        thread->job->changes->is_joined[ending.item] = joins = true;
        int64_t ns = HP_MIN(ending.key - begin_ns, idle_ns);
        for (size_t i = 0; i < thread->job->division.count; i++)
            write_change(thread, i, hp_before_dependencies(ending.key), (double)-ns, 0);
        begin_ns = ending.key;
        idle_ns -= ns;
    }
    return joins;
}

static bool precedes_wait(const struct thread *thread, int64_t end_ns, int64_t cpu_ns)
{
    const struct hp_wait_state_row *wait = thread->wait;
    double least_ns = FOLLOWING_WAIT_PART * (double)cpu_ns;
    return wait && cpu_ns > MIN_BINNED_NS &&
           (double)(wait->length_ns + wait->remaining_ns) > least_ns &&
           (double)(wait->end_ns - wait->length_ns - end_ns) < least_ns;
}

struct gap {
    struct hp_class_key key;
    int64_t end_ns, cpu_ns, off_cpu_ns;
};

static void count_gap(struct thread *thread, const struct gap *gap, double part, bool is_idle)
{
    uint32_t number = find_class(thread, gap->key);
    struct hp_time_class *class = &thread->classes->all.items[number];
    class->count += part;
    class->cpu_ns += part * (double)gap->cpu_ns;
    class->off_cpu_ns += part * (double)gap->off_cpu_ns;
    const __typeof__(*thread->samples) *samples = &thread->samples[gap->key.is_outside];
    hp_add_gap_samples(&thread->job->division, thread->rank->trace->row, thread->classes, number,
                       samples->items, samples->count);
    if (is_idle)
        add_other_threads(thread, number, thread->now_ns, gap->end_ns);
}

static void change_gap(struct thread *thread, const struct gap *gap, double part)
{
    const struct hp_time_division *division = &thread->job->division;
    uint32_t number = find_class(thread, gap->key);
    const __typeof__(*thread->samples) *samples = &thread->samples[gap->key.is_outside];
    double cpu_ns = (double)gap->cpu_ns, off_cpu_ns = (double)gap->off_cpu_ns;
    for (size_t i = 0; i < division->count; i++) {
        const struct hp_class_effect *effect =
            &thread->classes->effects.items[number * division->count + i];
        double removed_ns = effect->cpu_rate * cpu_ns + effect->off_cpu_rate * off_cpu_ns;
        if (samples->count && effect->likeness > 0)
            removed_ns += (cpu_ns + effect->off_cpu_by_code * off_cpu_ns) *
                          hp_own_rate_of_gap(division, thread->rank->trace->row, thread->classes,
                                             number, i, samples->items, samples->count);
        thread->balances[i].given_ns += part * effect->given_ns;
        write_change(thread, i, hp_before_dependencies(clip(thread, gap->end_ns)),
                     part * (effect->given_ns - removed_ns), 0);
    }
}

/* The gap from `begin` to `end`, in ticks, before a call of `next`. */
static void take_gap(struct thread *thread, uint64_t begin, uint64_t end, uint32_t next,
                     int64_t off_cpu_ns)
{
    double parts[2] = {
        part_in_filter(thread->filter, begin, end)}; /* inside the region, and outside */
    if (thread->job->changes_outside) {
        struct hp_time_filter span = thread->filter;
        span.only = NULL;
        parts[1] = part_in_filter(span, begin, end) - parts[0];
    }
    if (parts[0] + parts[1] <= 0)
        return;
    struct gap gap = {.end_ns = hp_time_at(&thread->time, end)};
    int64_t length_ns = HP_MAX(gap.end_ns - thread->now_ns, 0);
    gap.off_cpu_ns = HP_MIN(off_cpu_ns, length_ns);
    gap.cpu_ns = length_ns - gap.off_cpu_ns;
    gap.key = (struct hp_class_key){.previous = thread->previous,
                                    .next = next,
                                    .bin = hp_time_bin_of(HP_MAX(gap.cpu_ns, MIN_BINNED_NS)),
                                    .precedes_wait = precedes_wait(thread, gap.end_ns, gap.cpu_ns)};
    bool is_idle = gap.off_cpu_ns > gap.cpu_ns;
    if (is_idle && thread->job->is_writing &&
        take_join(thread, clip(thread, thread->now_ns), clip(thread, gap.end_ns), gap.off_cpu_ns))
        gap.off_cpu_ns = 0;
    for (int side = 0; side < 2; side++) {
        gap.key.is_outside = side;
        if (parts[side] > 0 && thread->job->is_writing)
            change_gap(thread, &gap, parts[side]);
        else if (parts[side] > 0)
            count_gap(thread, &gap, parts[side], is_idle);
    }
}

static void take_back_given_work(struct thread *thread, int64_t order)
{
    for (size_t i = 0; i < thread->job->division.count; i++) {
        if (!thread->job->keeps_given[i])
            write_change(thread, i, order, -thread->balances[i].given_ns, 0);
        thread->balances[i].given_ns = 0;
    }
}

static void sum_thread_wait(void *context, const struct hp_concurrent_work *work)
{
    struct thread *thread = context;
    hp_add_thread_wait(&thread->job->division,
                       &thread->classes->all.items[thread->thread_wait.class], work,
                       thread->thread_wait.part);
}

static void take_thread_wait(struct thread *thread, struct hp_thread_wait wait, double part,
                             bool is_outside)
{
    const struct job *job = thread->job;
    if (!job->is_writing)
        hp_concurrent_work_add_wait(&thread->concurrent, wait);
    if (!thread->thread_wait.part ||
        !hp_thread_waits_are_one(&thread->concurrent, thread->thread_wait.times, wait))
        thread->thread_wait.class =
            find_class(thread, (struct hp_class_key){.previous = wait.node,
                                                     .next = wait.node,
                                                     .bin = HP_THREAD_WAIT_BIN,
                                                     .is_outside = is_outside});
    thread->thread_wait.times = wait;
    thread->thread_wait.part = part;
    uint32_t number = thread->thread_wait.class;
    int64_t length_ns = wait.end_ns - wait.begin_ns;
    double ns = part * (double)length_ns;
    if (!job->is_writing) {
        struct hp_time_class *class = &thread->classes->all.items[number];
        class->count++;
        class->cpu_ns += ns;
        class->filled_ns += add_other_threads(thread, number, wait.begin_ns, wait.end_ns);
    } else if (!take_join(thread, wait.begin_ns, wait.end_ns, length_ns)) {
        const struct hp_class_effect *effects =
            &thread->classes->effects.items[number * job->division.count];
        for (size_t i = 0; i < job->division.count; i++)
            write_change(thread, i, hp_after_dependencies(wait.end_ns),
                         effects[i].even_ns - ns * effects[i].cpu_rate, 0);
    }
}

/* `ns` were spent at `node`, in a call that returned at `end_ns`. */
static void take_measured(struct thread *thread, uint32_t node, int64_t end_ns, double ns)
{
    const struct job *job = thread->job;
    if (!job->is_writing && ns > 0)
        hp_concurrent_work_add(&thread->concurrent, node, end_ns, hp_time_round(ns));
    for (size_t i = 0; i < job->division.count; i++) {
        struct hp_effect effect =
            hp_effect_on(&job->division, thread->rank->trace->row, node, i, false);
        if (job->is_writing)
            write_change(thread, i, hp_after_dependencies(end_ns), -ns * effect.removed, 0);
        else
            thread->classes->shared_ns[i] += ns * effect.shared;
    }
}

static void take_gpu_wait(struct thread *thread, uint32_t node, int64_t begin_ns, int64_t end_ns,
                          double part)
{
    struct hp_awaited_list *found = &thread->rank->gpu_waits;
    if (!thread->gpu_waits)
        thread->gpu_waits = hp_gpu_wait_reader_create(thread->rank->trace, begin_ns);
    hp_find_gpu_waits(thread->gpu_waits, begin_ns, end_ns, found);
    int64_t rest_ns = end_ns - begin_ns;
    for (size_t i = 0; i < found->count; i++) {
        take_measured(thread, found->items[i].node, end_ns, part * (double)found->items[i].ns);
        rest_ns -= found->items[i].ns;
    }
    take_measured(thread, node, end_ns, part * (double)rest_ns);
}

/* A non-blocking collective that takes longer delays only the call that completes it, and only as
 * far as the time between the two does not hide that. */
static double defer_delay(struct balance *state, struct hp_traffic traffic, int64_t end_ns,
                          double ns)
{
    if (traffic.is_collective && traffic.is_started && ns > 0) {
        state->due_ns = (double)end_ns + ns;
        return 0;
    }
    if (traffic.completes && state->due_ns > 0) {
        ns += fmax(state->due_ns - (double)end_ns, 0);
        state->due_ns = 0;
    }
    return ns;
}

static void take_transfer(struct thread *thread, struct hp_traffic traffic, uint32_t node,
                          int64_t end_ns, double own_ns, double part)
{
    const struct job *job = thread->job;
    double ns = job->changes_outside ? own_ns : part * own_ns;
    double changed_part = job->changes_outside ? part : 1;
    for (size_t i = 0; i < job->division.count; i++) {
        const struct hp_scenario *scenario = &job->division.scenarios[i];
        double new_ns = scenario->has_own_cores ? fmin(ns, hp_longest_transfer_ns(traffic)) : ns;
        if (scenario->has_free_network)
            new_ns = 0;
        else if (scenario->network)
            new_ns += defer_delay(
                &thread->balances[i], traffic, end_ns,
                hp_change_of_transfer(hp_network_excess(scenario->network, job->changes->measured),
                                      traffic, new_ns));
        new_ns *=
            1 - changed_part *
                    hp_effect_on(&job->division, thread->rank->trace->row, node, i, false).removed;
        write_change(thread, i, hp_after_dependencies(end_ns), new_ns - ns, 0);
    }
}

static bool synchronises_all(const struct hp_run *run, const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    if (resolved->op != HP_OP_COLLECTIVE || resolved->object == HP_NONE)
        return false;
    const struct hp_signature *signature = hp_batch_signature(batch, event);
    return !signature->request && run->objects.items[resolved->object].size >= run->ranks.count &&
           (signature->tag == HP_COLLECTIVE_BARRIER || signature->tag == HP_COLLECTIVE_ALL_TO_ALL);
}

/* The call itself, from the ticks `begin` on. */
static void take_call_time(struct thread *thread, const struct hp_batch *batch, size_t event,
                           uint32_t node, uint64_t begin)
{
    struct job *job = thread->job;
    enum hp_role role = job->division.roles[node];
    int64_t begin_ns = clip(thread, hp_time_at(&thread->time, begin));
    thread->now_ns = hp_time_at(&thread->time, batch->ends[event]);
    int64_t end_ns = HP_MAX(clip(thread, thread->now_ns), begin_ns);
    if (job->is_writing && synchronises_all(job->scan->run, batch, event))
        take_back_given_work(thread, hp_before_dependencies(begin_ns));
    int64_t waited_ns = take_waits(thread, end_ns);
    int64_t own_ns = HP_MAX(end_ns - begin_ns - waited_ns, 0);
    if (end_ns == begin_ns)
        return;
    double part = 1;
    if (thread->filter.only)
        part = part_in_filter(thread->filter, hp_time_filter_clamp(thread->filter, begin),
                              hp_time_filter_clamp(thread->filter, batch->ends[event]));
    if (part <= 0 && !job->changes_outside) {
        if (role == HP_ROLE_THREAD_WAIT)
            hp_concurrent_work_restart(&thread->concurrent, end_ns);
        return;
    }
    if (hp_role_is_communication(role)) {
        struct hp_traffic traffic =
            job->fits_network || (job->is_writing && own_ns > HP_SLOW_CALL_NS)
                ? hp_traffic_of(job->scan->run, batch, event)
                : (struct hp_traffic){0};
        if (job->is_writing)
            take_transfer(thread, traffic, node, end_ns, (double)own_ns, part);
        else
            hp_measure_network(&job->timings, traffic, own_ns, waited_ns > 0);
    } else if (role == HP_ROLE_THREAD_WAIT) {
        bool is_outside = job->changes_outside && part < 0.5;
        part = job->changes_outside ? 1 : part;
        take_thread_wait(
            thread, (struct hp_thread_wait){.begin_ns = begin_ns, .end_ns = end_ns, .node = node},
            part, is_outside);
    } else if (role == HP_ROLE_GPU_WAIT) {
        take_gpu_wait(thread, node, begin_ns, end_ns, part);
    } else {
        take_measured(thread, node, end_ns, part * (double)own_ns);
    }
}

static void take_call(struct thread *thread, const struct hp_batch *batch, size_t event)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    enum hp_role role = thread->job->division.roles[resolved->node];
    int64_t off_cpu_ns = (int64_t)classifier->state.off_cpu_ns;
    struct hp_classified_call call = hp_classify_any_call(classifier, batch, event, role);
    uint64_t begin = call.gap == HP_GAP_JOINS_CALL ? call.gap_begin : batch->begins[event];
    int64_t waited_ns =
        thread->wait ? take_waits(thread, clip(thread, hp_time_at(&thread->time, begin))) : 0;
    /* A sleep between polls is the rank's own time, unless it was waiting. */
    if (call.gap != HP_GAP_JOINS_CALL && !waited_ns)
        take_gap(thread, call.gap_begin, begin, call.node, off_cpu_ns);
    thread->samples[0].count = thread->samples[1].count = 0;
    thread->previous = call.node;
    thread->has_ended = role == HP_ROLE_FINALIZE || batch->ends[event] >= thread->filter.to;
    if (role != HP_ROLE_FINALIZE)
        take_call_time(thread, batch, event, call.node, begin);
}

static void take_last_gap(struct thread *thread)
{
    const struct hp_call_classifier *classifier = &thread->classifier;
    take_waits(thread, clip(thread, hp_time_at(&thread->time, classifier->last_event)));
    take_gap(thread, classifier->state.gap_begin, classifier->last_event, HP_NONE,
             (int64_t)classifier->state.off_cpu_ns);
    thread->samples[0].count = thread->samples[1].count = 0;
    thread->previous = HP_NONE;
}

static void take_instant(struct thread *thread, const struct hp_batch *batch, size_t event)
{
    const struct hp_resolved_signature *resolved = hp_batch_resolved(batch, event);
    if (resolved->kind == HP_EVENT_RESUME || resolved->kind == HP_EVENT_PAUSED) {
        take_last_gap(thread);
        hp_classify_unrecorded(&thread->classifier, batch->begins[event]);
        thread->now_ns = hp_time_at(&thread->time, batch->begins[event]);
        return;
    }
    hp_classify_instant(&thread->classifier, batch, event);
    uint64_t ticks = batch->begins[event];
    if (resolved->kind != HP_EVENT_SAMPLE || ticks < thread->filter.from ||
        ticks >= thread->filter.to)
        return;
    struct hp_gap_sample sample = {.node = resolved->node,
                                   .weight_ns = HP_MAX(batch->events[event].length, 1)};
    bool is_outside = !hp_time_filter_contains(thread->filter, ticks);
    *HP_PUSH(thread->samples[is_outside]) = sample;
    if (thread->job->is_writing)
        return;
    /* No change to a function applies outside the region, so the function is left out. */
    hp_concurrent_work_add(&thread->concurrent, is_outside ? HP_NODE_UNSAMPLED : sample.node,
                           hp_time_at(&thread->time, ticks), sample.weight_ns);
}

/* ---- The scans' hooks ----------------------------------------------------------------------- */

static void find_shortcuts(struct thread *thread, const struct hp_batch *batch)
{
    const struct job *job = thread->job;

    HP_RESIZE(thread->rank->shortcuts, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++) {
        const struct hp_resolved_signature *resolved = &batch->resolved[i];
        bool is_plain = !thread->filter.only && !job->changes_all_calls &&
                        resolved->kind == HP_EVENT_CALL && resolved->op != HP_OP_POLL &&
                        resolved->op != HP_OP_COLLECTIVE &&
                        job->division.roles[resolved->node] == HP_ROLE_MPI &&
                        !job->division.is_changed[resolved->node];
        thread->rank->shortcuts.items[i] =
            (struct shortcut){.node = resolved->node,
                              .class = HP_NONE,
                              .is_plain = is_plain,
                              .is_operation = resolved->kind == HP_EVENT_MORE};
    }
}

static void aim_shortcut(struct thread *thread, struct shortcut *shortcut)
{
    size_t count = thread->job->division.count;
    shortcut->previous = thread->previous;
    shortcut->class =
        find_class(thread, (struct hp_class_key){.previous = thread->previous,
                                                 .next = shortcut->node,
                                                 .bin = hp_time_bin_of(MIN_BINNED_NS)});
    shortcut->has_effect = false;
    const struct hp_class_effect *effects =
        &thread->classes->effects.items[shortcut->class * count];
    for (size_t i = 0; i < count; i++)
        shortcut->has_effect |= effects[i].cpu_rate != 0 || effects[i].given_ns != 0;
}

/* Takes the calls from `event` on that are short, wait for nothing, and come after a short gap that
 * no scenario changes, as most do. It needs no times on the run's timeline. Returns the first event
 * that it left. */
static size_t take_plain_calls(struct thread *thread, const struct hp_batch *batch, size_t event)
{
    struct hp_call_classifier *classifier = &thread->classifier;
    struct shortcut *shortcuts = thread->rank->shortcuts.items;
    if (!shortcuts[batch->events[event].signature].is_plain || thread->samples[0].count ||
        classifier->state.off_cpu_ns || classifier->state.gap_begin < thread->filter.from ||
        !hp_call_is_plain(classifier, HP_OP_NONE))
        return event;
    double tick_ns = thread->rank->ns_per_tick;
    uint64_t short_ticks = thread->rank->short_ticks, first = classifier->state.gap_begin,
             now = first;
    uint64_t stop = thread->filter.to;
    if (thread->wait) {
        double ns = (double)(thread->wait->end_ns - thread->wait->length_ns - thread->now_ns);
        double ticks = HP_MAX(ns, 0) / tick_ns * (1 - MAX_CLOCK_DRIFT);
        stop = HP_MIN(stop, first + (uint64_t)hp_time_round(ticks));
    }
    for (; event < batch->count; event++) {
        struct shortcut *shortcut = &shortcuts[batch->events[event].signature];
        if (shortcut->is_operation)
            continue;
        if (!shortcut->is_plain || batch->ends[event] >= stop ||
            batch->ends[event] - now > short_ticks)
            break;
        if (shortcut->class == HP_NONE || shortcut->previous != thread->previous)
            aim_shortcut(thread, shortcut);
        if (shortcut->has_effect)
            break;
        if (!thread->job->is_writing && batch->begins[event] > now) {
            struct hp_time_class *class = &thread->classes->all.items[shortcut->class];
            class->count++;
            class->cpu_ns += (double)(batch->begins[event] - now) * tick_ns;
        }
        thread->previous = shortcut->node;
        now = batch->ends[event];
    }
    if (now != first) {
        hp_classify_plain_call(classifier, HP_ROLE_OTHER, now, now);
        thread->now_ns = hp_time_at(&thread->time, now);
    }
    return event;
}

static void take_batch(void *state, const struct hp_batch *batch)
{
    struct thread *thread = state;
    const struct hp_rank_trace *rank = thread->rank->trace;
    if (!thread->has_batches && batch->number != thread->trace.blocks[0]) {
        hp_call_classifier_init(&thread->classifier, rank, batch->block->begin,
                                &rank->run->classifier_states.items[batch->number]);
        thread->now_ns = hp_time_at(&thread->time, thread->classifier.state.gap_begin);
    }
    thread->has_batches = true;
    thread->has_ended |= batch->damaged || batch->block->begin < thread->classifier.last_event;
    find_shortcuts(thread, batch);
    for (size_t event = 0; event < batch->count && !thread->has_ended; event++) {
        event = take_plain_calls(thread, batch, event);
        if (event == batch->count)
            break;
        enum hp_event_kind kind = hp_batch_resolved(batch, event)->kind;
        if (kind == HP_EVENT_CALL)
            take_call(thread, batch, event);
        else if (kind != HP_EVENT_MORE)
            take_instant(thread, batch, event);
    }
}

/* Whether the rank's main thread may wait for the end of that other one. */
static bool may_be_joined(const struct job *job, const struct hp_rank_row *rank, size_t thread)
{
    return thread - rank->threads.first != rank->main_thread &&
           job->scan->run->thread_extents.items[thread].communicates &&
           !job->changes->is_helper[thread];
}

static void *begin_thread(void *state, const struct hp_thread_trace *trace)
{
    struct rank *rank = state;
    struct job *job = rank->job;
    if (!hp_thread_is_replayed(job->scan->run, rank->trace->row, trace->index))
        return NULL;
    struct thread *thread = hp_alloc(1, sizeof *thread);
    *thread = (struct thread){.rank = rank,
                              .job = job,
                              .trace = *trace,
                              .classes = &job->division.threads[trace->index],
                              .time = hp_time_cursor_of(job->scan->run, rank->trace->row),
                              .filter = job->scan->ranks[rank->trace->index].filter,
                              .previous = HP_NONE,
                              .balances = hp_alloc(job->division.count, sizeof *thread->balances)};
    thread->now_ns = hp_time_at(&thread->time, trace->begin);
    thread->concurrent = (struct hp_concurrent_work){.rank = rank->trace,
                                                     .roles = job->division.roles,
                                                     .waiter = trace->number,
                                                     .take_wait = sum_thread_wait,
                                                     .context = thread,
                                                     .from_ns = clip(thread, thread->now_ns)};
    hp_call_classifier_init(&thread->classifier, rank->trace, trace->begin, NULL);
    hp_row_cursor_init(&thread->waits, rank->trace->reader, HP_WAIT_STATES, trace->index,
                       job->scan->interval, NULL);
    thread->wait = hp_row_next(&thread->waits);
    const struct hp_rank_row *row = rank->trace->row;
    for (size_t i = 0; trace->number == row->main_thread && i < row->threads.count; i++) {
        size_t other = row->threads.first + i;
        const struct hp_thread_extent_row *extent = &job->scan->run->thread_extents.items[other];
        if (may_be_joined(job, row, other))
            hp_min_heap_push(&thread->endings, hp_run_time_of(job->scan->run, row, extent->end),
                             other);
    }
    return thread;
}

static void destroy_thread(struct thread *thread)
{
    hp_row_cursor_deinit(&thread->waits);
    hp_gpu_wait_reader_destroy(thread->gpu_waits);
    hp_concurrent_work_deinit(&thread->concurrent);
    free(thread->samples[0].items);
    free(thread->samples[1].items);
    free(thread->endings.items);
    free(thread->balances);
    free(thread);
}

static void end_thread(void *state)
{
    struct thread *thread = state;
    if (!thread->has_ended)
        take_last_gap(thread);
    hp_concurrent_work_restart(&thread->concurrent, thread->now_ns);
    if (thread->job->is_writing)
        take_back_given_work(thread, hp_after_dependencies(thread->job->scan->interval.to_ns));
    else
        hp_set_class_rates(&thread->job->division, thread->rank->trace->row, thread->trace.index);
    destroy_thread(thread);
}

static void take_only_waits(struct rank *rank)
{
    for (uint32_t i = 0; i < rank->trace->row->threads.count; i++) {
        struct hp_thread_trace trace = hp_thread_trace_of(rank->trace, i);
        struct thread *thread = begin_thread(rank, &trace);
        if (!thread)
            continue;
        uint64_t end = rank->trace->run->thread_extents.items[trace.index].end;
        take_waits(thread, clip(thread, hp_time_at(&thread->time, end)));
        destroy_thread(thread);
    }
}

static void end_rank(void *state)
{
    struct rank *rank = state;
    hp_shuffle_writer_close(&rank->writer);
    free(rank->shortcuts.items);
    free(rank->gpu_waits.items);
    free(rank);
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct job *job = state;
    struct rank *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank){.job = job, .trace = trace, .writer.shuffle = &job->changes->records};
    rank->ns_per_tick = hp_run_ns_per_tick(trace->run, trace->row);
    rank->short_ticks = (uint64_t)hp_time_round(HP_SLOW_CALL_NS / rank->ns_per_tick);
    if (job->is_read[trace->index])
        return rank;
    if (job->is_writing)
        take_only_waits(rank);
    end_rank(rank);
    return NULL;
}

static int publish(void *state, struct hp_error *err)
{
    struct job *job = state;
    if (job->is_writing)
        hp_shuffle_finish(&job->changes->records, HP_KEEP_LOCAL);
    return hp_spill_space_check(&job->scan->spill_space, err);
}

static const struct hp_analysis analysis = {
    .name = "what-if",
    .needs_aligned_clocks = true,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_thread = end_thread,
    .end_rank = end_rank,
    .publish = publish,
};

/* ---- The scans ------------------------------------------------------------------------------ */

static int scan_ranks(struct job *job, struct hp_error *err)
{
    struct hp_active_analysis active = {.analysis = &analysis, .state = job};
    return hp_scan_run(job->scan, "predicting savings", &active, 1, err);
}

/* Where a main thread joins others, only its events show the wait for that. */
static void prepare_ranks(struct job *job)
{
    const struct hp_run *run = job->scan->run;
    job->is_read = hp_find_affected_ranks(&job->division);
    for (size_t r = 0; r < run->ranks.count; r++) {
        const struct hp_rank_row *rank = &run->ranks.items[r];
        for (size_t i = rank->threads.first; i < rank->threads.first + rank->threads.count; i++) {
            job->is_read[r] |= may_be_joined(job, rank, i);
            if (hp_thread_is_replayed(run, rank, i))
                job->division.threads[i].shared_ns = hp_alloc(job->division.count, sizeof(double));
        }
    }
}

/* Work that is shared in place changes the ranks that have none of it too. */
static int divide_time(struct job *job, struct hp_error *err)
{
    if (scan_ranks(job, err) < 0)
        return -1;
    bool changes_all_ranks = false;
    for (size_t i = 0; i < job->division.count; i++)
        changes_all_ranks |= hp_work_is_shared_in_place(&job->division, i);
    if (!changes_all_ranks)
        return 0;
    size_t ranks = job->scan->run->ranks.count;
    for (size_t r = 0; r < ranks; r++)
        job->is_read[r] = !job->is_read[r];
    int status = scan_ranks(job, err);
    for (size_t r = 0; r < ranks; r++)
        job->is_read[r] = true;
    return status;
}

static int write_changes(struct job *job, struct hp_error *err)
{
    job->changes->measured = hp_fit_network(&job->timings);
    for (size_t i = 0; i < job->division.count; i++) {
        struct hp_shared_work work = hp_share_work(&job->division, i);
        job->changes->shared_ns[i] = work.at_end_ns;
        job->keeps_given[i] = work.keeps_given;
    }
    job->is_writing = true;
    return scan_ranks(job, err);
}

int hp_time_changes_init(struct hp_time_changes *changes, struct hp_scan *scan,
                         const struct hp_scenario *scenarios, size_t count, struct hp_error *err)
{
    const struct hp_run *run = scan->run;
    *changes = (struct hp_time_changes){.shared_ns = hp_alloc(count, sizeof *changes->shared_ns)};
    hp_shuffle_init(&changes->records, &scan->spill_space, sizeof(struct hp_time_change),
                    run->ranks.count);
    struct job job = {
        .scan = scan, .changes = changes, .keeps_given = hp_alloc(count, sizeof *job.keeps_given)};
    hp_time_division_init(&job.division, run, scan->interval, scenarios, count);
    for (size_t i = 0; i < count; i++) {
        job.fits_network |= scenarios[i].network != NULL;
        job.changes_all_calls |= scenarios[i].network || scenarios[i].has_free_network;
        job.changes_outside |= scenarios[i].changes_machine_everywhere;
    }
    changes->is_helper = hp_find_helper_threads(run, job.division.roles);
    changes->is_joined = hp_alloc(run->threads.count, sizeof *changes->is_joined);
    prepare_ranks(&job);
    int status = divide_time(&job, err);
    if (status == 0)
        status = write_changes(&job, err);
    hp_time_division_deinit(&job.division);
    free(job.keeps_given);
    free(job.is_read);
    return status;
}

void hp_time_changes_deinit(struct hp_time_changes *changes)
{
    hp_shuffle_deinit(&changes->records);
    free(changes->shared_ns);
    free(changes->is_helper);
    free(changes->is_joined);
}
