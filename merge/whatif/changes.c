/* A call's time is measured, so a change to it is known at once. The time between two calls, a gap,
 * is measured too, but only samples tell which functions ran in it, and most gaps hold none. So
 * gaps are put into classes, by the calls at their two ends and by their length, and the samples of
 * a class divide each of its gaps. A first scan counts the samples, and a second writes the
 * changes.
 *
 *     class                      gaps        samples        with `refine` twice as fast
 *     MPI_Wait to MPI_Allreduce  90 x 10 ms  225 in solve   no change
 *     the same, but longer       10 x 30 ms   25 in solve,  each is 10 ms shorter
 *                                             50 in refine
 *
 * A wait for the rank's other threads is a class too, which their samples divide.
 *
 * To balance a function, its time is taken out of every gap, and each rank is given the same amount
 * instead, in the gaps where ranks run it. At a synchronisation of all ranks that amount is taken
 * back. What all ranks do alike between two of those only delays the end of the run, so the mean
 * is added there once. The work in between is thus equal on all ranks, however it moved among them,
 * while a chain of messages still serialises it. To overlap a function, nothing is given in place.
 */
#include "merge/whatif/changes.h"

#include "merge/causes/awaited_work.h"
#include "merge/causes/helper_threads.h"
#include "merge/match/call_classifier.h"
#include "merge/parallel/pool.h"
#include "merge/trace/indexed_table.h"
#include "runtime/base/min_heap.h"
#include "runtime/format/tables/call_statistics.h"
#include "runtime/format/tables/usage.h"

#include <math.h>
#include <stdlib.h>

enum {
    MIN_BINNED_NS = 1 << 15,    /* shorter gaps share one class */
    SMALL_MESSAGE_BYTES = 4096, /* the time of a smaller one is all latency */
    SLOW_CALL_NS = 20000,
    LATENCY_BINS = 256,
    THREAD_WAIT_BIN = 1, /* bin 0 is a class of all lengths, and lengths begin at 2 */
};

/* A rank may get this many times the mean in each of its gaps. One that would need more does not
 * pass the places where the function runs. */
static const double MAX_BALANCE_SCALE = 4;
/* A class that is off the CPU for this many times longer than waiting for a core would explain is
 * asleep or blocked. */
static const double MAX_CORE_WAIT_EXCESS = 8;
static const double MAX_CLOCK_DRIFT = 1e-3;
static const double SLOW_NS_PER_BYTE = 0.5;
static const double MAX_OTHER_RANKS_PART = 0.02; /* of work that one rank does alone */
static const double MIN_LOCK_WAIT_PART = 0.25;   /* of the threads' CPU time */
/* Time ready over time running, where the kernel does not say but the cores are known to be shared.
 */
static const double UNKNOWN_CORE_WAIT_RATIO = 10;

/* What a scenario does to some time, as fractions or as sums of time. */
struct effect {
    double removed;
    double shared; /* the part of that which all ranks share */
};

/* One class in one scenario. */
struct class_effect {
    struct effect sampled, others; /* sums of the weights of its samples, and of other threads' */
    double cpu_rate, off_cpu_rate; /* the fractions that are removed */
    double shared_ns;              /* of all its gaps */
    double given_ns;               /* in each gap, to balance */
    double even_ns; /* the length that each wait for threads gets, besides what is left of it */
};

struct gap_class {
    uint32_t previous, next; /* the nodes of the calls; both are the call of a wait for threads */
    uint32_t bin;
    uint32_t whole; /* the class of all lengths */
    double count, cpu_ns, off_cpu_ns, sampled_ns;
    double filled_ns; /* of waits for threads: the work of the busiest other one in each */
    double others_ns; /* the work of the rank's other threads while this one was idle */
};

/* What the first scan finds out about a thread. */
struct thread_classes {
    HP_ARRAY(struct gap_class) all;
    HP_ARRAY(struct class_effect) effects; /* by class and then scenario */
    struct hp_map index;                   /* to 1 + a place */
    double *shared_ns;                     /* by scenario */
    double running_ns, runnable_ns;        /* as the kernel says; the latter may be -1 */
    double lock_wait_ns;
    bool rank_takes_turns; /* its rank's threads wait much for locks, so that their work adds up */
};

struct job {
    struct hp_scan *scan;
    struct hp_time_changes *changes;
    const struct hp_scenario *scenarios;
    size_t count;
    bool is_writing; /* the second scan */
    bool fits_network, changes_all_calls;
    bool *keeps_given; /* by scenario: work that is given to balance is not taken back */
    uint8_t *roles;
    bool *is_changed;               /* by node: some scenario has an effect on it */
    struct effect *node_effects;    /* by node and then scenario */
    struct thread_classes *threads; /* by row of the run's */
    _Atomic uint64_t latencies[LATENCY_BINS], large_bytes, large_ns, large_rounds;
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
    uint64_t short_ticks; /* SLOW_CALL_NS, which is less than MIN_BINNED_NS */
    HP_ARRAY(struct shortcut) shortcuts;
    struct job *job;
    const struct hp_rank_trace *trace;
    struct hp_shuffle_writer writer;
    struct hp_awaited_list gpu_waits;
};

