/* Load imbalance by function, from whole-run totals.
 *
 * 1. A function's work on a rank is its total time there, less the MPI calls below it, in which
 *    early ranks wait. Its excess is the largest work of any rank less the mean.
 * 2. Every caller of a slow function is slow too, so the excess passes down the call graph, callers
 *    first, to each callee that holds a fifth or more of it. It stays with the caller if the
 *    callee's name says less: a routine of the C runtime, or a helper that others use too. What a
 *    function neither passes down nor leaves with its callers is its own excess.
 * 3. A function is a finding if its own excess is large, sampling noise cannot explain it, and its
 *    slow ranks are busier overall too.
 *
 * Where the record of some rank ends early, all are compared up to that time. Totals cannot be cut,
 * so those are scaled down instead, and then support no finding.
 *
 * For example, main calls solve, which calls memcpy. Of four ranks, one works 4 s longer in solve,
 * all of it in memcpy. Each of the three has an excess of 3 s. That of main passes to solve, and
 * memcpy leaves its own there, so only solve has an own excess, of 3 s. */
#include "analysis/profile/imbalance.h"

#include "analysis/profile/call_tree.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- One rank's time by call path ----------------------------------------------------------- */

/* Of a path and all below it. Work is time outside calls that wait. */
struct path_time {
    int64_t total_ns, work_ns;
    uint64_t samples;
    bool listed;
};

struct rank_times {
    const struct hp_call_tree *tree;
    struct path_time *of_path;
    uint32_t *paths; /* those that the loaded rank ran */
    size_t path_count;
    int64_t common_end_ns; /* to which longer records are scaled down, or INT64_MAX */
};

static void rank_times_init(struct rank_times *times, const struct hp_call_tree *tree)
{
    *times = (struct rank_times){
        .tree = tree,
        .common_end_ns = hp_query_common_end_ns(tree->query),
        .of_path = hp_alloc(tree->paths.count, sizeof *times->of_path),
        .paths = hp_alloc(tree->paths.count, sizeof *times->paths),
    };
}

static void rank_times_deinit(struct rank_times *times)
{
    free(times->of_path);
    free(times->paths);
}

/* Lists `path` and its ancestors, each after its parent. */
static void list_path(struct rank_times *times, uint32_t path)
{
    const struct hp_path *paths = times->tree->paths.items;
    for (uint32_t p = path; p != HP_NONE && !times->of_path[p].listed; p = paths[p].parent)
        times->path_count++;
    size_t at = times->path_count;
    for (uint32_t p = path; p != HP_NONE && !times->of_path[p].listed; p = paths[p].parent) {
        times->of_path[p].listed = true;
        times->paths[--at] = p;
    }
}

/* Visits only the paths that the rank ran, so that a pass over all ranks takes linear time. */
static void rank_times_load(struct rank_times *times, const struct hp_rank_row *rank)
{
    const struct hp_call_tree *tree = times->tree;
    while (times->path_count)
        times->of_path[times->paths[--times->path_count]] = (struct path_time){0};
    double share = 1;
    if (rank->end_ns > HP_MAX(times->common_end_ns, rank->begin_ns))
        share = (double)HP_MAX(times->common_end_ns - rank->begin_ns, 0) /
                (double)(rank->end_ns - rank->begin_ns);
    HP_FOR_EACH_PROFILE_ROW (spent, tree->query, rank) {
        uint32_t path = tree->path_of_node[spent->node];
        if (path == HP_NONE)
            continue;
        list_path(times, path);
        int64_t ns = share < 1 ? llround(share * (double)spent->self_ns) : spent->self_ns;
        times->of_path[path].total_ns += ns;
        times->of_path[path].samples += spent->samples;
        if (!hp_frame_waits(hp_function_kind(tree->query, tree->paths.items[path].function)))
            times->of_path[path].work_ns += ns;
    }
    for (size_t i = times->path_count; i-- > 0;) {
        const struct path_time *child = &times->of_path[times->paths[i]];
        uint32_t parent = tree->paths.items[times->paths[i]].parent;
        if (parent == HP_NONE)
            continue;
        times->of_path[parent].total_ns += child->total_ns;
        times->of_path[parent].work_ns += child->work_ns;
        times->of_path[parent].samples += child->samples;
    }
}

/* ---- Which function to name ----------------------------------------------------------------- */

static const double MIN_PART_PASSED = 0.2; /* of a caller's excess */
static const double HELPER_RATIO = 1.1;    /* a helper's mean time over its caller's */

