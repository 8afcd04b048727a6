/* Names the phase behind some costs: the deepest call path that holds most of them and that the
 * samples can support. It is the program's own function where the program has one there. */
#ifndef HP_ANALYSIS_DIAGNOSIS_PHASES_H
#define HP_ANALYSIS_DIAGNOSIS_PHASES_H

#include "analysis/profile/call_tree.h"

/* Time that counts for a node on a rank. It is negative for what it is compared with. */
struct hp_cost {
    double ns, samples;
    uint32_t node;
    int32_t rank;
};

/* All zeros is empty; free(items) releases it. */
struct hp_costs {
    struct hp_cost *items;
    size_t count, capacity;
};

struct hp_phase_finder {
    const struct hp_call_tree *tree;
    uint32_t *path_nodes; /* by node: the first with the same functions from the root down */
    uint8_t *name_rank;   /* by function: how well its name serves for a phase */
    bool *spans_run;      /* by node */
    bool *
        is_outer; /* by node: its path says little, since it spans the run or holds a known phase */
};

void hp_phase_finder_init(struct hp_phase_finder *finder, const struct hp_call_tree *tree);
void hp_phase_finder_deinit(struct hp_phase_finder *finder);

/* A node of the phase, or HP_NONE if the costs add up to nothing. `contrast` is by node, or NULL:
 * the part of the time at and below it that is extra. The less that is, the less a sample says. */
uint32_t hp_phase_find(const struct hp_phase_finder *finder, const struct hp_costs *costs,
                       const double *contrast);

/* The program's own frame that is nearest to a node, looking through its MPI wrappers; failing that
 * the node itself, which may be HP_NONE. */
uint32_t hp_phase_above(const struct hp_phase_finder *finder, uint32_t node);

/* Gives two functions above a node, or HP_NONE: the nearest that has a name, and the outermost of
 * those that do not span the run. */
void hp_phase_callers(const struct hp_phase_finder *finder, uint32_t node, uint32_t *caller,
                      uint32_t *part);

/* Makes later searches look below the callers of that phase, which would include it again. */
void hp_phase_pass_over_callers(struct hp_phase_finder *finder, uint32_t node);

/* Adds the values of all nodes to the nodes of their paths, and to those above. */
void hp_phase_sum_upward(const struct hp_phase_finder *finder, double *by_node);

/* Whether a node lies at or below the path of another. */
bool hp_node_is_on_path(const struct hp_phase_finder *finder, uint32_t node, uint32_t other);

/* Whether the node is of that function or lies below it. */
bool hp_node_is_within(const struct hp_query *query, uint32_t node, uint32_t function);

/* Whether either of two nodes is within the other's function. */
bool hp_phases_overlap(const struct hp_query *query, uint32_t a, uint32_t b);

/* hp_node_is_within for every node. The caller frees the result. */
bool *hp_nodes_within(const struct hp_query *query, uint32_t function);

/* The sum of the costs within the function of that node. */
double hp_costs_within(const struct hp_query *query, const struct hp_costs *costs, uint32_t node);

#endif