struct gap_sample {
    uint32_t node, weight_ns;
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
    struct thread_classes *classes;
    struct hp_call_classifier classifier;
    struct hp_time_cursor time;
    struct hp_time_filter filter;
    bool has_batches, has_ended;
    uint32_t previous; /* the node of its latest call, or HP_NONE */
    int64_t now_ns;    /* the end of that */
    HP_ARRAY(struct gap_sample) samples;
    struct hp_row_cursor waits;
    const struct hp_wait_state_row *wait; /* the next, or NULL */
    struct balance *balances;             /* by scenario */
    struct hp_min_heap endings;           /* for a main thread: of the others that communicate */
    struct hp_gpu_wait_reader *gpu_waits;
    struct hp_other_threads *other_threads;
};

/* ---- What the scenarios do to each node ----------------------------------------------------- */

static void find_node_effects(struct job *job, size_t number)
{
    const struct hp_run *run = job->scan->run;
    const struct hp_scenario *scenario = &job->scenarios[number];
    double *kept = hp_alloc(run->nodes.count, sizeof *kept);
    bool *is_shared = hp_alloc(run->nodes.count, sizeof *is_shared);
    bool *is_inside = hp_alloc(run->nodes.count, sizeof *is_inside);
    for (size_t n = 0; n < run->nodes.count; n++)
        kept[n] = 1;
    for (size_t i = 0; i < scenario->change_count; i++) {
        const struct hp_change *change = &scenario->changes[i];
        for (size_t n = 0; n < run->nodes.count; n++) {
            const struct hp_node_row *node = &run->nodes.items[n];
            bool communicates = hp_role_is_communication(job->roles[n]);
            is_inside[n] = change->function == HP_NONE
                               ? !communicates && n != HP_NODE_OFF_CPU
                               : node->function == change->function ||
                                     (node->parent != HP_NONE && is_inside[node->parent]);
            if (is_inside[n] && change->kind == HP_MAKE_FASTER)
                kept[n] /= change->factor;
            else if (is_inside[n] && !communicates)
                is_shared[n] = true;
        }
    }
    for (size_t n = 0; n < run->nodes.count; n++)
        job->node_effects[n * job->count + number] = (struct effect){
            .removed = is_shared[n] ? 1 : 1 - kept[n], .shared = is_shared[n] ? kept[n] : 0};
    for (size_t n = 0; n < run->nodes.count; n++)
        job->is_changed[n] |= is_shared[n] || kept[n] != 1;
    free(kept);
    free(is_shared);
    free(is_inside);
}

static bool applies_to(const struct hp_scenario *scenario, const struct hp_rank_row *rank)
{
    return !scenario->ranks || hp_rank_set_has(scenario->ranks, rank->rank);
}

static inline struct effect effect_on(const struct job *job, const struct hp_rank_row *rank,
                                      uint32_t node, size_t scenario)
{
    return applies_to(&job->scenarios[scenario], rank)
               ? job->node_effects[node * job->count + scenario]
               : (struct effect){0};
}

/* ---- Classes -------------------------------------------------------------------------------- */

/* Four bins for each doubling. */
static inline uint32_t bin_of(int64_t ns)
{
    unsigned top = 63 - (unsigned)__builtin_clzll((uint64_t)HP_MAX(ns, 4));
    return 4 * top + (uint32_t)(HP_MAX(ns, 4) >> (top - 2) & 3);
}

static uint32_t find_class(struct thread *thread, uint32_t previous, uint32_t next, uint32_t bin)
{
    struct thread_classes *classes = thread->classes;
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(previous, next)), bin);
    const uint64_t *place = hp_map_find(&classes->index, key);
    if (place)
        return (uint32_t)*place - 1;
    uint32_t whole = bin > THREAD_WAIT_BIN ? find_class(thread, previous, next, 0) : HP_NONE;
    *HP_PUSH(classes->all) =
        (struct gap_class){.previous = previous, .next = next, .bin = bin, .whole = whole};
    for (size_t i = 0; i < thread->job->count; i++)
        *HP_PUSH(classes->effects) = (struct class_effect){0};
    *hp_map_at(&classes->index, key) = classes->all.count;
    return (uint32_t)classes->all.count - 1;
}

static void add_sample(struct thread *thread, uint32_t number, uint32_t node, double weight_ns,
                       bool is_own)
{
    const struct job *job = thread->job;
    struct gap_class *class = &thread->classes->all.items[number];
    *(is_own ? &class->sampled_ns : &class->others_ns) += weight_ns;
    for (size_t i = 0; i < job->count; i++) {
        struct effect effect = effect_on(job, thread->rank->trace->row, node, i);
        struct class_effect *sums = &thread->classes->effects.items[number * job->count + i];
        struct effect *sum = is_own ? &sums->sampled : &sums->others;
        sum->removed += weight_ns * effect.removed;
        sum->shared += weight_ns * effect.shared;
    }
}

/* Returns the work of the busiest of them. */
static double add_other_threads(struct thread *thread, uint32_t class, int64_t begin_ns,
                                int64_t end_ns)
{
    if (!thread->other_threads)
        thread->other_threads = hp_other_threads_create(thread->rank->trace, thread->trace.number,
                                                        thread->job->roles, begin_ns);
    struct hp_awaited_work work;
    struct hp_map by_thread = {0};
    uint64_t busiest_ns = 0;
    while (hp_other_threads_next(thread->other_threads, begin_ns, end_ns, &work)) {
        add_sample(thread, class, work.node, (double)work.ns, false);
        uint64_t sum_ns = *hp_map_at(&by_thread, work.thread) += (uint64_t)work.ns;
        busiest_ns = HP_MAX(busiest_ns, sum_ns);
    }
    hp_map_deinit(&by_thread);
    return (double)busiest_ns;
}

