#include "analysis/profile/gprof_entries.h"

#include <stdlib.h>

static const double MIN_PART_IN_EXCERPT = 0.03;

int64_t hp_gprof_time_leaving_cycle(const struct hp_call_graph *graph, uint32_t function)
{
    const struct hp_arc *arcs = graph->arcs.items;
    int64_t sum = 0;
    for (uint32_t a = graph->vertices[function].first_out; a != HP_NONE; a = arcs[a].next_out)
        if (!hp_call_graph_within_cycle(graph, &arcs[a]))
            sum += arcs[a].total_ns;
    return sum;
}

static void count_cycles(const struct hp_call_graph *graph, struct hp_gprof_entry *cycles)
{
    for (size_t a = 0; a < graph->arcs.count; a++) {
        const struct hp_arc *arc = &graph->arcs.items[a];
        uint32_t number = graph->vertices[arc->callee].cycle;
        if (!number || arc->caller == arc->callee || cycles[number - 1].calls == HP_UNKNOWN)
            continue;
        struct hp_gprof_entry *cycle = &cycles[number - 1];
        int64_t calls = hp_arc_calls(graph, arc);
        if (calls == HP_UNKNOWN)
            cycle->calls = HP_UNKNOWN;
        else if (hp_call_graph_within_cycle(graph, arc))
            cycle->recursions += calls;
        else
            cycle->calls += calls;
    }
}

/* Entries for the graph's cycles, in its order, and then for the functions that ran. */
static struct hp_gprof_entry *list_entries(const struct hp_call_graph *graph, size_t *count)
{
    const struct hp_call_tree *tree = graph->tree;
    struct hp_gprof_entry *items =
        hp_alloc(graph->cycle_count + tree->query->run.functions.count, sizeof *items);
    *count = graph->cycle_count;
    for (uint32_t f = 0; f < tree->query->run.functions.count; f++) {
        const struct hp_function_sum *sum = &tree->functions[f];
        uint32_t cycle = graph->vertices[f].cycle;
        if (hp_call_tree_lists(tree, f))
            items[(*count)++] =
                (struct hp_gprof_entry){.function = f,
                                        .cycle = cycle,
                                        .self_ns = sum->self_ns,
                                        .total_ns = sum->total_ns,
                                        .calls = hp_function_calls(tree, f),
                                        .recursions = tree->counts.functions[f].recursions};
        if (cycle) {
            items[cycle - 1].function = HP_NONE;
            items[cycle - 1].cycle = cycle;
            items[cycle - 1].self_ns += sum->self_ns;
            items[cycle - 1].total_ns += sum->self_ns + hp_gprof_time_leaving_cycle(graph, f);
        }
    }
    count_cycles(graph, items);
    return items;
}

/* Functions that were never sampled come last, by descending calls. */
static int64_t tie_of(const struct hp_function_sum *sum, int64_t calls)
{
    return sum->ran ? -(int64_t)sum->depth : INT64_MIN + HP_MAX(calls, 0);
}

/* Among equal times a caller comes before its callee, and a cycle before its members. */
static struct hp_order sort_entries(const struct hp_call_graph *graph,
                                    const struct hp_gprof_entry *items, size_t count)
{
    int64_t *cycle_ties = hp_alloc(graph->cycle_count + 1, sizeof *cycle_ties);
    for (size_t c = 0; c <= graph->cycle_count; c++)
        cycle_ties[c] = INT64_MIN;
    struct hp_order order = {0};
    for (size_t i = count; i-- > 0;) {
        int64_t tie = cycle_ties[items[i].cycle];
        if (items[i].function != HP_NONE)
            tie = tie_of(&graph->tree->functions[items[i].function], items[i].calls);
        cycle_ties[items[i].cycle] = HP_MAX(cycle_ties[items[i].cycle], tie);
        hp_order_add(&order, i, items[i].total_ns, tie);
    }
    hp_order_sort(&order);
    free(cycle_ties);
    return order;
}

/* Numbers the cycles in the order of their entries, and lists each one's members. */
static void link_cycles(struct hp_gprof_entries *entries)
{
    struct link {
        uint32_t number;
        size_t entry, first_member;
    } *links = hp_alloc(entries->graph.cycle_count + 1, sizeof *links);
    uint32_t cycles = 0;
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].function == HP_NONE)
            links[entries->items[i].cycle] = (struct link){.number = ++cycles, .entry = i + 1};
    for (size_t i = entries->count; i-- > 0;) {
        struct hp_gprof_entry *entry = &entries->items[i];
        if (!entry->cycle)
            continue;
        struct link *link = &links[entry->cycle];
        entry->cycle = link->number;
        entry->cycle_entry = link->entry;
        entry->next_member = link->first_member;
        link->first_member = entry->number;
    }
    free(links);
}

/* An excerpt shows where time divides. It skips leaves, which the flat profile has, and frames
 * that hand nearly all their time to one callee, such as those above main. */
static bool divides_time(const struct hp_call_graph *graph, const struct hp_gprof_entry *entry)
{
    int64_t largest = entry->self_ns;
    if (entry->function != HP_NONE) {
        uint32_t first = graph->vertices[entry->function].first_out;
        largest = first == HP_NONE ? entry->total_ns : graph->arcs.items[first].total_ns;
    }
    return (double)(entry->total_ns - largest) >=
           MIN_PART_IN_EXCERPT * (double)graph->tree->total_ns;
}

static void choose_entries(struct hp_gprof_entries *entries, struct hp_gprof_style style)
{
    size_t chosen = 0;
    for (size_t i = 0; i < entries->count && chosen < style.top; i++) {
        struct hp_gprof_entry *entry = &entries->items[i];
        entry->printed = !style.excerpt || divides_time(&entries->graph, entry);
        chosen += entry->printed;
    }
    struct hp_order by_self =
        chosen ? (struct hp_order){0} : hp_call_tree_by_self(entries->graph.tree);
    if (by_self.count)
        entries->items[entries->number_of_function[by_self.items[0].index] - 1].printed = true;
    free(by_self.items);
}

void hp_gprof_entries_init(struct hp_gprof_entries *entries, const struct hp_call_tree *tree,
                           struct hp_gprof_style style)
{
    hp_call_graph_init_counted(&entries->graph, tree);
    struct hp_gprof_entry *unsorted = list_entries(&entries->graph, &entries->count);
    struct hp_order order = sort_entries(&entries->graph, unsorted, entries->count);
    entries->items = hp_alloc(entries->count, sizeof *entries->items);
    entries->number_of_function = hp_alloc(tree->query->run.functions.count, sizeof(size_t));
    for (size_t i = 0; i < order.count; i++) {
        entries->items[i] = unsorted[order.items[i].index];
        entries->items[i].number = i + 1;
        if (entries->items[i].function != HP_NONE)
            entries->number_of_function[entries->items[i].function] = i + 1;
    }
    free(order.items);
    free(unsorted);
    link_cycles(entries);
    choose_entries(entries, style);
}

void hp_gprof_entries_deinit(struct hp_gprof_entries *entries)
{
    hp_call_graph_deinit(&entries->graph);
    free(entries->items);
    free(entries->number_of_function);
}
