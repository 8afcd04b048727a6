#include "merge/whatif/thread_waits.h"

#include <math.h>
#include <stdlib.h>

/* Threads wait for cores unevenly, so a time that is estimated from CPU time may be off by this
 * part of the wait that the estimate includes. */
static const double CORE_WAIT_ERROR = 0.5;
static const double MIN_SHARED_STRETCH = 1.1;

struct effect_sums {
    double removed, shared, squares;
};

/* Sampled work. "Wall" times include the thread's mean wait for a core. */
struct worker {
    double samples, ns, wall_ns;
    double early_ns, early_wall_ns; /* before the waits began */
    struct effect_sums *effects;    /* by scenario */
};

struct hp_wait_sums {
    double beside_ns; /* the waiter's time beside the others, before its waits */
    struct worker own, all;
    HP_ARRAY(struct worker) others;
    struct hp_map index; /* from a thread's number or key to 1 + a place */
};

/* ---- Summing the waits ---------------------------------------------------------------------- */

static double stretch_of(const struct hp_thread_classes *thread)
{
    return thread->running_ns > 0 ? 1 + fmax(thread->runnable_ns, 0) / thread->running_ns : 1;
}

static void add_work(const struct hp_time_division *division, const struct hp_rank_row *rank,
                     const struct hp_time_class *class, struct worker *worker,
                     struct hp_awaited_work item, int64_t wait_begin_ns, double part)
{
    if (!worker->effects)
        worker->effects = hp_alloc(division->count, sizeof *worker->effects);
    double ns = part * (double)item.ns, early_ns = item.end_ns <= wait_begin_ns ? ns : 0;
    if (item.begin_ns < wait_begin_ns && wait_begin_ns < item.end_ns)
        early_ns =
            ns * (double)(wait_begin_ns - item.begin_ns) / (double)(item.end_ns - item.begin_ns);
    double stretch = stretch_of(&division->threads[rank->threads.first + item.thread]);
    worker->samples++;
    worker->ns += ns;
    worker->wall_ns += stretch * ns;
    worker->early_ns += early_ns;
    worker->early_wall_ns += stretch * early_ns;
    for (size_t i = 0; i < division->count; i++) {
        struct hp_effect effect = hp_effect_on(division, rank, item.node, i, class->key.is_outside);
        worker->effects[i].removed += ns * effect.removed;
        worker->effects[i].shared += ns * effect.shared;
        worker->effects[i].squares += ns * effect.removed * effect.removed;
    }
}

struct new_thread {
    int32_t tid;
    uint32_t number;
};

static int by_tid(const void *left, const void *right)
{
    const struct new_thread *a = left, *b = right;
    return a->tid != b->tid ? HP_COMPARE(a->tid, b->tid) : HP_COMPARE(a->number, b->number);
}

/* Threads that are made anew for each step are the same if they have the same place among those.
 * They may start in any order, but the kernel numbers them as they are created. Returns a map from
 * each to a key that is no thread's number. */
static struct hp_map key_new_threads(const struct hp_concurrent_work *work)
{
    struct hp_map keys = {0};
    size_t count = work->new_threads.count;
    if (!count)
        return keys;
    const struct hp_run_thread_row *rows =
        work->rank->run->threads.items + work->rank->row->threads.first;
    struct new_thread *threads = hp_alloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++) {
        uint32_t number = work->new_threads.items[i];
        threads[i] = (struct new_thread){.tid = rows[number].tid, .number = number};
    }
    hp_sort(threads, count, sizeof *threads, by_tid);
    for (size_t i = 0; i < count; i++)
        *hp_map_at(&keys, threads[i].number) = hp_key_of(1, (uint32_t)i);
    free(threads);
    return keys;
}

static struct worker *find_worker(struct hp_wait_sums *sums, uint64_t key)
{
    uint64_t *place = hp_map_at(&sums->index, key);
    if (!*place) {
        *HP_PUSH(sums->others) = (struct worker){0};
        *place = sums->others.count;
    }
    return &sums->others.items[*place - 1];
}

