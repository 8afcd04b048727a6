#include "analysis/diagnosis/diff.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/mpi/wait_states.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double CLEAR_DEVIATIONS = 2;

/* One function, or all of one name, in both runs. */
struct pair {
    const char *name, *kind;
    int64_t mean_ns[2], max_ns[2], calls[2];
    double samples[2], share[2]; /* the latter of all samples of the run */
    bool seen[2], is_code;
};

struct comparison {
    HP_ARRAY(struct pair) pairs;
    struct hp_map index; /* hash of a full name to 1 + its place */
    double ranks[2];
    bool sampled[2];
};

static int64_t elapsed_of(const struct hp_call_tree *tree, bool traced)
{
    const struct hp_query *query = tree->query;
    if (traced)
        return query->run.wait_results.scope.items->elapsed_ns;
    int64_t longest = 0;
    HP_FOR_EACH_RANK (rank, query) {
        int64_t ns = rank->wall_ns;
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (hp_function_starts_or_ends_mpi(query, hp_node_function(query, spent->node)))
                ns -= spent->self_ns;
        longest = HP_MAX(longest, ns);
    }
    return longest;
}

static bool is_traced(const struct hp_query *query)
{
    return query->run.wait_results.scope.count && !query->run.wait_results.scope.items->cut_short;
}

void hp_diff_measure(const struct hp_call_tree *trees, enum hp_diff_metric metric, int64_t *ns)
{
    bool traced = is_traced(trees[0].query) && is_traced(trees[1].query);
    for (int side = 0; side < 2; side++) {
        const struct hp_query *query = trees[side].query;
        ns[side] = metric == HP_DIFF_ELAPSED ? elapsed_of(&trees[side], traced) : 0;
        for (size_t r = 0; metric == HP_DIFF_COMPUTE && r < query->run.ranks.count; r++)
            ns[side] = HP_MAX(ns[side], query->run.ranks.items[r].compute_ns);
    }
}

/* Modules play no part, since a rebuilt program may well have another name. */
static uint32_t pair_of(struct comparison *comparison, const struct hp_call_tree *tree, size_t f)
{
    const char *key = *hp_function_full_name(tree->query, f) ? hp_function_full_name(tree->query, f)
                                                             : hp_function_name(tree->query, f);
    uint64_t *known = hp_map_at(&comparison->index, hp_hash_bytes(key, strlen(key)));
    if (!*known) {
        int64_t calls = hp_call_tree_calls(tree, (uint32_t)f, 0);
        *HP_PUSH(comparison->pairs) =
            (struct pair){.name = tree->functions[f].name ? tree->functions[f].name
                                                          : hp_function_name(tree->query, f),
                          .kind = hp_frame_kind_name(hp_function_kind(tree->query, f)),
                          .calls = {calls, calls},
                          .is_code = hp_function_kind(tree->query, f) == HP_FRAME_CODE};
        *known = comparison->pairs.count;
    }
    return (uint32_t)(*known - 1);
}

/* The sum over functions of one name is exact only if each count is. */
static void add_calls(struct pair *pair, int side, int64_t calls)
{
    if (!pair->seen[side] || calls == HP_UNKNOWN)
        pair->calls[side] = calls;
    else if (pair->calls[side] != HP_UNKNOWN)
        pair->calls[side] += calls;
    pair->seen[side] = true;
}

static void add_run(struct comparison *comparison, const struct hp_call_tree *tree, int side)
{
    const struct hp_query *query = tree->query;
    uint32_t *pair_numbers = hp_alloc(query->run.functions.count, sizeof *pair_numbers);
    comparison->ranks[side] = fmax(hp_summary(query)->world_size, (double)query->run.ranks.count);
    comparison->sampled[side] = hp_summary(query)->sample_rate > 0;
    double samples = 0;
    for (size_t f = 0; f < query->run.functions.count; f++)
        samples += (double)tree->functions[f].samples;
    for (size_t f = 0; f < query->run.functions.count; f++) {
        const struct hp_function_sum *sum = &tree->functions[f];
        if (!sum->self_ns && tree->counts.functions[f].calls == HP_UNKNOWN)
            continue;
        pair_numbers[f] = pair_of(comparison, tree, f);
        struct pair *pair = &comparison->pairs.items[pair_numbers[f]];
        pair->mean_ns[side] += sum->self_ns / (int64_t)query->run.ranks.count;
        pair->samples[side] += (double)sum->samples;
        pair->share[side] = pair->samples[side] / fmax(samples, 1);
        add_calls(pair, side, hp_function_calls(tree, (uint32_t)f));
    }
    for (size_t r = 0; r < query->run.ranks.count && comparison->pairs.count; r++) {
        struct hp_sums times = {0};
        HP_FOR_EACH_PROFILE_ROW (spent, query, &query->run.ranks.items[r]) {
            if (!spent->self_ns)
                continue;
            uint32_t number = pair_numbers[hp_node_function(query, spent->node)];
            int64_t *most = &comparison->pairs.items[number].max_ns[side];
            int64_t so_far = hp_sums_add(&times, number, spent->self_ns)->weight;
            *most = HP_MAX(*most, so_far);
        }
        hp_sums_deinit(&times);
    }
    free(pair_numbers);
}

