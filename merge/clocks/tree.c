#include "merge/clocks/tree.h"

#include <stdlib.h>

enum evidence {
    SENT = 1,
    RECEIVED = 2,
    PING_PONG = 4
};

enum {
    GRADES = 3
};

struct edge {
    uint32_t from, to;
    uint32_t next; /* 1 + the next edge from the same host, or 0 */
    unsigned evidence;
};

struct queue {
    HP_ARRAY(uint32_t) edges;
    size_t taken;
};

struct graph {
    HP_ARRAY(struct edge) edges;
    uint32_t *first; /* by host, as `next` */
    struct hp_map index;
    struct queue queues[GRADES];
};

static void add_edge(struct graph *graph, uint32_t from, uint32_t to, enum evidence evidence)
{
    if (from == to || from == HP_NONE || to == HP_NONE)
        return;
    uint64_t *known = hp_map_at(&graph->index, hp_key_of(from, to));
    if (!*known) {
        *HP_PUSH(graph->edges) = (struct edge){from, to, graph->first[from], 0};
        *known = graph->first[from] = (uint32_t)graph->edges.count;
    }
    graph->edges.items[*known - 1].evidence |= evidence;
}

static void add_edges(struct graph *graph, const struct hp_run *run,
                      const struct hp_readings *readings)
{
    for (size_t i = 0; i < readings->ping_pongs.count; i++) {
        uint32_t own = hp_run_host_of(run, readings->ping_pongs.items[i].rank);
        uint32_t peer = hp_run_host_of(run, readings->ping_pongs.items[i].row.peer);
        add_edge(graph, own, peer, PING_PONG);
        add_edge(graph, peer, own, PING_PONG);
    }
    for (size_t i = 0; i < run->pairs.count; i++) {
        if (!run->pairs.items[i].matched)
            continue;
        uint32_t from = hp_run_host_of(run, run->pairs.items[i].src);
        uint32_t to = hp_run_host_of(run, run->pairs.items[i].dst);
        add_edge(graph, from, to, SENT);
        add_edge(graph, to, from, RECEIVED);
    }
}

static void offer_edges(struct graph *graph, uint32_t host)
{
    for (uint32_t at = graph->first[host]; at; at = graph->edges.items[at - 1].next) {
        unsigned evidence = graph->edges.items[at - 1].evidence;
        int grade = evidence & PING_PONG ? 0 : evidence == (SENT | RECEIVED) ? 1 : 2;
        *HP_PUSH(graph->queues[grade].edges) = at - 1;
    }
}

/* The best edge to a host that is not in the tree yet; among equals the nearest to the root. */
static const struct edge *take_edge(struct graph *graph, const uint32_t *parents)
{
    for (struct queue *queue = graph->queues; queue < graph->queues + GRADES; queue++) {
        while (queue->taken < queue->edges.count) {
            const struct edge *edge = &graph->edges.items[queue->edges.items[queue->taken++]];
            if (parents[edge->to] == HP_NONE)
                return edge;
        }
    }
    return NULL;
}

void hp_clock_tree_build(const struct hp_run *run, const struct hp_readings *readings,
                         uint32_t *parents, uint32_t *order)
{
    struct graph graph = {.first = hp_alloc(run->hosts.count, sizeof *graph.first)};
    graph.edges.items =
        hp_grow(NULL, &graph.edges.capacity, 2 * run->hosts.count, sizeof *graph.edges.items);
    add_edges(&graph, run, readings);
    for (size_t i = 0; i < run->hosts.count; i++)
        parents[i] = HP_NONE;
    uint32_t lonely = 0;
    for (size_t i = 0; i < run->hosts.count; i++) {
        const struct edge *edge = take_edge(&graph, parents);
        while (!edge && parents[lonely] != HP_NONE)
            lonely++;
        order[i] = edge ? edge->to : lonely;
        parents[order[i]] = edge ? edge->from : 0;
        offer_edges(&graph, order[i]);
    }
    for (int i = 0; i < GRADES; i++)
        free(graph.queues[i].edges.items);
    free(graph.edges.items);
    free(graph.first);
    hp_map_deinit(&graph.index);
}
