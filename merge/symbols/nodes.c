/* From stacks of addresses to the tree that the user sees. */
#include "merge/symbols/stacks.h"

#include "merge/symbols/call_counts.h"
#include "merge/symbols/cuda.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    START_UP_DEPTH = 3 /* _start, __libc_start_main, __libc_start_call_main */
};

/* The nodes of the call-path tree that a stack was mapped to. */
struct stack_nodes {
    struct hp_run_path_row path; /* for time spent in the stack itself */
    uint32_t below;              /* the node under which its callees go */
    uint32_t binding;            /* the outermost of the binding frames that it ends in, or none */
    uint32_t library;            /* the node of the CUDA library call that it is in, or none */
    uint32_t depth;
};

struct builder {
    struct hp_stacks *stacks;
    HP_ARRAY(struct hp_stack) expanded; /* the stacks, with those of inlined frames between */
    struct hp_run *run;
    struct stack_nodes *placed;
    struct hp_map node_index;
    struct hp_map kernels; /* their full names, which nvcc gives their host stubs too */
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
            return true;
    return false;
}

static bool is_any(const char *text, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(text, *names) == 0)
            return true;
    return false;
}

static const struct hp_frame *frame_of(const struct builder *builder, uint32_t stack)
{
    return &builder->stacks->frames.items[builder->expanded.items[stack].frame];
}

static const char *name_of(const struct builder *builder, const struct hp_frame *frame)
{
    return hp_run_text(builder->run, builder->run->functions.items[frame->function].name);
}

static const char *module_of(const struct builder *builder, const struct hp_frame *frame)
{
    return hp_run_text(builder->run, builder->run->functions.items[frame->function].module);
}

static uint32_t add_node(struct builder *builder, struct hp_node_row row)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(row.parent, row.function)),
                               hp_key_of(row.file, row.line));
    uint64_t *known = hp_map_at(&builder->node_index, key);
    if (!*known) {
        *HP_PUSH(builder->run->nodes) = row;
        *known = builder->run->nodes.count;
    }
    return (uint32_t)(*known - 1);
}

/* For a frame with nothing but start-up frames above it. */
static bool is_start_up(const struct builder *builder, const struct hp_frame *frame, uint32_t depth)
{
    static const char *const libraries[] = {"libc.so",     "libc-2.", "libpthread.so",
                                            "libpthread-", "ld-musl", NULL};
    static const char *const prefixes[] = {"__libc_start_", "generic_start_main", NULL};
    static const char *const names[] = {"_start",   "clone",        "__clone",      "clone3",
                                        "__clone3", "start_thread", "thread_start", NULL};
    if (frame->kind != HP_FRAME_CODE || depth >= START_UP_DEPTH)
        return false;
    if (depth == 0 && (frame->entry || strcmp(name_of(builder, frame), "_start") == 0))
        return true;
    return starts_with_any(module_of(builder, frame), libraries) &&
           (!frame->named || starts_with_any(name_of(builder, frame), prefixes) ||
            is_any(name_of(builder, frame), names));
}

static bool is_binding(const struct builder *builder, const struct hp_frame *frame)
{
    static const char *const libraries[] = {
        "libmpi_mpifh", "libmpi_usempi", "libmpi_cxx", "libmpichfort",
        "libmpifort",   "libmpichcxx",   "libmpicxx",  NULL};
    return starts_with_any(module_of(builder, frame), libraries);
}

static void cut_suffix(char *text, const char *suffix)
{
    size_t length = strlen(text), cut = strlen(suffix);
    if (length > cut && strcmp(text + length - cut, suffix) == 0)
        text[length - cut] = '\0';
}

