/* The search starts at the root of the call tree, and goes down to the costliest callee for as long
 * as that holds most of the costs:
 *
 *     main 100% - iterate 100% - solve_kpoint 97% - leaf_12 4%       the phase is solve_kpoint
 *
 * It also goes on with a smaller callee, whose costs then count as the whole, where stopping would
 * say little or mix two things: in a function that spans the run, and where that callee makes other
 * ranks late than the rest of the costs do. */
#include "analysis/diagnosis/phases.h"

#include "analysis/mpi/wait_states.h"
#include "analysis/text/format.h"
#include "merge/symbols/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A callee must hold half of the costs and one standard deviation more, within these limits. */
static const double MIN_MAJORITY = 0.58, MAX_MAJORITY = 0.9;
/* Of its caller's costs, for the two reasons to go on with less. */
static const double MIN_PART_BELOW_OUTER = 0.4, MIN_SEPARATE_PART = 0.2;
static const double MAX_COMMON_RANKS = 0.5; /* the overlap of two causes' shares by rank */
static const double MIN_OUTER_PART = 0.8;   /* of the time, in a function that spans the run */

enum name_rank {
    NO_NAME, /* a label, a call, or a routine of the language's runtime */
    ADDRESS,
    LIBRARY_NAME,
    OWN_NAME,
};

/* ---- Which names serve ---------------------------------------------------------------------- */

static bool is_runtime(const char *module, const char *name)
{
    return hp_function_is_system(module, name) || hp_module_is_openmp(module) ||
           hp_module_is_interpreter(module) || strcmp(name, "_start") == 0 ||
           strstr(name, "omp_outlined");
}

/* Packages of these come with line numbers too. */
static bool is_numerical_library(const char *module)
{
    static const char *const parts[] = {"blas", "lapack", "fftw", "libmkl", "libblis", "libhdf5"};
    for (size_t i = 0; i < HP_COUNT_OF(parts); i++)
        if (strstr(module, parts[i]))
            return true;
    return false;
}

/* The program's own modules are its executable, those that have line numbers, and those through
 * which it calls MPI. `calls_mpi` is by node. */
static void rank_names(struct hp_phase_finder *finder, const bool *calls_mpi)
{
    const struct hp_query *query = finder->tree->query;
    const struct hp_function_row *functions = query->run.functions.items;
    struct hp_map own_modules = {0};
    for (size_t n = 0; n < query->run.nodes.count; n++)
        if (calls_mpi[n] || query->run.nodes.items[n].line)
            hp_map_at(&own_modules, functions[hp_node_function(query, (uint32_t)n)].module);
    const char *program = hp_base_name(hp_query_text(query, hp_summary(query)->program));
    for (uint32_t f = 0; f < query->run.functions.count; f++) {
        const char *module = hp_function_module(query, f), *name = hp_function_name(query, f);
        bool is_own =
            strcmp(module, program) == 0 || hp_map_find(&own_modules, functions[f].module);
        if (hp_function_kind(query, f) != HP_FRAME_CODE || is_runtime(module, name))
            finder->name_rank[f] = NO_NAME;
        else if (strstr(name, "+0x"))
            finder->name_rank[f] = ADDRESS;
        else
            finder->name_rank[f] =
                is_own && !is_numerical_library(module) ? OWN_NAME : LIBRARY_NAME;
    }
    hp_map_deinit(&own_modules);
}

static uint32_t parent_path(const struct hp_phase_finder *finder, uint32_t node)
{
    uint32_t parent = hp_node_parent(finder->tree->query, node);
    return parent == HP_NONE ? HP_NONE : finder->path_nodes[parent];
}

static enum name_rank name_rank_of(const struct hp_phase_finder *finder, uint32_t node)
{
    return (enum name_rank)finder->name_rank[hp_node_function(finder->tree->query, node)];
}

void hp_phase_sum_upward(const struct hp_phase_finder *finder, double *by_node)
{
    for (uint32_t n = (uint32_t)finder->tree->query->run.nodes.count; n-- > 0;) {
        uint32_t above =
            finder->path_nodes[n] == n ? parent_path(finder, n) : finder->path_nodes[n];
        if (above != HP_NONE)
            by_node[above] += by_node[n];
    }
}

/* Outer paths are main, what lies above the first name, and those that hold nearly all of the time,
 * and either call MPI or are not the program's own. The one with the main loop spans the run too.
 */
