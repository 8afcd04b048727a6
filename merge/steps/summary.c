/* What is typical is known only after the last step. So steps are summed by size in histograms, and
 * by number in a fixed count of bins, each with its samples. Times are ticks until they are stored.
 */
#include "merge/steps/summary.h"

#include "merge/parallel/pool.h"
#include "merge/steps/loops.h"
#include "merge/steps/splitter.h"
#include "merge/trace/cursor.h"
#include "runtime/base/min_heap.h"

#include <math.h>
#include <stdlib.h>

enum {
    OCTAVE_BITS = 3, /* a bucket is an eighth of an octave */
    BUCKETS = 64 << OCTAVE_BITS,
    BINS = 32,
    MIN_STEPS_TO_JUDGE = 8,
    BLOCKS_PER_CHECKPOINT = 8,
};

static const double SLOW_RATIO = 1.75;    /* of a step that stands out to the median */
static const double MIN_EXTRA_NS = 200e3; /* less may be an interrupt */
static const double DRIFT_RATIO = 1.3;    /* of the last quarter to the first, or the reverse */

struct step_sums {
    uint64_t count, length, work, off_cpu;
    struct hp_node_times times;
};

struct listed_step {
    uint64_t number, begin, length;
};

/* Of the steps' work, or of their lengths. */
struct histogram {
    bool is_of_work;
    struct step_sums buckets[BUCKETS];
    struct hp_min_heap largest; /* of places in `listed` */
    struct listed_step listed[HP_LISTED_SLOW_STEPS];
    int64_t listed_above; /* -1 until that is full */
};

struct rank_result {
    struct hp_step_summary_row row; /* all zeros without steps */
    HP_ARRAY(struct hp_slow_step_row) slow_steps;
    HP_ARRAY(struct hp_step_checkpoint_row) checkpoints;
};

struct run_steps {
    const struct hp_scan *scan;
    struct hp_site_index index;
    struct rank_result *ranks;
};

struct rank_steps {
    const struct run_steps *all;
    const struct hp_rank_trace *rank;
    const struct hp_loop_row *loop;
    struct hp_time_filter filter;
    struct hp_step_splitter splitter;
    uint64_t count, begin;
    uint64_t blocks, latest_checkpoint; /* how many have come, and before which that lies */
    struct histogram by_work, by_length;
    struct step_sums bins[BINS];
    unsigned bin_bits; /* a bin has 2 to this power of steps */
};

/* ---- Summing -------------------------------------------------------------------------------- */

static inline void add_step(struct step_sums *sums, const struct hp_step *step)
{
    sums->count++;
    sums->length += step->end - step->begin;
    sums->work += step->work;
    sums->off_cpu += step->off_cpu;
}

static void add_sums(struct step_sums *sums, const struct step_sums *more)
{
    sums->count += more->count;
    sums->length += more->length;
    sums->work += more->work;
    sums->off_cpu += more->off_cpu;
    hp_node_times_add_all(&sums->times, &more->times);
}

static inline size_t bucket_of(uint64_t ticks)
{
    unsigned shift = 63 - OCTAVE_BITS - (unsigned)__builtin_clzll(ticks | 1 << OCTAVE_BITS);
    return ((size_t)shift << OCTAVE_BITS) + (ticks >> shift);
}

static void list_step(struct histogram *histogram, int64_t ticks, struct listed_step step)
{
    struct hp_min_heap *heap = &histogram->largest;
    size_t place = heap->count < HP_LISTED_SLOW_STEPS ? heap->count : heap->items[0].item;
    histogram->listed[place] = step;
    if (heap->count < HP_LISTED_SLOW_STEPS)
        hp_min_heap_push(heap, ticks, place);
    else
        hp_min_heap_replace_first(heap, ticks, place);
    if (heap->count == HP_LISTED_SLOW_STEPS)
        histogram->listed_above = heap->items[0].key;
}

static inline void count_step(struct histogram *histogram, uint64_t ticks, uint64_t number,
                              const struct hp_step *step)
{
    add_step(&histogram->buckets[bucket_of(ticks)], step);
    if ((int64_t)ticks > histogram->listed_above)
        list_step(histogram, (int64_t)ticks,
                  (struct listed_step){
                      .number = number, .begin = step->begin, .length = step->end - step->begin});
}

static void widen_bins(struct rank_steps *own)
{
    for (size_t i = 0; i < BINS / 2; i++) {
        add_sums(&own->bins[2 * i], &own->bins[2 * i + 1]);
        free(own->bins[2 * i + 1].times.items);
        own->bins[i] = own->bins[2 * i];
    }
    for (size_t i = BINS / 2; i < BINS; i++)
        own->bins[i] = (struct step_sums){0};
    own->bin_bits++;
}

