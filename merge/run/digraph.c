#include "merge/run/digraph.h"

#include <stdlib.h>

uint32_t hp_digraph_add_vertex(struct hp_digraph *graph)
{
    *HP_PUSH(graph->first_edge) = HP_NONE;
    return (uint32_t)graph->first_edge.count - 1;
}

void hp_digraph_add_edge(struct hp_digraph *graph, uint32_t from, uint32_t to)
{
    *HP_PUSH(graph->edges) = (struct hp_edge){from, to, graph->first_edge.items[from]};
    graph->first_edge.items[from] = (uint32_t)graph->edges.count - 1;
}

void hp_digraph_deinit(struct hp_digraph *graph)
{
    free(graph->first_edge.items);
    free(graph->edges.items);
    free(graph->component);
    free(graph->order);
}

/* Tarjan's search, with what recursion would keep on the stack in `visits`. */
struct visit {
    uint32_t number, lowest; /* from 1; 0 until it is reached */
    uint32_t from, next_edge;
    bool placed;
};

struct search {
    struct hp_digraph *graph;
    struct visit *visits;
    uint32_t *pending;
    uint32_t reached, pending_count, placed_count, component_count;
};

static uint32_t enter(struct search *search, uint32_t vertex, uint32_t from)
{
    search->reached++;
    search->visits[vertex] = (struct visit){
        .number = search->reached,
        .lowest = search->reached,
        .from = from,
        .next_edge = search->graph->first_edge.items[vertex],
    };
    search->pending[search->pending_count++] = vertex;
    return vertex;
}

static void place_component(struct search *search, uint32_t root)
{
    uint32_t member;
    do {
        member = search->pending[--search->pending_count];
        search->visits[member].placed = true;
        search->graph->component[member] = search->component_count;
        search->graph->order[search->placed_count++] = member;
    } while (member != root);
    search->component_count++;
}

/* Follows one edge from `at`, or leaves it. Returns the vertex to go on with. */
static uint32_t step(struct search *search, uint32_t at)
{
    struct visit *visit = &search->visits[at];
    if (visit->next_edge == HP_NONE) {
        if (visit->lowest == visit->number)
            place_component(search, at);
        else if (visit->lowest < search->visits[visit->from].lowest)
            search->visits[visit->from].lowest = visit->lowest;
        return visit->from;
    }
    const struct hp_edge *edge = &search->graph->edges.items[visit->next_edge];
    const struct visit *target = &search->visits[edge->to];
    visit->next_edge = edge->next;
    if (!target->number)
        return enter(search, edge->to, at);
    if (!target->placed)
        visit->lowest = HP_MIN(visit->lowest, target->number);
    return at;
}

void hp_digraph_find_components(struct hp_digraph *graph)
{
    size_t count = graph->first_edge.count;
    graph->component = hp_alloc(count, sizeof *graph->component);
    graph->order = hp_alloc(count, sizeof *graph->order);
    struct search search = {.graph = graph,
                            .visits = hp_alloc(count, sizeof *search.visits),
                            .pending = hp_alloc(count, sizeof *search.pending)};
    for (uint32_t v = 0; v < count; v++) {
        uint32_t at = search.visits[v].number ? HP_NONE : enter(&search, v, HP_NONE);
        while (at != HP_NONE)
            at = step(&search, at);
    }
    free(search.visits);
    free(search.pending);
}