static void find_outer_paths(struct hp_phase_finder *finder, const bool *calls_mpi)
{
    const struct hp_query *query = finder->tree->query;
    size_t count = query->run.nodes.count;
    double *ns = hp_alloc(count, sizeof *ns), all_ns = 0;
    for (uint32_t n = 0; n < count; n++) {
        if (n != HP_NODE_OFF_CPU &&
            !hp_function_starts_or_ends_mpi(query, hp_node_function(query, n)))
            ns[n] = (double)finder->tree->node_sums[n].self_ns;
        all_ns += ns[n];
    }
    hp_phase_sum_upward(finder, ns);
    bool *is_named = hp_alloc(count, sizeof *is_named);
    for (uint32_t n = 0; n < count; n++) {
        uint32_t parent = parent_path(finder, n);
        is_named[n] = name_rank_of(finder, n) > ADDRESS || (parent != HP_NONE && is_named[parent]);
        finder->spans_run[n] = finder->is_outer[n] =
            !is_named[n] || strcmp(hp_node_name(query, n), "main") == 0 ||
            ((calls_mpi[n] || name_rank_of(finder, n) != OWN_NAME) &&
             ns[n] >= MIN_OUTER_PART * all_ns);
    }
    for (size_t i = 0; i < query->run.steps.loops.count; i++) {
        uint32_t frame = query->run.steps.loops.items[i].frame;
        if (frame == HP_NONE || ns[finder->path_nodes[frame]] < all_ns / 2)
            continue;
        for (uint32_t n = finder->path_nodes[frame]; n != HP_NONE; n = parent_path(finder, n))
            finder->spans_run[n] = true;
    }
    free(is_named);
    free(ns);
}

void hp_phase_finder_init(struct hp_phase_finder *finder, const struct hp_call_tree *tree)
{
    const struct hp_query *query = tree->query;
    size_t count = query->run.nodes.count;
    *finder = (struct hp_phase_finder){
        .tree = tree,
        .path_nodes = hp_alloc(count, sizeof *finder->path_nodes),
        .name_rank = hp_alloc(query->run.functions.count, sizeof *finder->name_rank),
        .spans_run = hp_alloc(count, sizeof *finder->spans_run),
        .is_outer = hp_alloc(count, sizeof *finder->is_outer)};
    struct hp_map first_nodes = {0};
    for (uint32_t n = 0; n < count; n++) {
        uint64_t *first =
            hp_map_at(&first_nodes, hp_key_of(hp_node_function(query, n), parent_path(finder, n)));
        if (!*first)
            *first = (uint64_t)n + 1;
        finder->path_nodes[n] = (uint32_t)(*first - 1);
    }
    hp_map_deinit(&first_nodes);
    bool *calls_mpi = hp_alloc(count, sizeof *calls_mpi);
    for (uint32_t n = 0; n < count; n++)
        for (uint32_t above = parent_path(finder, n);
             hp_node_kind(query, n) == HP_FRAME_MPI && above != HP_NONE && !calls_mpi[above];
             above = parent_path(finder, above))
            calls_mpi[above] = true;
    rank_names(finder, calls_mpi);
    find_outer_paths(finder, calls_mpi);
    free(calls_mpi);
}

void hp_phase_finder_deinit(struct hp_phase_finder *finder)
{
    free(finder->path_nodes);
    free(finder->name_rank);
    free(finder->spans_run);
    free(finder->is_outer);
}

void hp_phase_pass_over_callers(struct hp_phase_finder *finder, uint32_t node)
{
    while ((node = parent_path(finder, node)) != HP_NONE)
        finder->is_outer[node] = true;
}

uint32_t hp_phase_above(const struct hp_phase_finder *finder, uint32_t node)
{
    const struct hp_query *query = finder->tree->query;
    uint32_t frame = node;
    if (node != HP_NONE && hp_node_kind(query, node) == HP_FRAME_MPI)
        frame = hp_node_site_caller(query, node);
    while (frame != HP_NONE && name_rank_of(finder, frame) != OWN_NAME)
        frame = hp_node_parent(query, frame);
    return frame == HP_NONE ? node : frame;
}

void hp_phase_callers(const struct hp_phase_finder *finder, uint32_t node, uint32_t *caller,
                      uint32_t *part)
{
    *caller = *part = HP_NONE;
    uint32_t own = hp_node_function(finder->tree->query, node);
    while ((node = parent_path(finder, node)) != HP_NONE) {
        if (name_rank_of(finder, node) <= ADDRESS ||
            hp_node_function(finder->tree->query, node) == own)
            continue;
        uint32_t function = hp_node_function(finder->tree->query, node);
        *caller = *caller == HP_NONE ? function : *caller;
        *part = finder->spans_run[node] ? *part : function;
    }
}