/* A first step is often slow for reasons of its own, and its beginning is an estimate. */
static void take_step(void *context, const struct hp_step *step)
{
    struct rank_steps *own = context;
    if (step->begin < own->filter.from || step->end > own->filter.to)
        return;
    uint64_t number = own->count++;
    if (!number)
        own->begin = step->begin;
    if (number >> own->bin_bits == BINS)
        widen_bins(own);
    struct step_sums *bin = &own->bins[number >> own->bin_bits];
    add_step(bin, step);
    if (step->is_first)
        return;
    count_step(&own->by_work, step->work, number, step);
    count_step(&own->by_length, step->end - step->begin, number, step);
    if (step->times.count) {
        hp_node_times_add_all(&bin->times, &step->times);
        hp_node_times_add_all(&own->by_work.buckets[bucket_of(step->work)].times, &step->times);
    }
}

/* ---- Steps that stand out ------------------------------------------------------------------- */

static int64_t ns_of(const struct rank_steps *own, double ticks)
{
    return (int64_t)fmin(fmax(ticks / own->splitter.ticks_per_ns, 0), (double)HP_TIME_LIMIT);
}

static double mean_of(const struct step_sums *sums, bool is_of_work)
{
    return (double)(is_of_work ? sums->work : sums->length) / (double)HP_MAX(sums->count, 1);
}

static double quantile(const struct histogram *histogram, double share)
{
    uint64_t all = 0, below = 0;
    for (size_t i = 0; i < BUCKETS; i++)
        all += histogram->buckets[i].count;
    for (size_t i = 0; i < BUCKETS; i++) {
        below += histogram->buckets[i].count;
        if (below && (double)below >= share * (double)all)
            return mean_of(&histogram->buckets[i], histogram->is_of_work);
    }
    return 0;
}

/* The caller frees the times of the two sums. */
struct outliers {
    size_t first_bucket;
    struct step_sums slow, usual;
};

/* They lie beyond Tukey's outer fence too, so steps that always vary have none. */
static struct outliers find_outliers(const struct rank_steps *own,
                                     const struct histogram *histogram)
{
    double median = quantile(histogram, 0.5), upper = quantile(histogram, 0.75);
    double min_extra =
        fmax(MIN_EXTRA_NS * own->splitter.ticks_per_ns, quantile(&own->by_length, 0.5) / 10);
    double limit = fmax(fmax(SLOW_RATIO * median, median + min_extra),
                        upper + 3 * (upper - quantile(histogram, 0.25)));
    struct outliers outliers = {0};
    for (size_t i = 0; i < BUCKETS; i++) {
        const struct step_sums *bucket = &histogram->buckets[i];
        bool is_slow = mean_of(bucket, histogram->is_of_work) > limit;
        add_sums(is_slow ? &outliers.slow : &outliers.usual, bucket);
        if (bucket->count && !is_slow)
            outliers.first_bucket = i + 1;
    }
    return outliers;
}

static void store_listed(const struct rank_steps *own, const struct histogram *histogram,
                         size_t first_bucket, struct rank_result *result)
{
    for (size_t i = 0; i < histogram->largest.count; i++) {
        const struct listed_step *step = &histogram->listed[histogram->largest.items[i].item];
        if (bucket_of((uint64_t)histogram->largest.items[i].key) >= first_bucket)
            *HP_PUSH(result->slow_steps) = (struct hp_slow_step_row){
                .step = (int64_t)step->number,
                .begin_ns = hp_run_instant(own->rank->run, own->rank->row, step->begin),
                .length_ns = ns_of(own, (double)step->length),
                .rank = own->rank->row->rank,
                .by_work = histogram->is_of_work};
    }
}

/* Extra work counts only if the steps were longer for it, and not where the rank had time to spare
 * or where they were long for another reason. */
static void store_slow_steps(const struct rank_steps *own, struct rank_result *result)
{
    struct outliers found = find_outliers(own, &own->by_work);
    double count = (double)found.slow.count, typical = quantile(&own->by_length, 0.5);
    double extra_work = (double)found.slow.work - count * mean_of(&found.usual, true);
    double extra_length = (double)found.slow.length - count * typical;
    if (extra_length > count * typical / 4 && extra_work > extra_length / 10) {
        struct hp_extra_work extra =
            hp_extra_work_find(&own->all->index, &found.slow.times, &found.usual.times,
                               count / (double)HP_MAX(found.usual.count, 1), extra_work);
        result->row.slow_steps = (int64_t)found.slow.count;
        result->row.slow_ns = ns_of(own, (double)found.slow.length);
        result->row.slow_work_ns = ns_of(own, extra_work);
        result->row.slow_node = extra.node;
        result->row.slow_node_ns = ns_of(own, extra.share * extra_work);
        store_listed(own, &own->by_work, found.first_bucket, result);
    }
    free(found.slow.times.items);
    free(found.usual.times.items);
}

