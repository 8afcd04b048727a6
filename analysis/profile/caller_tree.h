/* The call tree upside down: each function, then its callers, then theirs. */
#ifndef HP_ANALYSIS_PROFILE_CALLER_TREE_H
#define HP_ANALYSIS_PROFILE_CALLER_TREE_H

#include "analysis/profile/call_tree.h"

/* The stacks that end with one sequence of functions. */
struct hp_caller_chain {
    uint32_t callee; /* the chain without its outermost function: an earlier one, or HP_NONE */
    uint32_t function, depth;
    uint32_t first_caller, next_sibling; /* by descending time; HP_NONE ends them */
    int64_t ns;                          /* of the innermost function */
    int64_t calls;                       /* of the innermost function, or HP_UNKNOWN */
};

struct hp_caller_tree {
    HP_ARRAY(struct hp_caller_chain) chains;
    uint32_t first_root;
    struct hp_order by_time; /* the chains that were kept; their callees were too */
    int64_t total_ns;        /* of the roots */
    bool is_pruned;          /* callers were left out */
};

/* With `function` HP_NONE every function is a root, with its self time. Otherwise that one is, with
 * its total time. Chains that cannot be among the `max_count` longest may be left out. */
void hp_caller_tree_init(struct hp_caller_tree *callers, const struct hp_call_tree *tree,
                         uint32_t function, size_t max_count);
void hp_caller_tree_deinit(struct hp_caller_tree *callers);

/* The chain after `chain`, depth first, or HP_NONE. A walk starts at first_root. */
uint32_t hp_caller_tree_next(const struct hp_caller_tree *callers, uint32_t chain);

#endif
