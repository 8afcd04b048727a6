#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"

#include <stdlib.h>

static const double NEARLY_ALL = 0.99;

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT},
    {.name = "path_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "mean_s", .type = HP_SECONDS},
    {.name = "imbalance_s", .type = HP_SECONDS},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "samples", .type = HP_INTEGER},
    {.name = "max_rank", .type = HP_INTEGER, .data_only = true},
    {.name = "max_s", .type = HP_SECONDS, .data_only = true},
    {0},
};

struct group {
    struct hp_sums by_rank;
    int64_t busy_ns;
    uint64_t samples;
};

static void add_row(const struct hp_view_context *context, const struct hp_query *query,
                    uint32_t function, const struct group *group, int64_t length_ns,
                    struct hp_table *table)
{
    enum hp_time_category category = hp_time_category_of(query, function);
    int64_t path_ns = group->by_rank.total;
    int64_t mean_ns = group->busy_ns / (int64_t)HP_MAX(query->run.wait_results.replays.count, 1);
    struct hp_rank_set leading = hp_sums_leading_ranks(&group->by_rank);
    struct hp_order_entry top = hp_sums_top(&group->by_rank);
    char *ranks = hp_rank_set_format(&leading, 0);
    HP_TABLE_ADD(table, {.text = hp_call_tree_name(context->tree, function)},
                 {.text = hp_time_category_name(category)}, {.integer = path_ns},
                 {.real = 100.0 * (double)path_ns / (double)length_ns}, {.integer = mean_ns},
                 {.integer = HP_MAX(path_ns - mean_ns, 0)}, {.text = ranks},
                 {.integer = category == HP_TIME_IN_CODE ? (int64_t)group->samples : HP_UNKNOWN},
                 {.integer = top.index}, {.integer = top.weight});
    free(ranks);
    hp_rank_set_deinit(&leading);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_note_wait_coverage(context->query, table))
        return;
    const struct hp_query *query = hp_query_of_common_span(context->query);
    if (!query || !query->run.wait_results.scope.count)
        query = context->query;
    if (query != context->query)
        hp_table_note(table, "The path ends after %s, as the record of some ranks does.",
                      hp_format_time((double)query->to_ns).text);
    struct group *groups = hp_alloc(query->run.functions.count, sizeof *groups);
    struct hp_sums by_group = {0};
    for (size_t i = 0; i < query->run.wait_results.critical.count; i++) {
        const struct hp_critical_row *row = &query->run.wait_results.critical.items[i];
        uint32_t function = hp_node_function(query, row->node);
        groups[function].busy_ns += row->busy_ns;
        groups[function].samples += row->samples;
        if (row->path_ns) {
            hp_sums_add(&by_group, function, row->path_ns);
            hp_sums_add(&groups[function].by_rank, (uint64_t)row->rank, row->path_ns);
        }
    }
    struct hp_order order = hp_sums_sorted(&by_group);
    for (size_t i = 0; i < order.count; i++) {
        uint32_t function = (uint32_t)order.items[i].index;
        add_row(context, query, function, &groups[function], by_group.total, table);
        hp_sums_deinit(&groups[function].by_rank);
    }
    const struct hp_wait_scope_row *scope = query->run.wait_results.scope.items;
    if (!order.count)
        hp_table_note(table, "The critical path does not pass through these ranks%s.",
                      query->is_of_region ? " while they are in the region" : "");
    else if (query->is_of_region)
        hp_table_note(table, "These rows cover %s, in the region, of a path of %s.",
                      hp_format_time((double)by_group.total).text,
                      hp_format_time((double)(scope->end_ns - scope->begin_ns)).text);
    else if ((double)by_group.total < NEARLY_ALL * (double)(scope->end_ns - scope->begin_ns))
        hp_table_note(table,
                      "These rows cover %s of a path of %s; the rest is on other ranks, or was "
                      "not recorded.",
                      hp_format_time((double)by_group.total).text,
                      hp_format_time((double)(scope->end_ns - scope->begin_ns)).text);
    hp_sums_deinit(&by_group);
    free(order.items);
    free(groups);
}

const struct hp_view hp_critical_path_view = {
    .name = "critical-path",
    .summary = "The functions and ranks that set the length of the run",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
