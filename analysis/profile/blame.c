/* A function's excess passes down to each callee that holds a good part of it. It stays with the
 * caller if the callee says less: a routine of the C runtime, or a helper that others use too. */
#include "analysis/profile/blame.h"

#include "analysis/profile/rank_times.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double GOOD_PART = 0.2;    /* of a caller's excess */
static const double HELPER_RATIO = 1.1; /* a helper's mean time over its caller's */

/* An arc's work on the slowest rank of its caller, and of its callee, less its mean work. */
struct arc_excess {
    double for_caller, for_callee;
};

struct blame {
    struct hp_imbalance_row *rows;
    struct hp_call_graph graph;
    struct arc_excess *arcs;
    bool *in_program; /* by function: it is the program's own, or calls back into it */
    double *kept;     /* by function: the part of its excess that stays with its callers */
    double *passed;   /* by function: the part that passes to its callees */
    double *left;     /* by cycle: the part that passes to callees outside it */
};

static bool is_runtime(const struct hp_query *query, uint32_t function)
{
    return hp_function_is_system(hp_function_module(query, function),
                                 hp_function_name(query, function)) ||
           (hp_function_kind(query, function) == HP_FRAME_LABEL &&
            strcmp(hp_function_name(query, function), HP_LABEL_KERNEL) == 0);
}

static void find_program(struct blame *blame)
{
    const struct hp_query *query = blame->graph.tree->query;
    const struct hp_arc *arcs = blame->graph.arcs.items;
    for (size_t i = 0; i < query->run.functions.count; i++) {
        uint32_t f = blame->graph.callees_first[i];
        blame->in_program[f] = !is_runtime(query, f);
        for (uint32_t a = blame->graph.vertices[f].first_out; a != HP_NONE; a = arcs[a].next_out)
            blame->in_program[f] |= blame->in_program[arcs[a].callee];
    }
}

static void measure_arcs(struct blame *blame)
{
    const struct hp_call_tree *tree = blame->graph.tree;
    struct hp_rank_times times;
    hp_rank_times_init(&times, tree);
    for (size_t r = 0; r < tree->query->run.ranks.count; r++) {
        hp_rank_times_load(&times, &tree->query->run.ranks.items[r]);
        for (size_t i = 0; i < times.path_count; i++) {
            uint32_t p = times.paths[i], a = blame->graph.arc_of_path[p];
            const struct hp_arc *arc = &blame->graph.arcs.items[a];
            if (tree->paths.items[p].outermost != p || arc->caller == HP_NONE)
                continue;
            double work = (double)times.of_path[p].work_ns;
            double mean = work / (double)tree->query->run.ranks.count;
            blame->arcs[a].for_caller +=
                (blame->rows[arc->caller].work.max_index == r ? work : 0) - mean;
            blame->arcs[a].for_callee +=
                (blame->rows[arc->callee].work.max_index == r ? work : 0) - mean;
        }
    }
    hp_rank_times_deinit(&times);
}

static void weigh_callees(struct blame *blame, uint32_t function)
{
    const struct hp_call_graph *graph = &blame->graph;
    const struct hp_spread *work = &blame->rows[function].work;
    double excess = hp_spread_excess(work);
    double kept_above = excess > 0 ? fmin(blame->kept[function] / excess, 1) : 0;
    for (uint32_t a = graph->vertices[function].first_out; a != HP_NONE;
         a = graph->arcs.items[a].next_out) {
        const struct hp_arc *arc = &graph->arcs.items[a];
        const struct hp_imbalance_row *callee = &blame->rows[arc->callee];
        if (callee->waits || arc->recursive)
            continue;
        double part = blame->arcs[a].for_caller, its_part = fmax(blame->arcs[a].for_callee, 0);
        bool runtime = blame->in_program[function] && !blame->in_program[arc->callee];
        bool helper = callee->work.mean_ns > HELPER_RATIO * work->mean_ns &&
                      its_part > hp_spread_excess(&callee->work) / 2;
        blame->kept[arc->callee] += its_part * (runtime || helper ? 1 : kept_above);
        if (runtime || helper || part < GOOD_PART * excess)
            continue;
        blame->passed[function] += part;
        if (graph->vertices[function].cycle && !hp_call_graph_within_cycle(graph, arc))
            blame->left[graph->vertices[function].cycle] += part;
    }
}

static void settle(struct blame *blame, uint32_t function)
{
    struct hp_imbalance_row *row = &blame->rows[function];
    const struct hp_vertex *vertex = &blame->graph.vertices[function];
    double excess = hp_spread_excess(&row->work), most = excess / 2;
    double passed = fmax(blame->passed[function], blame->left[vertex->cycle]);
    row->own_ns = fmax(excess - passed - blame->kept[function], 0);
    row->caller = HP_NONE;
    for (uint32_t a = vertex->first_in; a != HP_NONE; a = blame->graph.arcs.items[a].next_in) {
        if (blame->arcs[a].for_callee > most) {
            most = blame->arcs[a].for_callee;
            row->caller = blame->graph.arcs.items[a].caller;
        }
    }
}

void hp_blame_assign(struct hp_imbalance_row *rows, const struct hp_call_tree *tree)
{
    size_t count = tree->query->run.functions.count;
    struct blame blame = {.rows = rows};
    hp_call_graph_init(&blame.graph, tree);
    blame.arcs = hp_alloc(blame.graph.arcs.count, sizeof *blame.arcs);
    blame.in_program = hp_alloc(count, sizeof *blame.in_program);
    blame.kept = hp_alloc(count, sizeof *blame.kept);
    blame.passed = hp_alloc(count, sizeof *blame.passed);
    blame.left = hp_alloc(blame.graph.cycle_count + 1, sizeof *blame.left);
    find_program(&blame);
    measure_arcs(&blame);
    for (size_t i = count; i-- > 0;)
        weigh_callees(&blame, blame.graph.callees_first[i]);
    for (uint32_t f = 0; f < count; f++)
        settle(&blame, f);
    free(blame.arcs);
    free(blame.in_program);
    free(blame.kept);
    free(blame.passed);
    free(blame.left);
    hp_call_graph_deinit(&blame.graph);
}