/* "MPI_Alltoallv" for ompi_alltoallv_f, mpi_alltoallv_ and the like; NULL for other names. */
static char *function_behind(const char *binding)
{
    static const char *const prefixes[] = {"mpi_", "pmpi_", "ompi_", "pompi_", "pmpir_"};
    static const char *const suffixes[] = {"_", "_", "_large", "_f08ts", "_f08", "_f"};
    for (size_t i = 0; i < HP_COUNT_OF(prefixes); i++) {
        size_t length = strlen(prefixes[i]);
        if (strncasecmp(binding, prefixes[i], length) != 0 || !binding[length])
            continue;
        char *name = hp_format("MPI_%s", binding + length), *rest = name + strlen("MPI_");
        for (char *at = rest; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        for (size_t j = 0; j < HP_COUNT_OF(suffixes); j++)
            cut_suffix(rest, suffixes[j]);
        *rest = (char)toupper((unsigned char)*rest);
        return name;
    }
    return NULL;
}

/* A language binding, such as Fortran's, may make helper calls of its own. Returns the MPI function
 * on whose behalf it made the call `leaf`; HP_NONE if the program asked for that call. */
static uint32_t function_served(struct builder *builder, const struct hp_frame *binding,
                                const struct hp_frame *leaf)
{
    static const char *const helpers[] = {"MPI_Comm_size",
                                          "MPI_Comm_rank",
                                          "MPI_Comm_remote_size",
                                          "MPI_Comm_test_inter",
                                          "MPI_Cartdim_get",
                                          "MPI_Topo_test",
                                          "MPI_Graph_neighbors_count",
                                          "MPI_Dist_graph_neighbors_count",
                                          "MPI_Type_",
                                          NULL};
    if (!binding->named || !starts_with_any(name_of(builder, leaf), helpers))
        return HP_NONE;
    char *name = function_behind(name_of(builder, binding));
    uint32_t function = HP_NONE;
    /* A helper's own binding may call it under another name, as MPI_Type_extent does. */
    if (name && !starts_with_any(name, helpers))
        function = hp_stacks_label(builder->stacks, builder->run, HP_FRAME_MPI, name);
    free(name);
    return function;
}

static uint32_t node_above(const struct builder *builder, uint32_t stack)
{
    uint32_t parent = builder->expanded.items[stack].parent;
    return parent == HP_NONE ? HP_NONE : builder->placed[parent].below;
}

/* The node of the program's function that made the CUDA call `stack`. Frames without a name are
 * CUDA's if one of its own lies above them. */
static uint32_t cuda_caller(const struct builder *builder, uint32_t stack)
{
    const struct hp_stack *stacks = builder->expanded.items;
    uint32_t call = frame_of(builder, stack)->function, outermost = stack;
    for (uint32_t up = stacks[stack].parent; up != HP_NONE; up = stacks[up].parent) {
        const struct hp_frame *frame = frame_of(builder, up);
        if (hp_cuda_is_internal(builder->run, frame->function, call) ||
            hp_map_find(&builder->kernels,
                        builder->run->functions.items[frame->function].full_name))
            outermost = up;
        else if (frame->named || frame->kind != HP_FRAME_CODE)
            break;
    }
    return node_above(builder, outermost);
}

/* GPU work goes beside the call that launched it, so that the call graph ties each kernel to the
 * program's function and not to cudaLaunchKernel. */
static uint32_t gpu_parent(const struct builder *builder, uint32_t stack, uint32_t library)
{
    uint32_t parent = builder->expanded.items[stack].parent;
    if (library != HP_NONE)
        return library;
    if (frame_of(builder, stack)->kind == HP_FRAME_CUDA)
        return cuda_caller(builder, stack);
    if (parent != HP_NONE && frame_of(builder, parent)->kind == HP_FRAME_CUDA)
        return builder->run->nodes.items[builder->placed[parent].path.node].parent;
    return node_above(builder, stack);
}

/* Finds or adds the stack's node. Its parent has been placed. */
static struct stack_nodes place(struct builder *builder, uint32_t stack)
{
    uint32_t parent = builder->expanded.items[stack].parent;
    const struct hp_frame *frame = frame_of(builder, stack);
    struct hp_node_row row = {node_above(builder, stack), frame->function, frame->file,
                              frame->line};
    struct stack_nodes own = {.path.counted = 1, .binding = HP_NONE, .library = HP_NONE};
    uint32_t binding = HP_NONE;
    if (parent != HP_NONE) {
        const struct hp_frame *caller = frame_of(builder, parent);
        own.depth = builder->placed[parent].depth + 1;
        binding = builder->placed[parent].binding;
        own.library = builder->placed[parent].library;
        if (frame->fragment && !caller->fragment && caller->function == frame->function &&
            row.parent != HP_NONE)
            row.parent = builder->run->nodes.items[row.parent].parent;
        /* Without the program's image, only this callee shows that the root was _start. */
        if (own.depth == 1 && strcmp(name_of(builder, frame), "__libc_start_main") == 0)
            row.parent = HP_NONE;
    }
    if (is_binding(builder, frame))
        own.binding = binding == HP_NONE ? stack : binding;
    if ((frame->kind == HP_FRAME_MPI || frame->kind == HP_FRAME_HPROF) && binding != HP_NONE) {
        uint32_t served = function_served(builder, frame_of(builder, binding), frame);
        row.parent = node_above(builder, binding);
        if (served != HP_NONE) {
            row.function = served;
            own.path.counted = 0;
        }
    }
    if (frame->kind == HP_FRAME_CUDA || frame->kind == HP_FRAME_GPU)
        row.parent = gpu_parent(builder, stack, own.library);
    bool in_library = hp_cuda_is_library(builder->run, frame->function);
    own.path.node = own.below =
        in_library && own.library != HP_NONE ? own.library : add_node(builder, row);
    if (in_library)
        own.library = own.below;
    if (row.parent == HP_NONE && is_start_up(builder, frame, own.depth)) {
        own.below = HP_NONE;
        builder->stacks->frames.items[builder->expanded.items[stack].frame].start_up = true;
    }
    return own;
}

/* Returns the expanded stack of each stack, or HP_NONE for an arc. The caller frees them. */
static uint32_t *expand_stacks(struct builder *builder)
{
    const struct hp_stacks *stacks = builder->stacks;
    uint32_t *numbers = hp_alloc(stacks->stacks.count, sizeof *numbers);
    HP_ARRAY(uint32_t) frames = {0};
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        struct hp_stack stack = stacks->stacks.items[i];
        numbers[i] = stack.parent == HP_NONE ? HP_NONE : numbers[stack.parent];
        if (stack.is_arc)
            continue;
        for (uint32_t f = stack.frame; f != HP_NONE; f = stacks->frames.items[f].inlined_into)
            *HP_PUSH(frames) = f;
        while (frames.count) {
            *HP_PUSH(builder->expanded) =
                (struct hp_stack){.parent = numbers[i], .frame = frames.items[--frames.count]};
            numbers[i] = (uint32_t)builder->expanded.count - 1;
        }
    }
    free(frames.items);
    return numbers;
}

