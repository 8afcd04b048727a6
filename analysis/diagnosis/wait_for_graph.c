#include "analysis/diagnosis/wait_for_graph.h"

#include "analysis/profile/digraph.h"
#include "analysis/profile/members.h"
#include "runtime/base/map.h"

#include <stdlib.h>

/* A rank, or the members that a collective misses. The latter saves an edge from each rank that is
 * in the collective to each that is not. */
struct vertex {
    int32_t rank; /* negative for the latter */
    int64_t waited_ns;
    bool awaited;
};

struct waits {
    const struct hp_query *query;
    struct hp_digraph graph;
    HP_ARRAY(struct vertex) vertices;
    struct hp_map of_rank, of_absent;
};

/* Returns the vertex of `key` in `known`, which is the last one if it is new. */
static uint32_t intern_vertex(struct waits *waits, struct hp_map *known, uint64_t key, int32_t rank)
{
    uint64_t *number = hp_map_at(known, key);
    if (!*number) {
        *number = hp_digraph_add_vertex(&waits->graph) + 1;
        *HP_PUSH(waits->vertices) = (struct vertex){.rank = rank, .waited_ns = HP_UNKNOWN};
    }
    return (uint32_t)(*number - 1);
}

static uint32_t vertex_of_rank(struct waits *waits, int32_t rank)
{
    return intern_vertex(waits, &waits->of_rank, (uint64_t)rank, rank);
}

static void wait_for_rank(struct waits *waits, uint32_t from, int32_t rank)
{
    uint32_t to = vertex_of_rank(waits, rank);
    waits->vertices.items[to].awaited = true;
    hp_digraph_add_edge(&waits->graph, from, to);
}

static void wait_for_absent(struct waits *waits, uint32_t from,
                            const struct hp_unfinished_row *operation)
{
    size_t known = waits->vertices.count;
    uint32_t to = intern_vertex(waits, &waits->of_absent, hp_absent_key(waits->query, operation),
                                HP_PEER_NONE);
    hp_digraph_add_edge(&waits->graph, from, to);
    if (to < known)
        return;
    struct hp_members members = {0};
    hp_members_add_rows(&members, operation->absent, waits->query);
    struct hp_rank_set absent = hp_members_take(&members);
    for (size_t i = 0; i < absent.count; i++)
        for (int32_t rank = absent.ranges[i].first; rank <= absent.ranges[i].last; rank++)
            wait_for_rank(waits, to, rank);
    hp_rank_set_deinit(&absent);
}

static void add_stop(struct waits *waits, const struct hp_stop *stop)
{
    uint32_t from = vertex_of_rank(waits, stop->rank->rank);
    struct vertex *vertex = &waits->vertices.items[from];
    vertex->waited_ns = HP_MAX(vertex->waited_ns, stop->duration_ns);
    if (stop->rank->since_call_ns != HP_UNKNOWN) /* another of its threads may be getting on */
        vertex->waited_ns = HP_MIN(vertex->waited_ns, stop->rank->since_call_ns);
    if (hp_rank_crashed(stop->rank)) /* whatever it was in, it waits no more */
        return;
    for (size_t i = 0; i < stop->operation_count; i++) {
        const struct hp_unfinished_row *operation = &stop->operations[i];
        if (operation->absent.count)
            wait_for_absent(waits, from, operation);
        else if (hp_operation_peer(operation) >= 0)
            wait_for_rank(waits, from, operation->peer);
    }
}

/* Any walk inside a component that has no way out must come back to a vertex it has seen. */
static void trace_cycle(struct hp_holdup *holdup, const struct waits *waits, uint32_t at)
{
    const struct hp_digraph *graph = &waits->graph;
    bool *seen = hp_alloc(waits->vertices.count, sizeof *seen);
    for (; !seen[at]; at = graph->edges.items[graph->first_edge.items[at]].to)
        seen[at] = true;
    holdup->cycle_ns = INT64_MAX;
    for (; seen[at]; at = graph->edges.items[graph->first_edge.items[at]].to) {
        const struct vertex *vertex = &waits->vertices.items[at];
        seen[at] = false;
        if (vertex->rank >= 0) {
            *HP_PUSH(holdup->cycle) = vertex->rank;
            holdup->cycle_ns = HP_MIN(holdup->cycle_ns, vertex->waited_ns);
        }
    }
    free(seen);
}

struct component {
    bool leads_out, leads_to_awaited;
};

static struct component *follow_waits(const struct waits *waits)
{
    const struct hp_digraph *graph = &waits->graph;
    struct component *components = hp_alloc(waits->vertices.count, sizeof *components);
    for (size_t i = 0; i < waits->vertices.count; i++) {
        uint32_t v = graph->order[i];
        struct component *own = &components[graph->component[v]];
        if (graph->first_edge.items[v] == HP_NONE)
            own->leads_to_awaited = waits->vertices.items[v].awaited;
        for (uint32_t e = graph->first_edge.items[v]; e != HP_NONE;
             e = graph->edges.items[e].next) {
            const struct component *other = &components[graph->component[graph->edges.items[e].to]];
            own->leads_out |= other != own;
            own->leads_to_awaited |= other->leads_to_awaited;
        }
    }
    return components;
}

static void classify(struct hp_holdup *holdup, const struct waits *waits)
{
    struct component *components = follow_waits(waits);
    struct hp_members awaited = {0}, waiting = {0}, deadlocked = {0};
    uint32_t start = HP_NONE;
    for (uint32_t v = 0; v < waits->vertices.count; v++) {
        const struct component *component = &components[waits->graph.component[v]];
        int32_t rank = waits->vertices.items[v].rank;
        bool has_waits = waits->graph.first_edge.items[v] != HP_NONE;
        if (rank >= 0 && component->leads_to_awaited) {
            hp_members_add(has_waits ? &waiting : &awaited, rank);
        } else if (rank >= 0 && has_waits && !component->leads_out) {
            hp_members_add(&deadlocked, rank);
            if (start == HP_NONE || rank < waits->vertices.items[start].rank)
                start = v;
        }
    }
    holdup->awaited = hp_members_take(&awaited);
    holdup->waiting = hp_members_take(&waiting);
    holdup->deadlocked = hp_members_take(&deadlocked);
    if (start != HP_NONE)
        trace_cycle(holdup, waits, start);
    free(components);
}

void hp_holdup_init(struct hp_holdup *holdup, const struct hp_stops *stops,
                    const struct hp_query *query)
{
    *holdup = (struct hp_holdup){.cycle_ns = HP_UNKNOWN};
    struct waits waits = {.query = query};
    waits.vertices.items = hp_grow(NULL, &waits.vertices.capacity, 0, sizeof(struct vertex));
    for (size_t i = 0; i < stops->all.count; i++)
        add_stop(&waits, &stops->all.items[i]);
    hp_digraph_find_components(&waits.graph);
    classify(holdup, &waits);
    hp_digraph_deinit(&waits.graph);
    free(waits.vertices.items);
    hp_map_deinit(&waits.of_rank);
    hp_map_deinit(&waits.of_absent);
}

void hp_holdup_deinit(struct hp_holdup *holdup)
{
    hp_rank_set_deinit(&holdup->awaited);
    hp_rank_set_deinit(&holdup->waiting);
    hp_rank_set_deinit(&holdup->deadlocked);
    free(holdup->cycle.items);
}
