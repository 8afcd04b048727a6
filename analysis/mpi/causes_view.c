#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"

#include <stdlib.h>

static const double MIN_PART_NOTED = 0.05; /* of all waiting */

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT, .data_only = true},
    {.name = "kind", .type = HP_TEXT, .data_only = true},
    {.name = "cost_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "indirect_s", .type = HP_SECONDS},
    {.name = "samples", .type = HP_INTEGER},
    {.name = "uncertain", .type = HP_BOOLEAN, .data_only = true},
    {.name = "waited_in", .type = HP_TEXT},
    {.name = "waited_caller", .type = HP_TEXT, .data_only = true},
    {.name = "waited_file", .type = HP_PATH, .data_only = true},
    {.name = "waited_line", .type = HP_INTEGER, .data_only = true},
    {.name = "beside", .type = HP_TEXT, .data_only = true},
    {0},
};

/* One function on one rank. */
struct group {
    struct hp_cause_row sum;
    struct hp_sums sites, callers;
    struct hp_sums concurrent_work; /* of idle time: the extra work that it went with */
};

/* The name of the function that has over half of the time, or NULL. */
static const char *majority_name(const struct hp_call_tree *tree, const struct hp_sums *functions)
{
    struct hp_order_entry top = hp_sums_top(functions);
    return top.weight > functions->total / 2 ? hp_call_tree_name(tree, (uint32_t)top.index) : NULL;
}

/* Returns whether the row is uncertain. */
static bool add_row(const struct hp_call_tree *tree, const struct group *group, int64_t total_ns,
                    struct hp_table *table)
{
    const struct hp_cause_row *sum = &group->sum;
    uint32_t function = hp_node_function(tree->query, sum->node);
    enum hp_time_category category = hp_time_category_of(tree->query, function);
    struct hp_site site = hp_site_of_node(tree->query, (uint32_t)hp_sums_top(&group->sites).index);
    bool sampled = category == HP_TIME_IN_CODE;
    bool uncertain = sampled && sum->samples < HP_ENOUGH_SAMPLES;
    HP_TABLE_ADD(
        table, {.integer = sum->rank}, {.text = hp_call_tree_name(tree, function)},
        {.text = majority_name(tree, &group->callers)}, {.text = hp_time_category_name(category)},
        {.integer = sum->cost_ns}, {.real = 100.0 * (double)sum->cost_ns / (double)total_ns},
        {.integer = sum->indirect_ns}, {.integer = sampled ? (int64_t)sum->samples : HP_UNKNOWN},
        {.integer = uncertain}, {.text = hp_call_tree_name(tree, site.function)},
        {.text = hp_call_tree_name(tree, site.caller)}, {.text = site.file},
        {.integer = hp_site_line(&site)}, {.text = majority_name(tree, &group->concurrent_work)});
    return uncertain;
}

static void add_to_group(struct group *group, const struct hp_query *query,
                         const struct hp_cause_row *row, uint32_t site)
{
    group->sum.rank = row->rank;
    group->sum.node = row->node;
    group->sum.cost_ns += row->cost_ns;
    group->sum.indirect_ns += row->indirect_ns;
    group->sum.samples += row->samples;
    hp_sums_add(&group->sites, site, row->cost_ns);
    hp_sums_add(&group->callers, hp_caller_of_node(query, row->node), row->cost_ns);
    hp_sums_add(&group->concurrent_work,
                row->beside == HP_NONE ? HP_NONE : hp_node_function(query, row->beside),
                row->cost_ns);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_wait_coverage(query, table))
        return;
    uint32_t *sites = hp_site_nodes(query);
    const struct hp_cause_row *rows = query->run.wait_results.causes.items;
    struct hp_sums by_group = {0}, concurrent_work = {0};
    /* A group's rows are a list, so that thousands of ranks need no sums for all groups at once. */
    struct link {
        size_t first, last; /* by group */
        size_t next;        /* by row; 0 at the end */
    } *links = hp_alloc(query->run.wait_results.causes.count, sizeof *links);
    for (size_t i = 0; i < query->run.wait_results.causes.count; i++) {
        const struct hp_cause_row *row = &rows[i];
        uint64_t key = (uint64_t)row->rank << 32 | hp_node_function(query, row->node);
        size_t known = by_group.list.count;
        struct hp_order_entry *entry = hp_sums_add(&by_group, key, row->cost_ns);
        entry->tie = entry - by_group.list.items;
        struct link *group = &links[entry->tie];
        if (by_group.list.count > known)
            group->first = i;
        else
            links[group->last].next = i;
        group->last = i;
        if (row->beside != HP_NONE)
            hp_sums_add(&concurrent_work, hp_node_function(query, row->beside), row->cost_ns);
    }
    struct hp_order order = hp_sums_sorted(&by_group);
    double uncertain_ns = 0;
    for (size_t i = 0; i < order.count; i++) {
        struct group group = {0};
        size_t at = links[order.items[i].tie].first;
        do
            add_to_group(&group, query, &rows[at], sites[rows[at].site]);
        while ((at = links[at].next));
        if (add_row(context->tree, &group, by_group.total, table))
            uncertain_ns += (double)group.sum.cost_ns;
        hp_sums_deinit(&group.sites);
        hp_sums_deinit(&group.callers);
        hp_sums_deinit(&group.concurrent_work);
    }
    if (!order.count)
        hp_table_note(table, "None of these ranks kept another waiting in this span.");
    if (context->query->is_of_region)
        hp_table_note(table, "These are the causes of waits inside the region, wherever they lie. "
                             "Waits that its work causes outside the region are left out.");
    if (uncertain_ns > MIN_PART_NOTED * (double)by_group.total)
        hp_table_note(table,
                      "For %.0f%% of the cost there are too few samples (under %d) to be sure of "
                      "the function; a longer run or a higher --sample-rate would tell more.",
                      100 * uncertain_ns / (double)by_group.total, HP_ENOUGH_SAMPLES);
    if ((double)concurrent_work.total > MIN_PART_NOTED * (double)by_group.total)
        hp_table_note(
            table,
            "%.0f%% of the cost is idle time that came with extra work, most of all in "
            "%s; the verdict counts it for that work.",
            100 * (double)concurrent_work.total / (double)by_group.total,
            hp_call_tree_name(context->tree, (uint32_t)hp_sums_top(&concurrent_work).index));
    hp_sums_deinit(&concurrent_work);
    hp_sums_deinit(&by_group);
    free(order.items);
    free(links);
    free(sites);
}

const struct hp_view hp_causes_view = {
    .name = "causes",
    .summary = "The ranks and functions that kept others waiting",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
