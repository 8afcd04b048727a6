#include "analysis/export/flame.h"

#include <stdlib.h>

enum {
    /* Read around the interval, so that one shorter than a sampling period has its stacks. */
    MARGIN_NS = 20 * 1000 * 1000
};

const char *const hp_export_gap_names[HP_EXPORT_GAPS] = {
    [HP_EXPORT_GAP_OFF_CPU] = HP_LABEL_OFF_CPU,
    [HP_EXPORT_GAP_UNRECORDED] = "<not recorded>",
    [HP_EXPORT_GAP_TOTALS] = "<profile mode>",
};

struct stack {
    HP_ARRAY(uint32_t) functions; /* outermost first */
    uint32_t node;                /* whose stack this is */
};

struct flame {
    struct hp_export *export;
    const struct hp_flame_visitor *visitor;
    HP_ARRAY(uint32_t) open; /* the functions that the visitor is in */
    int64_t shown_ns;        /* the time up to which the visitor has been called */
    struct stack last, next;
    bool after_sample;
    int64_t time;              /* the end of the last call or sample */
    int64_t off_ns, off_until; /* time off the CPU since then */
};

static void set_stack(const struct flame *flame, struct stack *stack, uint32_t node)
{
    const struct hp_node_row *nodes = flame->export->run->nodes.items;
    if (flame->export->options->no_stacks || stack->node == node)
        return;
    stack->node = node;
    stack->functions.count = 0;
    for (; node != HP_NONE; node = nodes[node].parent)
        *HP_PUSH(stack->functions) = nodes[node].function;
    uint32_t *functions = stack->functions.items;
    for (size_t low = 0, high = stack->functions.count; low + 1 < high; low++, high--) {
        uint32_t inner = functions[low];
        functions[low] = functions[high - 1];
        functions[high - 1] = inner;
    }
}

static size_t shared_depth(const uint32_t *a, const uint32_t *b, size_t limit)
{
    size_t depth = 0;
    while (depth < limit && a[depth] == b[depth])
        depth++;
    return depth;
}

static void leave_to(struct flame *flame, size_t depth)
{
    while (flame->open.count > depth)
        flame->visitor->leave(flame->visitor->context, flame->open.items[--flame->open.count],
                              flame->shown_ns);
}

/* Shows the outermost `depth` functions of `stack` until `end_ns`. False if that is no time. */
static bool show_until(struct flame *flame, const struct stack *stack, size_t depth, int64_t end_ns)
{
    end_ns = hp_export_cut(flame->export, end_ns);
    if (end_ns <= flame->shown_ns)
        return false;
    const uint32_t *functions = stack->functions.items;
    leave_to(flame, shared_depth(flame->open.items, functions, HP_MIN(flame->open.count, depth)));
    while (flame->open.count < depth) {
        uint32_t function = functions[flame->open.count];
        *HP_PUSH(flame->open) = function;
        flame->visitor->enter(flame->visitor->context, function, flame->shown_ns);
    }
    flame->shown_ns = end_ns;
    return true;
}

static void add_gap(struct flame *flame, enum hp_export_gap gap, size_t depth, int64_t end_ns)
{
    int64_t begin_ns = flame->shown_ns;
    if (show_until(flame, &flame->last, depth, end_ns))
        flame->visitor->gap(flame->visitor->context, gap, begin_ns, flame->shown_ns);
}

/* Fills the time until `ns`, when the thread is at `node`, which then becomes its last stack. */
static void advance_to(struct flame *flame, uint32_t node, bool is_sample, int64_t ns)
{
    set_stack(flame, &flame->next, node);
    struct stack last = flame->last, next = flame->next;
    size_t shared = shared_depth(last.functions.items, next.functions.items,
                                 HP_MIN(last.functions.count, next.functions.count));
    const struct stack *running = is_sample ? &next : &last;
    size_t depth = is_sample || flame->after_sample ? running->functions.count : shared;
    if (flame->off_ns) {
        int64_t off_since = flame->off_until - flame->off_ns;
        if (flame->after_sample)
            show_until(flame, &last, last.functions.count, off_since);
        else
            show_until(flame, running, depth, off_since);
        add_gap(flame, HP_EXPORT_GAP_OFF_CPU, shared, flame->off_until);
    }
    show_until(flame, running, depth, ns);
    flame->last = next;
    flame->next = last;
    flame->after_sample = is_sample;
    flame->off_ns = 0;
}

static void add_call(struct flame *flame, const struct hp_event *event)
{
    advance_to(flame, flame->export->run->nodes.items[event->node].parent, false, event->begin_ns);
    struct hp_export_call call = hp_export_cut_call(flame->export, event);
    call.begin_ns = flame->shown_ns;
    show_until(flame, &flame->last, flame->last.functions.count, event->end_ns);
    call.end_ns = flame->shown_ns;
    if (hp_interval_overlaps(flame->export->interval, event->begin_ns, event->end_ns))
        flame->visitor->call(flame->visitor->context, &call);
}

static void add_event(struct flame *flame, const struct hp_event *event, int64_t totals_since)
{
    switch (event->kind) {
    case HP_EVENT_CALL:
        /* A call in progress is known also after events have given way to totals. */
        if (event->unfinished && totals_since != HP_UNKNOWN) {
            advance_to(flame, HP_NONE, false, HP_MIN(totals_since, event->begin_ns));
            add_gap(flame, HP_EXPORT_GAP_TOTALS, 0, event->begin_ns);
        }
        add_call(flame, event);
        break;
    case HP_EVENT_SAMPLE:
        advance_to(flame, event->node, true, event->begin_ns);
        break;
    case HP_EVENT_OFF_CPU:
        flame->off_ns += event->end_ns - event->begin_ns;
        flame->off_until = event->end_ns;
        break;
    case HP_EVENT_RESUME:
        advance_to(flame, HP_NONE, false, event->begin_ns);
        add_gap(flame, HP_EXPORT_GAP_UNRECORDED, 0, event->end_ns);
        break;
    default:
        break;
    }
    flame->time = event->end_ns;
}

void hp_flame_walk(struct hp_export *export, const struct hp_rank_trace *rank, uint32_t thread,
                   const struct hp_flame_visitor *visitor)
{
    struct hp_interval wider = export->interval;
    wider.from_ns -= MARGIN_NS;
    wider.to_ns = HP_MIN(wider.to_ns, HP_TIME_LIMIT) + MARGIN_NS;
    struct hp_event_cursor cursor;
    hp_event_cursor_init(&cursor, rank, thread, wider);
    int64_t begin_ns = hp_run_instant(export->run, rank->row, cursor.time);
    int64_t totals_since = hp_export_totals_since(export, rank->row);
    struct flame flame = {.export = export,
                          .visitor = visitor,
                          .shown_ns = hp_export_cut(export, begin_ns),
                          .last.node = HP_NONE,
                          .next.node = HP_NONE};
    for (const struct hp_event *event;
         !hp_export_failed(export) && (event = hp_event_next(&cursor));)
        add_event(&flame, event, totals_since);
    advance_to(&flame, HP_NONE, false, flame.time);
    if (totals_since != HP_UNKNOWN && thread == rank->row->main_thread) {
        show_until(&flame, &flame.last, 0, totals_since);
        add_gap(&flame, HP_EXPORT_GAP_TOTALS, 0, rank->row->end_ns);
    }
    leave_to(&flame, 0);
    hp_export_close_cursor(export, &cursor);
    free(flame.open.items);
    free(flame.last.functions.items);
    free(flame.next.functions.items);
}
