#include "merge/symbols/call_counts.h"

#include "runtime/format/tables/arcs.h"

#include <stdlib.h>
#include <string.h>

/* An arc is gprof's word for the calls from one site to one function. Its path has the frames
 * `from`, the call site; `at`, where the callee calls the hook; and with -finstrument-functions
 * `function`, the address that the callee passes to the hook. */
struct arc {
    struct hp_frame *from, *at, *function;
    uint32_t root;
};

struct resolver {
    const struct hp_stacks *stacks;
    struct hp_run *run;
    uint8_t *hooks; /* by function: the enum hp_hook that its own code calls */
    bool *inexact;  /* by function: some of its calls were not counted, or were twice */
    uint64_t all;   /* calls of all ranks */
    struct hp_rank_set unfinished, time_limited;
};

/* False if the row is no arc, or its path has not the shape of one. */
static bool read_arc(const struct hp_stacks *stacks, const struct hp_run *run,
                     const struct hp_arc_row *row, struct arc *arc)
{
    if (row->kind != HP_ARC_MCOUNT && row->kind != HP_ARC_HOOK)
        return false;
    const struct hp_rank_row *rank = &run->ranks.items[hp_run_find_rank(run, row->head.rank)];
    *arc = (struct arc){.root = run->paths.items[rank->paths.first + row->head.path].node};
    struct hp_frame **const frames[] = {&arc->function, &arc->at, &arc->from};
    for (size_t i = row->kind == HP_ARC_MCOUNT; i < HP_COUNT_OF(frames); i++) {
        const struct hp_stack *stack = &stacks->stacks.items[arc->root];
        *frames[i] = &stacks->frames.items[stack->frame];
        arc->root = stack->parent;
        if (arc->root == HP_NONE || (*frames[i])->kind != HP_FRAME_CODE)
            return false;
    }
    const struct hp_stack *root = &stacks->stacks.items[arc->root];
    const struct hp_frame *mark = &stacks->frames.items[root->frame];
    return root->parent == HP_NONE && mark->kind == HP_FRAME_CODE && mark->module == HP_NONE;
}

void hp_call_counts_mark_frames(struct hp_stacks *stacks, const struct hp_run *run)
{
    const struct hp_arc_row *rows = run->collector_rows[HP_ARCS_TABLE].items;
    for (size_t i = 0; i < run->collector_rows[HP_ARCS_TABLE].count; i++) {
        struct arc arc;
        if (!read_arc(stacks, run, &rows[i], &arc))
            continue;
        arc.at->hooks |= rows[i].kind == HP_ARC_MCOUNT ? HP_HOOK_MCOUNT : HP_HOOK_FUNCTION;
        stacks->stacks.items[arc.root].is_arc = true;
    }
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        struct hp_stack *stack = &stacks->stacks.items[i];
        stack->is_arc |= stack->parent != HP_NONE && stacks->stacks.items[stack->parent].is_arc;
    }
}

static const char *full_name_of(const struct resolver *resolver, uint32_t function)
{
    return hp_run_text(resolver->run, resolver->run->functions.items[function].full_name);
}

/* The address of a function may be that of its stub, or of its copy in another module. */
static bool is_named_by(const struct resolver *resolver, uint32_t function, uint32_t pointed_to)
{
    const char *own = full_name_of(resolver, function), *other = full_name_of(resolver, pointed_to);
    size_t length = strlen(own);
    return strncmp(own, other, length) == 0 && (!other[length] || other[length] == '@');
}

static uint32_t caller_at(const struct resolver *resolver, const struct hp_frame *from,
                          uint32_t callee)
{
    const char *module =
        hp_run_text(resolver->run, resolver->run->functions.items[from->outer_function].module);
    bool starts_program = strcmp(full_name_of(resolver, callee), "main") == 0 &&
                          strncmp(module, "libc", strlen("libc")) == 0;
    return from->start_up || starts_program || from->module == HP_NONE ? HP_NONE : from->function;
}

/* An inlined copy calls the hook too, but with the return address of the function around it. */
static bool resolve_hook(struct resolver *resolver, const struct arc *arc,
                         struct hp_call_count_row *count)
{
    const struct hp_frame *frames = resolver->stacks->frames.items, *frame = arc->at;
    while (frame && !is_named_by(resolver, frame->function, arc->function->outer_function))
        frame = frame->inlined_into == HP_NONE ? NULL : &frames[frame->inlined_into];
    if (frame) {
        count->callee = frame->function;
        count->caller = frame->inlined_into == HP_NONE
                            ? caller_at(resolver, arc->from, count->callee)
                            : frames[frame->inlined_into].function;
        return true;
    }
    count->callee = arc->function->outer_function;
    count->caller = arc->at->function;
    /* Either the copy was given no frame, or no debug information tells of it. */
    resolver->inexact[count->callee] |= arc->at->hides_inlined;
    return !arc->at->hides_inlined && arc->function->module != HP_NONE;
}

static bool resolve_mcount(struct resolver *resolver, const struct arc *arc,
                           struct hp_call_count_row *count)
{
    count->callee = arc->at->outer_function;
    count->caller = caller_at(resolver, arc->from, count->callee);
    if (resolver->hooks[count->callee] & HP_HOOK_FUNCTION)
        return false; /* built with both options */
    /* A piece that was split off is entered by only some calls, of which some were counted. */
    resolver->inexact[count->callee] |= arc->at->fragment;
    return true;
}

