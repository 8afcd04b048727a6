/* The flat profile and the call graph in the layout of GNU gprof. Tools such as gprof2dot parse
 * that layout, so this file prints for itself instead of returning tables. */
#include "analysis/profile/gprof.h"

#include "analysis/profile/call_graph.h"
#include "analysis/profile/call_tree.h"
#include "analysis/table/table.h"
#include "analysis/text/clean.h"
#include "analysis/text/format.h"
#include "analysis/text/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Fields of both layouts ----------------------------------------------------------------- */

/* gprof's two decimals and column widths, unless the run's sums need more of either. */
struct time_format {
    int decimals;
    int wider; /* columns added to each time */
    int64_t total_ns;
};

enum {
    SECONDS_WIDTH = 7
};

/* Seconds, in gprof's 7 columns and the scale's extra ones. HP_UNKNOWN is blank. */
static struct hp_short_text format_seconds(const struct time_format *scale, int64_t ns)
{
    int width = SECONDS_WIDTH + scale->wider;
    return ns == HP_UNKNOWN ? hp_format_short("%*s", width, "")
                            : hp_format_short("%*.*f", width, scale->decimals, (double)ns / 1e9);
}

static struct time_format time_format_of(const struct hp_call_tree *tree)
{
    struct time_format scale = {.decimals = tree->total_ns < 1000000000 ? 4 : 2,
                                .total_ns = tree->total_ns};
    scale.wider = (int)strlen(format_seconds(&scale, tree->total_ns).text) - SECONDS_WIDTH;
    return scale;
}

static double percent_of(const struct time_format *scale, int64_t ns)
{
    return scale->total_ns > 0 ? 100.0 * (double)ns / (double)scale->total_ns : 0;
}

/* The function's label, cleaned; in an excerpt, cut to what `taken` columns leave of the page. The
 * caller frees it. */
static char *name_of(const struct hp_call_tree *tree, uint32_t function, bool excerpt, int taken)
{
    char *label = hp_call_tree_label(tree, function);
    size_t room = HP_MAX(HP_PAGE_WIDTH - taken, HP_PAGE_WIDTH / 5);
    char *name = hp_text_fit(label, excerpt ? room : SIZE_MAX);
    free(label);
    return name;
}

static void print_note(const char *note, FILE *out)
{
    fputc('\n', out);
    hp_text_wrap(out, " ", note);
}

/* ---- The flat profile ----------------------------------------------------------------------- */

static const double MIN_PERCENT_IN_EXCERPT = 0.1;

static const char flat_legend[] =
    "\n"
    " % time      This function's self seconds, as a share of all the time listed.\n"
    " cumulative  Self seconds of this line and of all the lines above it.\n"
    " self        Time in the function itself, summed over ranks and threads. An MPI call is\n"
    "             timed from entry to return. Other code shares the measured CPU time by its\n"
    "             samples, and <off-cpu> is wall time asleep, blocked or waiting for a core.\n"
    " calls       Exact for intercepted calls, and for code built with -pg or\n"
    "             -finstrument-functions, where a function's calls of itself are left out.\n"
    "             Otherwise it is blank, and so are the two times per call.\n"
    " self/call   Mean time of one call, without the functions below it.\n"
    " total/call  Mean time of one call, with them.\n"
    " name        module+0xOFFSET stands for a function that has no symbol.\n";

static const char flat_gpu_legend[] =
    " gpu_s       Time on a GPU of a kernel or copy, or of all that a function launched. It\n"
    "             overlaps the CPU's time, and is no part of any other column.\n";

struct flat_layout {
    struct time_format scale;
    int calls_width;
    const char *unit; /* of the times per call */
    double unit_ns;
};

