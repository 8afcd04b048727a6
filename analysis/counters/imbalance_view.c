/* Whether the ranks that spend longer in a function do more there, or do the same more slowly. */
#include "analysis/counters/counter_views.h"

#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>

enum {
    FUNCTIONS_LISTED = 10,
    FINDINGS_LISTED = 5
};

/* Of the slow ranks' extra time, the part that their extra counts account for. */
static const double MOSTLY = 0.7, HARDLY = 0.3;
/* Fewer events on a rank than this may be chance, or hprof's own. */
static const double MIN_COUNT_JUDGED = 100;
/* A function is worth a line of text if this part of some counter is its own. */
static const double MIN_SHARE_LISTED = 0.02;

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "counter", .type = HP_TEXT},
    {.name = "min", .type = HP_INTEGER},
    {.name = "mean", .type = HP_INTEGER},
    {.name = "max", .type = HP_INTEGER},
    {.name = "min_rank", .type = HP_INTEGER},
    {.name = "max_rank", .type = HP_INTEGER},
    {.name = "max_over_mean", .type = HP_REAL},
    {.name = "slow_ranks", .type = HP_RANKS},
    {.name = "time_ratio", .type = HP_REAL},
    {.name = "count_ratio", .type = HP_REAL},
    {.name = "verdict", .type = HP_TEXT},
    {.name = "multiplexed", .type = HP_BOOLEAN},
    {.name = "module", .type = HP_TEXT},
    {0},
};

static const struct hp_column text_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "counter", .type = HP_TEXT},
    {.name = "mean", .type = HP_TEXT},
    {.name = "max/mean", .type = HP_REAL},
    {.name = "slow", .type = HP_RANKS},
    {.name = "time x", .type = HP_REAL},
    {.name = "count x", .type = HP_REAL},
    {.name = "verdict", .type = HP_TEXT},
    {0},
};

struct comparison {
    const struct hp_imbalance_row *time;
    const struct hp_counter_sum *counter;
    struct hp_distribution counts;
    /* The mean of the ranks that are slow in time over that of the others. NaN without any. */
    double time_ratio, count_ratio;
    const char *verdict;
};

struct comparisons {
    struct hp_counter_sums counts;
    HP_ARRAY(struct comparison) list; /* by function, in the order of the imbalance in time */
};

static bool is_comparable(const struct hp_counter_sum *counter, const struct hp_query *query)
{
    return hp_rank_set_size(&counter->measured) == query->run.ranks.count &&
           counter->scope != HP_SCOPE_NODE;
}

/* More cache misses or more cycles are no sign of more work, so such counters only get compared. */
static const char *verdict_for(const struct hp_counter_sum *counter, double explained)
{
    if (!hp_counter_is_work(counter))
        return explained > HARDLY ? "more events" : "no more events";
    return explained >= MOSTLY ? "more work" : explained <= HARDLY ? "slower work" : "both";
}

static void compare_groups(struct comparison *comparison, const struct hp_order *by_rank,
                           const struct hp_query *query)
{
    const struct hp_distribution *time = &comparison->time->work;
    double slow_count = (double)hp_rank_set_size(&time->slow),
           ranks = (double)query->run.ranks.count;
    double slow = 0, others = 0;
    for (size_t i = 0; i < by_rank->count; i++) {
        if (hp_rank_set_has(&time->slow, query->run.ranks.items[by_rank->items[i].index].rank))
            slow += (double)by_rank->items[i].weight / slow_count;
        else
            others += (double)by_rank->items[i].weight / (ranks - slow_count);
    }
    double others_ns = time->mean_ns - time->extra_ns * slow_count / ranks;
    double slow_ns = others_ns + time->extra_ns;
    comparison->time_ratio = others_ns >= 1 ? slow_ns / others_ns : NAN;
    comparison->count_ratio = others > 0 ? slow / others : NAN;
    if (slow >= MIN_COUNT_JUDGED)
        comparison->verdict =
            verdict_for(comparison->counter, (1 - others / slow) / (time->extra_ns / slow_ns));
}

static void compare_function(struct comparisons *all, const struct hp_imbalance_row *row,
                             struct hp_order **work)
{
    const struct hp_query *query = all->counts.times->query;
    for (size_t c = 0; c < all->counts.count; c++) {
        if (!work[c] || !work[c][row->function].count)
            continue;
        struct comparison *comparison = HP_PUSH(all->list);
        *comparison = (struct comparison){.time = row,
                                          .counter = &all->counts.counters[c],
                                          .time_ratio = NAN,
                                          .count_ratio = NAN};
        /* A label's time and its counts are not of the same code. */
        if (row->significant && hp_function_kind(query, row->function) != HP_FRAME_LABEL)
            compare_groups(comparison, &work[c][row->function], query);
        hp_distribution_init(&comparison->counts, query, &work[c][row->function]);
    }
}

static void comparisons_init(struct comparisons *all, const struct hp_view_context *context,
                             const struct hp_imbalance *imbalance)
{
    *all = (struct comparisons){0};
    hp_counter_sums_init(&all->counts, context->tree);
    struct hp_order **work = hp_alloc(all->counts.count, sizeof(struct hp_order *));
    for (size_t c = 0; c < all->counts.count; c++)
        if (hp_counter_is_chosen(context, c) &&
            is_comparable(&all->counts.counters[c], context->query))
            work[c] = hp_work_by_rank(&all->counts.counters[c].tree);
    for (size_t i = 0; i < imbalance->working_count; i++)
        compare_function(all, &imbalance->rows[i], work);
    for (size_t c = 0; c < all->counts.count; c++) {
        for (size_t f = 0; work[c] && f < context->query->run.functions.count; f++)
            free(work[c][f].items);
        free(work[c]);
    }
    free(work);
}