/* The fractions of the other threads' work. */
static struct effect effect_on_others(const struct gap_class *class,
                                      const struct class_effect *effect)
{
    if (class->others_ns <= 0)
        return (struct effect){0};
    return (struct effect){.removed = effect->others.removed / class->others_ns,
                           .shared = effect->others.shared / class->others_ns};
}

static void add_classes_to_wholes(struct thread_classes *classes, size_t count)
{
    for (size_t c = 0; c < classes->all.count; c++) {
        const struct gap_class *class = &classes->all.items[c];
        if (class->whole == HP_NONE)
            continue;
        struct gap_class *whole = &classes->all.items[class->whole];
        whole->count += class->count;
        whole->cpu_ns += class->cpu_ns;
        whole->off_cpu_ns += class->off_cpu_ns;
        whole->sampled_ns += class->sampled_ns;
        for (size_t i = 0; i < count; i++) {
            struct effect *sum = &classes->effects.items[class->whole * count + i].sampled;
            sum->removed += classes->effects.items[c * count + i].sampled.removed;
            sum->shared += classes->effects.items[c * count + i].sampled.shared;
        }
    }
}

/* The deepest node above both calls. Nodes come after their parents. */
static uint32_t common_ancestor(const struct hp_run *run, uint32_t a, uint32_t b)
{
    while (a != HP_NONE && b != HP_NONE) {
        uint32_t above_a = run->nodes.items[a].parent, above_b = run->nodes.items[b].parent;
        if (above_a == above_b && run->nodes.items[a].function == run->nodes.items[b].function &&
            !hp_frame_is_call(hp_run_node_kind(run, a)))
            return a;
        if (a >= b)
            a = above_a;
        else
            b = above_b;
    }
    return HP_NONE;
}

/* The fractions of a class's CPU time. Without samples, it is that of its gaps of all lengths, or
 * else of the function that made both calls. */
static struct effect effect_on_gaps(const struct job *job, const struct hp_rank_row *rank,
                                    const struct thread_classes *classes, uint32_t number,
                                    size_t scenario)
{
    const struct gap_class *class = &classes->all.items[number];
    if (class->sampled_ns <= 0 && class->whole != HP_NONE)
        return effect_on_gaps(job, rank, classes, class->whole, scenario);
    if (class->sampled_ns <= 0) {
        uint32_t node = common_ancestor(job->scan->run, class->previous, class->next);
        struct effect unsampled = effect_on(job, rank, HP_NODE_UNSAMPLED, scenario);
        return node == HP_NONE || unsampled.removed != 0 ? unsampled
                                                         : effect_on(job, rank, node, scenario);
    }
    struct effect sum = classes->effects.items[number * job->count + scenario].sampled;
    return (struct effect){.removed = sum.removed / class->sampled_ns,
                           .shared = sum.shared / class->sampled_ns};
}

/* The fraction of a class's time off the CPU in which the thread waited for a core. */
static double core_wait_part(const struct thread_classes *classes, const struct gap_class *whole,
                             bool has_own_cores)
{
    double ratio = has_own_cores ? UNKNOWN_CORE_WAIT_RATIO : 0;
    if (classes->runnable_ns >= 0 && classes->running_ns > 0)
        ratio = classes->runnable_ns / classes->running_ns;
    double likely_ns = ratio * whole->cpu_ns;
    return whole->off_cpu_ns <= MAX_CORE_WAIT_EXCESS * likely_ns ? 1
                                                                 : likely_ns / whole->off_cpu_ns;
}

/* Waiting for a core grows and shrinks with the work, unless the scenario has none. Other time off
 * the CPU follows what the rank's other threads do meanwhile. */
static void set_gap_rates(const struct job *job, const struct hp_rank_row *rank,
                          struct thread_classes *classes, uint32_t number, size_t scenario)
{
    const struct gap_class *class = &classes->all.items[number];
    bool has_own_cores = job->scenarios[scenario].has_own_cores;
    struct effect code = effect_on_gaps(job, rank, classes, number, scenario);
    struct effect idle = effect_on(job, rank, HP_NODE_OFF_CPU, scenario);
    double for_core = core_wait_part(classes, &classes->all.items[class->whole], has_own_cores);
    struct effect core = has_own_cores ? (struct effect){.removed = 1} : code;
    if (idle.removed != 0 && !has_own_cores)
        core = idle;
    struct class_effect *effect = &classes->effects.items[number * job->count + scenario];
    double blocked_ns = (1 - for_core) * class->off_cpu_ns;
    if (idle.removed == 0 && blocked_ns > 0) {
        struct effect work = effect_on_others(class, effect);
        double part = fmin(class->others_ns / blocked_ns, 1);
        idle = (struct effect){.removed = part * work.removed, .shared = part * work.shared};
    }
    effect->cpu_rate = code.removed;
    effect->off_cpu_rate = for_core * core.removed + (1 - for_core) * idle.removed;
    effect->shared_ns = class->cpu_ns * code.shared +
                        class->off_cpu_ns * (for_core * core.shared + (1 - for_core) * idle.shared);
    classes->effects.items[class->whole * job->count + scenario].shared_ns += effect->shared_ns;
}

/* A wait for other threads follows their work. What that does not fill, they may have spent waiting
 * for a core, up to `*core_wait_ns`, which this uses up. Shared cores also make such waits differ
 * by chance, so without them each gets the mean. */
