#include "analysis/profile/call_graph.h"
#include "analysis/profile/gprof.h"
#include "analysis/profile/view.h"

static const struct hp_column columns[] = {
    {.name = "caller", .type = HP_TEXT},        {.name = "callee", .type = HP_TEXT},
    {.name = "self_s", .type = HP_SECONDS},     {.name = "children_s", .type = HP_SECONDS},
    {.name = "calls", .type = HP_INTEGER},      {.name = "recursive", .type = HP_BOOLEAN},
    {.name = "caller_module", .type = HP_TEXT}, {.name = "callee_module", .type = HP_TEXT},
    {.name = "gpu_s", .type = HP_SECONDS},      {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{

    const struct hp_function_sum *sums = study->tree->functions;
    struct hp_call_graph graph;
    hp_call_graph_init_counted(&graph, study->tree);
    for (size_t i = 0; i < graph.by_total.count; i++) {
        const struct hp_arc *arc = &graph.arcs.items[graph.by_total.items[i].index];
        bool root = arc->caller == HP_NONE;
        HP_TABLE_ADD(table, {.text = root ? HP_LABEL_SPONTANEOUS : sums[arc->caller].name},
                     {.text = sums[arc->callee].name},
                     {.integer = hp_call_tree_time(study->tree, arc->self_ns, arc->on_stack)},
                     {.integer = hp_call_tree_time(study->tree, arc->total_ns - arc->self_ns,
                                                   arc->on_stack)},
                     {.integer = hp_arc_calls(&graph, arc)}, {.integer = arc->recursive},
                     {.text = root ? NULL : hp_function_module(study->query, arc->caller)},
                     {.text = hp_function_module(study->query, arc->callee)},
                     {.integer = hp_call_tree_gpu(study->tree, arc->callee, arc->gpu_ns)});
    }
    if (!graph.arcs.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    if (study->tree->counts.note)
        hp_table_note(table, "%s", study->tree->counts.note);
    hp_call_graph_deinit(&graph);
}

static void print(const struct hp_study *study, FILE *out)
{
    struct hp_gprof_style style = {.top = hp_study_limit(study, HP_ALL_ROWS)};
    if (!study->tree->paths.count)
        fputs(HP_NOTE_NO_TIME "\n", out);
    else
        hp_gprof_print_call_graph(study->tree, style, out);
}

const struct hp_view hp_callgraph_view = {
    .name = "callgraph",
    .summary = "Time by caller and callee; the text is gprof's call graph",
    .columns = columns,
    .fill = fill,
    .print = print,
};
