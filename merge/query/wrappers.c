/* A function *passes calls on* if it does one thing in MPI, and no more work than it takes to check
 * and copy the arguments. It is a wrapper if it also has several callers. An MPI call's site is
 * above the outermost wrapper that it reaches through functions that pass calls on.
 *
 * For example, solve and output call sum, which calls sum_doubles, which calls MPI_Allreduce. Both
 * sum and sum_doubles pass calls on, and sum has two callers, so the sites are in solve and output.
 * A halo exchange with MPI_Irecv and MPI_Isend does two things, and is a site itself. */
#include "merge/query/wrappers.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Neither kind is an operation of its own. Nobody waits in a local call, so its site stays. */
static const char COMPLETING_CALLS[] = "MPI_@(Wait|Test)?(all|any|some)";
static const char LOCAL_CALLS[] =
    "MPI_@(Wtime|Initialized|Finalized|Get_@(count*|address|elements*)|Type_*|Op_*|Error_*|"
    "*_@(rank|size|f2c|c2f|test_inter|get_attr)|Pack*|Unpack*|Request_*)";

/* What a wrapper may spend, and how many samples may fall in it by chance. */
static const double NS_PER_CALL = 10e3, NS_PER_BYTE = 1, STRAY_SAMPLES = 2;

/* What happens at and below a node, or in all nodes of one function under one caller. */
struct activity {
    uint32_t operation;  /* the MPI function that is neither local nor completing, or HP_NONE */
    bool does_several;   /* different operations, or one after the other */
    uint64_t operations; /* the calls of `operation` */
    double work_ns, allowed_ns;
};

struct function {
    uint32_t caller; /* the first that was found, or HP_NONE */
    bool has_several_callers, is_local, completes;
    int64_t single_over_several; /* callers for which it does one thing, less the others */
    double work_ns, allowed_ns;
};

/* Two lines that call one function equally often are steps, such as a send to either neighbour.
 * Otherwise they are alternatives, or a loop over pieces and its remainder. */
static void add_activity(struct activity *sum, const struct activity *part)
{
    if (sum->operation != HP_NONE && part->operation != HP_NONE)
        sum->does_several |= sum->operation != part->operation ||
                             (part->operations && sum->operations == part->operations);
    if (sum->operation == HP_NONE)
        sum->operation = part->operation;
    sum->does_several |= part->does_several;
    sum->operations += part->operations;
    sum->work_ns += part->work_ns;
    sum->allowed_ns += part->allowed_ns;
}

static struct activity *sum_subtrees(const struct hp_run *run, const struct function *functions)
{
    const struct hp_node_row *nodes = run->nodes.items;
    struct activity *below = hp_alloc(run->nodes.count, sizeof *below);
    for (uint32_t n = 0; n < run->nodes.count; n++) {
        const struct function *function = &functions[nodes[n].function];
        bool is_operation =
            hp_run_node_kind(run, n) == HP_FRAME_MPI && !function->is_local && !function->completes;
        below[n].operation = is_operation ? nodes[n].function : HP_NONE;
    }
    for (size_t i = 0; i < run->profile.count; i++) {
        const struct hp_profile_row *spent = &run->profile.items[i];
        struct activity *own = &below[spent->node];
        if (hp_run_node_kind(run, spent->node) == HP_FRAME_MPI)
            own->allowed_ns += NS_PER_CALL * (double)spent->calls +
                               NS_PER_BYTE * ((double)spent->sent + (double)spent->received);
        else
            own->work_ns += (double)spent->self_ns;
        if (own->operation != HP_NONE)
            own->operations += spent->calls;
    }
    for (size_t n = run->nodes.count; n-- > 0;)
        if (nodes[n].parent != HP_NONE)
            add_activity(&below[nodes[n].parent], &below[n]);
    return below;
}

/* A function has a node for each of its lines. The first under each caller takes up the others. */
static void describe_functions(const struct hp_run *run, struct function *functions)
{
    const struct hp_node_row *nodes = run->nodes.items;
    struct activity *below = sum_subtrees(run, functions);
    struct hp_map first_nodes = {0};
    HP_ARRAY(uint32_t) firsts = {0};
    for (uint32_t n = 0; n < run->nodes.count; n++) {
        uint64_t *first = hp_map_at(&first_nodes, hp_key_of(nodes[n].parent, nodes[n].function));
        if (*first) {
            add_activity(&below[*first - 1], &below[n]);
        } else {
            *first = n + UINT64_C(1);
            *HP_PUSH(firsts) = n;
        }
    }
    for (size_t i = 0; i < firsts.count; i++) {
        const struct hp_node_row *node = &nodes[firsts.items[i]];
        const struct activity *activity = &below[firsts.items[i]];
        struct function *function = &functions[node->function];
        function->work_ns += activity->work_ns;
        function->allowed_ns += activity->allowed_ns;
        if (node->parent == HP_NONE || hp_run_node_kind(run, node->parent) != HP_FRAME_CODE ||
            (activity->operation == HP_NONE && activity->allowed_ns == 0))
            continue;
        function->single_over_several += activity->does_several ? -1 : 1;
        uint32_t caller = nodes[node->parent].function;
        if (function->caller == HP_NONE)
            function->caller = caller;
        function->has_several_callers |= caller != function->caller;
    }
    free(firsts.items);
    hp_map_deinit(&first_nodes);
    free(below);
}

/* Without samples, work cannot be ruled out. */
static bool passes_calls_on(const struct hp_run *run, const struct function *function)
{
    uint32_t rate = run->summary.items->sample_rate;
    return rate && function->single_over_several > 0 &&
           function->work_ns <= function->allowed_ns + (STRAY_SAMPLES + 0.5) * 1e9 / rate;
}

uint32_t *hp_callers_above_wrappers(const struct hp_run *run)
{
    const struct hp_node_row *nodes = run->nodes.items;
    struct function *functions = hp_alloc(run->functions.count, sizeof *functions);
    for (size_t f = 0; f < run->functions.count; f++) {
        const struct hp_function_row *row = &run->functions.items[f];
        functions[f].caller = HP_NONE;
        if (row->kind != HP_FRAME_MPI)
            continue;
        const char *name = hp_run_text(run, row->name);
        functions[f].is_local = fnmatch(LOCAL_CALLS, name, FNM_EXTMATCH) == 0;
        functions[f].completes = fnmatch(COMPLETING_CALLS, name, FNM_EXTMATCH) == 0;
    }
    describe_functions(run, functions);

    /* By node: where the calls that it makes are reported. Parents come first. */
    uint32_t *sites = hp_alloc(run->nodes.count, sizeof *sites);
    uint32_t *callers = hp_alloc(run->nodes.count, sizeof *callers);
    for (uint32_t n = 0; n < run->nodes.count; n++) {
        const struct function *function = &functions[nodes[n].function];
        uint32_t parent = nodes[n].parent;
        sites[n] = n;
        callers[n] = parent;
        if (parent == HP_NONE || hp_run_node_kind(run, parent) != HP_FRAME_CODE)
            continue;
        if (hp_run_node_kind(run, n) == HP_FRAME_MPI)
            callers[n] = function->is_local ? parent : sites[parent];
        else if (passes_calls_on(run, function) &&
                 (function->has_several_callers || sites[parent] != parent))
            sites[n] = sites[parent];
    }
    free(sites);
    free(functions);
    return callers;
}