static void set_thread_wait_rate(const struct job *job, const struct hp_rank_row *rank,
                                 struct thread_classes *classes, uint32_t number, size_t scenario,
                                 double *core_wait_ns)
{
    const struct gap_class *class = &classes->all.items[number];
    struct class_effect *effect = &classes->effects.items[number * job->count + scenario];
    struct effect own = effect_on(job, rank, class->next, scenario);
    struct effect work = effect_on_others(class, effect);
    double work_ns =
        fmin(classes->rank_takes_turns ? class->others_ns : class->filled_ns, class->cpu_ns);
    double rest_ns = class->cpu_ns - work_ns;
    if (fabs(own.removed) > fabs(work.removed))
        work = own;
    double freed_ns = job->scenarios[scenario].has_own_cores ? fmin(rest_ns, *core_wait_ns) : 0;
    *core_wait_ns -= freed_ns;
    rest_ns -= freed_ns;
    effect->cpu_rate = (work_ns * work.removed + rest_ns * own.removed + freed_ns) / class->cpu_ns;
    effect->shared_ns = work_ns * work.shared + rest_ns * own.shared;
    if (job->scenarios[scenario].has_own_cores) {
        effect->even_ns = (1 - effect->cpu_rate) * class->cpu_ns / class->count;
        effect->cpu_rate = 1;
    }
}

static void set_rates(struct job *job, const struct hp_rank_row *rank, size_t thread)
{
    struct thread_classes *classes = &job->threads[thread];
    add_classes_to_wholes(classes, job->count);
    double lock_wait_ns = 0, running_ns = 0;
    for (size_t t = rank->threads.first; t < rank->threads.first + rank->threads.count; t++) {
        lock_wait_ns += job->threads[t].lock_wait_ns;
        running_ns += job->threads[t].running_ns;
    }
    classes->rank_takes_turns = lock_wait_ns > MIN_LOCK_WAIT_PART * running_ns;
    for (size_t i = 0; i < job->count; i++) {
        double core_wait_ns = 0;
        for (size_t t = rank->threads.first; t < rank->threads.first + rank->threads.count; t++)
            core_wait_ns += fmax(job->threads[t].runnable_ns, 0);
        for (uint32_t c = 0; c < classes->all.count; c++) {
            const struct gap_class *class = &classes->all.items[c];
            if (class->bin == THREAD_WAIT_BIN)
                set_thread_wait_rate(job, rank, classes, c, i, &core_wait_ns);
            else if (class->bin)
                set_gap_rates(job, rank, classes, c, i);
            if (class->bin)
                classes->shared_ns[i] += classes->effects.items[c * job->count + i].shared_ns;
        }
    }
}

/* ---- Balancing ------------------------------------------------------------------------------ */

/* The classes of the rank's main thread, if the scenario applies to that; else NULL. */
static struct thread_classes *sharing_thread(const struct job *job, size_t rank, size_t scenario)
{
    const struct hp_rank_row *row = &job->scan->run->ranks.items[rank];
    if (row->main_thread >= row->threads.count || !applies_to(&job->scenarios[scenario], row))
        return NULL;
    struct thread_classes *classes = &job->threads[row->threads.first + row->main_thread];
    return classes->shared_ns ? classes : NULL;
}

/* The gaps between two calls, on all ranks. */
struct place {
    double count, shared_ns;
};

struct places {
    HP_ARRAY(struct place) all;
    struct hp_map index;
};

static struct place *place_of(struct places *places, const struct gap_class *class)
{
    uint64_t *number = hp_map_at(&places->index, hp_key_of(class->previous, class->next));
    if (!*number) {
        *HP_PUSH(places->all) = (struct place){0};
        *number = places->all.count;
    }
    return &places->all.items[*number - 1];
}

/* Gives the thread `mean_ns` in all: where it ran the function itself, or if it did too little of
 * that, where all ranks did. False if it does not pass the places where that belongs. */
static bool give_mean(const struct job *job, struct thread_classes *classes, struct places *places,
                      size_t scenario, double mean_ns)
{
    bool has_own_places = classes->shared_ns[scenario] * MAX_BALANCE_SCALE > mean_ns;
    double natural_ns = 0;
    for (size_t c = 0; c < classes->all.count; c++) {
        const struct gap_class *class = &classes->all.items[c];
        if (class->whole == HP_NONE)
            continue;
        struct place place = *place_of(places, class);
        if (has_own_places)
            place = (struct place){
                .count = classes->all.items[class->whole].count,
                .shared_ns =
                    classes->effects.items[class->whole * job->count + scenario].shared_ns};
        double each_ns = place.count > 0 ? place.shared_ns / place.count : 0;
        classes->effects.items[c * job->count + scenario].given_ns = each_ns;
        natural_ns += each_ns * class->count;
    }
    if (natural_ns * MAX_BALANCE_SCALE <= mean_ns)
        return false;
    for (size_t c = 0; c < classes->all.count; c++)
        classes->effects.items[c * job->count + scenario].given_ns *= mean_ns / natural_ns;
    return true;
}

