#include "analysis/diagnosis/diff.h"

#include "analysis/diagnosis/differences.h"
#include "analysis/diagnosis/function_times.h"

#include <math.h>
#include <stdlib.h>

static const double CLEAR_DEVIATIONS = 2;
/* For one rank. It grows with their number, so that about one function in a hundred has a rank
 * beyond it by chance. */
static const double CLEAR_DEVIATIONS_OF_RANK = 2.5;

struct comparison {
    const struct hp_call_tree *trees;
    double scale;  /* what perfect strong scaling from A to B multiplies a rank's time by */
    bool of_ranks; /* the sides are of one run */
    bool scaled;   /* they are runs of different sizes */
    bool paired;   /* they have the same ranks, so each can be set against itself */
};

/* What one function's times say, beyond their means. */
struct change {
    int64_t rank, rank_ns; /* the rank that changed the most, and by how much; or HP_UNKNOWN */
    int64_t clear_ns;      /* the largest change in one rank that sampling cannot explain */
    int64_t is_noise;      /* unknown for a time that was measured */
};

/* ---- Runs as wholes ------------------------------------------------------------------------- */

struct hp_elapsed hp_elapsed_of(const struct hp_query *query)
{
    struct hp_elapsed elapsed = {.traced_ns = HP_UNKNOWN};
    const struct hp_wait_results *waits = &query->run.wait_results;
    if (waits->scope.count && !waits->scope.items->cut_short)
        elapsed.traced_ns = waits->scope.items->elapsed_ns;
    HP_FOR_EACH_RANK (rank, query) {
        int64_t ns = rank->wall_ns;
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank)
            if (hp_function_starts_or_ends_mpi(query, hp_node_function(query, spent->node)))
                ns -= spent->self_ns;
        elapsed.totals_ns = HP_MAX(elapsed.totals_ns, ns);
    }
    return elapsed;
}

int64_t hp_most_compute(const struct hp_query *query)
{
    int64_t most_ns = 0;
    HP_FOR_EACH_RANK (rank, query)
        most_ns = HP_MAX(most_ns, rank->compute_ns);
    return most_ns;
}

void hp_diff_measure(const struct hp_call_tree *trees, enum hp_diff_metric metric, int64_t *ns)
{
    struct hp_elapsed elapsed[2] = {hp_elapsed_of(trees[0].query), hp_elapsed_of(trees[1].query)};
    bool traced = elapsed[0].traced_ns != HP_UNKNOWN && elapsed[1].traced_ns != HP_UNKNOWN;
    for (int side = 0; side < 2; side++) {
        if (metric == HP_DIFF_COMPUTE)
            ns[side] = hp_most_compute(trees[side].query);
        else
            ns[side] = traced ? elapsed[side].traced_ns : elapsed[side].totals_ns;
    }
}

/* ---- Noise ---------------------------------------------------------------------------------- */

/* Sets each rank against itself. One that did not run the function on a side has 0 there. */
static void compare_each_rank(const struct hp_side_time *sides, double ranks, struct change *change)
{
    double deviations = sqrt(CLEAR_DEVIATIONS_OF_RANK * CLEAR_DEVIATIONS_OF_RANK + 2 * log(ranks));
    size_t next[2] = {0};
    while (next[0] < sides[0].ranks.count || next[1] < sides[1].ranks.count) {
        int32_t rank = INT32_MAX;
        struct hp_estimate times[2] = {0};
        for (int side = 0; side < 2; side++)
            if (next[side] < sides[side].ranks.count)
                rank = HP_MIN(rank, sides[side].ranks.items[next[side]].rank);
        for (int side = 0; side < 2; side++)
            if (next[side] < sides[side].ranks.count &&
                sides[side].ranks.items[next[side]].rank == rank)
                times[side] = sides[side].ranks.items[next[side]++].time;
        int64_t ns = times[1].ns - times[0].ns;
        if (ns && (change->rank == HP_UNKNOWN || llabs(ns) > llabs(change->rank_ns))) {
            change->rank = rank;
            change->rank_ns = ns;
        }
        if (hp_estimates_differ(times[0], 1, times[1], deviations))
            change->clear_ns = HP_MAX(change->clear_ns, llabs(ns));
    }
}

/* A change is noise only if it is so for the mean rank and for the slowest, and where the ranks are
 * the same, for each of them. */