/* An arc's work on the slowest rank of its caller, and of its callee, less its mean work. */
struct arc_excess {
    double for_caller, for_callee;
};

struct attribution {
    struct hp_imbalance_row *rows;
    struct hp_call_graph graph;
    struct arc_excess *arcs;
    bool *in_program;      /* by function: it is the program's own, or calls back into it */
    double *kept;          /* by function: the part of its excess that stays with its callers */
    double *passed;        /* by function: the part that passes to its callees */
    double *leaving_cycle; /* by cycle: the part that passes to callees outside it */
};

static bool is_runtime(const struct hp_query *query, uint32_t function)
{
    return hp_function_is_system(hp_function_module(query, function),
                                 hp_function_name(query, function)) ||
           (hp_function_kind(query, function) == HP_FRAME_LABEL &&
            strcmp(hp_function_name(query, function), HP_LABEL_KERNEL) == 0);
}

static void find_program(struct attribution *attribution)
{
    const struct hp_query *query = attribution->graph.tree->query;
    const struct hp_call_arc *arcs = attribution->graph.arcs.items;
    for (size_t i = 0; i < query->run.functions.count; i++) {
        uint32_t f = attribution->graph.callees_first[i];
        attribution->in_program[f] = !is_runtime(query, f);
        for (uint32_t a = attribution->graph.vertices[f].first_out; a != HP_NONE;
             a = arcs[a].next_out)
            attribution->in_program[f] |= attribution->in_program[arcs[a].callee];
    }
}

static void measure_arcs(struct attribution *attribution)
{
    const struct hp_call_tree *tree = attribution->graph.tree;
    struct rank_times times;
    rank_times_init(&times, tree);
    for (size_t r = 0; r < tree->query->run.ranks.count; r++) {
        rank_times_load(&times, &tree->query->run.ranks.items[r]);
        for (size_t i = 0; i < times.path_count; i++) {
            uint32_t p = times.paths[i], a = attribution->graph.arc_of_path[p];
            const struct hp_call_arc *arc = &attribution->graph.arcs.items[a];
            if (tree->paths.items[p].outermost != p || arc->caller == HP_NONE)
                continue;
            double work = (double)times.of_path[p].work_ns;
            double mean = work / (double)tree->query->run.ranks.count;
            attribution->arcs[a].for_caller +=
                (attribution->rows[arc->caller].work.max_index == r ? work : 0) - mean;
            attribution->arcs[a].for_callee +=
                (attribution->rows[arc->callee].work.max_index == r ? work : 0) - mean;
        }
    }
    rank_times_deinit(&times);
}

static void pass_excess_to_callees(struct attribution *attribution, uint32_t function)
{
    const struct hp_call_graph *graph = &attribution->graph;
    const struct hp_distribution *work = &attribution->rows[function].work;
    double excess = hp_distribution_excess(work);
    double kept_above = excess > 0 ? fmin(attribution->kept[function] / excess, 1) : 0;
    for (uint32_t a = graph->vertices[function].first_out; a != HP_NONE;
         a = graph->arcs.items[a].next_out) {
        const struct hp_call_arc *arc = &graph->arcs.items[a];
        const struct hp_imbalance_row *callee = &attribution->rows[arc->callee];
        if (callee->waits || arc->recursive)
            continue;
        double part = attribution->arcs[a].for_caller,
               its_part = fmax(attribution->arcs[a].for_callee, 0);
        bool runtime = attribution->in_program[function] && !attribution->in_program[arc->callee];
        bool helper = callee->work.mean_ns > HELPER_RATIO * work->mean_ns &&
                      its_part > hp_distribution_excess(&callee->work) / 2;
        attribution->kept[arc->callee] += its_part * (runtime || helper ? 1 : kept_above);
        if (runtime || helper || part < MIN_PART_PASSED * excess)
            continue;
        attribution->passed[function] += part;
        if (graph->vertices[function].cycle && !hp_call_graph_within_cycle(graph, arc))
            attribution->leaving_cycle[graph->vertices[function].cycle] += part;
    }
}

static void set_own_excess(struct attribution *attribution, uint32_t function)
{
    struct hp_imbalance_row *row = &attribution->rows[function];
    const struct hp_vertex *vertex = &attribution->graph.vertices[function];
    double excess = hp_distribution_excess(&row->work), largest = excess / 2;
    double passed = fmax(attribution->passed[function], attribution->leaving_cycle[vertex->cycle]);
    row->own_ns = fmax(excess - passed - attribution->kept[function], 0);
    row->caller = HP_NONE;
    for (uint32_t a = vertex->first_in; a != HP_NONE;
         a = attribution->graph.arcs.items[a].next_in) {
        if (attribution->arcs[a].for_callee > largest) {
            largest = attribution->arcs[a].for_callee;
            row->caller = attribution->graph.arcs.items[a].caller;
        }
    }
}