static void store_long_steps(const struct rank_steps *own, struct rank_result *result)
{
    struct outliers found = find_outliers(own, &own->by_length);
    double scale = (double)found.slow.count / (double)HP_MAX(found.usual.count, 1);
    result->row.long_steps = (int64_t)found.slow.count;
    result->row.long_ns = ns_of(own, (double)found.slow.length);
    result->row.long_off_cpu_ns =
        ns_of(own, (double)found.slow.off_cpu - scale * (double)found.usual.off_cpu);
    store_listed(own, &own->by_length, found.first_bucket, result);
}

/* ---- Drift ---------------------------------------------------------------------------------- */

static int compare_reals(const void *a, const void *b)
{
    return HP_COMPARE(*(const double *)a, *(const double *)b);
}

/* The median of the bins' means, so that a few slow steps make no trend. */
static double median_of_bins(const struct step_sums *bins, size_t first, size_t end,
                             bool is_of_work)
{
    double means[BINS];
    for (size_t i = first; i < end; i++)
        means[i - first] = mean_of(&bins[i], is_of_work);
    hp_sort(means, end - first, sizeof *means, compare_reals);
    return means[(end - first - 1) / 2];
}

/* Whether the quarters differ enough, and in one direction, be it gradually or at once. A change in
 * under a fifth of the steps is a few slow steps. */
static bool drifts(const struct step_sums *bins, size_t count, bool is_of_work)
{
    double quarters[4];
    for (size_t i = 0; i < 4; i++)
        quarters[i] = median_of_bins(bins, i * count / 4, (i + 1) * count / 4, is_of_work);
    double change = quarters[3] - quarters[0], low = fmin(quarters[0], quarters[3]);
    if (fabs(change) <= (DRIFT_RATIO - 1) * low)
        return false;
    for (size_t i = 0; i < 3; i++)
        if ((quarters[i + 1] - quarters[i]) / change < -0.1)
            return false;
    size_t changed = 0; /* bins in a row, from the slow end */
    while (changed < count &&
           mean_of(&bins[change > 0 ? count - 1 - changed : changed], is_of_work) - low >
               fabs(change) / 2)
        changed++;
    return quarters[change > 0 ? 2 : 1] - low > fabs(change) / 8 || 5 * changed >= count;
}

static void store_drift(const struct rank_steps *own, struct hp_step_summary_row *row)
{
    size_t count = ((own->count - 1) >> own->bin_bits) + 1, ends = HP_MIN(count / 4, 3);
    /* Where the very first step begins is only estimated, which a median of three makes up for. */
    size_t first = ends < 3 && count > 1;
    double first_work = median_of_bins(own->bins, first, first + ends, true);
    double last_work = median_of_bins(own->bins, count - ends, count, true);
    row->first_ns = ns_of(own, median_of_bins(own->bins, first, first + ends, false));
    row->last_ns = ns_of(own, median_of_bins(own->bins, count - ends, count, false));
    row->first_work_ns = ns_of(own, first_work);
    row->last_work_ns = ns_of(own, last_work);
    row->length_drifts = drifts(own->bins, count, false);
    if (!drifts(own->bins, count, true))
        return;
    struct step_sums halves[2] = {0};
    for (size_t i = 0; i < count; i++)
        add_sums(&halves[2 * i >= count], &own->bins[i]);
    const struct step_sums *high = &halves[last_work > first_work];
    const struct step_sums *low = &halves[last_work <= first_work];
    double scale = (double)high->count / (double)low->count;
    struct hp_extra_work extra =
        hp_extra_work_find(&own->all->index, &high->times, &low->times, scale,
                           (double)high->work - scale * (double)low->work);
    double extra_work =
        (double)(high->work + low->work) - (double)own->count * fmin(first_work, last_work);
    row->drift_ns = ns_of(own, extra_work);
    row->drift_node = extra.node;
    row->drift_node_ns = ns_of(own, extra.share * extra_work);
    free(halves[0].times.items);
    free(halves[1].times.items);
}

/* ---- The analysis --------------------------------------------------------------------------- */

