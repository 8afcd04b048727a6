/* The query's profile summed over the chosen ranks: by node, by call path and by function. The run
 * has a node for each source line; a path is all nodes with the same functions above. */
#ifndef HP_ANALYSIS_PROFILE_CALL_TREE_H
#define HP_ANALYSIS_PROFILE_CALL_TREE_H

#include "analysis/profile/call_counts.h"
#include "analysis/profile/order.h"
#include "analysis/text/strbuf.h"
#include "merge/query/query.h"

struct hp_path {
    uint32_t parent; /* an earlier path, or HP_NONE */
    uint32_t function, depth;
    uint32_t outermost;                 /* where its function entered this stack: mostly itself */
    uint32_t first_child, next_sibling; /* by descending total; HP_NONE ends them */
    int64_t self_ns, total_ns;
    int64_t gpu_ns;  /* of the work launched at and below it; no part of the other times */
    uint64_t calls;  /* of an intercepted function; see hp_path_calls */
    int64_t counted; /* of the program's own function, or HP_UNKNOWN */
};

struct hp_function_sum {
    const char *name; /* with its parameters, if it has overloads that ran */
    bool ran;
    bool has_namesake; /* another module has a function of this name */
    uint32_t depth;    /* the least of its paths */
    int64_t self_ns, total_ns, gpu_ns;
    uint64_t calls, samples, sent, received; /* its own, not its callees' */
};

struct hp_call_tree {
    const struct hp_query *query;
    struct hp_profile_row *node_sums; /* by node */
    uint32_t *path_of_node; /* HP_NONE where the chosen ranks spent nothing at or below it */
    HP_ARRAY(struct hp_path) paths;
    uint32_t first_root;
    struct hp_order by_total;          /* of paths; a parent comes before its children */
    struct hp_function_sum *functions; /* by function */
    int64_t total_ns, gpu_ns;
    int64_t *node_gpu_ns; /* by node */
    bool has_gpu_work;
    struct hp_call_counts counts;
};

/* The query must outlive the tree. */
void hp_call_tree_init(struct hp_call_tree *tree, const struct hp_query *query);
void hp_call_tree_deinit(struct hp_call_tree *tree);

/* The path after `path`, depth first, or HP_NONE. A walk starts at first_root. */
uint32_t hp_call_tree_next(const struct hp_call_tree *tree, uint32_t path);

/* By path, whether it is among the `count` with the most time, which always include their
 * ancestors. The caller frees it. */
bool *hp_call_tree_longest_paths(const struct hp_call_tree *tree, size_t count);

/* `calls` if `function` is intercepted and all its calls are counted, else HP_UNKNOWN. */
int64_t hp_call_tree_calls(const struct hp_call_tree *tree, uint32_t function, uint64_t calls);

/* Calls of any kind of function, or along a path; HP_UNKNOWN unless they are exact. As in gprof's
 * flat profile, a function's calls of itself are left out. */
int64_t hp_function_calls(const struct hp_call_tree *tree, uint32_t function);
int64_t hp_path_calls(const struct hp_call_tree *tree, const struct hp_path *path);

/* Whether the function ran, or else is known from a counted call. */
static inline bool hp_call_tree_lists(const struct hp_call_tree *tree, uint32_t function)
{
    return tree->functions[function].ran || tree->counts.functions[function].has_arc;
}

/* `ns`, or HP_UNKNOWN for a function that is known only from call counts while sampling was off. */
static inline int64_t hp_call_tree_time(const struct hp_call_tree *tree, int64_t ns, bool on_stack)
{
    return on_stack || hp_summary(tree->query)->sample_rate ? ns : HP_UNKNOWN;
}

/* `gpu_ns`, of a path, arc or function whose last frame is `function`, if it is known. */
int64_t hp_call_tree_gpu(const struct hp_call_tree *tree, uint32_t function, int64_t gpu_ns);

/* The functions that ran, by descending self time. The caller frees the items. */
struct hp_order hp_call_tree_by_self(const struct hp_call_tree *tree);

/* The same, followed by those that were only counted, by descending calls. */
struct hp_order hp_call_tree_by_self_and_calls(const struct hp_call_tree *tree);

/* The function's name; NULL for HP_NONE. */
static inline const char *hp_call_tree_name(const struct hp_call_tree *tree, uint32_t function)
{
    return function == HP_NONE ? NULL : tree->functions[function].name;
}

/* The name, with its module if another has the same name. The caller frees it. */
char *hp_call_tree_label(const struct hp_call_tree *tree, uint32_t function);

/* Adds that label to a sentence, shortened if it is long. */
void hp_strbuf_add_function(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                            uint32_t function);

bool hp_function_is_off_cpu(const struct hp_query *query, uint32_t function);
bool hp_function_starts_or_ends_mpi(const struct hp_query *query, uint32_t function);

/* Whether waiting in MPI cannot be told from work: under --trace none, where time in MPI's library
 * is sampled like any other, or if some calls went past the wrappers. */
bool hp_waits_are_unseen(const struct hp_query *query);

/* "code", "label", "mpi", "hprof", "cuda", "gpu" or "region". */
const char *hp_frame_kind_name(enum hp_frame_kind kind);

/* True for frames in which a rank that is early waits for one that is late. */
static inline bool hp_frame_waits(enum hp_frame_kind kind)
{
    return kind == HP_FRAME_MPI || kind == HP_FRAME_HPROF;
}

#endif
