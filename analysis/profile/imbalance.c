#include "analysis/profile/imbalance.h"

#include "analysis/profile/blame.h"
#include "analysis/profile/rank_times.h"

#include <math.h>
#include <stdlib.h>

static const double FEW_SAMPLES = 5;
static const double MIN_FINDING_NS = 10e6;
static const double MIN_PART_OF_COMPUTE = 0.05, MIN_PART_OF_RUN = 0.01;
/* Any shared machine takes ranks off the CPU unevenly, so this needs more to be worth a word. */
static const double MIN_OFF_CPU_PART_OF_RUN = 0.1;

struct function_times {
    struct hp_order total, work; /* by rank, without the ranks that never ran it */
    uint64_t samples;            /* at and below it */
};

/* The whole run, for scale. */
struct scale {
    double samples, active_ns, most_compute_ns, compute_ns, off_cpu_ns;
};

static void add_time(struct hp_order *times, size_t rank, int64_t ns)
{
    if (times->count && times->items[times->count - 1].index == rank)
        times->items[times->count - 1].weight += ns;
    else
        hp_order_add(times, rank, ns, 0);
}

static struct function_times *collect_times(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct function_times *functions = hp_alloc(query->run.functions.count, sizeof *functions);
    struct hp_rank_times times;
    hp_rank_times_init(&times, tree);
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        hp_rank_times_load(&times, &query->run.ranks.items[r]);
        for (size_t i = 0; i < times.path_count; i++) {
            const struct hp_path *path = &tree->paths.items[times.paths[i]];
            const struct hp_path_time *time = &times.of_path[times.paths[i]];
            if (path->outermost != times.paths[i])
                continue;
            bool waits = hp_frame_waits(hp_function_kind(query, path->function));
            add_time(&functions[path->function].total, r, time->total_ns);
            add_time(&functions[path->function].work, r, waits ? time->total_ns : time->work_ns);
            functions[path->function].samples += time->samples;
        }
    }
    hp_rank_times_deinit(&times);
    return functions;
}

struct hp_order *hp_work_by_rank(const struct hp_call_tree *tree)
{
    struct function_times *times = collect_times(tree);
    struct hp_order *work = hp_alloc(tree->query->run.functions.count, sizeof *work);
    for (size_t f = 0; f < tree->query->run.functions.count; f++) {
        work[f] = times[f].work;
        free(times[f].total.items);
    }
    free(times);
    return work;
}

static struct scale measure_scale(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct scale scale = {0};
    for (size_t f = 0; f < query->run.functions.count; f++) {
        scale.samples += (double)tree->functions[f].samples;
        if (!hp_function_starts_or_ends_mpi(query, f))
            scale.active_ns += (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    }
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        scale.most_compute_ns =
            fmax(scale.most_compute_ns, (double)query->run.ranks.items[r].compute_ns);
        scale.compute_ns += (double)query->run.ranks.items[r].compute_ns;
        scale.off_cpu_ns += (double)query->run.ranks.items[r].off_cpu_ns;
    }
    return scale;
}

/* A rank's CPU time is measured, and its samples only divide it, so a function's count varies as
 * a binomial does. The largest of n equal ranks lies about sqrt(2 ln n) deviations above the
 * rest; a real lead must clear that by two more, and by a few samples. */
static bool is_significant(const struct hp_spread *work, double samples, double ranks,
                           const struct scale *scale)
{
    if (!work->slow.count || samples == 0) /* a time without samples was measured */
        return work->slow.count > 0;
    double per_rank = samples / ranks, lead = work->lead_ns / work->mean_ns * per_rank;
    double others = ranks - (double)hp_rank_set_size(&work->slow);
    double deviation = sqrt(per_rank * fmax(1 - samples / scale->samples, 0) * (1 + 1 / others));
    return lead > (sqrt(2 * log(ranks)) + 2) * deviation + FEW_SAMPLES;
}

/* How much busier the `slow` ranks are than the others. Ranks that merely do other work than the
 * rest are not late. */