static void store(const struct rank_steps *own, struct rank_result *result)
{
    double length = 0, work = 0;
    for (size_t i = 0; i < BINS; i++) {
        length += (double)own->bins[i].length;
        work += (double)own->bins[i].work;
    }
    double typical = quantile(&own->by_length, 0.5);
    result->row = (struct hp_step_summary_row){
        .steps = (int64_t)own->count,
        .begin_ns = hp_run_instant(own->rank->run, own->rank->row, own->begin),
        .length_ns = ns_of(own, length),
        .work_ns = ns_of(own, work),
        .typical_ns = ns_of(own, typical > 0 ? typical : length / (double)own->count),
        .rank = own->rank->row->rank,
        .slow_node = HP_NONE,
        .drift_node = HP_NONE};
    if (own->count < MIN_STEPS_TO_JUDGE)
        return;
    store_slow_steps(own, result);
    store_long_steps(own, result);
    store_drift(own, &result->row);
}

static void *begin(struct hp_scan *scan)
{
    struct hp_run *run = scan->run;
    run->steps.summaries.count = run->steps.slow_steps.count = run->steps.checkpoints.count = 0;
    if (!run->steps.loops.count)
        return NULL;
    struct run_steps *all = hp_alloc(1, sizeof *all);
    *all =
        (struct run_steps){.scan = scan, .ranks = hp_alloc(run->ranks.count, sizeof *all->ranks)};
    hp_site_index_init(&all->index, run);
    return all;
}

static void *begin_rank(void *state, const struct hp_rank_trace *rank)
{
    const struct run_steps *all = state;
    const struct hp_loop_row *loop = hp_loop_of_rank(rank->run, rank->row->rank);
    if (!loop || !all->scan->ranks[rank->index].chosen)
        return NULL;
    struct rank_steps *own = hp_alloc(1, sizeof *own);
    own->all = all;
    own->rank = rank;
    own->loop = loop;
    own->filter = all->scan->ranks[rank->index].filter;
    own->by_work.is_of_work = true;
    own->by_work.listed_above = own->by_length.listed_above = -1;
    return own;
}

static void *begin_thread(void *rank_state, const struct hp_thread_trace *thread)
{
    struct rank_steps *own = rank_state;
    if (thread->number != own->loop->thread)
        return NULL;
    size_t skipped = hp_thread_skipped_blocks(own->rank, thread, own->filter);
    hp_step_splitter_init(&own->splitter, &own->all->index, own->rank->row, own->loop,
                          hp_thread_time_before(own->rank, thread, skipped), take_step, own);
    return own;
}

static void take_batch(void *thread_state, const struct hp_batch *batch)
{
    struct rank_steps *own = thread_state;
    struct hp_step_checkpoint_row row;
    if (own->all->scan->is_merge && own->blocks - own->latest_checkpoint >= BLOCKS_PER_CHECKPOINT &&
        hp_step_splitter_save(&own->splitter, &row)) {
        row.steps = (int64_t)own->count;
        row.block = own->latest_checkpoint = own->blocks;
        row.rank = own->rank->row->rank;
        *HP_PUSH(own->all->ranks[own->rank->index].checkpoints) = row;
    }
    own->blocks++;
    hp_step_splitter_add(&own->splitter, batch);
}

static void end_rank(void *rank_state)
{
    struct rank_steps *own = rank_state;
    if (own->count)
        store(own, &own->all->ranks[own->rank->index]);
    for (size_t i = 0; i < BUCKETS; i++)
        free(own->by_work.buckets[i].times.items);
    for (size_t i = 0; i < BINS; i++)
        free(own->bins[i].times.items);
    free(own->by_work.largest.items);
    free(own->by_length.largest.items);
    hp_step_splitter_deinit(&own->splitter);
    free(own);
}

static int publish(void *state, struct hp_error *err)
{
    (void)err;
    struct run_steps *all = state;
    struct hp_run *run = all->scan->run;
    const struct hp_part parts[] = {HP_PART(struct rank_result, row),
                                    HP_ARRAY_PART(struct rank_result, slow_steps),
                                    HP_ARRAY_PART(struct rank_result, checkpoints),
                                    {0}};
    hp_gather_items(all->ranks, run->ranks.count, sizeof *all->ranks, parts);
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct rank_result *result = &all->ranks[i];
        if (result->row.steps)
            *HP_PUSH(run->steps.summaries) = result->row;
        HP_APPEND(run->steps.slow_steps, result->slow_steps.items, result->slow_steps.count);
        HP_APPEND(run->steps.checkpoints, result->checkpoints.items, result->checkpoints.count);
    }
    hp_free_items(all->ranks, run->ranks.count, sizeof *all->ranks, parts);
    hp_site_index_deinit(&all->index);
    free(all);
    return 0;
}

const struct hp_analysis hp_step_summary_analysis = {
    .name = "steps",
    .needs_aligned_clocks = true,
    .begin = begin,
    .begin_rank = begin_rank,
    .begin_thread = begin_thread,
    .batch = take_batch,
    .end_rank = end_rank,
    .publish = publish,
};
