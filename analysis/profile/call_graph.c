#include "analysis/profile/call_graph.h"

#include "merge/run/digraph.h"
#include "runtime/base/map.h"

#include <stdlib.h>
#include <string.h>

static void add_unsampled_arcs(struct hp_call_graph *graph, const struct hp_map *known)
{
    for (size_t a = 0; a < graph->tree->counts.arcs.count; a++) {
        const struct hp_counted_arc *arc = &graph->tree->counts.arcs.items[a];
        if (!hp_map_find(known, (uint64_t)arc->caller << 32 | arc->callee))
            *HP_PUSH(graph->arcs) = (struct hp_call_arc){.caller = arc->caller,
                                                         .callee = arc->callee,
                                                         .recursive = arc->caller == arc->callee};
    }
}

static void collect_arcs(struct hp_call_graph *graph, bool with_unsampled)
{
    const struct hp_path *paths = graph->tree->paths.items;
    struct hp_map known = {0};
    for (uint32_t p = 0; p < graph->tree->paths.count; p++) {
        const struct hp_path *path = &paths[p];
        uint32_t caller = path->parent == HP_NONE ? HP_NONE : paths[path->parent].function;
        uint64_t *number = hp_map_at(&known, (uint64_t)caller << 32 | path->function);
        if (!*number) {
            *HP_PUSH(graph->arcs) =
                (struct hp_call_arc){.caller = caller, .callee = path->function, .recursive = true};
            *number = graph->arcs.count;
        }
        graph->arc_of_path[p] = (uint32_t)(*number - 1);
        struct hp_call_arc *arc = &graph->arcs.items[*number - 1];
        arc->on_stack = true;
        arc->calls += path->calls;
        if (path->outermost == p) {
            arc->total_ns += path->total_ns;
            hp_ns_add(&arc->gpu_ns, path->gpu_ns);
            arc->recursive = false;
        }
        graph->arcs.items[graph->arc_of_path[path->outermost]].self_ns += path->self_ns;
    }
    if (with_unsampled)
        add_unsampled_arcs(graph, &known);
    hp_map_deinit(&known);
}

static void link_arcs(struct hp_call_graph *graph)
{
    for (size_t f = 0; f < graph->tree->query->run.functions.count; f++)
        graph->vertices[f] = (struct hp_vertex){.first_in = HP_NONE, .first_out = HP_NONE};
    for (size_t a = 0; a < graph->arcs.count; a++) {
        const struct hp_call_arc *arc = &graph->arcs.items[a];
        int64_t calls = hp_call_counts_of_arc(&graph->tree->counts, arc->caller, arc->callee);
        hp_order_add(&graph->by_total, a, arc->total_ns,
                     arc->gpu_ns ? arc->gpu_ns : HP_MAX(calls, 0));
    }
    hp_order_sort(&graph->by_total);
    for (size_t i = graph->by_total.count; i-- > 0;) {
        uint32_t a = (uint32_t)graph->by_total.items[i].index;
        struct hp_call_arc *arc = &graph->arcs.items[a];
        arc->next_in = graph->vertices[arc->callee].first_in;
        graph->vertices[arc->callee].first_in = a;
        arc->next_out = HP_NONE;
        if (arc->caller != HP_NONE) {
            arc->next_out = graph->vertices[arc->caller].first_out;
            graph->vertices[arc->caller].first_out = a;
        }
    }
}

static void find_cycles(struct hp_call_graph *graph)
{
    size_t count = graph->tree->query->run.functions.count;
    struct hp_digraph calls = {0};
    for (size_t f = 0; f < count; f++)
        hp_digraph_add_vertex(&calls);
    for (size_t a = 0; a < graph->arcs.count; a++)
        if (graph->arcs.items[a].caller != HP_NONE)
            hp_digraph_add_edge(&calls, graph->arcs.items[a].caller, graph->arcs.items[a].callee);
    hp_digraph_find_components(&calls);
    memcpy(graph->callees_first, calls.order, count * sizeof *calls.order);
    for (size_t i = 1; i < count; i++) {
        if (calls.component[calls.order[i - 1]] != calls.component[calls.order[i]])
            continue;
        struct hp_vertex *earlier = &graph->vertices[calls.order[i - 1]];
        if (!earlier->cycle)
            earlier->cycle = ++graph->cycle_count;
        graph->vertices[calls.order[i]].cycle = earlier->cycle;
    }
    hp_digraph_deinit(&calls);
}

static void build(struct hp_call_graph *graph, const struct hp_call_tree *tree, bool with_unsampled)
{
    size_t function_count = tree->query->run.functions.count;
    *graph = (struct hp_call_graph){
        .tree = tree,
        .arc_of_path = hp_alloc(tree->paths.count, sizeof *graph->arc_of_path),
        .vertices = hp_alloc(function_count, sizeof *graph->vertices),
        .callees_first = hp_alloc(function_count, sizeof *graph->callees_first),
    };
    graph->arcs.items = hp_grow(NULL, &graph->arcs.capacity, 0, sizeof *graph->arcs.items);
    collect_arcs(graph, with_unsampled);
    link_arcs(graph);
    find_cycles(graph);
}

void hp_call_graph_init(struct hp_call_graph *graph, const struct hp_call_tree *tree)
{
    build(graph, tree, false);
}

void hp_call_graph_init_counted(struct hp_call_graph *graph, const struct hp_call_tree *tree)
{
    build(graph, tree, true);
}

void hp_call_graph_deinit(struct hp_call_graph *graph)
{
    free(graph->arcs.items);
    free(graph->by_total.items);
    free(graph->arc_of_path);
    free(graph->vertices);
    free(graph->callees_first);
}

int64_t hp_arc_calls(const struct hp_call_graph *graph, const struct hp_call_arc *arc)
{
    int64_t calls = hp_call_tree_calls(graph->tree, arc->callee, arc->calls);
    if (calls != HP_UNKNOWN)
        return calls;
    return hp_call_counts_of_arc(&graph->tree->counts, arc->caller, arc->callee);
}

bool hp_call_graph_within_cycle(const struct hp_call_graph *graph, const struct hp_call_arc *arc)
{
    uint32_t cycle = graph->vertices[arc->callee].cycle;
    return cycle && arc->caller != HP_NONE && graph->vertices[arc->caller].cycle == cycle;
}
