#include "analysis/profile/gprof.h"
#include "analysis/profile/gprof_fields.h"
#include "analysis/table/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double MIN_PERCENT_IN_EXCERPT = 0.1;

static const char legend[] =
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

static const char gpu_legend[] =
    " gpu_s       Time on a GPU of a kernel or copy, or of all that a function launched. It\n"
    "             overlaps the CPU's time, and is no part of any other column.\n";

struct layout {
    struct hp_gprof_scale scale;
    int calls_width;
    const char *unit; /* of the times per call */
    double unit_ns;
};

static struct layout lay_out(const struct hp_call_tree *tree, const struct hp_order *order,
                             size_t count)
{
    static const char *const units[] = {"ns/call", "us/call", "ms/call", "s/call"};
    double longest = 0;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        const struct hp_function_sum *sum = &tree->functions[order->items[i].index];
        int64_t calls = hp_function_calls(tree, (uint32_t)order->items[i].index);
        if (calls > 0) {
            longest = fmax(longest, (double)sum->total_ns / (double)calls);
            most = HP_MAX(most, (uint64_t)calls);
        }
    }
    size_t unit = longest > 0 ? 0 : HP_COUNT_OF(units) - 1;
    while (unit + 1 < HP_COUNT_OF(units) && longest >= 1e4 * pow(1000, (double)unit))
        unit++;
    return (struct layout){
        .scale = hp_gprof_scale_of(tree),
        .calls_width = (int)strlen(hp_phrase_format("%8" PRIu64, most).text),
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

static void print_heading(const struct hp_call_tree *tree, const struct layout *layout,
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
                       const struct layout *layout, FILE *out)
{
    const struct hp_function_sum *sum = &tree->functions[function];
    int64_t calls = hp_function_calls(tree, function);
    bool is_timed = hp_summary(tree->query)->sample_rate ||
                    hp_function_kind(tree->query, function) != HP_FRAME_CODE;
    if (calls <= 0 || !is_timed)
        return fprintf(out, " %*s %8s %8s", layout->calls_width,
                       calls == HP_UNKNOWN ? "" : hp_phrase_format("%" PRId64, calls).text, "", "");
    double scale = layout->unit_ns * (double)calls;
    return fprintf(out, " %*" PRId64 " %8.2f %8.2f", layout->calls_width, calls,
                   (double)sum->self_ns / scale, (double)sum->total_ns / scale);
}

void hp_gprof_print_flat(const struct hp_call_tree *tree, struct hp_gprof_style style, FILE *out)
{
    struct hp_order order = hp_call_tree_by_self_and_calls(tree);
    struct hp_gprof_scale scale = hp_gprof_scale_of(tree);
    size_t count = HP_MIN(order.count, style.top);
    while (style.excerpt && count > 1 &&
           hp_gprof_percent(&scale, order.items[count - 1].weight) < MIN_PERCENT_IN_EXCERPT)
        count--;
    struct layout layout = lay_out(tree, &order, count);
    print_heading(tree, &layout, style.excerpt, out);
    int64_t cumulative_ns = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t function = (uint32_t)order.items[i].index;
        const struct hp_function_sum *sum = &tree->functions[function];
        cumulative_ns += sum->self_ns;
        int used = fprintf(out, "%6.2f   %s  %s", hp_gprof_percent(&scale, sum->self_ns),
                           hp_gprof_seconds(&scale, cumulative_ns).text,
                           hp_gprof_seconds(&scale, sum->self_ns).text);
        used += print_calls(tree, function, &layout, out);
        if (tree->has_gpu_work)
            used += fprintf(out, " %s",
                            hp_gprof_seconds(&scale, sum->gpu_ns ? sum->gpu_ns : HP_UNKNOWN).text);
        char *name = hp_gprof_name(tree, function, style.excerpt, used + 2);
        fprintf(out, "  %s\n", name);
        free(name);
    }
    if (!style.excerpt && count < order.count)
        fprintf(out, "\n" HP_NOTE_CUT "\n", count, order.count);
    if (!style.excerpt && tree->counts.note)
        hp_gprof_print_note(tree->counts.note, out);
    if (!style.excerpt)
        fprintf(out, "%s%s\f\n", legend, tree->has_gpu_work ? gpu_legend : "");
    free(order.items);
}
