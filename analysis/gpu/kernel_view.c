/* One kernel: its launches, occupancy and counters by section, what bounds it, and what to try. */
#include "analysis/gpu/kernel_views.h"
#include "analysis/text/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "section", .type = HP_TEXT},
    {.name = "item", .type = HP_TEXT},
    {.name = "value", .type = HP_REAL},
    {.name = "unit", .type = HP_TEXT},
    {.name = "text", .type = HP_TEXT},
    {.name = "min", .type = HP_REAL},
    {.name = "max", .type = HP_REAL},
    {.name = "min_rank", .type = HP_INTEGER},
    {.name = "max_rank", .type = HP_INTEGER},
    {0},
};

enum column {
    NAME,
    SECTION,
    ITEM,
    VALUE,
    UNIT,
    TEXT,
    MIN,
    MAX,
    MIN_RANK,
    MAX_RANK
};

enum {
    STALLS_LISTED = 6,
    LINES_LISTED = 10,
    ITEM_WIDTH = 32,
    VALUE_WIDTH = 14,
};

static const double MIN_DIFFERENCE = 0.02; /* between ranks, to be printed */

/* Where a kernel's rows go, and the section that they are in. */
struct listing {
    const struct hp_kernel *kernel;
    struct hp_table *table;
    const char *section;
    size_t top;
};

struct entry {
    const char *item, *unit, *text;
    double value;
    struct hp_extremes extremes;
};

static void add(const struct listing *listing, struct entry entry)
{
    bool compared = entry.extremes.ranks > 1;
    if (!isfinite(entry.value) && (!entry.text || !*entry.text))
        return;
    HP_TABLE_ADD(listing->table, {.text = listing->kernel->name}, {.text = listing->section},
                 {.text = entry.item}, {.real = entry.value}, {.text = entry.unit},
                 {.text = entry.text}, {.real = compared ? entry.extremes.min : NAN},
                 {.real = compared ? entry.extremes.max : NAN},
                 {.integer = hp_known_if(compared, entry.extremes.min_rank)},
                 {.integer = hp_known_if(compared, entry.extremes.max_rank)});
}

static void add_value(const struct listing *listing, const char *item, double value,
                      const char *unit)
{
    add(listing, (struct entry){.item = item, .value = value, .unit = unit});
}

static void add_text(const struct listing *listing, const char *item, const char *text)
{
    add(listing, (struct entry){.item = item, .value = NAN, .text = text});
}

static double ns_or_nan(int64_t ns)
{
    return ns == HP_UNKNOWN ? NAN : (double)ns;
}

static void add_verdict(struct listing *listing)
{
    listing->section = "verdict";
    char *verdict = hp_kernel_verdict(listing->kernel);
    add_text(listing, "bound", hp_kernel_bound_name(hp_kernel_load_of(listing->kernel).bound));
    add_text(listing, "verdict", verdict);
    free(verdict);
    struct hp_kernel_advice advice;
    hp_kernel_advice_init(&advice, listing->kernel);
    for (size_t i = 0; i < advice.count; i++)
        add_text(listing, "try", advice.items[i]);
    hp_kernel_advice_deinit(&advice);
}

static void add_launches(struct listing *listing)
{
    const struct hp_kernel *kernel = listing->kernel;
    const struct hp_launch_shape *shape = &kernel->shape;
    uint64_t disturbed = kernel->time.count - kernel->undisturbed.count;
    listing->section = "launches";
    if (kernel->function != HP_NONE)
        add_value(listing, "launches", (double)kernel->time.count, NULL);
    add_value(listing, "total time", ns_or_nan(hp_durations_total(&kernel->time)), "nanosecond");
    if (disturbed)
        add(listing, (struct entry){.item = "disturbed by measuring",
                                    .value = (double)disturbed,
                                    .text = "in the total time, but not in the mean"});
    add(listing, (struct entry){.item = "mean time",
                                .value = ns_or_nan(hp_durations_mean(&kernel->undisturbed)),
                                .unit = "nanosecond",
                                .extremes = kernel->rank_means});
    if (kernel->measured_ranks.count)
        add_text(listing, "measured on", hp_format_ranks(&kernel->measured_ranks).text);
    if (!shape->grid[0])
        return;
    add_text(listing, "grid of the longest",
             hp_format_short("%ux%ux%u", shape->grid[0], shape->grid[1], shape->grid[2]).text);
    add_text(listing, "block",
             hp_format_short("%ux%ux%u", shape->block[0], shape->block[1], shape->block[2]).text);
    add_value(listing, "registers per thread", shape->registers, NULL);
    add_value(listing, "static shared memory", shape->static_shared_bytes, "byte");
    add_value(listing, "dynamic shared memory", shape->dynamic_shared_bytes, "byte");
    add_value(listing, "local memory per thread", shape->local_bytes_per_thread, "byte");
}

