/* Counters by call path. */
#include "analysis/counters/counter_views.h"

#include "analysis/text/layout.h"

#include <stdlib.h>
#include <string.h>

extern const struct hp_view hp_tree_view;

enum {
    PATHS_LISTED = 30,
    DEEPEST_INDENT = 28
};

static const double MIN_PART_LISTED = 0.005;

static const struct hp_column columns[] = {
    {.name = "path", .type = HP_TEXT},           {.name = "counter", .type = HP_TEXT},
    {.name = "self", .type = HP_INTEGER},        {.name = "total", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},           {.name = "depth", .type = HP_INTEGER},
    {.name = "multiplexed", .type = HP_BOOLEAN}, {0},
};

static union hp_cell cell_of(const struct hp_table *table, size_t row, const char *column_name)
{
    size_t column = 0;
    while (strcmp(table->columns[column].name, column_name) != 0)
        column++;
    return hp_table_row(table, row)[column];
}

/* The `tree` view of a tree whose times are counts. */
static void tabulate_paths(const struct hp_counter_sum *counter, size_t top, struct hp_table *paths)
{
    struct hp_study study = {.query = &counter->query, .tree = &counter->tree, .top = top};
    hp_view_tabulate(&hp_tree_view, &study, paths);
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    for (size_t c = 0; c < counts.count; c++) {
        const struct hp_counter_sum *counter = &counts.counters[c];
        if (!hp_counter_is_chosen(study, c))
            continue;
        struct hp_table paths;
        tabulate_paths(counter, study->operand ? study->top : HP_ALL_ROWS, &paths);
        for (size_t i = 0; i < paths.row_count; i++)
            HP_TABLE_ADD(table, cell_of(&paths, i, "path"), {.text = counter->name},
                         cell_of(&paths, i, "self_s"), cell_of(&paths, i, "total_s"),
                         cell_of(&paths, i, "name"), cell_of(&paths, i, "depth"),
                         {.integer = hp_counter_is_multiplexed(counter)});
        if (study->operand)
            hp_table_note_cut(table, paths.row_count, counter->tree.paths.count);
        if (!paths.row_count && hp_counter_is_measured(counter))
            hp_table_note(table, "%s counted nothing in this span.", counter->name);
        hp_table_deinit(&paths);
    }
    hp_counts_note(&counts, table);
    hp_counts_deinit(&counts);
}

static void print_counter(const struct hp_counter_sum *counter, size_t top, FILE *out)
{
    const struct hp_call_tree *tree = &counter->tree;
    size_t count = HP_MIN(top ? top : PATHS_LISTED, tree->paths.count);
    while (!top && count > 1 &&
           (double)tree->by_total.items[count - 1].weight <
               MIN_PART_LISTED * (double)tree->total_ns)
        count--;
    struct hp_table paths;
    tabulate_paths(counter, count, &paths);
    char *title = hp_text_fit(counter->name, HP_NAME_WIDTH);
    fprintf(out, "percent     total      self  path, for %s\n", title);
    free(title);
    for (size_t i = 0; i < paths.row_count; i++) {
        double total = (double)cell_of(&paths, i, "total_s").integer;
        int used = fprintf(out, "%7.1f  %8s  %8s  %*s", 100 * total / (double)tree->total_ns,
                           hp_phrase_events(total).text,
                           hp_phrase_events((double)cell_of(&paths, i, "self_s").integer).text,
                           (int)HP_MIN(cell_of(&paths, i, "depth").integer, DEEPEST_INDENT), "");
        const char *name = cell_of(&paths, i, "name").text;
        char *fitted = hp_text_fit(name ? name : "<unnamed>", HP_PAGE_WIDTH - used);
        fprintf(out, "%s\n", fitted);
        free(fitted);
    }
    if (count < tree->paths.count)
        fprintf(out, HP_NOTE_CUT "\n", count, tree->paths.count);
    fputc('\n', out);
    hp_table_deinit(&paths);
}

static void print(const struct hp_study *study, FILE *out)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    for (size_t c = 0; c < counts.count; c++)
        if (hp_counter_is_chosen(study, c) && hp_counter_is_measured(&counts.counters[c]))
            print_counter(&counts.counters[c], study->top, out);
    hp_counts_print_notes(&counts, out);
    hp_counts_deinit(&counts);
}

const struct hp_view hp_counter_tree_view = {
    .name = "counter-tree",
    .summary = "Counters by call path",
    .columns = columns,
    .fill = fill,
    .print = print,
    .operand = "COUNTER",
    .check_operand = hp_counter_check_operand,
};