static struct flat_layout lay_out(const struct hp_call_tree *tree, const struct hp_order *order,
                                  size_t count)
{
    static const char *const units[] = {"ns/call", "us/call", "ms/call", "s/call"};
    double longest = 0;
    uint64_t max_calls = 0;
    for (size_t i = 0; i < count; i++) {
        const struct hp_function_sum *sum = &tree->functions[order->items[i].index];
        int64_t calls = hp_function_calls(tree, (uint32_t)order->items[i].index);
        if (calls > 0) {
            longest = fmax(longest, (double)sum->total_ns / (double)calls);
            max_calls = HP_MAX(max_calls, (uint64_t)calls);
        }
    }
    size_t unit = longest > 0 ? 0 : HP_COUNT_OF(units) - 1;
    while (unit + 1 < HP_COUNT_OF(units) && longest >= 1e4 * pow(1000, (double)unit))
        unit++;
    return (struct flat_layout){
        .scale = time_format_of(tree),
        .calls_width = (int)strlen(hp_format_short("%8" PRIu64, max_calls).text),
        .unit = units[unit],
        .unit_ns = pow(1000, (double)unit),
    };
}

/* Measured, because the kernel's tick may not deliver the rate that was asked for. */
static void print_sample_weight(const struct hp_call_tree *tree, FILE *out)
{
    double ns = 0, samples = 0;
    for (size_t f = 0; f < tree->query->run.functions.count; f++) {
        ns += tree->functions[f].samples ? (double)tree->functions[f].self_ns : 0;
        samples += (double)tree->functions[f].samples;
    }
    if (samples > 0)
        fprintf(out, "\nEach sample counts as %.2g seconds.\n", ns / samples / 1e9);
    else
        fputs("\nNo samples were taken.\n", out);
}

static void print_flat_heading(const struct hp_call_tree *tree, const struct flat_layout *layout,
                               bool excerpt, FILE *out)
{
    int wider = layout->scale.wider;
    fputs("Flat profile:\n", out);
    if (!excerpt)
        print_sample_weight(tree, out);
    fprintf(out, "  %%   %*s %*s %*s %8s %9s\n", 10 + wider, "cumulative", 6 + wider, "self",
            layout->calls_width, "", "self", "total");
    fprintf(out, " time %*s %*s %*s %8s %8s", 9 + wider, "seconds", 9 + wider, "seconds",
            layout->calls_width, "calls", layout->unit, layout->unit);
    if (tree->has_gpu_work)
        fprintf(out, " %*s", 7 + wider, "gpu_s");
    fputs("  name\n", out);
}

/* Returns the columns printed. */
static int print_calls(const struct hp_call_tree *tree, uint32_t function,
                       const struct flat_layout *layout, FILE *out)
{
    const struct hp_function_sum *sum = &tree->functions[function];
    int64_t calls = hp_function_calls(tree, function);
    bool is_timed = hp_summary(tree->query)->sample_rate ||
                    hp_function_kind(tree->query, function) != HP_FRAME_CODE;
    if (calls <= 0 || !is_timed)
        return fprintf(out, " %*s %8s %8s", layout->calls_width,
                       calls == HP_UNKNOWN ? "" : hp_format_short("%" PRId64, calls).text, "", "");
    double scale = layout->unit_ns * (double)calls;
    return fprintf(out, " %*" PRId64 " %8.2f %8.2f", layout->calls_width, calls,
                   (double)sum->self_ns / scale, (double)sum->total_ns / scale);
}