static struct change change_of(const struct comparison *comparison,
                               const struct hp_function_time *function)
{
    const struct hp_side_time *a = &function->sides[0], *b = &function->sides[1];
    double ranks = (double)HP_MAX(comparison->trees[0].query->run.ranks.count,
                                  comparison->trees[1].query->run.ranks.count);
    struct change change = {.rank = HP_UNKNOWN, .rank_ns = HP_UNKNOWN, .is_noise = HP_UNKNOWN};
    if (hp_estimates_differ(a->max, comparison->scale, b->max, hp_deviations_of_max(ranks)))
        change.clear_ns = llabs(b->max.ns - llround((double)a->max.ns * comparison->scale));
    if (comparison->paired)
        compare_each_rank(function->sides, ranks, &change);
    if (function->has_samples)
        change.is_noise = !change.clear_ns && !hp_estimates_differ(a->mean, comparison->scale,
                                                                   b->mean, CLEAR_DEVIATIONS);
    return change;
}

/* ---- The table ------------------------------------------------------------------------------ */

struct row {
    const char *name, *kind;
    int64_t mean_ns[2], max_ns[2], calls[2];
    struct change change;
};

static const struct change unknown_change = {
    .rank = HP_UNKNOWN, .rank_ns = HP_UNKNOWN, .is_noise = HP_UNKNOWN};

/* B's time less what perfect strong scaling from A would give. */
static int64_t lost_of(const struct comparison *comparison, int64_t a_ns, int64_t b_ns)
{
    return b_ns - llround((double)a_ns * comparison->scale);
}

static void add_row(const struct comparison *comparison, const struct row *row,
                    struct hp_table *table)
{
    const int64_t *ns = row->mean_ns;
    bool known = ns[0] != HP_UNKNOWN && ns[1] != HP_UNKNOWN, scaled = known && comparison->scaled;
    double a = (double)ns[0], b = (double)ns[1];
    HP_TABLE_ADD(table, {.text = row->name}, {.text = row->kind}, {.integer = ns[0]},
                 {.integer = ns[1]}, {.integer = known ? ns[1] - ns[0] : HP_UNKNOWN},
                 {.real = known && a > 0 ? 100 * (b - a) / a : NAN}, {.integer = row->max_ns[0]},
                 {.integer = row->max_ns[1]}, {.integer = row->calls[0]},
                 {.integer = row->calls[1]},
                 {.real = scaled && b > 0 ? a * comparison->scale / b : NAN},
                 {.integer = scaled ? lost_of(comparison, ns[0], ns[1]) : HP_UNKNOWN},
                 {.integer = row->change.is_noise}, {.integer = row->change.rank},
                 {.integer = row->change.rank_ns});
}

static void add_run_row(const struct comparison *comparison, enum hp_diff_metric metric,
                        struct hp_table *table)
{
    struct row row = {.name = metric == HP_DIFF_ELAPSED ? "<elapsed>" : "<most compute>",
                      .kind = "run",
                      .max_ns = {HP_UNKNOWN, HP_UNKNOWN},
                      .calls = {HP_UNKNOWN, HP_UNKNOWN},
                      .change = unknown_change};
    hp_diff_measure(comparison->trees, metric, row.mean_ns);
    for (int side = 0; side < 2; side++) {
        const struct hp_query *query = comparison->trees[side].query;
        /* The traced time is that of all ranks, whichever are chosen. */
        if (metric == HP_DIFF_ELAPSED && comparison->of_ranks)
            row.mean_ns[side] = hp_elapsed_of(query).totals_ns;
        /* Waiting in calls that were not recorded would look like computation. */
        if (metric == HP_DIFF_COMPUTE && query->has_unseen_mpi)
            row.mean_ns[side] = HP_UNKNOWN;
    }
    add_row(comparison, &row, table);
}

/* A run without samples knows at most the calls of the program's functions. */
static struct row row_of(const struct comparison *comparison,
                         const struct hp_function_time *function)
{
    struct row row = {.name = function->name,
                      .kind = hp_frame_kind_name(function->kind),
                      .change = change_of(comparison, function)};
    for (int side = 0; side < 2; side++) {
        bool known = function->kind != HP_FRAME_CODE ||
                     hp_summary(comparison->trees[side].query)->sample_rate > 0;
        row.mean_ns[side] = hp_known_if(known, function->sides[side].mean.ns);
        row.max_ns[side] = hp_known_if(known, function->sides[side].max.ns);
        row.calls[side] = function->sides[side].calls;
        if (!known)
            row.change = unknown_change;
    }
    return row;
}

static int64_t change_in_calls(const struct row *row)
{
    bool known = row->calls[0] != HP_UNKNOWN && row->calls[1] != HP_UNKNOWN;
    return known ? llabs(row->calls[1] - row->calls[0]) : 0;
}