bool hp_node_is_within(const struct hp_query *query, uint32_t node, uint32_t function)
{
    while (node != HP_NONE && hp_node_function(query, node) != function)
        node = hp_node_parent(query, node);
    return node != HP_NONE;
}

bool hp_phases_overlap(const struct hp_query *query, uint32_t a, uint32_t b)
{
    return hp_node_is_within(query, a, hp_node_function(query, b)) ||
           hp_node_is_within(query, b, hp_node_function(query, a));
}

bool *hp_nodes_within(const struct hp_query *query, uint32_t function)
{
    bool *is_within = hp_alloc(query->run.nodes.count, sizeof *is_within);
    for (uint32_t n = 0; n < query->run.nodes.count; n++) {
        uint32_t parent = hp_node_parent(query, n);
        is_within[n] =
            hp_node_function(query, n) == function || (parent != HP_NONE && is_within[parent]);
    }
    return is_within;
}

double hp_costs_within(const struct hp_query *query, const struct hp_costs *costs, uint32_t node)
{
    bool *is_within = hp_nodes_within(query, hp_node_function(query, node));
    double ns = 0;
    for (size_t i = 0; i < costs->count; i++)
        ns += is_within[costs->items[i].node] ? costs->items[i].ns : 0;
    free(is_within);
    return ns;
}

/* ---- The search ----------------------------------------------------------------------------- */

/* The arrays are by the nodes of paths, and the sums include all below. */
struct search {
    const struct hp_phase_finder *finder;
    const struct hp_costs *costs;
    const double *contrast;
    double *ns, *samples;
    uint32_t *costliest; /* callee, or HP_NONE */
};

bool hp_node_is_on_path(const struct hp_phase_finder *finder, uint32_t node, uint32_t other)
{
    uint32_t path = finder->path_nodes[other];
    node = finder->path_nodes[node];
    while (node != HP_NONE && node > path)
        node = parent_path(finder, node);
    return node == path;
}

/* Whether the costs on a path fall on other ranks than the others do that `is_rival`, by node. */
static bool is_separate_cause(const struct search *search, uint32_t path, const bool *is_rival)
{
    struct hp_sums own = {0}, rest = {0};
    for (size_t i = 0; i < search->costs->count; i++) {
        const struct hp_cost *cost = &search->costs->items[i];
        if (cost->ns > 0 && is_rival[cost->node])
            hp_sums_add(hp_node_is_on_path(search->finder, cost->node, path) ? &own : &rest,
                        (uint64_t)cost->rank, llround(cost->ns));
    }
    double common = 0;
    for (size_t i = 0; own.total && rest.total && i < own.list.count; i++)
        common += fmin((double)own.list.items[i].weight / (double)own.total,
                       (double)hp_sums_get(&rest, own.list.items[i].index) / (double)rest.total);
    /* With few samples for each rank, chance alone puts two functions on different ones. */
    bool is_separate = (double)rest.total > MIN_SEPARATE_PART * (double)own.total &&
                       common < MAX_COMMON_RANKS &&
                       search->samples[path] >= HP_ENOUGH_SAMPLES * (double)own.list.count;
    hp_sums_deinit(&own);
    hp_sums_deinit(&rest);
    return is_separate;
}

/* The same, against all else within the function of `node`. */
static bool is_separate_within(const struct search *search, uint32_t path, uint32_t node)
{
    const struct hp_query *query = search->finder->tree->query;
    bool *is_within = hp_nodes_within(query, hp_node_function(query, node));
    bool is_separate = is_separate_cause(search, path, is_within);
    free(is_within);
    return is_separate;
}

static bool holds_most(const struct search *search, uint32_t caller, uint32_t callee,
                       double whole_ns)
{
    double samples = search->samples[caller], part = search->ns[callee] / whole_ns;
    if (samples <= 0) /* the time of a call is measured */
        return part >= MIN_MAJORITY;
    double contrast = search->contrast ? search->contrast[caller] : 1;
    double majority = fmin(fmax(0.5 + 1 / (sqrt(samples) * contrast), MIN_MAJORITY), MAX_MAJORITY);
    return part >= majority && (samples >= HP_ENOUGH_SAMPLES || search->finder->is_outer[caller]);
}

/* Of the program's own functions the deepest wins, and of a library's the one through which it is
 * entered. An outer one yields to any other name. */