static void comparisons_deinit(struct comparisons *all)
{
    for (size_t i = 0; i < all->list.count; i++)
        hp_distribution_deinit(&all->list.items[i].counts);
    free(all->list.items);
    hp_counter_sums_deinit(&all->counts);
}

/* The caller frees it. */
static char *slow_ranks_of(const struct comparison *comparison)
{
    return comparison->time->significant ? hp_rank_set_format(&comparison->time->work.slow, 0)
                                         : hp_strdup("");
}

static void add_notes(const struct comparisons *all, struct hp_table *table)
{
    if (all->counts.measured_count && !table->row_count)
        hp_table_note(table, "No function has counts to compare; that needs a counter of threads "
                             "or processes, measured on all the chosen ranks.");
    hp_counter_sums_note(&all->counts, table);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_imbalance imbalance = {0};
    struct comparisons all;
    if (query->run.counter_tables.counter_profile.count)
        hp_imbalance_init(&imbalance, context->tree);
    comparisons_init(&all, context, &imbalance);
    for (size_t i = 0; i < all.list.count; i++) {
        const struct comparison *each = &all.list.items[i];
        const struct hp_distribution *counts = &each->counts;
        char *slow = slow_ranks_of(each);
        HP_TABLE_ADD(table, {.text = hp_call_tree_name(context->tree, each->time->function)},
                     {.text = each->counter->name}, {.integer = counts->min_ns},
                     {.integer = llround(counts->mean_ns)}, {.integer = counts->max_ns},
                     {.integer = query->run.ranks.items[counts->min_index].rank},
                     {.integer = query->run.ranks.items[counts->max_index].rank},
                     {.real = hp_max_over_mean(counts)}, {.text = slow}, {.real = each->time_ratio},
                     {.real = each->count_ratio}, {.text = each->verdict},
                     {.integer = hp_counter_is_multiplexed(each->counter)},
                     {.text = hp_function_module(query, each->time->function)});
        free(slow);
    }
    add_notes(&all, table);
    comparisons_deinit(&all);
    hp_imbalance_deinit(&imbalance);
}

static void add_text_row(const struct comparison *each, const struct hp_call_tree *tree,
                         struct hp_table *table)
{
    char *label = hp_call_tree_label(tree, each->time->function), *slow = slow_ranks_of(each);
    char *name =
        hp_format("%s%s", each->counter->name, hp_counter_is_multiplexed(each->counter) ? "*" : "");
    HP_TABLE_ADD(table, {.text = label}, {.text = name},
                 {.text = hp_format_events(each->counts.mean_ns).text},
                 {.real = hp_max_over_mean(&each->counts)}, {.text = slow},
                 {.real = each->time_ratio}, {.real = each->count_ratio}, {.text = each->verdict});
    free(name);
    free(slow);
    free(label);
}

static bool is_notable(const struct comparison *each)
{
    const struct hp_call_tree *tree = &each->counter->tree;
    return (double)tree->functions[each->time->function].self_ns >=
           MIN_SHARE_LISTED * (double)tree->total_ns;
}

static bool measures_work(const struct hp_counter_sums *counts)
{
    for (size_t c = 0; c < counts->count; c++)
        if (hp_counter_is_measured(&counts->counters[c]) &&
            hp_counter_is_work(&counts->counters[c]))
            return true;
    return false;
}

static void tabulate_text(const struct comparisons *all, size_t function_limit, bool findings_only,
                          bool everything, struct hp_table *table)
{
    const struct hp_imbalance_row *last = NULL;
    for (size_t i = 0; i < all->list.count; i++) {
        const struct comparison *each = &all->list.items[i];
        if (!each->time->finding && (findings_only || !(everything || is_notable(each))))
            continue;
        if (!everything && (double)each->counts.max_ns < MIN_COUNT_JUDGED)
            continue;
        if (each->time != last && function_limit-- == 0)
            break;
        last = each->time;
        add_text_row(each, all->counts.times, table);
    }
    if (table->row_count)
        hp_table_note(table, "'time x' and 'count x' compare the slow ranks with the others, with "
                             "callees but without MPI.");
    if (table->row_count && !measures_work(&all->counts))
        hp_table_note(table,
                      "To tell more work from slower work, count work too, such as PAPI_TOT_INS.");
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    struct hp_imbalance imbalance;
    struct comparisons all;
    struct hp_table *table = hp_document_table(document, text_columns);
    hp_imbalance_init(&imbalance, context->tree);
    comparisons_init(&all, context, &imbalance);
    tabulate_text(&all, hp_view_row_limit(context, FUNCTIONS_LISTED), false, context->top, table);
    add_notes(&all, table);

    comparisons_deinit(&all);
    hp_imbalance_deinit(&imbalance);
}

void hp_counter_imbalance_compose_brief(const struct hp_imbalance *imbalance,
                                        const struct hp_call_tree *tree,
                                        struct hp_document *document)
{
    struct comparisons all;
    struct hp_table *table = hp_document_table(document, text_columns);
    comparisons_init(&all, &(struct hp_view_context){.query = tree->query, .tree = tree},
                     imbalance);
    tabulate_text(&all, FINDINGS_LISTED, true, false, table);
    if (table->row_count) {
        table->title =
            hp_strdup("More work or slower work, by the counters ('counter-imbalance' has more):");
        hp_document_blank_line(document);
    }
    comparisons_deinit(&all);
}

const struct hp_view hp_counter_imbalance_view = {
    .name = "counter-imbalance",
    .summary = "Whether slow ranks do more work, or the same more slowly",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "COUNTER",
    .check_operand = hp_counter_check_operand,
};