/* Kernels and copies run beside the CPU's time, and so are not in the ranks' profiles. */
static void add_gpu_work(struct comparison *comparison, const struct hp_call_tree *tree, int side)
{
    const struct hp_query *query = tree->query;
    struct hp_sums by_rank = {0};
    for (size_t i = 0; i < query->run.activity.gpu_work.count; i++) {
        const struct hp_work_row *row = &query->run.activity.gpu_work.items[i];
        if (row->node == HP_NONE || !row->time.timed)
            continue;
        uint32_t number = pair_of(comparison, tree, hp_node_function(query, row->node));
        struct pair *pair = &comparison->pairs.items[number];
        uint64_t key = (uint64_t)number << 32 | (uint32_t)row->rank;
        int64_t so_far = hp_sums_add(&by_rank, key, row->time.ns)->weight;
        if (pair->calls[side] == HP_UNKNOWN)
            pair->calls[0] = pair->calls[1] = 0;
        pair->calls[side] += (int64_t)row->time.count;
        pair->mean_ns[side] += row->time.ns / (int64_t)query->run.ranks.count;
        pair->max_ns[side] = HP_MAX(pair->max_ns[side], so_far);
    }
    hp_sums_deinit(&by_rank);
}

/* B's time less what perfect strong scaling from A would give. */
static int64_t lost_of(const struct pair *pair, const double *ranks)
{
    return pair->mean_ns[1] - llround((double)pair->mean_ns[0] * ranks[0] / ranks[1]);
}

/* Whether sampling could explain the difference; unknown for a time that was measured. Samples
 * divide a measured time, so a function's count varies as a binomial does. */
static int64_t is_noise(const struct pair *pair, const double *ranks)
{
    if (pair->samples[0] + pair->samples[1] == 0)
        return HP_UNKNOWN;
    double sums[2], variance = 0;
    for (int side = 0; side < 2; side++) {
        sums[side] = (double)pair->mean_ns[side] * ranks[side];
        variance +=
            sums[side] * sums[side] * (1 - pair->share[side]) / fmax(pair->samples[side], 1);
    }
    return fabs(sums[1] - sums[0]) <= CLEAR_DEVIATIONS * sqrt(fmax(variance, 0));
}

static void add_row(const struct pair *pair, const double *ranks, struct hp_table *table)
{
    double a = (double)pair->mean_ns[0], b = (double)pair->mean_ns[1];
    bool scaled = ranks[0] != ranks[1];
    HP_TABLE_ADD(table, {.text = pair->name}, {.text = pair->kind}, {.integer = pair->mean_ns[0]},
                 {.integer = pair->mean_ns[1]}, {.integer = pair->mean_ns[1] - pair->mean_ns[0]},
                 {.real = a > 0 ? 100 * (b - a) / a : NAN}, {.integer = pair->max_ns[0]},
                 {.integer = pair->max_ns[1]}, {.integer = pair->calls[0]},
                 {.integer = pair->calls[1]},
                 {.real = scaled && b > 0 ? a * ranks[0] / (b * ranks[1]) : NAN},
                 {.integer = scaled ? lost_of(pair, ranks) : HP_UNKNOWN},
                 {.integer = is_noise(pair, ranks)});
}

/* A run without samples knows at most the calls of the program's functions. */
static void add_untimed_row(const struct pair *pair, const bool *sampled, struct hp_table *table)
{
    const union hp_cell none = {.integer = HP_UNKNOWN}, no_ratio = {.real = NAN};
    union hp_cell mean[2], most[2];
    for (int side = 0; side < 2; side++) {
        mean[side].integer = sampled[side] ? pair->mean_ns[side] : HP_UNKNOWN;
        most[side].integer = sampled[side] ? pair->max_ns[side] : HP_UNKNOWN;
    }
    HP_TABLE_ADD(table, {.text = pair->name}, {.text = pair->kind}, mean[0], mean[1], none,
                 no_ratio, most[0], most[1], {.integer = pair->calls[0]},
                 {.integer = pair->calls[1]}, no_ratio, none, none);
}