/* A short thread is counted, though no stack may show what started it. */
static void mark_unsampled_start_up(const struct builder *builder)
{
    for (size_t i = 0; i < builder->stacks->frames.count; i++) {
        struct hp_frame *frame = &builder->stacks->frames.items[i];
        frame->start_up |= frame->named && is_start_up(builder, frame, 1);
    }
}

void hp_stacks_make_nodes(struct hp_stacks *stacks, struct hp_run *run)
{
    struct builder builder = {.stacks = stacks, .run = run};
    const char *const roots[] = {
        [HP_NODE_OFF_CPU] = HP_LABEL_OFF_CPU, [HP_NODE_UNSAMPLED] = HP_LABEL_UNSAMPLED};
    for (size_t i = 0; i < HP_COUNT_OF(roots); i++) {
        uint32_t function = hp_stacks_label(stacks, run, HP_FRAME_LABEL, roots[i]);
        add_node(&builder, (struct hp_node_row){.parent = HP_NONE, .function = function});
    }
    for (size_t i = 0; i < run->functions.count; i++)
        if (run->functions.items[i].kind == HP_FRAME_GPU)
            hp_map_at(&builder.kernels, run->functions.items[i].full_name);
    uint32_t *expanded = expand_stacks(&builder);
    builder.placed = hp_alloc(builder.expanded.count, sizeof *builder.placed);
    for (uint32_t i = 0; i < builder.expanded.count; i++)
        builder.placed[i] = place(&builder, i);
    mark_unsampled_start_up(&builder);
    hp_call_counts_resolve(stacks, run);
    for (size_t i = 0; i < run->paths.count; i++) {
        uint32_t stack = expanded[run->paths.items[i].node];
        run->paths.items[i] = stack == HP_NONE ? (struct hp_run_path_row){HP_NODE_UNSAMPLED, 1}
                                               : builder.placed[stack].path;
    }
    free(expanded);
    free(builder.expanded.items);
    free(builder.placed);
    hp_map_deinit(&builder.node_index);
    hp_map_deinit(&builder.kernels);
}