static void share_work(struct job *job, size_t scenario)
{
    size_t ranks = job->scan->run->ranks.count, sharers = 0;
    struct places places = {0};
    double total_ns = 0, most_ns = 0;
    for (size_t r = 0; r < ranks; r++) {
        const struct thread_classes *classes = sharing_thread(job, r, scenario);
        for (size_t c = 0; classes && c < classes->all.count; c++) {
            if (classes->all.items[c].bin)
                continue;
            struct place *place = place_of(&places, &classes->all.items[c]);
            place->count += classes->all.items[c].count;
            place->shared_ns += classes->effects.items[c * job->count + scenario].shared_ns;
        }
        total_ns += classes ? classes->shared_ns[scenario] : 0;
        most_ns = fmax(most_ns, classes ? classes->shared_ns[scenario] : 0);
        sharers += classes != NULL;
    }
    double mean_ns = sharers ? total_ns / (double)sharers : 0;

    bool is_in_place = false;
    for (size_t i = 0; i < job->scenarios[scenario].change_count; i++)
        is_in_place |= job->scenarios[scenario].changes[i].kind == HP_BALANCE;
    /* Whoever shares out one rank's work has all run their parts at once. */
    is_in_place &= most_ns < (1 - MAX_OTHER_RANKS_PART) * total_ns || sharers < ranks;
    for (size_t r = 0; r < ranks && is_in_place; r++) {
        struct thread_classes *classes = sharing_thread(job, r, scenario);
        is_in_place = !classes || give_mean(job, classes, &places, scenario, mean_ns);
    }
    for (size_t r = 0; r < ranks && !is_in_place; r++) {
        struct thread_classes *classes = sharing_thread(job, r, scenario);
        for (size_t c = 0; classes && c < classes->all.count; c++)
            classes->effects.items[c * job->count + scenario].given_ns = 0;
    }
    /* The other ranks have no part in the work, so it cannot move to the end of the run. */
    job->keeps_given[scenario] = is_in_place && sharers < ranks;
    job->changes->shared_ns[scenario] = job->keeps_given[scenario] ? 0 : hp_time_round(mean_ns);
    free(places.all.items);
    hp_map_deinit(&places.index);
}

/* ---- The network ---------------------------------------------------------------------------- */

/* What a call needs of the network. */
struct traffic {
    uint64_t bytes;
    unsigned rounds; /* of latency: 1 for a message, and a tree's depth for a collective */
    bool is_collective, is_started; /* the latter if it goes on after the call */
    bool completes;                 /* some non-blocking operation */
};

static struct traffic traffic_of(const struct hp_run *run, const struct hp_batch *batch,
                                 size_t event)
{
    struct traffic traffic = {0};
    do {
        const struct hp_signature *signature = hp_batch_signature(batch, event);
        uint32_t object = hp_batch_resolved(batch, event)->object;
        if (signature->op == HP_OP_COLLECTIVE && object != HP_NONE) {
            traffic.is_collective = true;
            traffic.is_started = signature->request != 0;
            traffic.rounds = (unsigned)ceil(log2(HP_MAX(run->objects.items[object].size, 1)));
        } else if (signature->op == HP_OP_RECV) {
            traffic.rounds = HP_MAX(traffic.rounds, 1);
        }
        traffic.completes |= signature->op == HP_OP_DONE;
        if (signature->op != HP_OP_FILE && signature->op != HP_OP_RECV_POST)
            traffic.bytes = HP_MAX(traffic.bytes, HP_MAX(signature->sent, signature->received));
    } while (++event < batch->count && hp_batch_resolved(batch, event)->kind == HP_EVENT_MORE);
    return traffic;
}

/* Time off the CPU is not measured inside calls. Where cores are shared, a call is taken to have
 * waited for one for as long as it exceeds this. */
static double longest_transfer_ns(struct traffic traffic)
{
    return HP_MAX(traffic.rounds, 1) * (SLOW_CALL_NS + (double)traffic.bytes * SLOW_NS_PER_BYTE);
}

/* Only a call that had to wait shows the whole time from its partner's entry. */
static void measure_network(struct job *job, struct traffic traffic, int64_t transfer_ns,
                            bool has_waited)
{
    if (traffic.rounds && traffic.bytes >= SMALL_MESSAGE_BYTES) {
        job->large_bytes += traffic.bytes;
        job->large_ns += (uint64_t)transfer_ns;
        job->large_rounds += traffic.rounds;
    } else if (traffic.rounds && has_waited) {
        job->latencies[bin_of(transfer_ns / traffic.rounds)]++;
    }
}

static struct hp_network fit_network(const struct job *job)
{
    uint64_t count = 0, seen = 0;
    for (size_t bin = 0; bin < LATENCY_BINS; bin++)
        count += job->latencies[bin];
    struct hp_network network = {0};
    for (size_t bin = 0; 2 * seen < count; seen += job->latencies[bin++])
        network.latency_ns = ldexp(4.5 + (double)(bin % 4), (int)(bin / 4) - 2);
    double bytes_ns = (double)job->large_ns - network.latency_ns * (double)job->large_rounds;
    if (bytes_ns > 0)
        network.ns_per_byte = bytes_ns / (double)job->large_bytes;
    return network;
}

struct hp_network hp_network_excess(const struct hp_network *network, struct hp_network measured)
{
    struct hp_network excess = {0};
    if (network && !isnan(network->latency_ns))
        excess.latency_ns = network->latency_ns - measured.latency_ns;
    if (network && !isnan(network->ns_per_byte))
        excess.ns_per_byte = network->ns_per_byte - measured.ns_per_byte;
    return excess;
}

/* A slower network delays a message's arrival, which the replay sees to, and no call by itself. */
static double change_of_transfer(const struct job *job, size_t scenario, struct traffic traffic,
                                 double transfer_ns)
{
    struct hp_network excess =
        hp_network_excess(job->scenarios[scenario].network, job->changes->measured);
    double ns = traffic.rounds * excess.latency_ns + (double)traffic.bytes * excess.ns_per_byte;
    return fmax(traffic.is_collective && traffic.rounds ? ns : fmin(ns, 0), -transfer_ns);
}

