#include "analysis/profile/caller_tree.h"
#include "analysis/profile/function_name.h"
#include "analysis/profile/view.h"
#include "analysis/text/branch.h"

#include <inttypes.h>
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

static void print_chain(const struct hp_study *study, const struct hp_chain *chain, int width,
                        uint32_t step, FILE *out)
{
    double percent = study->tree->total_ns > 0 ? hp_study_percent(study, chain->ns) : 0;
    int used =
        fprintf(out, "%7.1f  %*.3f  %10s  ", percent, width, (double)chain->ns / 1e9,
                chain->calls == HP_UNKNOWN ? "-" : hp_phrase_format("%" PRId64, chain->calls).text);
    hp_branch_print_label(hp_call_tree_label(study->tree, chain->function), chain->depth, step,
                          used, out);
}

static void print_chains(const struct hp_study *study, const struct hp_caller_tree *callers,
                         FILE *out)
{
    uint32_t deepest = 0;
    for (size_t i = 0; i < callers->by_time.count; i++)
        deepest = HP_MAX(deepest, callers->chains.items[callers->by_time.items[i].index].depth);
    int width = (int)strlen(hp_phrase_format("%7.3f", (double)callers->total_ns / 1e9).text);
    fprintf(out, "percent  %*s  %10s  function, and below it its callers\n", width,
            study->operand ? "total_s" : "self_s", "calls");
    bool shows_all = study->top || study->operand;
    double least_ns = shows_all ? 0 : MIN_PART_LISTED * (double)callers->total_ns;
    size_t shown = 0;
    for (uint32_t c = callers->first_root; c != HP_NONE; c = hp_caller_tree_next(callers, c)) {
        if (shown && (double)callers->chains.items[c].ns < least_ns)
            continue;
        print_chain(study, &callers->chains.items[c], width, hp_branch_step(deepest), out);
        shown++;
    }
    if (callers->is_pruned || shown < callers->by_time.count)
        fprintf(out, "\n" NOTE_CUT "\n", shown);
}

static void print(const struct hp_study *study, FILE *out)
{
    struct hp_caller_tree callers;
    hp_caller_tree_init(&callers, study->tree, chosen_function(study),
                        hp_study_limit(study, CHAINS_LISTED));
    if (callers.first_root == HP_NONE)
        fputs(HP_NOTE_NO_TIME "\n", out);
    else
        print_chains(study, &callers, out);
    hp_caller_tree_deinit(&callers);
}

const struct hp_view hp_callers_view = {
    .name = "callers",
    .summary = "Who calls the hot functions, or the one named: the tree from the bottom up",
    .columns = columns,
    .fill = fill,
    .print = print,
    .operand = "FUNCTION",
    .check_operand = check_operand,
};
