#include "analysis/mpi/wait_states.h"
#include "analysis/profile/view.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "pattern", .type = HP_TEXT},
    {.name = "name", .type = HP_TEXT},
    {.name = "caller", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "wait_s", .type = HP_SECONDS},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "uncertain", .type = HP_BOOLEAN},
    {.name = "uncertain_s", .type = HP_SECONDS, .data_only = true},
    {.name = "waits", .type = HP_INTEGER, .data_only = true},
    {.name = "longest_s", .type = HP_SECONDS, .data_only = true},
    {.name = "max_rank", .type = HP_INTEGER, .data_only = true},
    {.name = "max_s", .type = HP_SECONDS, .data_only = true},
    {.name = "percent", .type = HP_REAL, .data_only = true},
    {0},
};

/* One pattern at one site. */
struct group {
    struct hp_wait_sum_row sum;
    struct hp_sums by_rank;
};

static void add_row(const struct hp_view_context *context, const struct group *group,
                    struct hp_table *table)
{
    const struct hp_wait_sum_row *sum = &group->sum;
    struct hp_site site = hp_site_of_node(context->query, sum->node);
    struct hp_rank_set leading = hp_sums_leading_ranks(&group->by_rank);
    struct hp_order_entry top = hp_sums_top(&group->by_rank);
    char *ranks = hp_rank_set_format(&leading, 0);
    HP_TABLE_ADD(table, {.text = hp_pattern_name(sum->pattern)},
                 {.text = hp_call_tree_name(context->tree, site.function)},
                 {.text = hp_call_tree_name(context->tree, site.caller)}, {.text = site.file},
                 {.integer = hp_site_line(&site)}, {.integer = sum->wait_ns}, {.text = ranks},
                 {.integer = sum->uncertain_ns > sum->wait_ns / 2}, {.integer = sum->uncertain_ns},
                 {.integer = sum->count}, {.integer = sum->longest_ns}, {.integer = top.index},
                 {.integer = top.weight}, {.real = hp_view_percent(context, sum->wait_ns)});
    free(ranks);
    hp_rank_set_deinit(&leading);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_wait_results *all = &context->query->run.wait_results;
    if (!hp_note_wait_coverage(context->query, table))
        return;
    uint32_t *sites = hp_site_nodes(context->query);
    struct group *groups = hp_alloc(all->wait_sums.count, sizeof *groups);
    struct hp_sums by_group = {0};
    int64_t uncertain_ns = 0, helpers_ns = 0;
    for (size_t i = 0; i < all->wait_sums.count; i++) {
        const struct hp_wait_sum_row *row = &all->wait_sums.items[i];
        uint64_t key = (uint64_t)sites[row->node] * HP_PATTERN_COUNT + row->pattern;
        struct hp_order_entry *entry = hp_sums_add(&by_group, key, row->wait_ns);
        entry->tie = entry - by_group.list.items;
        struct group *group = &groups[entry->tie];
        group->sum.node = row->node;
        group->sum.pattern = row->pattern;
        group->sum.wait_ns += row->wait_ns;
        group->sum.uncertain_ns += row->uncertain_ns;
        group->sum.count += row->count;
        group->sum.longest_ns = HP_MAX(group->sum.longest_ns, row->longest_ns);
        hp_sums_add(&group->by_rank, (uint64_t)row->rank, row->wait_ns);
        uncertain_ns += row->uncertain_ns;
    }
    for (size_t i = 0; i < all->helper_waits.count; i++)
        helpers_ns += all->helper_waits.items[i].wait_ns;
    struct hp_order order = hp_sums_sorted(&by_group);
    for (size_t i = 0; i < order.count; i++) {
        add_row(context, &groups[order.items[i].tie], table);
        hp_sums_deinit(&groups[order.items[i].tie].by_rank);
    }
    if (!order.count)
        hp_table_note(table, "None of these ranks waited for another in this span.");
    if (helpers_ns)
        hp_table_note(
            table,
            "Of %s of waiting, %s is that of helper threads, which delays nobody and has no cause.",
            hp_format_time((double)by_group.total).text, hp_format_time((double)helpers_ns).text);
    if (uncertain_ns)
        hp_table_note(table,
                      "Of %s of waiting, %s is uncertain: in waits no longer than the clocks' "
                      "error, or in collectives of which some members were not recorded.",
                      hp_format_time((double)by_group.total).text,
                      hp_format_time((double)uncertain_ns).text);
    hp_sums_deinit(&by_group);
    free(order.items);
    free(groups);
    free(sites);
}

const struct hp_view hp_waits_view = {
    .name = "waits",
    .summary = "Time spent waiting for other ranks, by pattern and call site",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