/* Sets `own_ns` and `caller` from `work`, in rows that are indexed by function. */
static void attribute_excess(struct hp_imbalance_row *rows, const struct hp_call_tree *tree)
{
    size_t count = tree->query->run.functions.count;
    struct attribution attribution = {.rows = rows};
    hp_call_graph_init(&attribution.graph, tree);
    attribution.arcs = hp_alloc(attribution.graph.arcs.count, sizeof *attribution.arcs);
    attribution.in_program = hp_alloc(count, sizeof *attribution.in_program);
    attribution.kept = hp_alloc(count, sizeof *attribution.kept);
    attribution.passed = hp_alloc(count, sizeof *attribution.passed);
    attribution.leaving_cycle =
        hp_alloc(attribution.graph.cycle_count + 1, sizeof *attribution.leaving_cycle);
    find_program(&attribution);
    measure_arcs(&attribution);
    for (size_t i = count; i-- > 0;)
        pass_excess_to_callees(&attribution, attribution.graph.callees_first[i]);
    for (uint32_t f = 0; f < count; f++)
        set_own_excess(&attribution, f);
    free(attribution.arcs);
    free(attribution.in_program);
    free(attribution.kept);
    free(attribution.passed);
    free(attribution.leaving_cycle);
    hp_call_graph_deinit(&attribution.graph);
}

/* ---- Significance and order ----------------------------------------------------------------- */

static const double FEW_SAMPLES = 5;
static const double MIN_FINDING_NS = 10e6;
static const double MIN_PART_OF_COMPUTE = 0.05, MIN_PART_OF_RUN = 0.01;
/* Any shared machine takes ranks off the CPU unevenly, so this needs more to be mentioned. */
static const double MIN_OFF_CPU_PART_OF_RUN = 0.1;

struct function_times {
    struct hp_order total, work; /* by rank, without the ranks that never ran it */
    uint64_t samples;            /* at and below it */
};

/* The whole run, for scale. */
struct run_totals {
    double samples, active_ns, max_compute_ns, compute_ns, off_cpu_ns;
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
    struct rank_times times;
    rank_times_init(&times, tree);
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        rank_times_load(&times, &query->run.ranks.items[r]);
        for (size_t i = 0; i < times.path_count; i++) {
            const struct hp_path *path = &tree->paths.items[times.paths[i]];
            const struct path_time *time = &times.of_path[times.paths[i]];
            if (path->outermost != times.paths[i])
                continue;
            bool waits = hp_frame_waits(hp_function_kind(query, path->function));
            add_time(&functions[path->function].total, r, time->total_ns);
            add_time(&functions[path->function].work, r, waits ? time->total_ns : time->work_ns);
            functions[path->function].samples += time->samples;
        }
    }
    rank_times_deinit(&times);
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

static struct run_totals sum_run(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct run_totals totals = {0};
    for (size_t f = 0; f < query->run.functions.count; f++) {
        totals.samples += (double)tree->functions[f].samples;
        if (!hp_function_starts_or_ends_mpi(query, f))
            totals.active_ns += (double)tree->functions[f].self_ns / (double)query->run.ranks.count;
    }
    HP_FOR_EACH_RANK (rank, query) {
        totals.max_compute_ns = fmax(totals.max_compute_ns, (double)rank->compute_ns);
        totals.compute_ns += (double)rank->compute_ns;
        totals.off_cpu_ns += (double)rank->off_cpu_ns;
    }
    return totals;
}

/* A rank's CPU time is measured, and its samples only divide it, so a function's count varies as
 * a binomial does. The largest of n equal ranks lies about sqrt(2 ln n) deviations above the
 * rest; real extra time must clear that by two more, and by a few samples. */
static bool is_significant(const struct hp_distribution *work, double samples, double ranks,
                           const struct run_totals *totals)
{
    if (!work->slow.count || samples == 0) /* a time without samples was measured */
        return work->slow.count > 0;
    double per_rank = samples / ranks, extra_samples = work->extra_ns / work->mean_ns * per_rank;
    double others = ranks - (double)hp_rank_set_size(&work->slow);
    double deviation = sqrt(per_rank * fmax(1 - samples / totals->samples, 0) * (1 + 1 / others));
    return extra_samples > (sqrt(2 * log(ranks)) + 2) * deviation + FEW_SAMPLES;
}

