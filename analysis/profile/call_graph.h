/* Who calls whom, with times from real stacks.
 *
 * A function's time belongs to the arc by which it first entered the stack. So the arcs into a
 * function add up to its self and total time, and an arc that only recurses carries none. */
#ifndef HP_ANALYSIS_PROFILE_CALL_GRAPH_H
#define HP_ANALYSIS_PROFILE_CALL_GRAPH_H

#include "analysis/profile/call_tree.h"

#define HP_LABEL_SPONTANEOUS "<spontaneous>"

struct hp_call_arc {
    uint32_t caller, callee; /* functions; an outermost frame's caller is HP_NONE */
    int64_t self_ns, total_ns, gpu_ns;
    uint64_t calls;
    bool on_stack;              /* else it was only counted */
    bool recursive;             /* the callee was on the stack already, every time */
    uint32_t next_in, next_out; /* with the same callee, and the same caller */
};

/* Arcs are listed by descending time, and HP_NONE ends a list. */
struct hp_vertex {
    uint32_t first_in, first_out;
    uint32_t cycle; /* from 1; 0 unless it calls itself through other functions */
};

struct hp_call_graph {
    const struct hp_call_tree *tree;
    HP_ARRAY(struct hp_call_arc) arcs;
    struct hp_order by_total; /* of arcs */
    uint32_t *arc_of_path;
    struct hp_vertex *vertices; /* by function */
    uint32_t *callees_first;    /* every function; a cycle's members are next to each other */
    uint32_t cycle_count;
};

/* The tree must outlive the graph. The second also has the arcs that were counted but never
 * sampled, whose ends need not be in the tree. */
void hp_call_graph_init(struct hp_call_graph *graph, const struct hp_call_tree *tree);
void hp_call_graph_init_counted(struct hp_call_graph *graph, const struct hp_call_tree *tree);
void hp_call_graph_deinit(struct hp_call_graph *graph);

/* HP_UNKNOWN unless they are exact. */
int64_t hp_arc_calls(const struct hp_call_graph *graph, const struct hp_call_arc *arc);

/* True if both ends of `arc` are members of one cycle. */
bool hp_call_graph_within_cycle(const struct hp_call_graph *graph, const struct hp_call_arc *arc);

#endif
