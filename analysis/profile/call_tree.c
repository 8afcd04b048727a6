#include "analysis/profile/call_tree.h"

#include "analysis/text/layout.h"
#include "runtime/base/map.h"

#include <stdlib.h>
#include <string.h>

static void sum_nodes(struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    HP_FOR_EACH_RANK (rank, query) {
        HP_FOR_EACH_PROFILE_ROW (spent, query, rank) {
            struct hp_profile_row *sum = &tree->node_sums[spent->node];
            sum->self_ns += spent->self_ns;
            sum->calls += spent->calls;
            sum->sent += spent->sent;
            sum->received += spent->received;
            sum->samples += spent->samples;
        }
    }
}

static void sum_gpu_work(struct hp_call_tree *tree)
{
    for (size_t i = 0; i < tree->query->run.activity.gpu_work.count; i++) {
        const struct hp_work_row *work = &tree->query->run.activity.gpu_work.items[i];
        if (!hp_gpu_kind_is_busy(work->kind))
            continue;
        tree->has_gpu_work = true;
        tree->node_sums[work->node].calls += work->time.count;
        hp_ns_add(&tree->node_gpu_ns[work->node], work->time.ns);
    }
}

static bool *find_used_nodes(const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    bool *used = hp_alloc(query->run.nodes.count, sizeof *used);
    for (size_t n = query->run.nodes.count; n-- > 0;) {
        const struct hp_profile_row *sum = &tree->node_sums[n];
        used[n] |= sum->self_ns || sum->calls || sum->samples || sum->sent || sum->received;
        used[n] |= tree->node_gpu_ns[n] > 0;
        if (used[n] && hp_node_parent(query, n) != HP_NONE)
            used[hp_node_parent(query, n)] = true;
    }
    return used;
}

static uint32_t intern_path(struct hp_call_tree *tree, struct hp_map *known, uint32_t parent,
                            uint32_t function)
{
    uint64_t *number = hp_map_at(known, (uint64_t)parent << 32 | function);
    if (!*number) {
        struct hp_path *path = HP_PUSH(tree->paths);
        *path = (struct hp_path){.parent = parent, .function = function, .first_child = HP_NONE};
        path->depth = parent == HP_NONE ? 0 : tree->paths.items[parent].depth + 1;
        *number = tree->paths.count;
    }
    return (uint32_t)(*number - 1);
}

static void fold_nodes(struct hp_call_tree *tree)
{
    bool *used = find_used_nodes(tree);
    struct hp_map known = {0};
    for (size_t n = 0; n < tree->query->run.nodes.count; n++) {
        const struct hp_node_row *node = &tree->query->run.nodes.items[n];
        const struct hp_profile_row *sum = &tree->node_sums[n];
        tree->path_of_node[n] = HP_NONE;
        if (!used[n])
            continue;
        uint32_t parent = node->parent == HP_NONE ? HP_NONE : tree->path_of_node[node->parent];
        uint32_t path = intern_path(tree, &known, parent, node->function);
        tree->path_of_node[n] = path;
        tree->paths.items[path].self_ns += sum->self_ns;
        tree->paths.items[path].calls += sum->calls;
        hp_ns_add(&tree->paths.items[path].gpu_ns, tree->node_gpu_ns[n]);

        struct hp_function_sum *function = &tree->functions[node->function];
        function->self_ns += sum->self_ns;
        function->calls += sum->calls;
        function->samples += sum->samples;
        function->sent += sum->sent;
        function->received += sum->received;
    }
    hp_map_deinit(&known);
    free(used);
}

static void total_and_link(struct hp_call_tree *tree)
{
    struct hp_path *paths = tree->paths.items;
    for (size_t p = tree->paths.count; p-- > 0;) {
        paths[p].total_ns += paths[p].self_ns;
        if (paths[p].parent == HP_NONE) {
            tree->total_ns += paths[p].total_ns;
            hp_ns_add(&tree->gpu_ns, paths[p].gpu_ns);
        } else {
            paths[paths[p].parent].total_ns += paths[p].total_ns;
            hp_ns_add(&paths[paths[p].parent].gpu_ns, paths[p].gpu_ns);
        }
        hp_order_add(&tree->by_total, p, paths[p].total_ns, paths[p].gpu_ns);
    }
    hp_order_sort(&tree->by_total);
    for (size_t i = tree->by_total.count; i-- > 0;) {
        uint32_t p = (uint32_t)tree->by_total.items[i].index, parent = paths[p].parent;
        uint32_t *first = parent == HP_NONE ? &tree->first_root : &paths[parent].first_child;
        paths[p].next_sibling = *first;
        *first = p;
    }
}

uint32_t hp_call_tree_next(const struct hp_call_tree *tree, uint32_t path)
{
    const struct hp_path *paths = tree->paths.items;
    if (paths[path].first_child != HP_NONE)
        return paths[path].first_child;
    while (path != HP_NONE && paths[path].next_sibling == HP_NONE)
        path = paths[path].parent;
    return path == HP_NONE ? HP_NONE : paths[path].next_sibling;
}