/* How much busier the `slow` ranks are than the others. Ranks that merely do other work than the
 * rest are not late. */
static double overall_extra_ns(const struct hp_query *query, const struct hp_rank_set *slow,
                               bool off_cpu, const struct run_totals *totals)
{
    double sum = 0, count = 0, all = totals->compute_ns + (off_cpu ? totals->off_cpu_ns : 0);
    HP_FOR_EACH_RANK (rank, query) {
        if (hp_rank_set_has(slow, rank->rank)) {
            sum += (double)(rank->compute_ns + (off_cpu ? rank->off_cpu_ns : 0));
            count++;
        }
    }
    return sum / count - (all - sum) / ((double)query->run.ranks.count - count);
}

static bool is_finding(const struct hp_imbalance_row *row, const struct hp_query *query,
                       const struct run_totals *totals)
{
    bool off_cpu = hp_function_is_off_cpu(query, row->function);
    double min_ns = off_cpu ? MIN_OFF_CPU_PART_OF_RUN * totals->active_ns
                            : fmax(MIN_PART_OF_COMPUTE * totals->max_compute_ns,
                                   MIN_PART_OF_RUN * totals->active_ns);
    return !row->waits && row->significant && row->own_ns >= fmax(min_ns, MIN_FINDING_NS) &&
           overall_extra_ns(query, &row->work.slow, off_cpu, totals) >= row->work.extra_ns / 2;
}

/* Findings in code come first: where ranks share cores, time off the CPU follows from them. */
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
        order = HP_COMPARE(hp_distribution_excess(&b->total), hp_distribution_excess(&a->total));
    if (!order)
        order = HP_COMPARE(b->depth, a->depth);
    return order ? order : HP_COMPARE(a->function, b->function);
}

static void compare_ranks(struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    bool is_scaled = hp_query_common_end_ns(query) != INT64_MAX;
    struct run_totals totals = sum_run(tree);
    struct function_times *times = collect_times(tree);
    struct hp_imbalance_row *rows = hp_alloc(query->run.functions.count, sizeof *rows);
    *imbalance = (struct hp_imbalance){.rows = rows, .active_ns = totals.active_ns};
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        rows[f].function = f;
        rows[f].depth = tree->functions[f].depth;
        rows[f].waits = hp_frame_waits(hp_function_kind(query, f));
        hp_distribution_init(&rows[f].total, query, &times[f].total);
        hp_distribution_init(&rows[f].work, query, &times[f].work);
        rows[f].significant = !is_scaled && is_significant(&rows[f].work, (double)times[f].samples,
                                                           (double)query->run.ranks.count, &totals);
        free(times[f].total.items);
        free(times[f].work.items);
    }
    free(times);
    attribute_excess(rows, tree);
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        if (!tree->functions[f].ran) /* its distributions are empty, and need no freeing */
            continue;
        if (hp_function_kind(query, f) == HP_FRAME_GPU) /* likewise: it takes no CPU time */
            continue;
        if (rows[f].waits) /* when all but one rank wait, the maximum is hardly over the mean */
            rows[f].own_ns = rows[f].total.mean_ns - (double)rows[f].total.min_ns;
        rows[f].finding = is_finding(&rows[f], query, &totals);
        imbalance->working_count += !rows[f].waits;
        rows[imbalance->count++] = rows[f];
    }
    qsort_r(rows, imbalance->count, sizeof *rows, compare_rows, (void *)query);
}

void hp_imbalance_init(struct hp_imbalance *imbalance, const struct hp_call_tree *tree)
{
    const struct hp_query *common = hp_query_of_common_span(tree->query);
    if (common && common != tree->query) {
        struct hp_call_tree common_tree;
        hp_call_tree_init(&common_tree, common);
        compare_ranks(imbalance, &common_tree);
        hp_call_tree_deinit(&common_tree);
    } else {
        compare_ranks(imbalance, tree);
    }
    imbalance->common_end_ns = hp_query_common_end_ns(tree->query);
    imbalance->is_scaled = !common;
}

void hp_imbalance_deinit(struct hp_imbalance *imbalance)
{
    for (size_t i = 0; i < imbalance->count; i++) {
        hp_distribution_deinit(&imbalance->rows[i].total);
        hp_distribution_deinit(&imbalance->rows[i].work);
    }
    free(imbalance->rows);
}