void hp_add_thread_wait(const struct hp_time_division *division, struct hp_time_class *class,
                        const struct hp_concurrent_work *work, double part)
{
    int64_t begin_ns = work->wait.begin_ns;
    const struct hp_rank_row *rank = work->rank->row;
    if (!class->sums)
        class->sums = hp_alloc(1, sizeof *class->sums);
    struct hp_wait_sums *sums = class->sums;
    sums->beside_ns += part * (double)(begin_ns - work->from_ns);
    for (size_t i = 0; i < work->own.count; i++)
        add_work(division, rank, class, &sums->own, work->own.items[i], begin_ns, part);
    struct hp_map new_keys = key_new_threads(work);
    for (size_t i = 0; i < work->others.count; i++) {
        struct hp_awaited_work item = work->others.items[i];
        if (item.is_wake || item.is_unrelated || item.ns <= 0)
            continue;
        const uint64_t *key = hp_map_find(&new_keys, item.thread);
        struct worker *worker = find_worker(sums, key ? *key : item.thread);
        add_work(division, rank, class, worker, item, begin_ns, part);
        add_work(division, rank, class, &sums->all, item, begin_ns, part);
    }
    hp_map_deinit(&new_keys);
}

void hp_wait_sums_destroy(struct hp_wait_sums *sums)
{
    if (!sums)
        return;
    for (size_t i = 0; i < sums->others.count; i++)
        free(sums->others.items[i].effects);
    free(sums->own.effects);
    free(sums->all.effects);
    free(sums->others.items);
    hp_map_deinit(&sums->index);
    free(sums);
}

/* ---- What a scenario does to them ----------------------------------------------------------- */

/* Sampled time, or `measured_ns` if it may be all of that. */
static double fit_to(const struct worker *worker, double measured_ns)
{
    if (worker->ns <= 0)
        return 0;
    double error_ns = worker->wall_ns / sqrt(worker->samples + 1) / 2 +
                      CORE_WAIT_ERROR * (worker->wall_ns - worker->ns);
    return worker->wall_ns + error_ns >= measured_ns ? measured_ns : worker->wall_ns;
}

static const struct worker *busiest_of(const struct hp_wait_sums *sums)
{
    const struct worker *busiest = sums->others.items;
    for (size_t i = 1; i < sums->others.count; i++)
        if (sums->others.items[i].ns > busiest->ns)
            busiest = &sums->others.items[i];
    return busiest;
}

/* The fractions by which the longest work gets shorter. The most of many noisy sums would be too
 * much, so a thread has the rate of all unless its samples show another. */
static struct hp_effect effect_on_busiest(const struct hp_wait_sums *sums, size_t scenario)
{
    struct effect_sums all = sums->all.effects[scenario];
    double mean = all.removed / sums->all.ns, left_ns = 0;
    double variance = fmax(all.squares / sums->all.ns - mean * mean, 0);
    for (size_t i = 0; i < sums->others.count; i++) {
        const struct worker *worker = &sums->others.items[i];
        double rate = worker->effects[scenario].removed / worker->ns;
        bool differs =
            fabs(rate - mean) > HP_SIGNIFICANT_DEVIATIONS * sqrt(variance / worker->samples);
        left_ns = fmax(left_ns, worker->ns * (1 - (differs ? rate : mean)));
    }
    double removed = 1 - left_ns / busiest_of(sums)->ns;
    return (struct hp_effect){.removed = removed,
                              .shared = all.removed > 0 ? removed * all.shared / all.removed : 0};
}

/* The times of a class, in wall time or in what it would be with a core for each thread. */
struct spans {
    double beside_ns, own_ns; /* before the waits, and the waiter's work in that */
    double early_ns, late_ns; /* the busiest other thread's work before them, and in them */
};