bool *hp_call_tree_longest_paths(const struct hp_call_tree *tree, size_t count)
{
    bool *chosen = hp_alloc(tree->paths.count, sizeof *chosen);
    for (size_t i = 0; i < count; i++)
        chosen[tree->by_total.items[i].index] = true;
    return chosen;
}

/* Only a function's outermost place on a stack adds to its total, so recursion counts once. */
static void total_functions(struct hp_call_tree *tree)
{
    uint32_t *stack = hp_alloc(tree->paths.count, sizeof *stack);
    uint32_t *entered = hp_alloc(tree->query->run.functions.count, sizeof *entered);
    for (uint32_t p = tree->first_root; p != HP_NONE; p = hp_call_tree_next(tree, p)) {
        struct hp_path *path = &tree->paths.items[p];
        struct hp_function_sum *function = &tree->functions[path->function];
        uint32_t *entry = &entered[path->function], depth = tree->paths.items[*entry].depth;
        if (!function->ran || depth >= path->depth || stack[depth] != *entry) {
            *entry = p;
            function->total_ns += path->total_ns;
            hp_ns_add(&function->gpu_ns, path->gpu_ns);
        }
        function->depth = function->ran ? HP_MIN(function->depth, path->depth) : path->depth;
        function->ran = true;
        path->outermost = *entry;
        stack[path->depth] = p;
    }
    free(entered);
    free(stack);
}

/* An arc's calls are a path's if the functions above it were called in no other way. */
static void count_paths(struct hp_call_tree *tree)
{
    bool *is_only_way = hp_alloc(tree->paths.count, sizeof *is_only_way);
    for (size_t p = 0; p < tree->paths.count; p++) {
        struct hp_path *path = &tree->paths.items[p];
        path->counted = HP_UNKNOWN;
        if (path->parent != HP_NONE && !is_only_way[path->parent])
            continue;
        uint32_t caller =
            path->parent == HP_NONE ? HP_NONE : tree->paths.items[path->parent].function;
        const struct hp_counted_function *all = &tree->counts.functions[path->function];
        path->counted = hp_call_counts_of_arc(&tree->counts, caller, path->function);
        is_only_way[p] =
            path->counted != HP_UNKNOWN && path->counted == all->calls && !all->recursions;
    }
    free(is_only_way);
}

struct named_function {
    const char *name, *full_name, *module;
    struct hp_function_sum *sum;
};

static int compare_named(const void *left, const void *right)
{
    const struct named_function *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->module, b->module);
}

static void name_functions(struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    struct named_function *named = hp_alloc(query->run.functions.count, sizeof *named);
    size_t count = 0;
    for (size_t f = 0; f < query->run.functions.count; f++) {
        tree->functions[f].name = hp_function_name(query, f);
        if (hp_call_tree_lists(tree, (uint32_t)f))
            named[count++] = (struct named_function){.name = hp_function_name(query, f),
                                                     .full_name = hp_function_full_name(query, f),
                                                     .module = hp_function_module(query, f),
                                                     .sum = &tree->functions[f]};
    }
    qsort(named, count, sizeof *named, compare_named);
    for (size_t i = 1; i < count; i++) {
        const struct named_function *a = &named[i - 1], *b = &named[i];
        if (strcmp(a->name, b->name) != 0)
            continue;
        if (strcmp(a->module, b->module) != 0) {
            a->sum->has_namesake = b->sum->has_namesake = true;
        } else {
            a->sum->name = a->full_name;
            b->sum->name = b->full_name;
        }
    }
    free(named);
}

void hp_call_tree_init(struct hp_call_tree *tree, const struct hp_query *query)
{
    *tree = (struct hp_call_tree){
        .query = query,
        .node_sums = hp_alloc(query->run.nodes.count, sizeof *tree->node_sums),
        .path_of_node = hp_alloc(query->run.nodes.count, sizeof *tree->path_of_node),
        .functions = hp_alloc(query->run.functions.count, sizeof *tree->functions),
        .node_gpu_ns = hp_alloc(query->run.nodes.count, sizeof *tree->node_gpu_ns),
        .first_root = HP_NONE,
    };
    tree->paths.items = hp_grow(NULL, &tree->paths.capacity, 0, sizeof *tree->paths.items);
    sum_nodes(tree);
    sum_gpu_work(tree);
    fold_nodes(tree);
    total_and_link(tree);
    total_functions(tree);
    hp_call_counts_init(&tree->counts, query);
    count_paths(tree);
    name_functions(tree);
}

void hp_call_tree_deinit(struct hp_call_tree *tree)
{
    free(tree->node_sums);
    free(tree->node_gpu_ns);
    free(tree->path_of_node);
    free(tree->paths.items);
    free(tree->by_total.items);
    free(tree->functions);
    hp_call_counts_deinit(&tree->counts);
}