/* ---- A thread's time, in both scans --------------------------------------------------------- */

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
        for (size_t i = 0; thread->job->is_writing && i < thread->job->count; i++)
            write_change(thread, i, hp_before_dependencies(end_ns), (double)-length_ns,
                         wait->end_ns + wait->remaining_ns);
        sum_ns += length_ns;
    }
    return sum_ns;
}

/* The part of those ticks that the changes apply to. */
static inline double part_in_filter(const struct thread *thread, uint64_t begin, uint64_t end)
{
    if (end <= begin)
        return 0;
    if (!thread->filter.only && thread->filter.from <= begin && end <= thread->filter.to)
        return 1;
    return (double)hp_time_filter_overlap(thread->filter, begin, end) / (double)(end - begin);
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
        for (size_t i = 0; i < thread->job->count; i++)
            write_change(thread, i, hp_before_dependencies(ending.key), (double)-ns, 0);
        begin_ns = ending.key;
        idle_ns -= ns;
    }
    return joins;
}

/* The gap from `begin` to `end`, in ticks, before a call of `next`. */
static void take_gap(struct thread *thread, uint64_t begin, uint64_t end, uint32_t next,
                     int64_t off_cpu_ns)
{
    const struct job *job = thread->job;
    double part = part_in_filter(thread, begin, end);
    if (part <= 0)
        return;
    int64_t end_ns = hp_time_at(&thread->time, end), length_ns = HP_MAX(end_ns - thread->now_ns, 0);
    off_cpu_ns = HP_MIN(off_cpu_ns, length_ns);
    int64_t cpu_ns = length_ns - off_cpu_ns;
    uint32_t number =
        find_class(thread, thread->previous, next, bin_of(HP_MAX(cpu_ns, MIN_BINNED_NS)));
    if (!job->is_writing) {
        struct gap_class *class = &thread->classes->all.items[number];
        class->count += part;
        class->cpu_ns += part * (double)cpu_ns;
        class->off_cpu_ns += part * (double)off_cpu_ns;
        for (size_t i = 0; i < thread->samples.count; i++)
            add_sample(thread, number, thread->samples.items[i].node,
                       thread->samples.items[i].weight_ns, true);
        if (off_cpu_ns > cpu_ns)
            add_other_threads(thread, number, thread->now_ns, end_ns);
        return;
    }
    if (off_cpu_ns > cpu_ns &&
        take_join(thread, clip(thread, thread->now_ns), clip(thread, end_ns), off_cpu_ns))
        off_cpu_ns = 0;
    for (size_t i = 0; i < job->count; i++) {
        const struct class_effect *effect =
            &thread->classes->effects.items[number * job->count + i];
        double removed_ns =
            effect->cpu_rate * (double)cpu_ns + effect->off_cpu_rate * (double)off_cpu_ns;
        thread->balances[i].given_ns += part * effect->given_ns;
        write_change(thread, i, hp_before_dependencies(clip(thread, end_ns)),
                     part * (effect->given_ns - removed_ns), 0);
    }
}

static void take_back_given_work(struct thread *thread, int64_t order)
{
    for (size_t i = 0; i < thread->job->count; i++) {
        if (!thread->job->keeps_given[i])
            write_change(thread, i, order, -thread->balances[i].given_ns, 0);
        thread->balances[i].given_ns = 0;
    }
}

static void take_thread_wait(struct thread *thread, uint32_t node, int64_t begin_ns, int64_t end_ns,
                             double ns)
{
    const struct job *job = thread->job;
    uint32_t number = find_class(thread, node, node, THREAD_WAIT_BIN);
    if (job->is_writing && take_join(thread, begin_ns, end_ns, end_ns - begin_ns))
        return;
    if (job->is_writing) {
        const struct class_effect *effects = &thread->classes->effects.items[number * job->count];
        for (size_t i = 0; i < job->count; i++)
            write_change(thread, i, hp_after_dependencies(end_ns),
                         effects[i].even_ns - ns * effects[i].cpu_rate, 0);
        return;
    }
    thread->classes->all.items[number].count++;
    thread->classes->all.items[number].cpu_ns += ns;
    double filled_ns = add_other_threads(thread, number, begin_ns, end_ns);
    thread->classes->all.items[number].filled_ns += filled_ns;
}

