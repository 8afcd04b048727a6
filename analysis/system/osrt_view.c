#include "analysis/profile/tallies.h"
#include "analysis/profile/view.h"
#include "analysis/system/usage.h"

#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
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
    struct hp_tally_groups all, on_main; /* by the name's offset */
    struct hp_tally_groups by_caller;    /* traced calls, by the two functions */
};

static uint32_t caller_of(const struct hp_query *query, const struct hp_tally_row *traced)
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
    const struct hp_tally_row *rows = hp_tallies_of(query, &count);
    for (size_t i = 0; i < count; i++) {
        const struct hp_tally_row *row = &rows[i];
        if (row->kind == HP_TALLY_TRACED) {
            uint64_t callee = hp_node_function(query, row->head.path);
            hp_tally_groups_add(&sums->by_caller, callee << 32 | caller_of(query, row), row);
        } else if (row->kind == HP_TALLY_OS) {
            const struct hp_thread_use *thread =
                hp_usage_find_thread(&usage, row->head.rank, row->head.thread);
            hp_tally_groups_add(&sums->all, row->name, row);
            if (thread && thread->sum.role == HP_THREAD_MAIN)
                hp_tally_groups_add(&sums->on_main, row->name, row);
        }
    }
    hp_usage_deinit(&usage);
}

/* The function with the most time in traced calls of `name`, or HP_NONE. */
static uint32_t top_caller(const struct sums *sums, const char *name)
{
    const struct hp_query *query = sums->query;
    const struct hp_tally_row *top = NULL;
    for (size_t i = 0; i < sums->by_caller.list.count; i++) {
        const struct hp_tally_row *sum = &sums->by_caller.list.items[i].sum;
        if ((!top || sum->ns > top->ns) && strcmp(hp_node_name(query, sum->head.path), name) == 0)
            top = sum;
    }
    return top ? caller_of(query, top) : HP_NONE;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    if (!hp_side_note_selection(study->query, HP_SIDE_TALLIES, table))
        return;
    struct sums sums = {.query = study->query};
    add_up(&sums);
    struct hp_order order = hp_tally_groups_by_time(&sums.all);
    for (size_t i = 0; i < sums.all.list.count; i++) {
        const struct hp_tally_row *sum = &sums.all.list.items[order.items[i].index].sum;
        const struct hp_tally_group *on_main = hp_tally_groups_find(&sums.on_main, sum->name);
        const char *name = hp_query_text(study->query, sum->name);
        HP_TABLE_ADD(
            table, {.text = name}, {.integer = sum->calls}, {.integer = sum->ns},
            {.integer = hp_tally_row_mean(sum)}, {.integer = hp_tally_extreme(sum->min_ns)},
            {.integer = hp_tally_extreme(sum->max_ns)}, {.integer = HP_MIN(sum->wait_ns, sum->ns)},
            {.integer = on_main ? on_main->sum.ns : 0}, {.integer = sum->read},
            {.integer = sum->written},
            {.text = hp_call_tree_name(study->tree, top_caller(&sums, name))});
    }
    if (order.count)
        hp_table_note(table, "Times are summed over threads, idle ones too. 'hprof-report "
                             "osrt-sites' has the lines and stacks of the long calls.");
    else
        hp_table_note(table, "No call of the C library was recorded for these ranks in this span; "
                             "--trace must include osrt.");
    free(order.items);
    hp_tally_groups_deinit(&sums.all);
    hp_tally_groups_deinit(&sums.on_main);
    hp_tally_groups_deinit(&sums.by_caller);
}

const struct hp_view hp_osrt_view = {
    .name = "osrt",
    .summary = "I/O, sleeps, polls and locks: calls of the C library",
    .columns = columns,
    .fill = fill,
};
