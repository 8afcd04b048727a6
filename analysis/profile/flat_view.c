#include "analysis/profile/gprof.h"
#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "module", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT},
    {.name = "self_s", .type = HP_SECONDS},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "percent", .type = HP_REAL},
    {.name = "samples", .type = HP_INTEGER},
    {.name = "full_name", .type = HP_TEXT},
    {.name = "gpu_s", .type = HP_SECONDS},
    {.name = "recursive_calls", .type = HP_INTEGER},
    {.name = "inlined", .type = HP_BOOLEAN},
    {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_order order = hp_call_tree_by_self_and_calls(study->tree);
    for (size_t i = 0; i < order.count; i++) {
        uint32_t f = (uint32_t)order.items[i].index;
        const struct hp_function_sum *sum = &study->tree->functions[f];
        int64_t self_ns = hp_call_tree_time(study->tree, sum->self_ns, sum->ran);
        uint32_t flags = hp_code_definition(&study->query->run.code, f).flags;
        HP_TABLE_ADD(table, {.text = sum->name}, {.text = hp_function_module(study->query, f)},
                     {.text = hp_frame_kind_name(hp_function_kind(study->query, f))},
                     {.integer = self_ns},
                     {.integer = hp_call_tree_time(study->tree, sum->total_ns, sum->ran)},
                     {.integer = hp_function_calls(study->tree, f)},
                     {.real = self_ns == HP_UNKNOWN ? NAN : hp_study_percent(study, self_ns)},
                     {.integer = sum->samples}, {.text = hp_function_full_name(study->query, f)},
                     {.integer = hp_call_tree_gpu(study->tree, f, sum->gpu_ns)},
                     {.integer = study->tree->counts.functions[f].recursions},
                     {.integer = (flags & HP_DEFINITION_INLINED) != 0});
    }
    if (!order.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    if (study->tree->counts.note)
        hp_table_note(table, "%s", study->tree->counts.note);
    free(order.items);
}

static void print(const struct hp_study *study, FILE *out)
{
    if (!study->tree->paths.count)
        fputs(HP_NOTE_NO_TIME "\n", out);
    else
        hp_gprof_print_flat(
            study->tree, (struct hp_gprof_style){.top = hp_study_limit(study, HP_ALL_ROWS)}, out);
}

const struct hp_view hp_flat_view = {
    .name = "flat",
    .summary = "Time by function; the text is gprof's flat profile",
    .columns = columns,
    .fill = fill,
    .print = print,
};