static int64_t weight_of(const struct comparison *comparison,
                         const struct hp_function_time *function, const struct row *row)
{
    int64_t lost = lost_of(comparison, function->sides[0].mean.ns, function->sides[1].mean.ns);
    if (!comparison->scaled)
        return HP_MAX(llabs(lost), row->change.clear_ns);
    /* With fewer ranks in B, what fails to scale is what gains. */
    return comparison->scale < 1 ? lost : -lost;
}

static void add_functions(const struct comparison *comparison, struct hp_table *table)
{
    struct hp_function_times times;
    hp_function_times_init(&times, 2, HP_SELF_TIME);
    for (size_t side = 0; side < 2; side++)
        hp_function_times_add(&times, side, &comparison->trees[side]);
    struct row *rows = hp_alloc(times.functions.count, sizeof *rows);
    struct hp_order order = {0};
    for (size_t i = 0; i < times.functions.count; i++) {
        rows[i] = row_of(comparison, &times.functions.items[i]);
        hp_order_add(&order, i, weight_of(comparison, &times.functions.items[i], &rows[i]),
                     change_in_calls(&rows[i]));
    }
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++)
        add_row(comparison, &rows[order.items[i].index], table);
    free(order.items);
    free(rows);
    hp_function_times_deinit(&times);
}

/* The text shows the columns about scaling only for runs of different sizes, those about calls only
 * for programs that count them, and `rank` only if there are several. */
static void init_table(const struct comparison *comparison, bool counted, struct hp_table *table)
{
    bool scaled = comparison->scaled;
    bool shows_rank = comparison->paired && comparison->trees->query->run.ranks.count > 1;
    const struct hp_column columns[] = {
        {.name = "name", .type = HP_TEXT},
        {.name = "kind", .type = HP_TEXT, .data_only = true},
        {.name = "a_s", .type = HP_SECONDS},
        {.name = "b_s", .type = HP_SECONDS},
        {.name = "change_s", .type = HP_SECONDS, .data_only = scaled},
        {.name = "change_percent", .type = HP_REAL, .data_only = scaled},
        {.name = "a_max_s", .type = HP_SECONDS, .data_only = counted},
        {.name = "b_max_s", .type = HP_SECONDS, .data_only = counted},
        {.name = "a_calls", .type = HP_INTEGER, .data_only = !counted},
        {.name = "b_calls", .type = HP_INTEGER, .data_only = !counted},
        {.name = "scaling", .type = HP_REAL, .data_only = !scaled},
        {.name = "lost_s", .type = HP_SECONDS, .data_only = !scaled},
        {.name = "noise", .type = HP_BOOLEAN},
        {.name = "rank", .type = HP_INTEGER, .data_only = !shows_rank},
        {.name = "rank_change_s", .type = HP_SECONDS, .data_only = true},
        {0},
    };
    hp_table_init(table, HP_DIFF_NAME, columns);
    const char *hint = "noise marks a change that sampling could explain.";
    if (scaled)
        hint = "lost_s is B's time less A's scaled to B's ranks, so it assumes the same problem.";
    else if (shows_rank)
        hint = "noise marks a change that sampling could explain on every rank, and rank is the "
               "one that changed the most.";
    hp_table_note(table, "Times are self times of the mean rank, and %s. %s",
                  counted ? "calls those of all ranks" : "of the rank with the most", hint);
}

static void tabulate(const struct comparison *comparison, struct hp_table *table)
{
    const struct hp_call_tree *trees = comparison->trees;
    init_table(comparison, trees[0].counts.arcs.count && trees[1].counts.arcs.count, table);
    add_run_row(comparison, HP_DIFF_ELAPSED, table);
    add_run_row(comparison, HP_DIFF_COMPUTE, table);
    add_functions(comparison, table);
}

void hp_diff_tabulate(const struct hp_call_tree *trees, struct hp_table *table)
{
    const struct hp_query *a = trees[0].query, *b = trees[1].query;
    bool scaled = hp_query_size(a) != hp_query_size(b);
    tabulate(&(struct comparison){.trees = trees,
                                  .scale = (double)hp_query_size(a) / (double)hp_query_size(b),
                                  .scaled = scaled,
                                  .paired = !scaled && hp_queries_have_same_ranks(a, b)},
             table);
    hp_differences_note(a, b, table);
}

void hp_diff_tabulate_ranks(const struct hp_call_tree *trees, struct hp_table *table)
{
    tabulate(&(struct comparison){.trees = trees, .scale = 1, .of_ranks = true}, table);
    hp_differences_note_ranks(trees[0].query, trees[1].query, table);
}
