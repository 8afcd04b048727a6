#include "analysis/model/call_graph.h"

#include "runtime/base/map.h"

#include <stdlib.h>

static void collect_arcs(struct hp_call_graph *graph)
{
    const struct hp_path *paths = graph->tree->paths.items;
    struct hp_map known = {0};
    for (uint32_t p = 0; p < graph->tree->paths.count; p++) {
        const struct hp_path *path = &paths[p];
        uint32_t caller = path->parent == HP_NONE ? HP_NONE : paths[path->parent].function;
        uint64_t *number = hp_map_insert(&known, (uint64_t)caller << 32 | path->function);
        if (!number)
            hp_out_of_memory();
        if (!*number) {
            *HP_PUSH(graph->arcs) =
                (struct hp_arc){.caller = caller, .callee = path->function, .recursive = true};
            *number = graph->arcs.count;
        }
        graph->arc_of_path[p] = (uint32_t)(*number - 1);
        struct hp_arc *arc = &graph->arcs.items[*number - 1];
        arc->calls += path->calls;
        if (path->outermost == p) {
            arc->total_ns += path->total_ns;
            arc->recursive = false;
        }
        graph->arcs.items[graph->arc_of_path[path->outermost]].self_ns += path->self_ns;
    }
    hp_map_deinit(&known);
}

static void link_arcs(struct hp_call_graph *graph)
{
    for (size_t f = 0; f < graph->tree->profile->function_count; f++)
        graph->vertices[f] = (struct hp_vertex){.first_in = HP_NONE, .first_out = HP_NONE};
    for (size_t a = 0; a < graph->arcs.count; a++)
        hp_order_add(&graph->by_total, a, graph->arcs.items[a].total_ns, 0);
    hp_order_sort(&graph->by_total);
    for (size_t i = graph->by_total.count; i-- > 0;) {
        uint32_t a = (uint32_t)graph->by_total.items[i].index;
        struct hp_arc *arc = &graph->arcs.items[a];
        arc->next_in = graph->vertices[arc->callee].first_in;
        graph->vertices[arc->callee].first_in = a;
        arc->next_out = HP_NONE;
        if (arc->caller != HP_NONE) {
            arc->next_out = graph->vertices[arc->caller].first_out;
            graph->vertices[arc->caller].first_out = a;
        }
    }
}

/* Tarjan's search for strongly connected components, with its recursion in `visits`. */
struct visit {
    uint32_t number, lowest; /* from 1; 0 until it is reached */
    uint32_t from, next_arc;
    bool placed;
};

struct search {
    struct hp_call_graph *graph;
    struct visit *visits;
    uint32_t *pending;
    uint32_t reached, pending_count, placed_count;
};

static uint32_t enter(struct search *search, uint32_t function, uint32_t from)
{
    search->reached++;
    search->visits[function] = (struct visit){
        .number = search->reached,
        .lowest = search->reached,
        .from = from,
        .next_arc = search->graph->vertices[function].first_out,
    };
    search->pending[search->pending_count++] = function;
    return function;
}

static void place_component(struct search *search, uint32_t root)
{
    struct hp_call_graph *graph = search->graph;
    bool alone = search->pending[search->pending_count - 1] == root;
    uint32_t cycle = alone ? 0 : ++graph->cycle_count, member;
    do {
        member = search->pending[--search->pending_count];
        search->visits[member].placed = true;
        graph->vertices[member].cycle = cycle;
        graph->callees_first[search->placed_count++] = member;
    } while (member != root);
}

/* Follows one arc from `at`, or leaves it. Returns the function to go on with. */
static uint32_t step(struct search *search, uint32_t at)
{
    struct visit *visit = &search->visits[at];
    if (visit->next_arc == HP_NONE) {
        if (visit->lowest == visit->number)
            place_component(search, at);
        else if (visit->lowest < search->visits[visit->from].lowest)
            search->visits[visit->from].lowest = visit->lowest;
        return visit->from;
    }
    const struct hp_arc *arc = &search->graph->arcs.items[visit->next_arc];
    const struct visit *callee = &search->visits[arc->callee];
    visit->next_arc = arc->next_out;
    if (!callee->number)
        return enter(search, arc->callee, at);
    if (!callee->placed)
        visit->lowest = HP_MIN(visit->lowest, callee->number);
    return at;
}

static void find_cycles(struct hp_call_graph *graph)
{
    size_t count = graph->tree->profile->function_count;
    struct search search = {.graph = graph,
                            .visits = hp_alloc(count, sizeof *search.visits),
                            .pending = hp_alloc(count, sizeof *search.pending)};
    for (uint32_t f = 0; f < count; f++) {
        uint32_t at = search.visits[f].number ? HP_NONE : enter(&search, f, HP_NONE);
        while (at != HP_NONE)
            at = step(&search, at);
    }
    free(search.visits);
    free(search.pending);
}

void hp_call_graph_init(struct hp_call_graph *graph, const struct hp_call_tree *tree)
{
    size_t function_count = tree->profile->function_count;
    *graph = (struct hp_call_graph){
        .tree = tree,
        .arc_of_path = hp_alloc(tree->paths.count, sizeof *graph->arc_of_path),
        .vertices = hp_alloc(function_count, sizeof *graph->vertices),
        .callees_first = hp_alloc(function_count, sizeof *graph->callees_first),
    };
    graph->arcs.items = hp_grow(NULL, &graph->arcs.capacity, 0, sizeof *graph->arcs.items);
    collect_arcs(graph);
    link_arcs(graph);
    find_cycles(graph);
}

void hp_call_graph_deinit(struct hp_call_graph *graph)
{
    free(graph->arcs.items);
    free(graph->by_total.items);
    free(graph->arc_of_path);
    free(graph->vertices);
    free(graph->callees_first);
}

bool hp_call_graph_within_cycle(const struct hp_call_graph *graph, const struct hp_arc *arc)
{
    uint32_t cycle = graph->vertices[arc->callee].cycle;
    return cycle && arc->caller != HP_NONE && graph->vertices[arc->caller].cycle == cycle;
}
