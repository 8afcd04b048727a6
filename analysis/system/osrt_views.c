/* Calls of the C library ("OS runtime"), by function and by stack. */
#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/usage.h"

#include <stdlib.h>
#include <string.h>

/* ---- osrt ----------------------------------------------------------------------------------- */

static const struct hp_column function_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "mean_s", .type = HP_SECONDS, .data_only = true},
    {.name = "min_s", .type = HP_SECONDS, .data_only = true},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "off_cpu_s", .type = HP_SECONDS},
    {.name = "main_thread_s", .type = HP_SECONDS},
    {.name = "bytes_read", .type = HP_BYTES, .data_only = true},
    {.name = "bytes_written", .type = HP_BYTES, .data_only = true},
    {.name = "caller", .type = HP_TEXT},
    {0},
};

struct sums {
    const struct hp_query *query;
    struct hp_call_groups all, on_main; /* by the name's offset */
    struct hp_call_groups by_caller;    /* traced calls, by the two functions */
};

static uint32_t caller_of(const struct hp_query *query, const struct hp_call_statistics_row *traced)
{
    uint32_t node = hp_node_own_caller(query, traced->head.path);
    return node == HP_NONE ? HP_NONE : hp_node_function(query, node);
}

static void add_up(struct sums *sums)
{
    const struct hp_query *query = sums->query;
    struct hp_usage usage;
    hp_usage_init(&usage, query);
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++) {
        const struct hp_call_statistics_row *row = &rows[i];
        if (row->kind == HP_STATISTICS_TRACED) {
            uint64_t callee = hp_node_function(query, row->head.path);
            hp_call_groups_add(&sums->by_caller, callee << 32 | caller_of(query, row), row);
        } else if (row->kind == HP_STATISTICS_OS) {
            const struct hp_thread_use *thread =
                hp_usage_find_thread(&usage, row->head.rank, row->head.thread);
            hp_call_groups_add(&sums->all, row->name, row);
            if (thread && thread->sum.role == HP_THREAD_MAIN)
                hp_call_groups_add(&sums->on_main, row->name, row);
        }
    }
    hp_usage_deinit(&usage);
}

/* The function with the most time in traced calls of `name`, or HP_NONE. */
static uint32_t top_caller(const struct sums *sums, const char *name)
{
    const struct hp_query *query = sums->query;
    const struct hp_call_statistics_row *top = NULL;
    for (size_t i = 0; i < sums->by_caller.list.count; i++) {
        const struct hp_call_statistics_row *sum = &sums->by_caller.list.items[i].sum;
        if ((!top || sum->ns > top->ns) && strcmp(hp_node_name(query, sum->head.path), name) == 0)
            top = sum;
    }
    return top ? caller_of(query, top) : HP_NONE;
}

static void fill_functions(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_note_selection_of_readings(context->query, HP_CALL_STATISTICS_TABLE, table))
        return;
    struct sums sums = {.query = context->query};
    add_up(&sums);
    struct hp_order order = hp_call_groups_by_time(&sums.all);
    for (size_t i = 0; i < sums.all.list.count; i++) {
        const struct hp_call_statistics_row *sum = &sums.all.list.items[order.items[i].index].sum;
        const struct hp_call_group *on_main = hp_call_groups_find(&sums.on_main, sum->name);
        const char *name = hp_query_text(context->query, sum->name);
        HP_TABLE_ADD(table, {.text = name}, {.integer = sum->calls}, {.integer = sum->ns},
                     {.integer = hp_mean_call_ns(sum)}, {.integer = hp_extreme_cell(sum->min_ns)},
                     {.integer = hp_extreme_cell(sum->max_ns)},
                     {.integer = HP_MIN(sum->wait_ns, sum->ns)},
                     {.integer = on_main ? on_main->sum.ns : 0}, {.integer = sum->read},
                     {.integer = sum->written},
                     {.text = hp_call_tree_name(context->tree, top_caller(&sums, name))});
    }
    if (order.count)
        hp_table_note(table, "Times are summed over threads, idle ones too. 'hprof-report "
                             "osrt-sites' has the lines and stacks of the long calls.");
    else
        hp_table_note(table, "No call of the C library was recorded for these ranks in this span; "
                             "--trace must include osrt.");
    free(order.items);
    hp_call_groups_deinit(&sums.all);
    hp_call_groups_deinit(&sums.on_main);
    hp_call_groups_deinit(&sums.by_caller);
}

const struct hp_view hp_osrt_view = {
    .name = "osrt",
    .summary = "I/O, sleeps, polls and locks: calls of the C library",
    .columns = function_columns,
    .fill = fill_functions,
};

/* ---- osrt-sites ----------------------------------------------------------------------------- */

static const struct hp_column site_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "max_s", .type = HP_SECONDS},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "off_cpu_s", .type = HP_SECONDS, .data_only = true},
    {.name = "kind", .type = HP_TEXT, .data_only = true},
    {.name = "path", .type = HP_TEXT, .data_only = true},
    {0},
};

static void add_row(const struct hp_view_context *context, const struct hp_call_group *group,
                    struct hp_table *table)
{
    static const struct hp_node_row unknown = {.function = HP_NONE};
    const struct hp_query *query = context->query;
    uint32_t node = group->sum.head.path, above = hp_node_own_caller(query, node);
    uint32_t function = hp_node_function(query, node);
    const struct hp_node_row *caller = above == HP_NONE ? &unknown : &query->run.nodes.items[above];
    char *ranks = hp_rank_set_format(&group->ranks, 0);
    char *path = hp_node_path_text(context->tree, node);
    HP_TABLE_ADD(table, {.text = hp_function_name(query, function)},
                 {.text = hp_call_tree_name(context->tree, caller->function)},
                 {.text = hp_query_text(query, caller->file)},
                 {.integer = caller->line ? (int64_t)caller->line : HP_UNKNOWN},
                 {.integer = group->sum.calls}, {.integer = group->sum.ns},
                 {.integer = hp_extreme_cell(group->sum.max_ns)}, {.text = ranks},
                 {.integer = group->sum.wait_ns},
                 {.text = hp_frame_kind_name(hp_function_kind(query, function))}, {.text = path});
    free(path);
    free(ranks);
}

static void fill_sites(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_note_selection_of_readings(context->query, HP_CALL_STATISTICS_TABLE, table))
        return;
    struct hp_call_groups sites = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(context->query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_TRACED)
            hp_call_groups_add(&sites, rows[i].head.path, &rows[i]);
    struct hp_order order = hp_call_groups_by_time(&sites);
    for (size_t i = 0; i < sites.list.count; i++)
        add_row(context, &sites.list.items[order.items[i].index], table);
    if (order.count)
        hp_table_note(table, "A row is a stack, which --format csv shows. Only calls that reached "
                             "--osrt-threshold are here.");
    else
        hp_table_note(table, "No OS call or OpenMP wait of these ranks in this span reached "
                             "--osrt-threshold.");
    free(order.items);
    hp_call_groups_deinit(&sites);
}

const struct hp_view hp_osrt_sites_view = {
    .name = "osrt-sites",
    .summary = "Long OS calls and OpenMP waits of all threads, by stack",
    .columns = site_columns,
    .fill = fill_sites,
};