static int64_t change_in_calls(const struct pair *pair)
{
    bool known = pair->calls[0] != HP_UNKNOWN && pair->calls[1] != HP_UNKNOWN;
    return known ? llabs(pair->calls[1] - pair->calls[0]) : 0;
}

/* The text shows the columns about scaling only for runs of different sizes, and those about calls
 * only for programs that count them. */
static void init_table(struct hp_table *table, bool scaled, bool counted)
{
    const struct hp_column columns[] = {
        {.name = "name", .type = HP_TEXT},
        {.name = "kind", .type = HP_TEXT, .data_only = true},
        {.name = "a_s", .type = HP_SECONDS},
        {.name = "b_s", .type = HP_SECONDS},
        {.name = "change_s", .type = HP_SECONDS, .data_only = scaled},
        {.name = "change_percent", .type = HP_REAL, .data_only = scaled},
        {.name = "a_max_s", .type = HP_SECONDS, .data_only = scaled || counted},
        {.name = "b_max_s", .type = HP_SECONDS, .data_only = scaled || counted},
        {.name = "a_calls", .type = HP_INTEGER, .data_only = !counted},
        {.name = "b_calls", .type = HP_INTEGER, .data_only = !counted},
        {.name = "scaling", .type = HP_REAL, .data_only = !scaled},
        {.name = "lost_s", .type = HP_SECONDS, .data_only = !scaled},
        {.name = "noise", .type = HP_BOOLEAN},
        {0},
    };
    hp_table_init(table, HP_DIFF_NAME, columns);
}

static void add_run_row(const struct hp_call_tree *trees, enum hp_diff_metric metric,
                        const double *ranks, struct hp_table *table)
{
    struct pair pair = {.name = metric == HP_DIFF_ELAPSED ? "<elapsed>" : "<most compute>",
                        .kind = "run",
                        .max_ns = {HP_UNKNOWN, HP_UNKNOWN},
                        .calls = {HP_UNKNOWN, HP_UNKNOWN}};
    hp_diff_measure(trees, metric, pair.mean_ns);
    /* Waiting in calls that were not recorded would look like computation. */
    bool known[2];
    for (int side = 0; side < 2; side++)
        known[side] = metric == HP_DIFF_ELAPSED || !trees[side].query->has_unseen_mpi;
    if (known[0] && known[1])
        add_row(&pair, ranks, table);
    else
        add_untimed_row(&pair, known, table);
}

void hp_diff_tabulate(const struct hp_call_tree *trees, struct hp_table *table)
{
    struct comparison comparison = {0};
    for (int side = 0; side < 2; side++) {
        add_run(&comparison, &trees[side], side);
        add_gpu_work(&comparison, &trees[side], side);
    }
    bool scaled = comparison.ranks[0] != comparison.ranks[1];
    bool counted = trees[0].counts.arcs.count && trees[1].counts.arcs.count;
    init_table(table, scaled, counted);
    add_run_row(trees, HP_DIFF_ELAPSED, comparison.ranks, table);
    add_run_row(trees, HP_DIFF_COMPUTE, comparison.ranks, table);
    struct hp_order order = {0};
    for (size_t i = 0; i < comparison.pairs.count; i++) {
        int64_t lost = lost_of(&comparison.pairs.items[i], comparison.ranks);
        /* With fewer ranks in B, what fails to scale is what gains. */
        int64_t weight = !scaled                                     ? llabs(lost)
                         : comparison.ranks[1] > comparison.ranks[0] ? lost
                                                                     : -lost;
        hp_order_add(&order, i, weight, change_in_calls(&comparison.pairs.items[i]));
    }
    hp_order_sort(&order);
    for (size_t i = 0; i < comparison.pairs.count; i++) {
        const struct pair *pair = &comparison.pairs.items[order.items[i].index];
        if (pair->is_code && !(comparison.sampled[0] && comparison.sampled[1]))
            add_untimed_row(pair, comparison.sampled, table);
        else
            add_row(pair, comparison.ranks, table);
    }
    hp_table_note(
        table, "Times are self times of the mean rank%s. %s",
        counted  ? ", and calls those of all ranks"
        : scaled ? ""
                 : ", and of the rank with the most",
        scaled ? "lost_s is B's time less A's scaled to B's ranks, so it assumes the same problem."
               : "noise marks a change that sampling could explain.");
    hp_differences_note(trees[0].query, trees[1].query, table);
    free(order.items);
    free(comparison.pairs.items);
    hp_map_deinit(&comparison.index);
}
