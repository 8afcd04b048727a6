#include "merge/whatif/time_division.h"

#include "merge/match/roles.h"
#include "merge/symbols/system.h"
#include "merge/whatif/thread_waits.h"
#include "runtime/format/tables/call_statistics.h"
#include "runtime/format/tables/usage.h"

#include <math.h>
#include <stdlib.h>

/* A class that is off the CPU for this many times longer than waiting for a core would explain is
 * asleep or blocked. */
static const double MAX_CORE_WAIT_EXCESS = 8;
static const double MIN_LOCK_WAIT_PART = 0.25; /* of the threads' CPU time */
/* Time ready over time running, where cores are shared but the kernel does not say how much. */
static const double UNKNOWN_CORE_WAIT_RATIO = 10;

/* ---- What the scenarios do to each node ----------------------------------------------------- */

static void find_node_effects(struct hp_time_division *division, size_t number)
{
    const struct hp_run *run = division->run;
    const struct hp_scenario *scenario = &division->scenarios[number];
    double *kept = hp_alloc(run->nodes.count, sizeof *kept);
    bool *is_shared = hp_alloc(run->nodes.count, sizeof *is_shared);
    bool *is_inside = hp_alloc(run->nodes.count, sizeof *is_inside);
    for (size_t n = 0; n < run->nodes.count; n++) {
        /* OpenMP's runtime spins for the threads of a team that have no core. */
        const struct hp_function_row *function =
            &run->functions.items[run->nodes.items[n].function];
        kept[n] = !(scenario->has_own_cores && function->kind == HP_FRAME_CODE &&
                    hp_module_is_openmp(hp_run_text(run, function->module)));
        division->machine_effects[n * division->count + number].removed = 1 - kept[n];
    }
    for (size_t i = 0; i < scenario->change_count; i++) {
        const struct hp_change *change = &scenario->changes[i];
        for (size_t n = 0; n < run->nodes.count; n++) {
            const struct hp_node_row *node = &run->nodes.items[n];
            bool communicates = hp_role_is_communication(division->roles[n]);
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
        division->node_effects[n * division->count + number] = (struct hp_effect){
            .removed = is_shared[n] ? 1 : 1 - kept[n], .shared = is_shared[n] ? kept[n] : 0};
    for (size_t n = 0; n < run->nodes.count; n++)
        division->is_changed[n] |= is_shared[n] || kept[n] != 1;
    free(kept);
    free(is_shared);
    free(is_inside);
}

/* ---- Classes -------------------------------------------------------------------------------- */

static uint64_t hash_of(struct hp_class_key key)
{
    return hp_hash_mix(hp_hash_mix(0, hp_key_of(key.previous, key.next)),
                       hp_key_of(key.bin, 2U * key.is_outside + key.precedes_wait));
}

uint32_t hp_find_time_class(const struct hp_time_division *division,
                            struct hp_thread_classes *classes, struct hp_class_key key)
{
    const uint64_t *place = hp_map_find(&classes->index, hash_of(key));
    if (place)
        return (uint32_t)*place - 1;
    struct hp_class_key of_all = {
        .previous = key.previous, .next = key.next, .is_outside = key.is_outside};
    uint32_t whole =
        key.bin > HP_THREAD_WAIT_BIN ? hp_find_time_class(division, classes, of_all) : HP_NONE;
    *HP_PUSH(classes->all) = (struct hp_time_class){.key = key, .whole = whole};
    for (size_t i = 0; i < division->count; i++)
        *HP_PUSH(classes->effects) = (struct hp_class_effect){0};
    *hp_map_at(&classes->index, hash_of(key)) = classes->all.count;
    return (uint32_t)classes->all.count - 1;
}

void hp_add_gap_samples(const struct hp_time_division *division, const struct hp_rank_row *rank,
                        struct hp_thread_classes *classes, uint32_t number,
                        const struct hp_gap_sample *samples, size_t count)
{
    struct hp_time_class *class = &classes->all.items[number];
    if (!count)
        return;
    class->samples += (double)count;
    class->sampled_gaps++;
    class->pairs += (double)count * (double)(count - 1) / 2;
    for (size_t s = 0; s < count; s++)
        class->sampled_ns += samples[s].weight_ns;
    for (size_t i = 0; i < division->count; i++) {
        struct hp_class_effect *sums = &classes->effects.items[number * division->count + i];
        double sum = 0, squares = 0;
        for (size_t s = 0; s < count; s++) {
            struct hp_effect effect =
                hp_effect_on(division, rank, samples[s].node, i, class->key.is_outside);
            sums->sampled.removed += samples[s].weight_ns * effect.removed;
            sums->sampled.shared += samples[s].weight_ns * effect.shared;
            sums->squares += samples[s].weight_ns * effect.removed * effect.removed;
            sum += effect.removed;
            squares += effect.removed * effect.removed;
        }
        sums->scatter += squares - sum * sum / (double)count;
    }
}

/* The weight is that of the best linear estimate, from samples with that correlation. */
double hp_own_rate_of_gap(const struct hp_time_division *division, const struct hp_rank_row *rank,
                          const struct hp_thread_classes *classes, uint32_t number, size_t scenario,
                          const struct hp_gap_sample *samples, size_t count)
{
    const struct hp_time_class *class = &classes->all.items[number];
    const struct hp_class_effect *effect =
        &classes->effects.items[number * division->count + scenario];
    double sum_ns = 0, removed_ns = 0, n = (double)count;
    for (size_t s = 0; s < count; s++) {
        sum_ns += samples[s].weight_ns;
        removed_ns +=
            samples[s].weight_ns *
            hp_effect_on(division, rank, samples[s].node, scenario, class->key.is_outside).removed;
    }
    double weight = n * effect->likeness / (1 + (n - 1) * effect->likeness);
    return weight * (removed_ns / sum_ns - effect->cpu_rate);
}

void hp_add_others_work(const struct hp_time_division *division, const struct hp_rank_row *rank,
                        struct hp_thread_classes *classes, uint32_t number, uint32_t node,
                        double weight_ns)
{
    struct hp_time_class *class = &classes->all.items[number];
    class->others_ns += weight_ns;
    for (size_t i = 0; i < division->count; i++) {
        struct hp_effect effect = hp_effect_on(division, rank, node, i, class->key.is_outside);
        struct hp_effect *sum = &classes->effects.items[number * division->count + i].others;
        sum->removed += weight_ns * effect.removed;
        sum->shared += weight_ns * effect.shared;
    }
}

/* Of the fraction that a scenario removes from one sample. */
static double variance_of(double removed_ns, double squares, double sampled_ns)
{
    return fmax(squares / sampled_ns - pow(removed_ns / sampled_ns, 2), 0);
}

static double likeness_within_gaps(const struct hp_time_class *class,
                                   const struct hp_class_effect *effect)
{
    if (class->pairs <= 0)
        return 0;
    double variance = variance_of(effect->sampled.removed, effect->squares, class->sampled_ns);
    double within = effect->scatter / (class->samples - class->sampled_gaps);
    double likeness = variance > within ? fmin(1 - within / variance, 1) : 0;
    return likeness * sqrt(class->pairs) > HP_SIGNIFICANT_DEVIATIONS ? likeness : 0;
}

struct hp_effect hp_effect_on_others(const struct hp_time_class *class,
                                     const struct hp_class_effect *effect)
{
    if (class->others_ns <= 0)
        return (struct hp_effect){0};
    return (struct hp_effect){.removed = effect->others.removed / class->others_ns,
                              .shared = effect->others.shared / class->others_ns};
}

static void add_classes_to_wholes(struct hp_thread_classes *classes, size_t count)
{
    for (size_t c = 0; c < classes->all.count; c++) {
        const struct hp_time_class *class = &classes->all.items[c];
        if (class->whole == HP_NONE)
            continue;
        struct hp_time_class *whole = &classes->all.items[class->whole];
        whole->count += class->count;
        whole->cpu_ns += class->cpu_ns;
        whole->off_cpu_ns += class->off_cpu_ns;
        whole->sampled_ns += class->sampled_ns;
        for (size_t i = 0; i < count; i++) {
            struct hp_effect *sum = &classes->effects.items[class->whole * count + i].sampled;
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

/* Adds to a class's sums those of the gaps that differ only in whether a wait follows, unless the
 * samples tell the two apart. */
static void pool_with_twin(const struct hp_time_division *division,
                           const struct hp_thread_classes *classes, uint32_t number,
                           size_t scenario, struct hp_effect *sum, double *sampled_ns)
{
    const struct hp_time_class *class = &classes->all.items[number];
    struct hp_class_key key = class->key;
    key.precedes_wait = !key.precedes_wait;
    const uint64_t *place = hp_map_find(&classes->index, hash_of(key));
    if (!place || !classes->all.items[*place - 1].samples)
        return;
    const struct hp_time_class *twin = &classes->all.items[*place - 1];
    const struct hp_class_effect *own =
                                     &classes->effects.items[number * division->count + scenario],
                                 *other = &classes->effects
                                               .items[(*place - 1) * division->count + scenario];
    if (class->samples) {
        double variance =
            variance_of(own->sampled.removed + other->sampled.removed,
                        own->squares + other->squares, class->sampled_ns + twin->sampled_ns);
        double difference =
            own->sampled.removed / class->sampled_ns - other->sampled.removed / twin->sampled_ns;
        if (fabs(difference) >
            HP_SIGNIFICANT_DEVIATIONS * sqrt(variance * (1 / class->samples + 1 / twin->samples)))
            return;
    }
    sum->removed += other->sampled.removed;
    sum->shared += other->sampled.shared;
    *sampled_ns += twin->sampled_ns;
}

/* The fractions of a class's CPU time. Without samples, it is that of its gaps of all lengths, or
 * else of the function that made both calls. */
static struct hp_effect effect_on_gaps(const struct hp_time_division *division,
                                       const struct hp_rank_row *rank,
                                       const struct hp_thread_classes *classes, uint32_t number,
                                       size_t scenario)
{
    const struct hp_time_class *class = &classes->all.items[number];
    struct hp_effect sum = classes->effects.items[number * division->count + scenario].sampled;
    double sampled_ns = class->sampled_ns;
    pool_with_twin(division, classes, number, scenario, &sum, &sampled_ns);
    if (sampled_ns > 0)
        return (struct hp_effect){.removed = sum.removed / sampled_ns,
                                  .shared = sum.shared / sampled_ns};
    if (class->whole != HP_NONE)
        return effect_on_gaps(division, rank, classes, class->whole, scenario);
    struct hp_class_key key = class->key;
    uint32_t node = common_ancestor(division->run, key.previous, key.next);
    struct hp_effect unsampled =
        hp_effect_on(division, rank, HP_NODE_UNSAMPLED, scenario, key.is_outside);
    return node == HP_NONE || unsampled.removed != 0
               ? unsampled
               : hp_effect_on(division, rank, node, scenario, key.is_outside);
}

/* The fraction of a class's time off the CPU in which the thread waited for a core. */
static double core_wait_part(const struct hp_thread_classes *classes,
                             const struct hp_time_class *whole, bool has_own_cores)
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
static void set_gap_rates(const struct hp_time_division *division, const struct hp_rank_row *rank,
                          struct hp_thread_classes *classes, uint32_t number, size_t scenario)
{
    const struct hp_time_class *class = &classes->all.items[number];
    bool has_own_cores = division->scenarios[scenario].has_own_cores;
    struct hp_effect code = effect_on_gaps(division, rank, classes, number, scenario);
    struct hp_effect idle =
        hp_effect_on(division, rank, HP_NODE_OFF_CPU, scenario, class->key.is_outside);
    double for_core = core_wait_part(classes, &classes->all.items[class->whole], has_own_cores);
    struct hp_effect core = has_own_cores ? (struct hp_effect){.removed = 1} : code;
    if (idle.removed != 0 && !has_own_cores)
        core = idle;
    struct hp_class_effect *effect = &classes->effects.items[number * division->count + scenario];
    effect->off_cpu_by_code = has_own_cores || idle.removed != 0 ? 0 : for_core;
    double blocked_ns = (1 - for_core) * class->off_cpu_ns;
    if (idle.removed == 0 && blocked_ns > 0) {
        struct hp_effect work = hp_effect_on_others(class, effect);
        double part = fmin(class->others_ns / blocked_ns, 1);
        idle = (struct hp_effect){.removed = part * work.removed, .shared = part * work.shared};
    }
    effect->likeness = likeness_within_gaps(class, effect);
    effect->cpu_rate = code.removed;
    effect->off_cpu_rate = for_core * core.removed + (1 - for_core) * idle.removed;
    effect->shared_ns = class->cpu_ns * code.shared +
                        class->off_cpu_ns * (for_core * core.shared + (1 - for_core) * idle.shared);
    classes->effects.items[class->whole * division->count + scenario].shared_ns +=
        effect->shared_ns;
}

void hp_set_class_rates(struct hp_time_division *division, const struct hp_rank_row *rank,
                        size_t thread)
{
    struct hp_thread_classes *classes = &division->threads[thread];
    add_classes_to_wholes(classes, division->count);
    double lock_wait_ns = 0, running_ns = 0;
    for (size_t t = rank->threads.first; t < rank->threads.first + rank->threads.count; t++) {
        lock_wait_ns += division->threads[t].lock_wait_ns;
        running_ns += division->threads[t].running_ns;
    }
    classes->rank_takes_turns = lock_wait_ns > MIN_LOCK_WAIT_PART * running_ns;
    for (size_t i = 0; i < division->count; i++) {
        double core_wait_ns = 0;
        for (size_t t = rank->threads.first; t < rank->threads.first + rank->threads.count; t++)
            core_wait_ns += fmax(division->threads[t].runnable_ns, 0);
        for (uint32_t c = 0; c < classes->all.count; c++) {
            const struct hp_time_class *class = &classes->all.items[c];
            if (class->key.bin == HP_THREAD_WAIT_BIN)
                hp_set_thread_wait_rate(division, rank, thread, c, i, &core_wait_ns);
            else if (class->key.bin)
                set_gap_rates(division, rank, classes, c, i);
            if (class->key.bin)
                classes->shared_ns[i] += classes->effects.items[c * division->count + i].shared_ns;
        }
    }
}

/* ---- Setting up ---------------------------------------------------------------------------------
 */

/* NULL if the row lies outside the interval, or has no thread. */
static struct hp_thread_classes *thread_of_row(const struct hp_time_division *division,
                                               const struct hp_row_head *head)
{
    const struct hp_run *run = division->run;
    uint32_t rank = hp_run_find_rank(run, head->rank);
    if (rank == HP_NONE || head->thread >= run->ranks.items[rank].threads.count ||
        !hp_interval_overlaps(division->interval, head->begin, head->end))
        return NULL;
    return &division->threads[run->ranks.items[rank].threads.first + head->thread];
}

static void read_core_waits(struct hp_time_division *division)
{
    const struct hp_run *run = division->run;
    const struct hp_rows *table = &run->collector_rows[HP_THREAD_USE_TABLE];
    const struct hp_thread_use_row *rows = table->items;
    for (size_t i = 0; i < table->count; i++) {
        struct hp_thread_classes *thread = thread_of_row(division, &rows[i].head);
        if (!thread)
            continue;
        thread->running_ns += (double)(rows[i].user_ns + rows[i].system_ns);
        bool is_known = rows[i].runnable_ns >= 0 && thread->runnable_ns >= 0;
        thread->runnable_ns = is_known ? thread->runnable_ns + (double)rows[i].runnable_ns : -1;
    }
}

static void read_lock_waits(struct hp_time_division *division)
{
    const struct hp_run *run = division->run;
    const struct hp_rows *table = &run->collector_rows[HP_CALL_STATISTICS_TABLE];
    const struct hp_call_statistics_row *rows = table->items;
    for (size_t i = 0; i < table->count; i++) {
        struct hp_thread_classes *thread = thread_of_row(division, &rows[i].head);
        if (thread && (rows[i].kind == HP_STATISTICS_OS || rows[i].kind == HP_STATISTICS_OPENMP) &&
            hp_name_is_of_lock(hp_run_text(run, rows[i].name)))
            thread->lock_wait_ns += (double)rows[i].ns;
    }
}

void hp_time_division_init(struct hp_time_division *division, const struct hp_run *run,
                           struct hp_interval interval, const struct hp_scenario *scenarios,
                           size_t count)
{
    *division = (struct hp_time_division){
        .run = run,
        .interval = interval,
        .scenarios = scenarios,
        .count = count,
        .roles = hp_roles_of_nodes(run),
        .is_changed = hp_alloc(run->nodes.count, sizeof *division->is_changed),
        .node_effects = hp_alloc(run->nodes.count * count, sizeof *division->node_effects),
        .machine_effects = hp_alloc(run->nodes.count * count, sizeof *division->machine_effects),
        .threads = hp_alloc(run->threads.count, sizeof *division->threads)};
    for (size_t i = 0; i < count; i++)
        find_node_effects(division, i);
    read_core_waits(division);
    read_lock_waits(division);
}

void hp_time_division_deinit(struct hp_time_division *division)
{
    for (size_t i = 0; i < division->run->threads.count; i++) {
        for (size_t c = 0; c < division->threads[i].all.count; c++)
            hp_wait_sums_destroy(division->threads[i].all.items[c].sums);
        free(division->threads[i].all.items);
        free(division->threads[i].effects.items);
        free(division->threads[i].shared_ns);
        hp_map_deinit(&division->threads[i].index);
    }
    free(division->threads);
    free(division->node_effects);
    free(division->machine_effects);
    free(division->is_changed);
    free(division->roles);
}