void hp_gprof_print_flat(const struct hp_call_tree *tree, struct hp_gprof_style style, FILE *out)
{
    struct hp_order order = hp_call_tree_by_self_and_calls(tree);
    struct time_format scale = time_format_of(tree);
    size_t count = HP_MIN(order.count, style.top);
    while (style.excerpt && count > 1 &&
           percent_of(&scale, order.items[count - 1].weight) < MIN_PERCENT_IN_EXCERPT)
        count--;
    struct flat_layout layout = lay_out(tree, &order, count);
    print_flat_heading(tree, &layout, style.excerpt, out);
    int64_t cumulative_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t function = (uint32_t)order.items[i].index;
        const struct hp_function_sum *sum = &tree->functions[function];
        cumulative_ns += sum->self_ns;
        int used = fprintf(out, "%6.2f   %s  %s", percent_of(&scale, sum->self_ns),
                           format_seconds(&scale, cumulative_ns).text,
                           format_seconds(&scale, sum->self_ns).text);
        used += print_calls(tree, function, &layout, out);
        if (tree->has_gpu_work)
            used += fprintf(out, " %s",
                            format_seconds(&scale, sum->gpu_ns ? sum->gpu_ns : HP_UNKNOWN).text);
        char *name = name_of(tree, function, style.excerpt, used + 2);
        fprintf(out, "  %s\n", name);
        free(name);
    }
    if (!style.excerpt && count < order.count)
        fprintf(out, "\n" HP_NOTE_CUT "\n", count, order.count);
    if (!style.excerpt && tree->counts.note)
        print_note(tree->counts.note, out);
    if (!style.excerpt)
        fprintf(out, "%s%s\f\n", flat_legend, tree->has_gpu_work ? flat_gpu_legend : "");
    free(order.items);
}

/* ---- Entries of the call graph: one for each function and cycle ----------------------------- */

struct entry {
    uint32_t function; /* HP_NONE for a cycle as a whole */
    uint32_t cycle;    /* as printed, from 1; 0 if it is in none */
    int64_t self_ns, total_ns;
    int64_t calls;      /* of a cycle: into it from outside; HP_UNKNOWN unless they are exact */
    int64_t recursions; /* a function's calls of itself, or those between a cycle's members */
    size_t cycle_entry; /* of a member: the number of its cycle's entry */
    size_t number;      /* from 1 */
    size_t next_member; /* the number of the cycle's next member, or first; 0 ends them */
    bool printed;
};

struct entries {
    struct hp_call_graph graph;
    struct entry *items; /* by number, less 1 */
    size_t count;
    size_t *number_of_function;
};

static inline const struct entry *entry_of(const struct entries *entries, uint32_t function)
{
    return &entries->items[entries->number_of_function[function] - 1];
}

static const double MIN_PART_IN_EXCERPT = 0.03;

/* Time in the functions outside its cycle that `function` calls directly, and below them. */
static int64_t time_leaving_cycle(const struct hp_call_graph *graph, uint32_t function)
{
    const struct hp_call_arc *arcs = graph->arcs.items;
    int64_t sum = 0;
    for (uint32_t a = graph->vertices[function].first_out; a != HP_NONE; a = arcs[a].next_out)
        if (!hp_call_graph_within_cycle(graph, &arcs[a]))
            sum += arcs[a].total_ns;
    return sum;
}