static struct spans find_spans(const struct hp_time_class *class, double stretch,
                               bool has_own_cores)
{
    const struct hp_wait_sums *sums = class->sums;
    const struct worker *busiest = busiest_of(sums);
    struct spans spans = {.beside_ns = sums->beside_ns,
                          .own_ns = fit_to(&sums->own, sums->beside_ns),
                          .early_ns = busiest->early_wall_ns,
                          .late_ns = class->filled_ns};
    bool shares_cores = fmax(stretch, busiest->wall_ns / busiest->ns) > MIN_SHARED_STRETCH;
    double whole_ns = sums->beside_ns + class->cpu_ns;
    bool never_rests = fit_to(busiest, whole_ns) == whole_ns;
    if (has_own_cores && shares_cores) {
        spans.beside_ns = sums->own.ns + (spans.beside_ns - spans.own_ns) / stretch;
        spans.own_ns = sums->own.ns;
        spans.early_ns = busiest->early_ns;
        if (never_rests)
            spans.late_ns = fmax(busiest->ns - spans.beside_ns, 0);
    } else if (never_rests) {
        spans.late_ns = class->cpu_ns;
    }
    spans.early_ns = never_rests ? spans.beside_ns : fmin(spans.early_ns, spans.beside_ns);
    spans.late_ns = fmin(spans.late_ns, class->cpu_ns);
    return spans;
}

/* What the waiter gains while the other thread works, in ns. Where that one rests, the waiter's
 * work is serial, and samples do not show which work that is. So the two are taken to run the same
 * code, as far as the amounts allow. */
static struct hp_effect own_gain(const struct worker *own, size_t scenario, struct spans spans,
                                 double other_rate)
{
    if (own->ns <= 0 || own->effects[scenario].removed == 0)
        return (struct hp_effect){0};
    struct effect_sums effect = own->effects[scenario];
    double rate = effect.squares / effect.removed; /* of the code that changes */
    double changed_ns = spans.own_ns * effect.removed / own->ns / rate;
    double least_ns = fmax(changed_ns - (spans.beside_ns - spans.early_ns), 0);
    double ns =
        fmin(fmax(spans.early_ns * other_rate / rate, least_ns), fmin(changed_ns, spans.early_ns));
    return (struct hp_effect){.removed = ns * rate,
                              .shared = ns * rate * effect.shared / effect.removed};
}

/* Threads that take turns with a lock add up their work, and so their mixture counts. Shared cores
 * make waits differ by chance, so without them each gets the mean. */
void hp_set_thread_wait_rate(struct hp_time_division *division, const struct hp_rank_row *rank,
                             size_t thread, uint32_t number, size_t scenario, double *core_wait_ns)
{
    struct hp_thread_classes *classes = &division->threads[thread];
    const struct hp_time_class *class = &classes->all.items[number];
    struct hp_class_effect *effect = &classes->effects.items[number * division->count + scenario];
    bool has_own_cores = division->scenarios[scenario].has_own_cores;
    bool has_busiest = class->sums && class->sums->others.count && !classes->rank_takes_turns;
    struct hp_effect call =
        hp_effect_on(division, rank, class->key.next, scenario, class->key.is_outside);
    struct hp_effect work =
        has_busiest ? effect_on_busiest(class->sums, scenario) : hp_effect_on_others(class, effect);
    if (fabs(call.removed) > fabs(work.removed))
        work = call;
    struct spans spans = {
        .late_ns =
            fmin(classes->rank_takes_turns ? class->others_ns : class->filled_ns, class->cpu_ns)};
    struct hp_effect own = {0};
    if (has_busiest) {
        spans = find_spans(class, stretch_of(classes), has_own_cores);
        own = own_gain(&class->sums->own, scenario, spans, work.removed);
    }
    double rest_ns = class->cpu_ns - spans.late_ns;
    double freed_ns = has_own_cores ? fmin(rest_ns, *core_wait_ns) : 0;
    *core_wait_ns -= freed_ns;
    rest_ns -= freed_ns;

    double work_ns = spans.early_ns + spans.late_ns;
    double removed_ns = work_ns * work.removed - own.removed;
    double kept_part = removed_ns > spans.late_ns ? spans.late_ns / removed_ns : 1;
    removed_ns = kept_part * removed_ns + rest_ns * call.removed + freed_ns;
    effect->shared_ns = kept_part * (work_ns * work.shared - own.shared) + rest_ns * call.shared;
    effect->cpu_rate = has_own_cores ? 1 : fmax(removed_ns, 0) / class->cpu_ns;
    effect->even_ns = (effect->cpu_rate * class->cpu_ns - removed_ns) / class->count;
}
