#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/openmp.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "threads", .type = HP_REAL},
    {.name = "wait_s", .type = HP_SECONDS},
    {.name = "imbalance_s", .type = HP_SECONDS},
    {.name = "wait_percent", .type = HP_REAL, .data_only = true},
    {.name = "mean_s", .type = HP_SECONDS, .data_only = true},
    {.name = "min_s", .type = HP_SECONDS, .data_only = true},
    {.name = "max_s", .type = HP_SECONDS, .data_only = true},
    {.name = "nested", .type = HP_BOOLEAN, .data_only = true},
    {0},
};

/* The frame above the region's own is its body or its caller, at the line of the directive. */
static const struct hp_node_row *directive_of(const struct hp_query *query,
                                              const struct hp_call_statistics_row *row)
{
    const struct hp_node_row *node = &query->run.nodes.items[row->head.path];
    return node->parent == HP_NONE ? node : &query->run.nodes.items[node->parent];
}

/* The function that holds the directive. GCC names a body after that, and LLVM does not. */
static char *name_of(const struct hp_call_tree *tree, const struct hp_node_row *directive)
{
    static const char gcc_mark[] = "._omp_fn.", llvm_mark[] = ".omp_";
    while (strncmp(tree->functions[directive->function].name, llvm_mark, strlen(llvm_mark)) == 0 &&
           directive->parent != HP_NONE)
        directive = &tree->query->run.nodes.items[directive->parent];
    char *name = hp_strdup(tree->functions[directive->function].name),
         *mark = strstr(name, gcc_mark);
    if (mark)
        *mark = '\0';
    return name;
}

static uint64_t key_of(const struct hp_query *query, const struct hp_call_statistics_row *row)
{
    const struct hp_node_row *directive = directive_of(query, row);
    return hp_hash_mix(hp_hash_mix(hp_hash_bytes(hp_query_text(query, directive->file),
                                                 strlen(hp_query_text(query, directive->file))),
                                   row->name),
                       (uint64_t)directive->function << 32 | directive->line);
}

static double percent(double part, double whole)
{
    return whole > 0 ? 100 * part / whole : NAN;
}

static void add_region(const struct hp_view_context *context,
                       const struct hp_call_statistics_row *sum,
                       const struct hp_parallel_share *share, struct hp_table *table)
{
    const struct hp_node_row *directive = directive_of(context->query, sum);
    double wall_ns = isnan(share->serial_ns) ? 0 : share->wall_ns;
    char *name = name_of(context->tree, directive);
    HP_TABLE_ADD(table, {.text = name}, {.text = hp_query_text(context->query, directive->file)},
                 {.integer = directive->line ? (int64_t)directive->line : HP_UNKNOWN},
                 {.integer = sum->calls}, {.integer = sum->ns},
                 {.real = percent((double)sum->ns, wall_ns)},
                 {.real = sum->ns ? (double)sum->team_ns / (double)sum->ns : NAN},
                 {.integer = sum->wait_ns}, {.integer = sum->imbalance_ns},
                 {.real = percent((double)sum->wait_ns, (double)sum->team_ns)},
                 {.integer = hp_mean_call_ns(sum)}, {.integer = hp_extreme_cell(sum->min_ns)},
                 {.integer = hp_extreme_cell(sum->max_ns)},
                 {.integer = *hp_query_text(context->query, sum->name) != '\0'});
    free(name);
}

static void add_serial(const struct hp_parallel_share *share, struct hp_table *table)
{
    const union hp_cell none = {.integer = HP_UNKNOWN};
    int64_t serial_ns = (int64_t)fmin(share->serial_ns, 0x1p62);
    HP_TABLE_ADD(table, {.text = "<serial>"}, {.text = NULL}, none, none, {.integer = serial_ns},
                 {.real = percent(share->serial_ns, share->wall_ns)}, {.real = 1}, none, none,
                 {.real = NAN}, none, none, none, {.integer = false});
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_selection_of_readings(query, HP_CALL_STATISTICS_TABLE, table))
        return;
    struct hp_call_groups regions = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_STATISTICS_PARALLEL)
            hp_call_groups_add(&regions, key_of(query, &rows[i]), &rows[i]);
    struct hp_parallel_share share = hp_parallel_share_of(query);
    struct hp_order order = hp_call_groups_by_time(&regions);
    size_t serial = regions.list.count;
    if (share.team_ns > 0 && !isnan(share.serial_ns))
        hp_order_add(&order, serial, (int64_t)fmin(share.serial_ns, 0x1p62), 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        if (order.items[i].index >= serial)
            add_serial(&share, table);
        else
            add_region(context, &regions.list.items[order.items[i].index].sum, &share, table);
    }
    if (share.may_overlap)
        hp_table_note(table, "The serial share is unknown: several threads or processes of a rank "
                             "began regions, which may have overlapped.");
    if (order.count)
        hp_table_note(table, "wait_s is summed over the team's threads. imbalance_s is the wall "
                             "time that equal work for all of them would save.");
    else
        hp_table_note(table, "No OpenMP parallel region ended on these ranks in this span; --trace "
                             "must include openmp, and libgomp be a shared library.");
    free(order.items);
    hp_call_groups_deinit(&regions);
}

const struct hp_view hp_openmp_view = {
    .name = "openmp",
    .summary = "OpenMP's parallel regions, their waits and imbalance, and the serial share",
    .columns = columns,
    .fill = fill,
};
