/* Counters by call path. */
#include "analysis/counters/counter_views.h"

#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"

#include <stdlib.h>
#include <string.h>

enum {
    PATHS_LISTED = 30
};

static const double MIN_PART_LISTED = 0.005;

#define NOTE_NO_COUNTS "%s counted nothing in this span."

static const struct hp_column columns[] = {
    {.name = "path", .type = HP_TEXT},           {.name = "counter", .type = HP_TEXT},
    {.name = "self", .type = HP_INTEGER},        {.name = "total", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},           {.name = "depth", .type = HP_INTEGER},
    {.name = "multiplexed", .type = HP_BOOLEAN}, {0},
};

static void add_paths(const struct hp_counter_sum *counter, size_t count, struct hp_table *table)
{
    const struct hp_call_tree *tree = &counter->tree;
    bool *chosen = hp_call_tree_longest_paths(tree, count);
    struct hp_path_buffer joined = {0};
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        const char *name = hp_call_tree_name(tree, path->function);
        hp_path_buffer_set(&joined, path->depth, name);
        HP_TABLE_ADD(table, {.text = joined.text}, {.text = counter->name},
                     {.integer = path->self_ns}, {.integer = path->total_ns}, {.text = name},
                     {.integer = path->depth}, {.integer = hp_counter_is_multiplexed(counter)});
    }
    hp_path_buffer_deinit(&joined);
    free(chosen);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    size_t limit = context->operand ? hp_view_row_limit(context, HP_ALL_ROWS) : HP_ALL_ROWS;
    for (size_t c = 0; c < counts.count; c++) {
        const struct hp_counter_sum *counter = &counts.counters[c];
        size_t paths = counter->tree.paths.count;
        if (!hp_counter_is_chosen(context, c))
            continue;
        add_paths(counter, HP_MIN(limit, paths), table);
        hp_table_note_cut(table, limit, paths);
        if (!paths && hp_counter_is_measured(counter))
            hp_table_note(table, NOTE_NO_COUNTS, counter->name);
    }
    hp_counter_sums_note(&counts, table);
    hp_counter_sums_deinit(&counts);
}

static void compose_counter(const struct hp_counter_sum *counter, size_t top,
                            struct hp_document *document)
{
    const struct hp_call_tree *tree = &counter->tree;
    size_t count = HP_MIN(top ? top : PATHS_LISTED, tree->paths.count);
    while (!top && count > 1 &&
           (double)tree->by_total.items[count - 1].weight <
               MIN_PART_LISTED * (double)tree->total_ns)
        count--;
    char *counter_name = hp_text_fit(counter->name, HP_NAME_WIDTH);
    char *heading = hp_format("path, for %s", counter_name);
    const struct hp_column text_columns[] = {
        {.name = "percent", .type = HP_REAL, .decimals = 1},
        {.name = "total", .type = HP_TEXT, .min_width = 8, .right_aligned = true},
        {.name = "self", .type = HP_TEXT, .min_width = 8, .right_aligned = true},
        {.name = "depth", .type = HP_INTEGER, .indent = 1},
        {.name = heading, .type = HP_TEXT},
        {0},
    };
    struct hp_table *table = hp_document_table(document, text_columns);
    free(heading);
    free(counter_name);

    bool *chosen = hp_call_tree_longest_paths(tree, count);
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        const char *name = hp_call_tree_name(tree, path->function);
        if (chosen[p])
            HP_TABLE_ADD(table, {.real = 100 * (double)path->total_ns / (double)tree->total_ns},
                         {.text = hp_format_events((double)path->total_ns).text},
                         {.text = hp_format_events((double)path->self_ns).text},
                         {.integer = path->depth}, {.text = *name ? name : "<unnamed>"});
    }
    free(chosen);
    if (!count)
        hp_table_note(table, NOTE_NO_COUNTS, counter->name);
    if (count < tree->paths.count)
        hp_document_line(document, HP_NOTE_CUT, count, tree->paths.count);
    hp_document_blank_line(document);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    for (size_t c = 0; c < counts.count; c++)
        if (hp_counter_is_chosen(context, c) && hp_counter_is_measured(&counts.counters[c]))
            compose_counter(&counts.counters[c], context->top, document);
    hp_counter_sums_note(&counts, hp_document_table(document, NULL));
    hp_counter_sums_deinit(&counts);
}

const struct hp_view hp_counter_tree_view = {
    .name = "counter-tree",
    .summary = "Counters by call path",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "COUNTER",
    .check_operand = hp_counter_check_operand,
};