int64_t hp_call_tree_calls(const struct hp_call_tree *tree, uint32_t function, uint64_t calls)
{
    enum hp_frame_kind kind = hp_function_kind(tree->query, function);
    bool counted = kind == HP_FRAME_MPI || kind == HP_FRAME_CUDA || kind == HP_FRAME_GPU;
    return counted ? (int64_t)calls : HP_UNKNOWN;
}

int64_t hp_function_calls(const struct hp_call_tree *tree, uint32_t function)
{
    int64_t calls = hp_call_tree_calls(tree, function, tree->functions[function].calls);
    return calls == HP_UNKNOWN ? tree->counts.functions[function].calls : calls;
}

int64_t hp_path_calls(const struct hp_call_tree *tree, const struct hp_path *path)
{
    int64_t calls = hp_call_tree_calls(tree, path->function, path->calls);
    return calls == HP_UNKNOWN ? path->counted : calls;
}

int64_t hp_call_tree_gpu(const struct hp_call_tree *tree, uint32_t function, int64_t gpu_ns)
{
    bool untimed = hp_function_kind(tree->query, function) == HP_FRAME_GPU && !gpu_ns;
    return tree->has_gpu_work && !untimed ? gpu_ns : HP_UNKNOWN;
}

struct hp_order hp_call_tree_by_self(const struct hp_call_tree *tree)
{
    struct hp_order order = {0};
    for (size_t f = 0; f < tree->query->run.functions.count; f++)
        if (tree->functions[f].ran)
            hp_order_add(&order, f, tree->functions[f].self_ns,
                         tree->functions[f].total_ns ? tree->functions[f].total_ns
                                                     : tree->functions[f].gpu_ns);
    hp_order_sort(&order);
    return order;
}

struct hp_order hp_call_tree_by_self_and_calls(const struct hp_call_tree *tree)
{
    struct hp_order order = hp_call_tree_by_self(tree), counted = {0};
    for (uint32_t f = 0; f < tree->query->run.functions.count; f++)
        if (!tree->functions[f].ran && hp_call_tree_lists(tree, f))
            hp_order_add(&counted, f, 0, tree->counts.functions[f].calls);
    hp_order_sort(&counted);
    for (size_t i = 0; i < counted.count; i++)
        hp_order_add(&order, counted.items[i].index, 0, 0);
    free(counted.items);
    return order;
}

char *hp_call_tree_label(const struct hp_call_tree *tree, uint32_t function)
{
    const struct hp_function_sum *sum = &tree->functions[function];
    const char *module = hp_function_module(tree->query, function);
    if (sum->has_namesake && *module)
        return hp_format("%s (%s)", sum->name, module);
    return hp_strdup(sum->name[strspn(sum->name, " ")] ? sum->name : "<unnamed>");
}

void hp_strbuf_add_function(struct hp_strbuf *buffer, const struct hp_call_tree *tree,
                            uint32_t function)
{
    char *label = hp_call_tree_label(tree, function);
    hp_strbuf_add_owned(buffer, hp_text_fit(label, HP_NAME_WIDTH));
    free(label);
}

bool hp_function_is_off_cpu(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_LABEL &&
           strcmp(hp_function_name(query, function), HP_LABEL_OFF_CPU) == 0;
}

bool hp_function_starts_or_ends_mpi(const struct hp_query *query, uint32_t function)
{
    return hp_function_kind(query, function) == HP_FRAME_MPI &&
           (strcmp(hp_function_name(query, function), "MPI_Init") == 0 ||
            strcmp(hp_function_name(query, function), "MPI_Init_thread") == 0 ||
            strcmp(hp_function_name(query, function), "MPI_Finalize") == 0);
}

const char *hp_frame_kind_name(enum hp_frame_kind kind)
{
    switch (kind) {
    case HP_FRAME_CODE:
        return "code";
    case HP_FRAME_LABEL:
        return "label";
    case HP_FRAME_MPI:
        return "mpi";
    case HP_FRAME_HPROF:
        return "hprof";
    case HP_FRAME_CUDA:
        return "cuda";
    case HP_FRAME_GPU:
        return "gpu";
    case HP_FRAME_REGION:
        return "region";
    case HP_FRAME_OS:
        return "os";
    case HP_FRAME_OPENMP:
        return "openmp";
    case HP_FRAME_KINDS:
        break;
    }
    return "";
}

bool hp_waits_are_unseen(const struct hp_query *query)
{
    if (query->has_unseen_mpi)
        return true;
    bool unseen = false;
    for (size_t f = 0; f < query->run.functions.count; f++) {
        if (hp_function_kind(query, f) == HP_FRAME_MPI && !hp_function_starts_or_ends_mpi(query, f))
            return false;
        unseen |= hp_function_kind(query, f) == HP_FRAME_MPI
                      ? query->leaves_out_mpi
                      : strncmp(hp_function_module(query, f), "libmpi", strlen("libmpi")) == 0;
    }
    return unseen;
}
