/* Time by function and by arc. The text forms are gprof's. */
#include "analysis/profile/call_graph.h"
#include "analysis/profile/gprof.h"
#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>

/* ---- flat ----------------------------------------------------------------------------------- */

static const struct hp_column flat_columns[] = {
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

static void fill_flat(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_order order = hp_call_tree_by_self_and_calls(context->tree);
    for (size_t i = 0; i < order.count; i++) {
        uint32_t f = (uint32_t)order.items[i].index;
        const struct hp_function_sum *sum = &context->tree->functions[f];
        int64_t self_ns = hp_call_tree_time(context->tree, sum->self_ns, sum->ran);
        uint32_t flags = hp_code_definition(&context->query->run.code, f).flags;
        HP_TABLE_ADD(table, {.text = sum->name}, {.text = hp_function_module(context->query, f)},
                     {.text = hp_frame_kind_name(hp_function_kind(context->query, f))},
                     {.integer = self_ns},
                     {.integer = hp_call_tree_time(context->tree, sum->total_ns, sum->ran)},
                     {.integer = hp_function_calls(context->tree, f)},
                     {.real = self_ns == HP_UNKNOWN ? NAN : hp_view_percent(context, self_ns)},
                     {.integer = sum->samples}, {.text = hp_function_full_name(context->query, f)},
                     {.integer = hp_call_tree_gpu(context->tree, f, sum->gpu_ns)},
                     {.integer = context->tree->counts.functions[f].recursions},
                     {.integer = (flags & HP_DEFINITION_INLINED) != 0});
    }
    if (!order.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    if (context->tree->counts.note)
        hp_table_note(table, "%s", context->tree->counts.note);
    free(order.items);
}

static void print_flat(const struct hp_view_context *context, FILE *out)
{
    if (!context->tree->paths.count)
        fputs(HP_NOTE_NO_TIME "\n", out);
    else
        hp_gprof_print_flat(context->tree,
                            (struct hp_gprof_style){.top = hp_view_row_limit(context, HP_ALL_ROWS)},
                            out);
}

const struct hp_view hp_flat_view = {
    .name = "flat",
    .summary = "Time by function; the text is gprof's flat profile",
    .columns = flat_columns,
    .fill = fill_flat,
    .print = print_flat,
};

/* ---- callgraph ------------------------------------------------------------------------------ */

static const struct hp_column callgraph_columns[] = {
    {.name = "caller", .type = HP_TEXT},        {.name = "callee", .type = HP_TEXT},
    {.name = "self_s", .type = HP_SECONDS},     {.name = "children_s", .type = HP_SECONDS},
    {.name = "calls", .type = HP_INTEGER},      {.name = "recursive", .type = HP_BOOLEAN},
    {.name = "caller_module", .type = HP_TEXT}, {.name = "callee_module", .type = HP_TEXT},
    {.name = "gpu_s", .type = HP_SECONDS},      {0},
};

static void fill_callgraph(const struct hp_view_context *context, struct hp_table *table)
{

    const struct hp_function_sum *sums = context->tree->functions;
    struct hp_call_graph graph;
    hp_call_graph_init_counted(&graph, context->tree);
    for (size_t i = 0; i < graph.by_total.count; i++) {
        const struct hp_call_arc *arc = &graph.arcs.items[graph.by_total.items[i].index];
        bool root = arc->caller == HP_NONE;
        HP_TABLE_ADD(table, {.text = root ? HP_LABEL_SPONTANEOUS : sums[arc->caller].name},
                     {.text = sums[arc->callee].name},
                     {.integer = hp_call_tree_time(context->tree, arc->self_ns, arc->on_stack)},
                     {.integer = hp_call_tree_time(context->tree, arc->total_ns - arc->self_ns,
                                                   arc->on_stack)},
                     {.integer = hp_arc_calls(&graph, arc)}, {.integer = arc->recursive},
                     {.text = root ? NULL : hp_function_module(context->query, arc->caller)},
                     {.text = hp_function_module(context->query, arc->callee)},
                     {.integer = hp_call_tree_gpu(context->tree, arc->callee, arc->gpu_ns)});
    }
    if (!graph.arcs.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    if (context->tree->counts.note)
        hp_table_note(table, "%s", context->tree->counts.note);
    hp_call_graph_deinit(&graph);
}

static void print_callgraph(const struct hp_view_context *context, FILE *out)
{
    struct hp_gprof_style style = {.top = hp_view_row_limit(context, HP_ALL_ROWS)};
    if (!context->tree->paths.count)
        fputs(HP_NOTE_NO_TIME "\n", out);
    else
        hp_gprof_print_call_graph(context->tree, style, out);
}

const struct hp_view hp_callgraph_view = {
    .name = "callgraph",
    .summary = "Time by caller and callee; the text is gprof's call graph",
    .columns = callgraph_columns,
    .fill = fill_callgraph,
    .print = print_callgraph,
};
