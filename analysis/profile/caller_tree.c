/* All stacks are walked outwards together, a frame at a time, so that a chain with too little time
 * is dropped before its callers are built. */
#include "analysis/profile/caller_tree.h"

#include <stdlib.h>

/* How far one stack has been followed towards its root. */
struct stack_walk {
    uint32_t path, chain; /* the frame to add next, and to which chain */
    int64_t ns, calls;
};

struct builder {
    struct hp_caller_tree *callers;
    const struct hp_call_tree *tree;
    HP_ARRAY(struct stack_walk) walks;
    struct hp_map index;
};

static uint32_t intern_chain(struct builder *builder, uint32_t callee, uint32_t function)
{
    struct hp_caller_tree *callers = builder->callers;
    uint64_t *number = hp_map_at(&builder->index, (uint64_t)callee << 32 | function);
    if (!*number) {
        uint32_t depth = callee == HP_NONE ? 0 : callers->chains.items[callee].depth + 1;
        *HP_PUSH(callers->chains) = (struct hp_caller_chain){
            .callee = callee, .function = function, .depth = depth, .first_caller = HP_NONE};
        *number = callers->chains.count;
    }
    return (uint32_t)(*number - 1);
}

static void start_walks(struct builder *builder, uint32_t function)
{
    const struct hp_call_tree *tree = builder->tree;
    for (uint32_t p = 0; p < tree->paths.count; p++) {
        const struct hp_path *path = &tree->paths.items[p];
        int64_t ns = function == HP_NONE ? path->self_ns : path->total_ns;
        bool wanted =
            function == HP_NONE ? ns > 0 : path->function == function && path->outermost == p;
        if (wanted)
            *HP_PUSH(builder->walks) = (struct stack_walk){
                p, HP_NONE, ns, hp_call_tree_calls(tree, path->function, path->calls)};
    }
}

/* Passes over the function's calls of itself, which would split its time by depth of recursion. */
static uint32_t caller_of(const struct hp_call_tree *tree, const struct hp_path *path)
{
    uint32_t caller = path->parent;
    while (caller != HP_NONE && tree->paths.items[caller].function == path->function)
        caller = tree->paths.items[caller].parent;
    return caller;
}

static void step_outwards(struct builder *builder)
{
    for (size_t i = 0; i < builder->walks.count; i++) {
        struct stack_walk *walk = &builder->walks.items[i];
        const struct hp_path *path = &builder->tree->paths.items[walk->path];
        walk->chain = intern_chain(builder, walk->chain, path->function);
        walk->path = caller_of(builder->tree, path);
        struct hp_caller_chain *chain = &builder->callers->chains.items[walk->chain];
        chain->ns += walk->ns;
        chain->calls = walk->calls == HP_UNKNOWN ? HP_UNKNOWN : chain->calls + walk->calls;
    }
}

/* Adds the chains from `first` on to the order, which keeps only the `max_count` longest. Returns
 * the time under which a chain cannot be among them. */
static int64_t rank_chains(struct hp_caller_tree *callers, size_t first, size_t max_count)
{
    struct hp_order *order = &callers->by_time;
    for (size_t c = first; c < callers->chains.count; c++)
        hp_order_add(order, c, callers->chains.items[c].ns, 0);
    if (order->count <= max_count)
        return 0;
    hp_order_sort(order);
    order->count = max_count;
    callers->is_pruned = true;
    return order->items[max_count - 1].weight;
}

static void drop_walks(struct builder *builder, int64_t min_ns)
{
    size_t kept = 0;
    for (size_t i = 0; i < builder->walks.count; i++) {
        struct stack_walk walk = builder->walks.items[i];
        if (walk.path != HP_NONE && builder->callers->chains.items[walk.chain].ns >= min_ns)
            builder->walks.items[kept++] = walk;
    }
    builder->walks.count = kept;
}

/* Call counts give only a call's direct caller, but also callers that no sample saw. */
static void add_counts(struct builder *builder, uint32_t function)
{
    const struct hp_call_counts *counts = &builder->tree->counts;
    for (size_t a = 0; a < counts->arcs.count; a++) {
        const struct hp_counted_arc *arc = &counts->arcs.items[a];
        if (arc->callee != function)
            continue;
        uint32_t root = intern_chain(builder, HP_NONE, function);
        if (arc->caller != HP_NONE && arc->caller != function)
            intern_chain(builder, root, arc->caller);
    }
    struct hp_caller_chain *chains = builder->callers->chains.items;
    for (size_t c = 0; c < builder->callers->chains.count; c++) {
        struct hp_caller_chain *chain = &chains[c];
        if (chain->depth == 0)
            chain->calls = hp_function_calls(builder->tree, chain->function);
        else if (chain->depth == 1 &&
                 hp_call_tree_calls(builder->tree, chains[chain->callee].function, 0) == HP_UNKNOWN)
            chain->calls =
                hp_call_counts_of_arc(counts, chain->function, chains[chain->callee].function);
    }
}

static void link_chains(struct hp_caller_tree *callers)
{
    struct hp_caller_chain *chains = callers->chains.items;
    for (size_t c = 0; c < callers->chains.count; c++)
        callers->total_ns += chains[c].depth ? 0 : chains[c].ns;
    for (size_t i = 0; i < callers->by_time.count; i++) {
        struct hp_order_entry *ranked = &callers->by_time.items[i];
        const struct hp_caller_chain *chain = &chains[ranked->index];
        ranked->tie = chain->depth == 1 ? chain->calls : 0;
    }
    hp_order_sort(&callers->by_time);
    for (size_t i = callers->by_time.count; i-- > 0;) {
        uint32_t c = (uint32_t)callers->by_time.items[i].index, callee = chains[c].callee;
        uint32_t *first = callee == HP_NONE ? &callers->first_root : &chains[callee].first_caller;
        chains[c].next_sibling = *first;
        *first = c;
    }
}

void hp_caller_tree_init(struct hp_caller_tree *callers, const struct hp_call_tree *tree,
                         uint32_t function, size_t max_count)
{
    *callers = (struct hp_caller_tree){.first_root = HP_NONE};
    callers->chains.items =
        hp_grow(NULL, &callers->chains.capacity, 0, sizeof(struct hp_caller_chain));
    struct builder builder = {.callers = callers, .tree = tree};
    start_walks(&builder, function);
    size_t ranked = 0;
    while (builder.walks.count) {
        step_outwards(&builder);
        drop_walks(&builder, rank_chains(callers, ranked, max_count));
        ranked = callers->chains.count;
    }
    add_counts(&builder, function);
    rank_chains(callers, ranked, max_count);
    link_chains(callers);
    free(builder.walks.items);
    hp_map_deinit(&builder.index);
}

void hp_caller_tree_deinit(struct hp_caller_tree *callers)
{
    free(callers->chains.items);
    free(callers->by_time.items);
}

uint32_t hp_caller_tree_next(const struct hp_caller_tree *callers, uint32_t chain)
{
    const struct hp_caller_chain *chains = callers->chains.items;
    if (chains[chain].first_caller != HP_NONE)
        return chains[chain].first_caller;
    while (chain != HP_NONE && chains[chain].next_sibling == HP_NONE)
        chain = chains[chain].callee;
    return chain == HP_NONE ? HP_NONE : chains[chain].next_sibling;
}
