/* The call tree from the top down, and from the bottom up. */
#include "analysis/profile/caller_tree.h"
#include "analysis/profile/function_lookup.h"
#include "analysis/profile/view.h"
#include "analysis/text/strbuf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- tree ----------------------------------------------------------------------------------- */

enum {
    PATHS_LISTED = 60
};

static const double MIN_PERCENT_LISTED = 0.1, MIN_GPU_PART_LISTED = 0.01;

static const struct hp_column tree_columns[] = {
    {.name = "path", .type = HP_TEXT},       {.name = "self_s", .type = HP_SECONDS},
    {.name = "total_s", .type = HP_SECONDS}, {.name = "calls", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},       {.name = "depth", .type = HP_INTEGER},
    {.name = "gpu_s", .type = HP_SECONDS},   {0},
};

static void fill_tree(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_call_tree *tree = context->tree;
    size_t count = HP_MIN(hp_view_row_limit(context, HP_ALL_ROWS), tree->paths.count);
    bool *chosen = hp_call_tree_longest_paths(tree, count);
    struct hp_path_buffer joined = {0};
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        const char *name = tree->functions[path->function].name;
        hp_path_buffer_set(&joined, path->depth, name);
        HP_TABLE_ADD(table, {.text = joined.text}, {.integer = path->self_ns},
                     {.integer = path->total_ns}, {.integer = hp_path_calls(tree, path)},
                     {.text = name}, {.integer = path->depth},
                     {.integer = hp_call_tree_gpu(tree, path->function, path->gpu_ns)});
    }
    hp_table_note_cut(table, count, tree->paths.count);
    if (!tree->paths.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_path_buffer_deinit(&joined);
    free(chosen);
}

/* Work on a GPU takes no CPU time, but belongs in the picture. */
static void choose_gpu_paths(const struct hp_call_tree *tree, bool *chosen)
{
    for (size_t p = 0; tree->gpu_ns && p < tree->paths.count; p++)
        if ((double)tree->paths.items[p].gpu_ns >= MIN_GPU_PART_LISTED * (double)tree->gpu_ns)
            chosen[p] = true;
}

static void compose_tree(const struct hp_view_context *context, struct hp_document *document)
{

    const struct hp_call_tree *tree = context->tree;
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
    size_t count = HP_MIN(hp_view_row_limit(context, PATHS_LISTED), tree->paths.count);
    while (!context->top && count > 1 &&
           hp_view_percent(context, tree->by_total.items[count - 1].weight) < MIN_PERCENT_LISTED)
        count--;
    bool *chosen = hp_call_tree_longest_paths(tree, count);
    if (!context->top)
        choose_gpu_paths(tree, chosen);
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        const struct hp_path *path = &tree->paths.items[p];
        if (!chosen[p])
            continue;
        char *label = hp_call_tree_label(tree, path->function);
        HP_TABLE_ADD(
            table, {.real = tree->total_ns > 0 ? hp_view_percent(context, path->total_ns) : 0},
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
    .columns = tree_columns,
    .fill = fill_tree,
    .compose = compose_tree,
};

/* ---- callers -------------------------------------------------------------------------------- */

enum {
    CHAINS_LISTED = 60
};

static const double MIN_PART_LISTED = 0.005;

#define NOTE_CUT "Showing the %zu longest rows; --top all shows the rest."

static const struct hp_column callers_columns[] = {
    {.name = "path", .type = HP_TEXT},     {.name = "time_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},  {.name = "calls", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},     {.name = "module", .type = HP_TEXT},
    {.name = "depth", .type = HP_INTEGER}, {0},
};

static int check_operand(const struct hp_view_context *context, struct hp_error *err)
{
    return hp_function_lookup(context->tree, context->operand, err) == HP_NONE ? -1 : 0;
}

static uint32_t chosen_function(const struct hp_view_context *context)
{
    struct hp_error checked;
    return context->operand ? hp_function_lookup(context->tree, context->operand, &checked)
                            : HP_NONE;
}

static void fill_callers(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_caller_tree callers;
    struct hp_path_buffer joined = {0};
    hp_caller_tree_init(&callers, context->tree, chosen_function(context),
                        hp_view_row_limit(context, HP_ALL_ROWS));
    for (uint32_t c = callers.first_root; c != HP_NONE; c = hp_caller_tree_next(&callers, c)) {
        const struct hp_caller_chain *chain = &callers.chains.items[c];
        const char *name = hp_call_tree_name(context->tree, chain->function);
        hp_path_buffer_set(&joined, chain->depth, name);
        HP_TABLE_ADD(table, {.text = joined.text}, {.integer = chain->ns},
                     {.real = hp_view_percent(context, chain->ns)}, {.integer = chain->calls},
                     {.text = name}, {.text = hp_function_module(context->query, chain->function)},
                     {.integer = chain->depth});
    }
    if (callers.is_pruned)
        hp_table_note(table, NOTE_CUT, table->row_count);
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_path_buffer_deinit(&joined);
    hp_caller_tree_deinit(&callers);
}

static void compose_callers(const struct hp_view_context *context, struct hp_document *document)
{

    const struct hp_column text_columns[] = {
        {.name = "percent", .type = HP_REAL, .decimals = 1},
        {.name = context->operand ? "total_s" : "self_s",
         .type = HP_SECONDS,
         .decimals = 3,
         .min_width = 7},
        {.name = "calls", .type = HP_INTEGER, .min_width = 10},
        {.name = "depth", .type = HP_INTEGER, .indent = 2},
        {.name = "function, and below it its callers", .type = HP_TEXT},
        {0},
    };
    struct hp_table *table = hp_document_table(document, text_columns);
    struct hp_caller_tree callers;
    hp_caller_tree_init(&callers, context->tree, chosen_function(context),
                        hp_view_row_limit(context, CHAINS_LISTED));
    bool shows_all = context->top || context->operand;
    double min_ns = shows_all ? 0 : MIN_PART_LISTED * (double)callers.total_ns;
    for (uint32_t c = callers.first_root; c != HP_NONE; c = hp_caller_tree_next(&callers, c)) {
        const struct hp_caller_chain *chain = &callers.chains.items[c];
        if (table->row_count && (double)chain->ns < min_ns)
            continue;
        char *label = hp_call_tree_label(context->tree, chain->function);
        HP_TABLE_ADD(
            table, {.real = context->tree->total_ns > 0 ? hp_view_percent(context, chain->ns) : 0},
            {.integer = chain->ns}, {.integer = chain->calls}, {.integer = chain->depth},
            {.text = label});
        free(label);
    }
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    else if (callers.is_pruned || table->row_count < callers.by_time.count)
        hp_table_note(table, NOTE_CUT, table->row_count);
    hp_caller_tree_deinit(&callers);
}

const struct hp_view hp_callers_view = {
    .name = "callers",
    .summary = "Who calls the hot functions, or the one named: the tree from the bottom up",
    .columns = callers_columns,
    .fill = fill_callers,
    .compose = compose_callers,
    .operand = "FUNCTION",
    .check_operand = check_operand,
};