static void add_occupancy(const struct listing *listing)
{
    static const char *const limits[HP_OCCUPANCY_LIMITS] = {
        [HP_LIMIT_WARPS] = "blocks that warps allow",
        [HP_LIMIT_REGISTERS] = "blocks that registers allow",
        [HP_LIMIT_SHARED_MEMORY] = "blocks that shared memory allows",
        [HP_LIMIT_BLOCKS] = "blocks that the hardware allows",
    };
    const struct hp_occupancy_row *row = listing->kernel->occupancy;
    add_value(listing, "blocks per multiprocessor", row->blocks, NULL);
    for (size_t i = 0; i < HP_OCCUPANCY_LIMITS; i++)
        if (row->limits[i] < INT32_MAX) /* which stands for no limit */
            add_value(listing, limits[i], row->limits[i], NULL);
    add_text(listing, "limited by", hp_occupancy_limiter(row).text);
    add_value(listing, "waves per multiprocessor", hp_kernel_waves(listing->kernel), NULL);
    add_value(listing, "theoretical occupancy", hp_occupancy_percent(row), "percent");
}

static void add_metrics(const struct listing *listing, enum hp_metric_section section)
{
    for (size_t i = 0; i < listing->kernel->metrics.count; i++) {
        const struct hp_kernel_metric *metric = &listing->kernel->metrics.items[i];
        if (metric->section == section)
            add(listing,
                (struct entry){.item = metric->id < HP_METRIC_COUNT ? hp_metrics[metric->id].label
                                                                    : metric->name,
                               .value = hp_metric_mean(metric),
                               .unit = metric->unit,
                               .extremes = metric->extremes});
    }
}

/* False if it has no point, so that whatever was measured is shown as it is. */
static bool add_roofline(const struct listing *listing)
{
    bool any = false;
    for (enum hp_precision precision = 0; precision < HP_PRECISIONS; precision++) {
        struct hp_roofline point;
        if (!hp_kernel_roofline(listing->kernel, precision, &point))
            continue;
        any = true;
        const char *name = point.precision;
        add_value(listing, hp_format_short("%s operations per byte", name).text,
                  point.flop_per_byte, NULL);
        add_value(listing, hp_format_short("%s rate", name).text, point.flop_rate, "flop/second");
        add_value(listing, hp_format_short("%s peak", name).text, point.peak_flop_rate,
                  "flop/second");
        add(listing, (struct entry){.item = hp_format_short("%s share of the roof", name).text,
                                    .value = point.percent_of_roof,
                                    .unit = "percent",
                                    .text = point.memory_is_roof ? "the roof is DRAM's bandwidth"
                                                                 : "the roof is the peak"});
    }
    return any;
}

static void add_stalls(const struct listing *listing)
{
    const struct hp_stalls *stalls = &listing->kernel->stalls;
    for (size_t i = 0; i < HP_MIN(stalls->count, listing->top ? listing->top : STALLS_LISTED); i++)
        add(listing, (struct entry){.item = stalls->items[i].reason,
                                    .value = 100 * stalls->items[i].amount / stalls->total,
                                    .unit = "percent",
                                    .text = hp_stall_meaning(stalls->items[i].reason)});
}

static void add_lines(struct listing *listing)
{
    const struct hp_kernel *kernel = listing->kernel;
    listing->section = "source lines";
    for (size_t i = 0; i < HP_MIN(kernel->lines.count, listing->top ? listing->top : LINES_LISTED);
         i++) {
        const struct hp_kernel_line *line = &kernel->lines.items[i];
        const struct hp_stall *most = line->samples.items;
        struct hp_short_text place = hp_format_short("%s:%u", hp_base_name(line->file), line->line);
        struct hp_short_text reason =
            hp_format_short("%.0f%% %s", 100 * most->amount / line->samples.total, most->reason);
        add(listing, (struct entry){.item = line->line ? place.text : "unknown",
                                    .value = 100 * line->samples.total / kernel->stalls.total,
                                    .unit = "percent",
                                    .text = reason.text});
    }
    if (kernel->lines.count && !kernel->lines.items->line)
        hp_table_note(listing->table, HP_NOTE_NO_LINEINFO);
}

static void add_kernel(const struct hp_kernel *kernel, size_t top, struct hp_table *table)
{
    struct listing listing = {.kernel = kernel, .table = table, .top = top};
    add_verdict(&listing);
    add_launches(&listing);
    for (enum hp_metric_section section = 0; section < HP_METRIC_SECTIONS; section++) {
        listing.section = hp_section_names[section];
        if (section == HP_SECTION_OCCUPANCY && kernel->occupancy)
            add_occupancy(&listing);
        if (section == HP_SECTION_MEMORY)
            add_value(&listing, "DRAM bandwidth", hp_kernel_dram_rate(kernel), "byte/second");
        if (section == HP_SECTION_STALLS)
            add_stalls(&listing);
        else if (section != HP_SECTION_ROOFLINE || !add_roofline(&listing))
            add_metrics(&listing, section);
    }
    add_lines(&listing);
}

