/* A directed graph and its strongly connected components, found without recursion. */
#ifndef HP_MERGE_RUN_DIGRAPH_H
#define HP_MERGE_RUN_DIGRAPH_H

#include "runtime/base/memory.h"
#include "runtime/format/rows.h"

#include <stdbool.h>

struct hp_edge {
    uint32_t from, to;
    uint32_t next; /* from the same vertex, or HP_NONE */
};

/* All zeros is an empty graph. */
struct hp_digraph {
    HP_ARRAY(uint32_t) first_edge; /* by vertex; HP_NONE if it has none */
    HP_ARRAY(struct hp_edge) edges;
    /* Set by hp_digraph_find_components. No edge leads to a later component. */
    uint32_t *component; /* by vertex, from 0 */
    uint32_t *order;     /* the vertices, by component */
};

uint32_t hp_digraph_add_vertex(struct hp_digraph *graph);
void hp_digraph_add_edge(struct hp_digraph *graph, uint32_t from, uint32_t to);
void hp_digraph_find_components(struct hp_digraph *graph);
void hp_digraph_deinit(struct hp_digraph *graph);

#endif
