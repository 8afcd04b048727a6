#include "analysis/profile/view.h"
#include "analysis/text/branch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    PATHS_LISTED = 60
};

static const double MIN_PERCENT_LISTED = 0.1, MIN_GPU_PART_LISTED = 0.01;

static const struct hp_column columns[] = {
    {.name = "path", .type = HP_TEXT},       {.name = "self_s", .type = HP_SECONDS},
    {.name = "total_s", .type = HP_SECONDS}, {.name = "calls", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},       {.name = "depth", .type = HP_INTEGER},
    {.name = "gpu_s", .type = HP_SECONDS},   {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_call_tree *tree = study->tree;
    size_t count = HP_MIN(hp_study_limit(study, HP_ALL_ROWS), tree->paths.count);
    bool *chosen = hp_call_tree_longest_paths(tree, count);
    struct hp_branch branch = {0};
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        const char *name = tree->functions[path->function].name;
        hp_branch_extend(&branch, path->depth, name);
        HP_TABLE_ADD(table, {.text = branch.text}, {.integer = path->self_ns},
                     {.integer = path->total_ns}, {.integer = hp_path_calls(tree, path)},
                     {.text = name}, {.integer = path->depth},
                     {.integer = hp_call_tree_gpu(tree, path->function, path->gpu_ns)});
    }
    hp_table_note_cut(table, count, tree->paths.count);
    if (!tree->paths.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_branch_deinit(&branch);
    free(chosen);
}

/* Work on a GPU takes no CPU time, but belongs in the picture. */
static void choose_gpu_paths(const struct hp_call_tree *tree, bool *chosen)
{
    for (size_t p = 0; tree->gpu_ns && p < tree->paths.count; p++)
        if ((double)tree->paths.items[p].gpu_ns >= MIN_GPU_PART_LISTED * (double)tree->gpu_ns)
            chosen[p] = true;
}

static void compose(const struct hp_study *study, struct hp_document *document)
{

    const struct hp_call_tree *tree = study->tree;
    const struct hp_column text_columns[] = {
        {.name = "percent", .type = HP_REAL, .decimals = 1},
        {.name = "total_s", .type = HP_SECONDS, .decimals = 3},
        {.name = "self_s", .type = HP_SECONDS, .decimals = 3, .min_width = 7},
        {.name = "gpu_s",
         .type = HP_SECONDS,
         .decimals = 3,
         .min_width = 7,
         .data_only = !tree->has_gpu_work},
        {.name = "calls", .type = HP_INTEGER, .min_width = 10},
        {.name = "depth", .type = HP_INTEGER, .indent = 2},
        {.name = "path", .type = HP_TEXT},
        {0},
    };
    struct hp_table *table = hp_document_table(document, text_columns);
    size_t count = HP_MIN(hp_study_limit(study, PATHS_LISTED), tree->paths.count);
    while (!study->top && count > 1 &&
           hp_study_percent(study, tree->by_total.items[count - 1].weight) < MIN_PERCENT_LISTED)
        count--;
    bool *chosen = hp_call_tree_longest_paths(tree, count);
    if (!study->top)
        choose_gpu_paths(tree, chosen);
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        char *label = hp_call_tree_label(tree, path->function);
        HP_TABLE_ADD(
            table, {.real = tree->total_ns > 0 ? hp_study_percent(study, path->total_ns) : 0},
            {.integer = path->total_ns}, {.integer = path->self_ns},
            {.integer = hp_known_if(path->gpu_ns, path->gpu_ns)},
            {.integer = hp_path_calls(tree, path)}, {.integer = path->depth}, {.text = label});
        free(label);
    }
    hp_table_note_cut(table, table->row_count, tree->paths.count);
    if (!tree->paths.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    free(chosen);
}

const struct hp_view hp_tree_view = {
    .name = "tree",
    .summary = "Time by call path",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
