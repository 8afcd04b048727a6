/* gprof's readers skip an arc that has no figure under "called", and divide a function's time among
 * its callers by those figures. Samples count no calls, so such an arc gives its milliseconds
 * there, followed by the unit. */
#include "analysis/profile/gprof_entries.h"
#include "analysis/profile/gprof_fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    PARENTS_IN_EXCERPT = 2,
    CHILDREN_IN_EXCERPT = 4
};

static const char rule[] = "-----------------------------------------------\n";

static const char legend[] =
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

static const char gpu_legend[] =
    "\n"
    " {gpu_s S} on an arc is the GPU time of the kernels and copies launched through it. It\n"
    " overlaps the CPU's time, and is no part of any other column.\n";

struct printer {
    struct hp_gprof_entries entries;
    struct hp_gprof_scale scale;
    struct hp_gprof_style style;
    const struct hp_call_tree *tree;
    FILE *out;
};

/* Ends a line of which `used` columns are taken. */
static void print_name(const struct printer *printer, const struct hp_gprof_entry *entry, int used,
                       int64_t gpu_ns)
{
    if (entry->function == HP_NONE) {
        fprintf(printer->out, "<cycle %u as a whole> [%zu]\n", entry->cycle, entry->number);
        return;
    }
    bool listed = entry->printed || printer->style.excerpt; /* the whole graph has the rest */
    struct hp_phrase cycle = hp_phrase_format(" <cycle %u>", entry->cycle);
    /* gprof's readers know every column, but take names from an entry's own line alone. */
    struct hp_phrase gpu = hp_phrase_format(" {gpu_s %.6f}", (double)gpu_ns / 1e9);
    struct hp_phrase suffix =
        hp_phrase_format("%s%s %c%zu%c", gpu_ns ? gpu.text : "", entry->cycle ? cycle.text : "",
                         listed ? '[' : '(', entry->number, listed ? ']' : ')');
    char *name = hp_gprof_name(printer->tree, entry->function, printer->style.excerpt,
                               used + (int)strlen(suffix.text));
    fprintf(printer->out, "%s%s\n", name, suffix.text);
    free(name);
}

static int64_t milliseconds(int64_t ns)
{
    return (ns + 999999) / 1000000;
}

/* "+R" for a function or cycle that calls itself, or "". */
static struct hp_phrase recursions_of(const struct hp_gprof_entry *entry)
{
    bool recurses = entry->calls != HP_UNKNOWN && entry->recursions > 0;
    return recurses ? hp_phrase_format("+%" PRId64, entry->recursions) : (struct hp_phrase){0};
}

/* A caller, callee or member. `rest` follows the figure under "called". */
static void print_relative(const struct printer *printer, uint32_t function, int64_t self_ns,
                           int64_t children_ns, int64_t called, const char *rest, int64_t gpu_ns)
{
    int used = fprintf(printer->out, "%12s %s %s %7" PRId64 "%-12s ", "",
                       hp_gprof_seconds(&printer->scale, self_ns).text,
                       hp_gprof_seconds(&printer->scale, children_ns).text, called, rest);
    print_name(printer, hp_gprof_entry_of(&printer->entries, function), used, gpu_ns);
}

static void print_remark(const struct printer *printer, const char *remark)
{
    fprintf(printer->out, "%*s%s\n", 49 + 2 * printer->scale.wider, "", remark);
}

/* What an arc's calls are a part of. */
static int64_t all_calls(const struct printer *printer, uint32_t callee)
{
    const struct hp_gprof_entry *entry = hp_gprof_entry_of(&printer->entries, callee);
    int64_t into_cycle =
        entry->cycle ? printer->entries.items[entry->cycle_entry - 1].calls : HP_UNKNOWN;
    return into_cycle == HP_UNKNOWN ? entry->calls : into_cycle;
}

/* `other` is the end of the arc that is not the entry's own function. */
static void print_arc(const struct printer *printer, const struct hp_arc *arc, uint32_t other)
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
                       hp_phrase_format("/%" PRId64 "%s", all, unit).text, arc->gpu_ns);
}