static void count_cycles(const struct hp_call_graph *graph, struct entry *cycles)
{
    for (size_t a = 0; a < graph->arcs.count; a++) {
        const struct hp_call_arc *arc = &graph->arcs.items[a];
        uint32_t number = graph->vertices[arc->callee].cycle;
        if (!number || arc->caller == arc->callee || cycles[number - 1].calls == HP_UNKNOWN)
            continue;
        struct entry *cycle = &cycles[number - 1];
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
static struct entry *list_entries(const struct hp_call_graph *graph, size_t *count)
{
    const struct hp_call_tree *tree = graph->tree;
    struct entry *items =
        hp_alloc(graph->cycle_count + tree->query->run.functions.count, sizeof *items);
    *count = graph->cycle_count;
    for (uint32_t f = 0; f < tree->query->run.functions.count; f++) {
        const struct hp_function_sum *sum = &tree->functions[f];
        uint32_t cycle = graph->vertices[f].cycle;
        if (hp_call_tree_lists(tree, f))
            items[(*count)++] = (struct entry){.function = f,
                                               .cycle = cycle,
                                               .self_ns = sum->self_ns,
                                               .total_ns = sum->total_ns,
                                               .calls = hp_function_calls(tree, f),
                                               .recursions = tree->counts.functions[f].recursions};
        if (cycle) {
            items[cycle - 1].function = HP_NONE;
            items[cycle - 1].cycle = cycle;
            items[cycle - 1].self_ns += sum->self_ns;
            items[cycle - 1].total_ns += sum->self_ns + time_leaving_cycle(graph, f);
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
static struct hp_order sort_entries(const struct hp_call_graph *graph, const struct entry *items,
                                    size_t count)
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
static void link_cycles(struct entries *entries)
{
    struct cycle_link {
        uint32_t number;
        size_t entry, first_member;
    } *links = hp_alloc(entries->graph.cycle_count + 1, sizeof *links);
    uint32_t cycles = 0;
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].function == HP_NONE)
            links[entries->items[i].cycle] =
                (struct cycle_link){.number = ++cycles, .entry = i + 1};
    for (size_t i = entries->count; i-- > 0;) {
        struct entry *entry = &entries->items[i];
        if (!entry->cycle)
            continue;
        struct cycle_link *link = &links[entry->cycle];
        entry->cycle = link->number;
        entry->cycle_entry = link->entry;
        entry->next_member = link->first_member;
        link->first_member = entry->number;
    }
    free(links);
}

/* An excerpt shows where time divides. It skips leaves, which the flat profile has, and frames
 * that hand nearly all their time to one callee, such as those above main. */
static bool divides_time(const struct hp_call_graph *graph, const struct entry *entry)
{
    int64_t largest = entry->self_ns;
    if (entry->function != HP_NONE) {
        uint32_t first = graph->vertices[entry->function].first_out;
        largest = first == HP_NONE ? entry->total_ns : graph->arcs.items[first].total_ns;
    }
    return (double)(entry->total_ns - largest) >=
           MIN_PART_IN_EXCERPT * (double)graph->tree->total_ns;
}

static void choose_entries(struct entries *entries, struct hp_gprof_style style)
{
    size_t chosen = 0;
    for (size_t i = 0; i < entries->count && chosen < style.top; i++) {
        struct entry *entry = &entries->items[i];
        entry->printed = !style.excerpt || divides_time(&entries->graph, entry);
        chosen += entry->printed;
    }
    struct hp_order by_self =
        chosen ? (struct hp_order){0} : hp_call_tree_by_self(entries->graph.tree);
    if (by_self.count)
        entries->items[entries->number_of_function[by_self.items[0].index] - 1].printed = true;
    free(by_self.items);
}

static void entries_init(struct entries *entries, const struct hp_call_tree *tree,
                         struct hp_gprof_style style)
{
    hp_call_graph_init_counted(&entries->graph, tree);
    struct entry *unsorted = list_entries(&entries->graph, &entries->count);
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

static void entries_deinit(struct entries *entries)
{
    hp_call_graph_deinit(&entries->graph);
    free(entries->items);
    free(entries->number_of_function);
}

/* ---- The index by function name ------------------------------------------------------------- */

enum {
    MAX_COLUMNS = 3,
    NUMBER_WIDTH = 6
};

struct index_item {
    char *name;
    const struct entry *entry;
};

/* By name, with cycles last. */
static int compare_index_items(const void *left, const void *right)
{
    const struct index_item *a = left, *b = right;
    bool a_cycle = a->entry->function == HP_NONE, b_cycle = b->entry->function == HP_NONE;
    int order = a_cycle || b_cycle ? a_cycle - b_cycle : strcmp(a->name, b->name);
    return order ? order : HP_COMPARE(a->entry->number, b->entry->number);
}

/* Names are whole, for searching, so long ones leave room for fewer columns. */
static void print_index_items(const struct index_item *items, size_t count, size_t widest,
                              FILE *out)
{
    size_t columns = HP_MIN(MAX_COLUMNS, HP_MAX(HP_PAGE_WIDTH / (NUMBER_WIDTH + widest + 3), 1));
    size_t rows = (count + columns - 1) / columns;
    for (size_t row = 0; row < rows; row++) {
        for (size_t i = row; i < count; i += rows) {
            fprintf(out, "%*s %s", NUMBER_WIDTH,
                    hp_format_short("[%zu]", items[i].entry->number).text, items[i].name);
            if (i + rows < count)
                fprintf(out, "%*s", (int)(widest + 2 - hp_text_width(items[i].name)), "");
        }
        fputc('\n', out);
    }
}

/* "Index by function name", of the printed entries. */
static void print_index(const struct entries *entries, FILE *out)
{
    struct index_item *items = hp_alloc(entries->count, sizeof *items);
    size_t count = 0, widest = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const struct entry *entry = &entries->items[i];
        if (!entry->printed)
            continue;
        char *name = entry->function == HP_NONE
                         ? hp_format("<cycle %u>", entry->cycle)
                         : name_of(entries->graph.tree, entry->function, false, 0);
        widest = HP_MAX(widest, hp_text_width(name));
        items[count++] = (struct index_item){name, entry};
    }
    qsort(items, count, sizeof *items, compare_index_items);
    fputs("Index by function name\n\n", out);
    print_index_items(items, count, widest, out);
    for (size_t i = 0; i < count; i++)
        free(items[i].name);
    free(items);
}

/* ---- The call graph ------------------------------------------------------------------------- */

/* gprof's readers skip an arc that has no figure under "called", and divide a function's time among
 * its callers by those figures. Samples count no calls, so such an arc gives its milliseconds
 * there, followed by the unit. */

enum {
    PARENTS_IN_EXCERPT = 2,
    CHILDREN_IN_EXCERPT = 4
};

static const char rule[] = "-----------------------------------------------\n";

static const char graph_legend[] =
    "\n"
    " An entry lies between two rules. The line with an index on its left is the function that\n"
    " it describes; above that are its callers, and below it are the functions that it calls.\n"
    " Times are seconds, summed over ranks and threads. They come from the stacks that were\n"
    " seen, and are not shared out by call counts.\n"
    "\n"
    " % time    The function and all below it, as a share of all the time listed.\n"
    " self      Time in the function itself. On a caller's line, the part of that spent for\n"
    "           that caller; on a callee's, the callee's own time when called from here.\n"
    " children  Time in the functions below it, divided in the same way.\n"
    " called    Exact for intercepted calls, and for code built with -pg or\n"
    "           -finstrument-functions. N/M is N of all M calls, or of all into the callee's\n"
    "           cycle, and N+R adds R calls from within the function or cycle. Samples cannot\n"
    "           count calls, so other functions have a blank, and their arcs give N of all M\n"
    "           milliseconds instead, marked \"ms\".\n"
    " name      Followed by its entry's index, in round brackets if that is not printed.\n"
    "           <spontaneous> stands above a function at which stacks begin.\n"
    "\n"
    " Recursion counts once: time belongs to the arc by which a function first entered the\n"
    " stack, and an arc that only re-enters one shows none. Functions that call each other form\n"
    " a cycle. Its entry as a whole lists the members, each with its self time and the time\n"
    " in its callees outside the cycle. Counted arcs within a cycle show no time.\n";

static const char graph_gpu_legend[] =
    "\n"
    " {gpu_s S} on an arc is the GPU time of the kernels and copies launched through it. It\n"
    " overlaps the CPU's time, and is no part of any other column.\n";

struct printer {
    struct entries entries;
    struct time_format scale;
    struct hp_gprof_style style;
    const struct hp_call_tree *tree;
    FILE *out;
};

/* Ends a line of which `used` columns are taken. */
static void print_name(const struct printer *printer, const struct entry *entry, int used,
                       int64_t gpu_ns)
{
    if (entry->function == HP_NONE) {
        fprintf(printer->out, "<cycle %u as a whole> [%zu]\n", entry->cycle, entry->number);
        return;
    }
    bool listed = entry->printed || printer->style.excerpt; /* the whole graph has the rest */
    struct hp_short_text cycle = hp_format_short(" <cycle %u>", entry->cycle);
    /* gprof's readers know every column, but take names from an entry's own line alone. */
    struct hp_short_text gpu = hp_format_short(" {gpu_s %.6f}", (double)gpu_ns / 1e9);
    struct hp_short_text suffix =
        hp_format_short("%s%s %c%zu%c", gpu_ns ? gpu.text : "", entry->cycle ? cycle.text : "",
                        listed ? '[' : '(', entry->number, listed ? ']' : ')');
    char *name = name_of(printer->tree, entry->function, printer->style.excerpt,
                         used + (int)strlen(suffix.text));
    fprintf(printer->out, "%s%s\n", name, suffix.text);
    free(name);
}

static int64_t milliseconds(int64_t ns)
{
    return (ns + 999999) / 1000000;
}

/* "+R" for a function or cycle that calls itself, or "". */
static struct hp_short_text recursions_of(const struct entry *entry)
{
    bool recurses = entry->calls != HP_UNKNOWN && entry->recursions > 0;
    return recurses ? hp_format_short("+%" PRId64, entry->recursions) : (struct hp_short_text){0};
}

/* A caller, callee or member. `rest` follows the figure under "called". */
static void print_relative(const struct printer *printer, uint32_t function, int64_t self_ns,
                           int64_t children_ns, int64_t called, const char *rest, int64_t gpu_ns)
{
    int used = fprintf(printer->out, "%12s %s %s %7" PRId64 "%-12s ", "",
                       format_seconds(&printer->scale, self_ns).text,
                       format_seconds(&printer->scale, children_ns).text, called, rest);
    print_name(printer, entry_of(&printer->entries, function), used, gpu_ns);
}

static void print_remark(const struct printer *printer, const char *remark)
{
    fprintf(printer->out, "%*s%s\n", 49 + 2 * printer->scale.wider, "", remark);
}

/* What an arc's calls are a part of. */
static int64_t all_calls(const struct printer *printer, uint32_t callee)
{
    const struct entry *entry = entry_of(&printer->entries, callee);
    int64_t into_cycle =
        entry->cycle ? printer->entries.items[entry->cycle_entry - 1].calls : HP_UNKNOWN;
    return into_cycle == HP_UNKNOWN ? entry->calls : into_cycle;
}

/* `other` is the end of the arc that is not the entry's own function. */
static void print_arc(const struct printer *printer, const struct hp_call_arc *arc, uint32_t other)
{
    const struct hp_call_graph *graph = &printer->entries.graph;
    int64_t called = hp_arc_calls(graph, arc), all = all_calls(printer, arc->callee);
    bool bare = arc->recursive || (called != HP_UNKNOWN && hp_call_graph_within_cycle(graph, arc));
    const char *unit = "";
    if (called == HP_UNKNOWN) {
        called = milliseconds(arc->total_ns);
        all = milliseconds(printer->tree->functions[arc->callee].total_ns);
        unit = " ms";
    }
    if (other == HP_NONE)
        print_remark(printer, HP_LABEL_SPONTANEOUS);
    else if (bare)
        print_relative(printer, other, HP_UNKNOWN, HP_UNKNOWN, called, unit, 0);
    else
        print_relative(printer, other, arc->self_ns, arc->total_ns - arc->self_ns, called,
                       hp_format_short("/%" PRId64 "%s", all, unit).text, arc->gpu_ns);
}

static void print_omitted(const struct printer *printer, size_t count, const char *noun)
{
    if (count)
        print_remark(printer, hp_format_short("... %s", hp_format_count(count, noun).text).text);
}

/* The largest is printed last, next to the function itself. */
static void print_parents(const struct printer *printer, uint32_t function)
{
    const struct hp_call_graph *graph = &printer->entries.graph;
    HP_ARRAY(uint32_t) parents = {0};
    for (uint32_t a = graph->vertices[function].first_in; a != HP_NONE;
         a = graph->arcs.items[a].next_in)
        *HP_PUSH(parents) = a;
    size_t shown = parents.count;
    if (printer->style.excerpt && shown > PARENTS_IN_EXCERPT + 1)
        shown = PARENTS_IN_EXCERPT;
    print_omitted(printer, parents.count - shown, "more caller");
    while (shown--) {
        const struct hp_call_arc *arc = &graph->arcs.items[parents.items[shown]];
        print_arc(printer, arc, arc->caller);
    }
    free(parents.items);
}

static void print_children(const struct printer *printer, uint32_t function)
{
    const struct hp_call_graph *graph = &printer->entries.graph;
    size_t seen = 0, omitted = 0;
    for (uint32_t a = graph->vertices[function].first_out; a != HP_NONE;
         a = graph->arcs.items[a].next_out) {
        const struct hp_call_arc *arc = &graph->arcs.items[a];
        bool beyond = printer->style.excerpt && seen++ >= CHILDREN_IN_EXCERPT;
        if (beyond && (omitted || arc->next_out != HP_NONE))
            omitted++;
        else
            print_arc(printer, arc, arc->callee);
    }
    print_omitted(printer, omitted, "more callee");
}

static void print_members(const struct printer *printer, const struct entry *cycle)
{
    size_t seen = 0, limit = printer->style.excerpt ? CHILDREN_IN_EXCERPT : SIZE_MAX;
    for (size_t m = cycle->next_member; m; m = printer->entries.items[m - 1].next_member) {
        const struct entry *member = &printer->entries.items[m - 1];
        bool counted = member->calls != HP_UNKNOWN;
        if (seen++ < limit)
            print_relative(printer, member->function, member->self_ns,
                           time_leaving_cycle(&printer->entries.graph, member->function),
                           counted ? member->calls : milliseconds(member->total_ns),
                           counted ? recursions_of(member).text : " ms", 0);
    }
    print_omitted(printer, seen - HP_MIN(seen, limit), "more member");
}

static void print_primary(const struct printer *printer, const struct entry *entry)
{
    int64_t calls = entry->calls;
    int used = fprintf(printer->out, "%-6s %5.1f %s %s %7s%-8s ",
                       hp_format_short("[%zu]", entry->number).text,
                       percent_of(&printer->scale, entry->total_ns),
                       format_seconds(&printer->scale, entry->self_ns).text,
                       format_seconds(&printer->scale, entry->total_ns - entry->self_ns).text,
                       calls == HP_UNKNOWN ? "" : hp_format_short("%" PRId64, calls).text,
                       recursions_of(entry).text);
    print_name(printer, entry, used, 0);
}

static void print_entry(const struct printer *printer, const struct entry *entry)
{
    if (entry->function == HP_NONE) {
        print_primary(printer, entry);
        print_members(printer, entry);
    } else {
        print_parents(printer, entry->function);
        print_primary(printer, entry);
        print_children(printer, entry->function);
    }
    fputs(rule, printer->out);
}

static void print_graph_heading(const struct printer *printer)
{
    if (printer->style.excerpt)
        fputs("Call graph (where the time divides; sampled code has milliseconds for calls):\n",
              printer->out);
    else
        fprintf(printer->out,
                "\t\t     Call graph (explanation follows)\n\n\n"
                "granularity: whole call stacks, for %.*f seconds on %s\n\n",
                printer->scale.decimals, (double)printer->tree->total_ns / 1e9,
                hp_format_count(printer->tree->query->run.ranks.count, "rank").text);
    fprintf(printer->out, "index %% time %*s %*s    called     name\n", 7 + printer->scale.wider,
            "self", 9 + printer->scale.wider, "children");
}

void hp_gprof_print_call_graph(const struct hp_call_tree *tree, struct hp_gprof_style style,
                               FILE *out)
{
    struct printer printer = {
        .scale = time_format_of(tree), .style = style, .tree = tree, .out = out};
    entries_init(&printer.entries, tree, style);
    print_graph_heading(&printer);
    for (size_t i = 0; i < printer.entries.count && !ferror(out); i++)
        if (printer.entries.items[i].printed)
            print_entry(&printer, &printer.entries.items[i]);
    if (!style.excerpt) {
        if (tree->counts.note)
            print_note(tree->counts.note, out);
        fprintf(out, "%s%s\f\n", graph_legend, tree->has_gpu_work ? graph_gpu_legend : "");
        print_index(&printer.entries, out);
    }
    entries_deinit(&printer.entries);
}