static bool is_better_name(const struct hp_phase_finder *finder, uint32_t node, uint32_t best)
{
    enum name_rank rank = name_rank_of(finder, node), best_rank = name_rank_of(finder, best);
    if (rank > ADDRESS && finder->is_outer[best])
        return true;
    return rank > best_rank || (rank == best_rank && rank != LIBRARY_NAME);
}

static uint32_t descend(const struct search *search, uint32_t node)
{
    const struct hp_phase_finder *finder = search->finder;
    uint32_t best = node;
    double whole_ns = search->ns[node];
    for (uint32_t callee; (callee = search->costliest[node]) != HP_NONE; node = callee) {
        bool is_majority = holds_most(search, node, callee, whole_ns);
        double part = search->ns[callee] / search->ns[node];
        bool is_in_runtime = name_rank_of(finder, best) == NO_NAME &&
                             hp_node_kind(finder->tree->query, best) == HP_FRAME_CODE;
        if (!is_majority && !(finder->is_outer[node] && part >= MIN_PART_BELOW_OUTER) &&
            !(part >= MIN_SEPARATE_PART &&
              (is_in_runtime || is_separate_within(search, callee, node))))
            break;
        if (!is_majority)
            whole_ns = search->ns[callee];
        if (is_better_name(finder, callee, best))
            best = callee;
    }
    /* A function that makes other ranks late under another caller does not name this cause. */
    for (uint32_t caller; (caller = parent_path(finder, best)) != HP_NONE &&
                          !finder->is_outer[caller] && name_rank_of(finder, caller) == OWN_NAME &&
                          is_separate_within(search, best, best);)
        best = caller;
    return best;
}

/* The costliest path of the program's own function that holds most of the costs of a phase through
 * several callers; failing one, the phase. */
static uint32_t find_shared_callee(const struct search *search, uint32_t phase)
{
    const struct hp_phase_finder *finder = search->finder;
    const struct hp_query *query = finder->tree->query;
    struct hp_sums by_function = {0};
    for (uint32_t n = phase + 1; n < query->run.nodes.count; n++) {
        uint32_t function = hp_node_function(query, n);
        if (finder->path_nodes[n] != n || search->ns[n] == 0 || finder->is_outer[n] ||
            name_rank_of(finder, n) != OWN_NAME || !hp_node_is_on_path(finder, n, phase) ||
            hp_node_is_within(query, parent_path(finder, n), function))
            continue;
        struct hp_order_entry *sum = hp_sums_add(&by_function, function, llround(search->ns[n]));
        if (!sum->tie || search->ns[n] > search->ns[sum->tie])
            sum->tie = n;
    }
    struct hp_order_entry top = hp_sums_top(&by_function);
    hp_sums_deinit(&by_function);
    return (double)top.weight >= MAX_MAJORITY * search->ns[phase] && top.weight > 0
               ? (uint32_t)top.tie
               : phase;
}

uint32_t hp_phase_find(const struct hp_phase_finder *finder, const struct hp_costs *costs,
                       const double *contrast)
{
    size_t count = finder->tree->query->run.nodes.count;
    struct search search = {.finder = finder,
                            .costs = costs,
                            .contrast = contrast,
                            .ns = hp_alloc(count, sizeof *search.ns),
                            .samples = hp_alloc(count, sizeof *search.samples),
                            .costliest = hp_alloc(count, sizeof *search.costliest)};
    for (size_t i = 0; i < costs->count; i++) {
        search.ns[costs->items[i].node] += costs->items[i].ns;
        search.samples[costs->items[i].node] += costs->items[i].samples;
    }
    hp_phase_sum_upward(finder, search.ns);
    hp_phase_sum_upward(finder, search.samples);
    uint32_t root = HP_NONE;
    for (uint32_t n = 0; n < count; n++) {
        uint32_t parent = parent_path(finder, n);
        uint32_t *costliest = parent == HP_NONE ? &root : &search.costliest[parent];
        search.costliest[n] = HP_NONE;
        if (finder->path_nodes[n] == n &&
            search.ns[n] > (*costliest == HP_NONE ? 0 : search.ns[*costliest]))
            *costliest = n;
    }
    uint32_t phase = root == HP_NONE ? HP_NONE : descend(&search, root);
    if (phase != HP_NONE && finder->is_outer[phase])
        phase = find_shared_callee(&search, phase);
    free(search.ns);
    free(search.samples);
    free(search.costliest);
    return phase;
}