static const struct hp_kernel *longest_that_computes(const struct hp_kernel_list *kernels)
{
    for (size_t i = 0; i < kernels->count; i++)
        if (!kernels->items[i].communicates)
            return &kernels->items[i];
    return kernels->count ? kernels->items : NULL;
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_kernel_list kernels;
    hp_kernel_list_init(&kernels, context->tree);
    struct hp_error err;
    const struct hp_kernel *kernel = context->operand
                                         ? hp_kernel_named(&kernels, context->operand, &err)
                                         : longest_that_computes(&kernels);
    if (kernel)
        add_kernel(kernel, context->top, table);
    else
        hp_gpu_note(context, "such kernels", table);
    if (!context->operand && kernels.count > 1)
        hp_table_note(table,
                      "This is the longest kernel that computes, of %zu; 'hprof-report "
                      "kernel NAME' shows another.",
                      kernels.count);
    hp_kernel_list_deinit(&kernels);
}

static int check_operand(const struct hp_view_context *context, struct hp_error *err)
{
    struct hp_kernel_list kernels;
    hp_kernel_list_init(&kernels, context->tree);
    bool found = hp_kernel_named(&kernels, context->operand, err);
    hp_kernel_list_deinit(&kernels);
    return found ? 0 : -1;
}

static struct hp_short_text remark_on(const union hp_cell *row, const char *unit)
{
    if (row[MAX].real - row[MIN].real > MIN_DIFFERENCE * fabs(row[MAX].real))
        return hp_format_short(
            "%s on rank %d to %s on rank %d", hp_format_metric(row[MIN].real, unit).text,
            (int)row[MIN_RANK].integer, hp_format_metric(row[MAX].real, unit).text,
            (int)row[MAX_RANK].integer);
    return hp_format_short("%s", row[TEXT].text ? row[TEXT].text : "");
}

static void add_text_row(const union hp_cell *row, struct hp_table *table)
{
    const char *unit = row[UNIT].text ? row[UNIT].text : "";
    bool is_text = isnan(row[VALUE].real);
    struct hp_short_text remark = remark_on(row, unit);
    struct hp_short_text value = is_text ? remark : hp_format_metric(row[VALUE].real, unit);
    char *item = hp_text_fit(row[ITEM].text, HP_PAGE_WIDTH - VALUE_WIDTH - 3);
    HP_TABLE_ADD(table, {.integer = 1}, {.text = item}, {.text = value.text},
                 {.text = is_text ? NULL : remark.text});
    free(item);
}

static struct hp_table *begin_section(const char *name, struct hp_document *document)
{
    static const struct hp_column text_columns[] = {
        {.name = "depth", .type = HP_INTEGER, .indent = 2},
        {.name = "item", .type = HP_TEXT, .min_width = 2 + ITEM_WIDTH, .uncut = true},
        {.name = "value",
         .type = HP_TEXT,
         .min_width = VALUE_WIDTH,
         .right_aligned = true,
         .uncut = true,
         .joined = true},
        {.name = "remark", .type = HP_TEXT, .blank_if_unknown = true},
        {0},
    };
    hp_document_blank_line(document);
    hp_document_line(document, "%c%s", toupper((unsigned char)*name), name + 1);
    struct hp_table *table = hp_document_table(document, text_columns);
    table->hides_header = true;
    return table;
}

/* The verdict's rows come first, as sentences. Each other section is a table. */
static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    struct hp_table data, *table = NULL;
    hp_table_init(&data, "", columns);
    fill(context, &data);
    const char *section = "verdict";
    for (size_t i = 0; i < data.row_count; i++) {
        const union hp_cell *row = hp_table_row(&data, i);
        if (i == 0)
            hp_document_paragraph(document, "Kernel ", row[NAME].text ? row[NAME].text : "");
        if (strcmp(section, row[SECTION].text) != 0) {
            section = row[SECTION].text;
            table = begin_section(section, document);
        }
        if (table)
            add_text_row(row, table);
        else if (strcmp(row[ITEM].text, "bound") != 0)
            hp_document_paragraph(document, strcmp(row[ITEM].text, "try") == 0 ? "- " : "",
                                  row[TEXT].text);
    }
    for (size_t i = 0; i < data.notes.count; i++) {
        if (data.row_count)
            hp_document_blank_line(document);
        hp_document_paragraph(document, "", data.notes.items[i]);
    }
    hp_table_deinit(&data);
}

const struct hp_view hp_kernel_view = {
    .name = "kernel",
    .summary = "Whether compute, memory or latency bounds a kernel, and what to try",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "NAME",
    .check_operand = check_operand,
};