static double overall_lead(const struct hp_query *query, const struct hp_rank_set *slow,
                           bool off_cpu, const struct scale *scale)
{
    double sum = 0, count = 0, all = scale->compute_ns + (off_cpu ? scale->off_cpu_ns : 0);
    HP_FOR_EACH_RANK (rank, query) {
        if (hp_rank_set_has(slow, rank->rank)) {
            sum += (double)(rank->compute_ns + (off_cpu ? rank->off_cpu_ns : 0));
            count++;
        }
    }
    return sum / count - (all - sum) / ((double)query->run.ranks.count - count);
}

static bool is_finding(const struct hp_imbalance_row *row, const struct hp_query *query,
                       const struct scale *scale)
{
    bool off_cpu = hp_function_is_off_cpu(query, row->function);
    double least = off_cpu ? MIN_OFF_CPU_PART_OF_RUN * scale->active_ns
                           : fmax(MIN_PART_OF_COMPUTE * scale->most_compute_ns,
                                  MIN_PART_OF_RUN * scale->active_ns);
    return !row->waits && row->significant && row->own_ns >= fmax(least, MIN_FINDING_NS) &&
           overall_lead(query, &row->work.slow, off_cpu, scale) >= row->work.lead_ns / 2;
}

/* Findings in code lead: where ranks share cores, time off the CPU follows from them. */
static int tier_of(const struct hp_imbalance_row *row, const struct hp_query *query)
{
    if (row->waits)
        return 3;
    if (!row->finding)
        return 2;
    return hp_function_is_off_cpu(query, row->function);
}

static int compare_rows(const void *left, const void *right, void *query)
{
    const struct hp_imbalance_row *a = left, *b = right;
    int order = tier_of(a, query) - tier_of(b, query);
    if (!order)
        order = HP_COMPARE(llround(b->own_ns), llround(a->own_ns));
    if (!order)
        order = HP_COMPARE(hp_spread_excess(&b->total), hp_spread_excess(&a->total));
    if (!order)
        order = HP_COMPARE(b->depth, a->depth);
    return order ? order : HP_COMPARE(a->function, b->function);
}

void hp_imbalance_init(struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct scale scale = measure_scale(tree);
    struct function_times *times = collect_times(tree);
    struct hp_imbalance_row *rows = hp_alloc(query->run.functions.count, sizeof *rows);
    *imbalance = (struct hp_imbalance){.rows = rows, .active_ns = scale.active_ns};
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        rows[f].function = f;
        rows[f].depth = tree->functions[f].depth;
        rows[f].waits = hp_frame_waits(hp_function_kind(query, f));
        hp_spread_init(&rows[f].total, query, &times[f].total);
        hp_spread_init(&rows[f].work, query, &times[f].work);
        rows[f].significant = is_significant(&rows[f].work, (double)times[f].samples,
                                             (double)query->run.ranks.count, &scale);
        free(times[f].total.items);
        free(times[f].work.items);
    }
    free(times);
    hp_blame_assign(rows, tree);
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        if (!tree->functions[f].ran) /* its spreads are empty, and own nothing */
            continue;
        if (hp_function_kind(query, f) == HP_FRAME_GPU) /* likewise: it takes no CPU time */
            continue;
        if (rows[f].waits) /* when all but one rank wait, the maximum is hardly over the mean */
            rows[f].own_ns = rows[f].total.mean_ns - (double)rows[f].total.min_ns;
        rows[f].finding = is_finding(&rows[f], query, &scale);
        imbalance->working_count += !rows[f].waits;
        rows[imbalance->count++] = rows[f];
    }
    qsort_r(rows, imbalance->count, sizeof *rows, compare_rows, (void *)query);
}

void hp_imbalance_deinit(struct hp_imbalance *imbalance)
{
    for (size_t i = 0; i < imbalance->count; i++) {
        hp_spread_deinit(&imbalance->rows[i].total);
        hp_spread_deinit(&imbalance->rows[i].work);
    }
    free(imbalance->rows);
}