static int by_arc(const void *left, const void *right)
{
    const struct hp_call_count_row *a = left, *b = right;
    return HP_COMPARE(hp_key_of(a->callee, a->caller), hp_key_of(b->callee, b->caller));
}

/* Adds up the rows from `first` on that have the same ends. */
static void join_sites(struct hp_code_tables *code, size_t first)
{
    if (code->call_counts.count == first)
        return;
    struct hp_call_count_row *rows = code->call_counts.items;
    hp_sort(rows + first, code->call_counts.count - first, sizeof *rows, by_arc);
    size_t last = first;
    for (size_t i = first + 1; i < code->call_counts.count; i++) {
        if (by_arc(&rows[last], &rows[i]) == 0)
            rows[last].calls += rows[i].calls;
        else
            rows[++last] = rows[i];
    }
    code->call_counts.count = last + 1;
}

static void resolve_rank(struct resolver *resolver, const struct hp_arc_row *rows, size_t count)
{
    struct hp_code_tables *code = &resolver->run->code;
    size_t first = code->call_counts.count;
    int32_t rank = rows->head.rank;
    uint64_t sums[HP_ARC_KINDS] = {0};
    for (const struct hp_arc_row *row = rows; row < rows + count; row++) {
        struct arc arc;
        if (row->kind > HP_ARC_HOOK) {
            sums[row->kind] += row->calls;
        } else if (read_arc(resolver->stacks, resolver->run, row, &arc) &&
                   arc.at->module != HP_NONE && row->calls <= INT64_MAX - resolver->all) {
            sums[row->kind] += row->calls;
            resolver->all += row->calls;
            struct hp_call_count_row resolved = {.calls = row->calls, .rank = rank};
            if (arc.function ? resolve_hook(resolver, &arc, &resolved)
                             : resolve_mcount(resolver, &arc, &resolved))
                *HP_PUSH(code->call_counts) = resolved;
        }
    }
    if (sums[HP_ARC_OPENED] && sums[HP_ARC_OPENED] == sums[HP_ARC_CLOSED] &&
        sums[HP_ARC_MCOUNT] + sums[HP_ARC_HOOK] == sums[HP_ARC_SUM]) {
        join_sites(code, first);
        return;
    }
    code->call_counts.count = first;
    *HP_PUSH(code->call_counts) =
        (struct hp_call_count_row){.rank = rank, .caller = HP_NONE, .callee = HP_NONE};
    hp_rank_set_add(sums[HP_ARC_TIME_LIMITED] ? &resolver->time_limited : &resolver->unfinished,
                    rank, rank);
}

static void mark_counted(struct resolver *resolver)
{
    struct hp_code_tables *code = &resolver->run->code;
    for (size_t i = 0; i < resolver->stacks->frames.count; i++) {
        const struct hp_frame *frame = &resolver->stacks->frames.items[i];
        if (frame->inlined_into != HP_NONE &&
            !(resolver->hooks[frame->outer_function] & HP_HOOK_FUNCTION))
            resolver->inexact[frame->function] = true;
    }
    for (size_t i = 0; i < code->call_counts.count; i++) {
        uint32_t callee = code->call_counts.items[i].callee;
        if (callee != HP_NONE && !resolver->inexact[callee])
            hp_code_define(code, callee)->flags |= HP_DEFINITION_COUNTED;
    }
}

static int by_rank(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_row_head *)left)->rank,
                      ((const struct hp_row_head *)right)->rank);
}

void hp_call_counts_resolve(const struct hp_stacks *stacks, struct hp_run *run)
{
    struct hp_rows *arcs = &run->collector_rows[HP_ARCS_TABLE];
    struct hp_arc_row *rows = arcs->items;
    struct resolver resolver = {.stacks = stacks,
                                .run = run,
                                .hooks = hp_alloc(run->functions.count, sizeof *resolver.hooks),
                                .inexact = hp_alloc(run->functions.count, sizeof(bool))};
    for (size_t i = 0; i < stacks->frames.count; i++)
        resolver.hooks[stacks->frames.items[i].outer_function] |= stacks->frames.items[i].hooks;
    hp_sort(rows, arcs->count, sizeof *rows, by_rank);
    for (size_t first = 0, end = 0; first < arcs->count; first = end) {
        while (end < arcs->count && rows[end].head.rank == rows[first].head.rank)
            end++;
        resolve_rank(&resolver, rows + first, end - first);
    }
    mark_counted(&resolver);
    hp_run_note_ranks(run, &resolver.time_limited,
                      "no call counts, which would not fit the time that --delay or --duration "
                      "chose; use MPI_Pcontrol or --capture-range instead.");
    hp_run_note_ranks(run, &resolver.unfinished,
                      "no call counts, because a process did not write them all, as happens if it "
                      "gets SIGKILL, calls exec, or is still running.");
    free(resolver.hooks);
    free(resolver.inexact);
    free(arcs->items);
    *arcs = (struct hp_rows){0};
}