static void print_omitted(const struct printer *printer, size_t count, const char *noun)
{
    if (count)
        print_remark(printer, hp_phrase_format("... %s", hp_phrase_count(count, noun).text).text);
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
        const struct hp_arc *arc = &graph->arcs.items[parents.items[shown]];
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
        const struct hp_arc *arc = &graph->arcs.items[a];
        bool beyond = printer->style.excerpt && seen++ >= CHILDREN_IN_EXCERPT;
        if (beyond && (omitted || arc->next_out != HP_NONE))
            omitted++;
        else
            print_arc(printer, arc, arc->callee);
    }
    print_omitted(printer, omitted, "more callee");
}

static void print_members(const struct printer *printer, const struct hp_gprof_entry *cycle)
{
    size_t seen = 0, limit = printer->style.excerpt ? CHILDREN_IN_EXCERPT : SIZE_MAX;
    for (size_t m = cycle->next_member; m; m = printer->entries.items[m - 1].next_member) {
        const struct hp_gprof_entry *member = &printer->entries.items[m - 1];
        bool counted = member->calls != HP_UNKNOWN;
        if (seen++ < limit)
            print_relative(printer, member->function, member->self_ns,
                           hp_gprof_time_leaving_cycle(&printer->entries.graph, member->function),
                           counted ? member->calls : milliseconds(member->total_ns),
                           counted ? recursions_of(member).text : " ms", 0);
    }
    print_omitted(printer, seen - HP_MIN(seen, limit), "more member");
}

static void print_primary(const struct printer *printer, const struct hp_gprof_entry *entry)
{
    int64_t calls = entry->calls;
    int used = fprintf(printer->out, "%-6s %5.1f %s %s %7s%-8s ",
                       hp_phrase_format("[%zu]", entry->number).text,
                       hp_gprof_percent(&printer->scale, entry->total_ns),
                       hp_gprof_seconds(&printer->scale, entry->self_ns).text,
                       hp_gprof_seconds(&printer->scale, entry->total_ns - entry->self_ns).text,
                       calls == HP_UNKNOWN ? "" : hp_phrase_format("%" PRId64, calls).text,
                       recursions_of(entry).text);
    print_name(printer, entry, used, 0);
}

static void print_entry(const struct printer *printer, const struct hp_gprof_entry *entry)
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

static void print_heading(const struct printer *printer)
{
    if (printer->style.excerpt)
        fputs("Call graph (where the time divides; sampled code has milliseconds for calls):\n",
              printer->out);
    else
        fprintf(printer->out,
                "\t\t     Call graph (explanation follows)\n\n\n"
                "granularity: whole call stacks, for %.*f seconds on %s\n\n",
                printer->scale.decimals, (double)printer->tree->total_ns / 1e9,
                hp_phrase_count(printer->tree->query->run.ranks.count, "rank").text);
    fprintf(printer->out, "index %% time %*s %*s    called     name\n", 7 + printer->scale.wider,
            "self", 9 + printer->scale.wider, "children");
}

void hp_gprof_print_call_graph(const struct hp_call_tree *tree, struct hp_gprof_style style,
                               FILE *out)
{
    struct printer printer = {
        .scale = hp_gprof_scale_of(tree), .style = style, .tree = tree, .out = out};
    hp_gprof_entries_init(&printer.entries, tree, style);
    print_heading(&printer);
    for (size_t i = 0; i < printer.entries.count && !ferror(out); i++)
        if (printer.entries.items[i].printed)
            print_entry(&printer, &printer.entries.items[i]);
    if (!style.excerpt) {
        if (tree->counts.note)
            hp_gprof_print_note(tree->counts.note, out);
        fprintf(out, "%s%s\f\n", legend, tree->has_gpu_work ? gpu_legend : "");
        hp_gprof_print_index(&printer.entries, out);
    }
    hp_gprof_entries_deinit(&printer.entries);
}
