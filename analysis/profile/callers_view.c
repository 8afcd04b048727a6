#include "analysis/profile/caller_tree.h"
#include "analysis/profile/function_name.h"
#include "analysis/profile/view.h"
#include "analysis/text/branch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHAINS_LISTED = 60
};

static const double MIN_PART_LISTED = 0.005;

#define NOTE_CUT "Showing the %zu longest rows; --top all shows the rest."

static const struct hp_column columns[] = {
    {.name = "path", .type = HP_TEXT},     {.name = "time_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},  {.name = "calls", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},     {.name = "module", .type = HP_TEXT},
    {.name = "depth", .type = HP_INTEGER}, {0},
};

static int check_operand(const struct hp_study *study, struct hp_error *err)
{
    return hp_function_find(study->tree, study->operand, err) == HP_NONE ? -1 : 0;
}

static uint32_t chosen_function(const struct hp_study *study)
{
    struct hp_error checked;
    return study->operand ? hp_function_find(study->tree, study->operand, &checked) : HP_NONE;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_caller_tree callers;
    struct hp_branch branch = {0};
    hp_caller_tree_init(&callers, study->tree, chosen_function(study),
                        hp_study_limit(study, HP_ALL_ROWS));
    for (uint32_t c = callers.first_root; c != HP_NONE; c = hp_caller_tree_next(&callers, c)) {
        const struct hp_chain *chain = &callers.chains.items[c];
        const char *name = hp_call_tree_name(study->tree, chain->function);
        hp_branch_extend(&branch, chain->depth, name);
        HP_TABLE_ADD(table, {.text = branch.text}, {.integer = chain->ns},
                     {.real = hp_study_percent(study, chain->ns)}, {.integer = chain->calls},
                     {.text = name}, {.text = hp_function_module(study->query, chain->function)},
                     {.integer = chain->depth});
    }
    if (callers.is_pruned)
        hp_table_note(table, NOTE_CUT, table->row_count);
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_branch_deinit(&branch);
    hp_caller_tree_deinit(&callers);
}

static void compose(const struct hp_study *study, struct hp_document *document)
{

    const struct hp_column text_columns[] = {
        {.name = "percent", .type = HP_REAL, .decimals = 1},
        {.name = study->operand ? "total_s" : "self_s",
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
    hp_caller_tree_init(&callers, study->tree, chosen_function(study),
                        hp_study_limit(study, CHAINS_LISTED));
    bool shows_all = study->top || study->operand;
    double least_ns = shows_all ? 0 : MIN_PART_LISTED * (double)callers.total_ns;
    for (uint32_t c = callers.first_root; c != HP_NONE; c = hp_caller_tree_next(&callers, c)) {
        const struct hp_chain *chain = &callers.chains.items[c];
        if (table->row_count && (double)chain->ns < least_ns)
            continue;
        char *label = hp_call_tree_label(study->tree, chain->function);
        HP_TABLE_ADD(table,
                     {.real = study->tree->total_ns > 0 ? hp_study_percent(study, chain->ns) : 0},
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
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "FUNCTION",
    .check_operand = check_operand,
};