/* `ns` were spent at `node`, in a call that returned at `end_ns`. */
static void take_measured(struct thread *thread, uint32_t node, int64_t end_ns, double ns)
{
    const struct job *job = thread->job;
    for (size_t i = 0; i < job->count; i++) {
        struct effect effect = effect_on(job, thread->rank->trace->row, node, i);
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
static double defer_delay(struct balance *state, struct traffic traffic, int64_t end_ns, double ns)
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

static void take_transfer(struct thread *thread, struct traffic traffic, uint32_t node,
                          int64_t end_ns, double ns)
{
    const struct job *job = thread->job;
    for (size_t i = 0; i < job->count; i++) {
        const struct hp_scenario *scenario = &job->scenarios[i];
        double new_ns = scenario->has_own_cores ? fmin(ns, longest_transfer_ns(traffic)) : ns;
        if (scenario->has_free_network)
            new_ns = 0;
        else if (scenario->network)
            new_ns += defer_delay(&thread->balances[i], traffic, end_ns,
                                  change_of_transfer(job, i, traffic, new_ns));
        new_ns *= 1 - effect_on(job, thread->rank->trace->row, node, i).removed;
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
    enum hp_role role = job->roles[node];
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
        part = part_in_filter(thread, hp_time_filter_clamp(thread->filter, begin),
                              hp_time_filter_clamp(thread->filter, batch->ends[event]));
    if (part <= 0)
        return;
    if (hp_role_is_communication(role)) {
        struct traffic traffic = job->fits_network || (job->is_writing && own_ns > SLOW_CALL_NS)
                                     ? traffic_of(job->scan->run, batch, event)
                                     : (struct traffic){0};
        if (job->is_writing)
            take_transfer(thread, traffic, node, end_ns, part * (double)own_ns);
        else
            measure_network(job, traffic, own_ns, waited_ns > 0);
    } else if (role == HP_ROLE_THREAD_WAIT) {
        take_thread_wait(thread, node, begin_ns, end_ns, part * (double)(end_ns - begin_ns));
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
    enum hp_role role = thread->job->roles[resolved->node];
    int64_t off_cpu_ns = (int64_t)classifier->state.off_cpu_ns;
    struct hp_classified_call call = {.gap_begin = classifier->state.gap_begin,
                                      .node = resolved->node};
    if (hp_call_is_plain(classifier, resolved->op))
        hp_classify_plain_call(classifier, role, batch->begins[event], batch->ends[event]);
    else
        call = hp_classify_call(classifier, batch, event, role);
    uint64_t begin = call.gap == HP_GAP_JOINS_CALL ? call.gap_begin : batch->begins[event];
    int64_t waited_ns =
        thread->wait ? take_waits(thread, clip(thread, hp_time_at(&thread->time, begin))) : 0;
    /* A sleep between polls is the rank's own time, unless it was waiting. */
    if (call.gap != HP_GAP_JOINS_CALL && !waited_ns)
        take_gap(thread, call.gap_begin, begin, call.node, off_cpu_ns);
    thread->samples.count = 0;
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
    thread->samples.count = 0;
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
    if (resolved->kind == HP_EVENT_SAMPLE && !thread->job->is_writing &&
        hp_time_filter_contains(thread->filter, batch->begins[event]))
        *HP_PUSH(thread->samples) = (struct gap_sample){
            .node = resolved->node, .weight_ns = HP_MAX(batch->events[event].length, 1)};
}

/* ---- The scans' hooks ----------------------------------------------------------------------- */

static void find_shortcuts(struct thread *thread, const struct hp_batch *batch)
{
    const struct job *job = thread->job;

    HP_RESIZE(thread->rank->shortcuts, batch->signature_count);
    for (size_t i = 0; i < batch->signature_count; i++) {
        const struct hp_resolved_signature *resolved = &batch->resolved[i];
        bool is_plain =
            !thread->filter.only && !job->changes_all_calls && resolved->kind == HP_EVENT_CALL &&
            resolved->op != HP_OP_POLL && resolved->op != HP_OP_COLLECTIVE &&
            job->roles[resolved->node] == HP_ROLE_MPI && !job->is_changed[resolved->node];
        thread->rank->shortcuts.items[i] =
            (struct shortcut){.node = resolved->node,
                              .class = HP_NONE,
                              .is_plain = is_plain,
                              .is_operation = resolved->kind == HP_EVENT_MORE};
    }
}

static void aim_shortcut(struct thread *thread, struct shortcut *shortcut)
{
    size_t count = thread->job->count;
    shortcut->previous = thread->previous;
    shortcut->class = find_class(thread, thread->previous, shortcut->node, bin_of(MIN_BINNED_NS));
    shortcut->has_effect = false;
    const struct class_effect *effects = &thread->classes->effects.items[shortcut->class * count];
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
    if (!shortcuts[batch->events[event].signature].is_plain || thread->samples.count ||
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
            struct gap_class *class = &thread->classes->all.items[shortcut->class];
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
                              .classes = &job->threads[trace->index],
                              .time = hp_time_cursor_of(job->scan->run, rank->trace->row),
                              .filter = job->scan->ranks[rank->trace->index].filter,
                              .previous = HP_NONE,
                              .balances = hp_alloc(job->count, sizeof *thread->balances)};
    if (!job->is_writing)
        thread->classes->shared_ns = hp_alloc(job->count, sizeof *thread->classes->shared_ns);
    thread->now_ns = hp_time_at(&thread->time, trace->begin);
    hp_call_classifier_init(&thread->classifier, rank->trace, trace->begin, NULL);
    hp_row_cursor_init(&thread->waits, rank->trace->reader, HP_WAIT_STATES, trace->index,
                       job->scan->interval, NULL);
    thread->wait = hp_row_next(&thread->waits);
    const struct hp_rank_row *row = rank->trace->row;
    for (size_t i = 0; trace->number == row->main_thread && i < row->threads.count; i++) {
        size_t other = row->threads.first + i;
        const struct hp_thread_extent_row *extent = &job->scan->run->thread_extents.items[other];
        if (i != row->main_thread && extent->communicates && !job->changes->is_helper[other])
            hp_min_heap_push(&thread->endings, hp_run_time_of(job->scan->run, row, extent->end),
                             other);
    }
    return thread;
}

static void end_thread(void *state)
{
    struct thread *thread = state;
    if (!thread->has_ended)
        take_last_gap(thread);
    if (thread->job->is_writing)
        take_back_given_work(thread, hp_after_dependencies(thread->job->scan->interval.to_ns));
    else
        set_rates(thread->job, thread->rank->trace->row, thread->trace.index);
    hp_row_cursor_deinit(&thread->waits);
    hp_gpu_wait_reader_destroy(thread->gpu_waits);
    hp_other_threads_destroy(thread->other_threads);
    free(thread->samples.items);
    free(thread->endings.items);
    free(thread->balances);
    free(thread);
}

static void *begin_rank(void *state, const struct hp_rank_trace *trace)
{
    struct job *job = state;
    struct rank *rank = hp_alloc(1, sizeof *rank);
    *rank = (struct rank){.job = job, .trace = trace, .writer.shuffle = &job->changes->records};
    rank->ns_per_tick = hp_run_ns_per_tick(trace->run, trace->row);
    rank->short_ticks = (uint64_t)hp_time_round(SLOW_CALL_NS / rank->ns_per_tick);
    return rank;
}

static void end_rank(void *state)
{
    struct rank *rank = state;
    hp_shuffle_writer_close(&rank->writer);
    free(rank->shortcuts.items);
    free(rank->gpu_waits.items);
    free(rank);
}

static int publish(void *state, struct hp_error *err)
{
    struct job *job = state;
    if (job->is_writing) {
        hp_shuffle_finish(&job->changes->records, HP_KEEP_LOCAL);
        return hp_spill_space_check(&job->scan->spill_space, err);
    }
    job->changes->measured = fit_network(job);
    for (size_t i = 0; i < job->count; i++)
        share_work(job, i);
    job->is_writing = true;
    return 0;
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

/* NULL if the row lies outside the interval, or has no thread. */
static struct thread_classes *thread_of_row(const struct job *job, const struct hp_row_head *head)
{
    const struct hp_run *run = job->scan->run;
    uint32_t rank = hp_run_find_rank(run, head->rank);
    if (rank == HP_NONE || head->thread >= run->ranks.items[rank].threads.count ||
        !hp_interval_overlaps(job->scan->interval, head->begin, head->end))
        return NULL;
    return &job->threads[run->ranks.items[rank].threads.first + head->thread];
}

static void read_core_waits(struct job *job)
{
    const struct hp_run *run = job->scan->run;
    const struct hp_rows *table = &run->collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = table->items;
    for (size_t i = 0; i < table->count; i++) {
        struct thread_classes *thread = thread_of_row(job, &rows[i].head);
        if (!thread)
            continue;
        thread->running_ns += (double)(rows[i].user_ns + rows[i].system_ns);
        bool is_known = rows[i].runnable_ns >= 0 && thread->runnable_ns >= 0;
        thread->runnable_ns = is_known ? thread->runnable_ns + (double)rows[i].runnable_ns : -1;
    }
}

static void read_lock_waits(struct job *job)
{
    const struct hp_run *run = job->scan->run;
    const struct hp_rows *table = &run->collector_rows[HP_CALL_STATISTICS_TABLE];
    const struct hp_call_statistics_row *rows = table->items;
    for (size_t i = 0; i < table->count; i++) {
        struct thread_classes *thread = thread_of_row(job, &rows[i].head);
        if (thread && (rows[i].kind == HP_STATISTICS_OS || rows[i].kind == HP_STATISTICS_OPENMP) &&
            hp_name_is_of_lock(hp_run_text(run, rows[i].name)))
            thread->lock_wait_ns += (double)rows[i].ns;
    }
}

int hp_time_changes_init(struct hp_time_changes *changes, struct hp_scan *scan,
                         const struct hp_scenario *scenarios, size_t count, struct hp_error *err)
{
    const struct hp_run *run = scan->run;
    *changes = (struct hp_time_changes){.shared_ns = hp_alloc(count, sizeof *changes->shared_ns)};
    hp_shuffle_init(&changes->records, &scan->spill_space, sizeof(struct hp_time_change),
                    run->ranks.count);
    struct job job = {.scan = scan,
                      .changes = changes,
                      .scenarios = scenarios,
                      .count = count,
                      .keeps_given = hp_alloc(count, sizeof *job.keeps_given),
                      .is_changed = hp_alloc(run->nodes.count, sizeof *job.is_changed),
                      .roles = hp_roles_of_nodes(run),
                      .node_effects = hp_alloc(run->nodes.count * count, sizeof *job.node_effects),
                      .threads = hp_alloc(run->threads.count, sizeof *job.threads)};
    for (size_t i = 0; i < count; i++) {
        find_node_effects(&job, i);
        job.fits_network |= scenarios[i].network != NULL;
        job.changes_all_calls |= scenarios[i].network || scenarios[i].has_free_network;
    }
    changes->is_helper = hp_find_helper_threads(run, job.roles);
    changes->is_joined = hp_alloc(run->threads.count, sizeof *changes->is_joined);
    read_core_waits(&job);
    read_lock_waits(&job);
    struct hp_active_analysis active = {.analysis = &analysis, .state = &job};
    int status = hp_scan_run(scan, "dividing the time", &active, 1, err);
    if (status == 0)
        status = hp_scan_run(scan, "applying the changes", &active, 1, err);
    for (size_t i = 0; i < run->threads.count; i++) {
        free(job.threads[i].all.items);
        free(job.threads[i].effects.items);
        free(job.threads[i].shared_ns);
        hp_map_deinit(&job.threads[i].index);
    }
    free(job.threads);
    free(job.node_effects);
    free(job.keeps_given);
    free(job.is_changed);
    free(job.roles);
    return status;
}

void hp_time_changes_deinit(struct hp_time_changes *changes)
{
    hp_shuffle_deinit(&changes->records);
    free(changes->shared_ns);
    free(changes->is_helper);
    free(changes->is_joined);
}
