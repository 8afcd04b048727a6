#include "analysis/profile/tallies.h"
#include "analysis/profile/view.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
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

static void add_row(const struct hp_study *study, const struct hp_tally_group *group,
                    struct hp_table *table)
{
    static const struct hp_node_row unknown = {.function = HP_NONE};
    const struct hp_query *query = study->query;
    uint32_t node = group->sum.head.path, above = hp_node_own_caller(query, node);
    uint32_t function = hp_node_function(query, node);
    const struct hp_node_row *caller = above == HP_NONE ? &unknown : &query->run.nodes.items[above];
    char *ranks = hp_rank_set_format(&group->ranks, 0);
    char *path = hp_node_path_text(study->tree, node);
    HP_TABLE_ADD(table, {.text = hp_function_name(query, function)},
                 {.text = hp_call_tree_name(study->tree, caller->function)},
                 {.text = hp_query_text(query, caller->file)},
                 {.integer = caller->line ? (int64_t)caller->line : HP_UNKNOWN},
                 {.integer = group->sum.calls}, {.integer = group->sum.ns},
                 {.integer = hp_tally_extreme(group->sum.max_ns)}, {.text = ranks},
                 {.integer = group->sum.wait_ns},
                 {.text = hp_frame_kind_name(hp_function_kind(query, function))}, {.text = path});
    free(path);
    free(ranks);
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    if (!hp_side_note_selection(study->query, HP_SIDE_TALLIES, table))
        return;
    struct hp_tally_groups sites = {0};
    size_t count;
    const struct hp_tally_row *rows = hp_tallies_of(study->query, &count);
    for (size_t i = 0; i < count; i++)
        if (rows[i].kind == HP_TALLY_TRACED)
            hp_tally_groups_add(&sites, rows[i].head.path, &rows[i]);
    struct hp_order order = hp_tally_groups_by_time(&sites);
    for (size_t i = 0; i < sites.list.count; i++)
        add_row(study, &sites.list.items[order.items[i].index], table);
    if (order.count)
        hp_table_note(table, "A row is a stack, which --format csv shows. Only calls that reached "
                             "--osrt-threshold are here.");
    else
        hp_table_note(table, "No OS call or OpenMP wait of these ranks in this span reached "
                             "--osrt-threshold.");
    free(order.items);
    hp_tally_groups_deinit(&sites);
}

const struct hp_view hp_osrt_sites_view = {
    .name = "osrt-sites",
    .summary = "Long OS calls and OpenMP waits of all threads, by stack",
    .columns = columns,
    .fill = fill,
};
