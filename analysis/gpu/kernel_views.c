/* Views with rows for each kernel, mostly from --gpu-metrics. */
#include "analysis/gpu/kernel_views.h"

#include <string.h>

static const double MIN_WHOLE = 1000, MAX_WHOLE = 1e18; /* values shown without a fraction */

const char *const hp_section_names[HP_METRIC_SECTIONS] = {
    [HP_SECTION_OCCUPANCY] = "occupancy", [HP_SECTION_LIGHT] = "speed of light",
    [HP_SECTION_COMPUTE] = "compute",     [HP_SECTION_MEMORY] = "memory",
    [HP_SECTION_SCHEDULER] = "scheduler", [HP_SECTION_OTHER] = "other metrics",
    [HP_SECTION_ROOFLINE] = "roofline",   [HP_SECTION_STALLS] = "stalls",
};

/* Adds the rows of each kernel. If there are none, it notes that they need hprof-run's `option`. */
static void fill_by_kernel(const struct hp_view_context *context,
                           void (*add_rows)(const struct hp_kernel *kernel, struct hp_table *table),
                           const char *option, struct hp_table *table)
{
    struct hp_kernel_list kernels;
    hp_kernel_list_init(&kernels, context->tree);
    for (size_t i = 0; i < kernels.count; i++)
        add_rows(&kernels.items[i], table);
    if (!kernels.count)
        hp_gpu_note(context, "kernels", table);
    else if (!table->row_count && option)
        hp_table_note(table,
                      "Nothing of this was measured for these ranks in this span; record "
                      "with 'hprof-run %s'.",
                      option);
    hp_kernel_list_deinit(&kernels);
}

struct hp_short_text hp_format_metric(double value, const char *unit)
{
    if (strcmp(unit, "percent") == 0)
        return hp_format_short("%.1f%%", value);
    if (strcmp(unit, "nanosecond") == 0)
        return hp_format_time(value);
    if (strcmp(unit, "byte") == 0)
        return hp_format_bytes(value);
    if (strcmp(unit, "byte/second") == 0)
        return hp_format_short("%s/s", hp_format_bytes(value).text);
    if (strcmp(unit, "flop/second") == 0)
        return hp_format_short("%s GFLOP/s", hp_format_metric(value / 1e9, "").text);
    if (strstr(unit, "cycle/second"))
        return hp_format_short("%.2f GHz", value / 1e9);
    if (value >= MIN_WHOLE && value < MAX_WHOLE)
        return hp_format_number((uint64_t)llround(value));
    return hp_format_short("%.3g", value);
}

/* ---- gpu-occupancy -------------------------------------------------------------------------- */

static const struct hp_column occupancy_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "total_s", .type = HP_SECONDS, .data_only = true},
    {.name = "blocks", .type = HP_INTEGER},
    {.name = "threads", .type = HP_INTEGER},
    {.name = "occupancy", .type = HP_REAL},
    {.name = "achieved", .type = HP_REAL},
    {.name = "limiter", .type = HP_TEXT},
    {.name = "waves", .type = HP_REAL},
    {.name = "small_grid", .type = HP_BOOLEAN},
    {.name = "registers", .type = HP_INTEGER, .data_only = true},
    {.name = "shared_bytes", .type = HP_BYTES, .data_only = true},
    {.name = "blocks_per_sm", .type = HP_INTEGER, .data_only = true},
    {.name = "multiprocessors", .type = HP_INTEGER, .data_only = true},
    {.name = "bound", .type = HP_TEXT, .data_only = true},
    {0},
};

static void add_occupancy_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    const struct hp_occupancy_row *row = kernel->occupancy;
    if (!row)
        return;
    struct hp_short_text limiter = hp_occupancy_limiter(row);
    HP_TABLE_ADD(table, {.text = kernel->name}, {.integer = hp_durations_total(&kernel->time)},
                 {.integer = (int64_t)kernel->grid_blocks}, {.integer = row->block_threads},
                 {.real = hp_occupancy_percent(row)},
                 {.real = hp_kernel_value(kernel, HP_METRIC_OCCUPANCY)}, {.text = limiter.text},
                 {.real = hp_kernel_waves(kernel)}, {.integer = hp_kernel_has_small_grid(kernel)},
                 {.integer = row->registers}, {.integer = row->shared_bytes},
                 {.integer = row->blocks}, {.integer = row->multiprocessors},
                 {.text = hp_kernel_bound_name(hp_kernel_load_of(kernel).bound)});
}

static void fill_occupancy(const struct hp_view_context *context, struct hp_table *table)
{
    fill_by_kernel(context, add_occupancy_rows, NULL, table);
    if (table->row_count)
        hp_table_note(table, "Each row is the kernel's longest launch. Occupancy is the percentage "
                             "of a multiprocessor's warps that it can fill.");
    else if (!table->notes.count)
        hp_table_note(table, "The run has no occupancy: it was recorded on a GPU newer than the "
                             "CUDA headers that hprof was built with.");
}

const struct hp_view hp_gpu_occupancy_view = {
    .name = "gpu-occupancy",
    .summary = "Theoretical occupancy, its limiter and the waves of each kernel",
    .columns = occupancy_columns,
    .fill = fill_occupancy,
};

/* ---- gpu-metrics ---------------------------------------------------------------------------- */

static const struct hp_column metric_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "metric", .type = HP_TEXT},
    {.name = "value", .type = HP_REAL},
    {.name = "unit", .type = HP_TEXT},
    {.name = "section", .type = HP_TEXT, .data_only = true},
    {.name = "label", .type = HP_TEXT, .data_only = true},
    {.name = "launches", .type = HP_INTEGER, .data_only = true},
    {.name = "min", .type = HP_REAL, .data_only = true},
    {.name = "max", .type = HP_REAL, .data_only = true},
    {.name = "min_rank", .type = HP_INTEGER, .data_only = true},
    {.name = "max_rank", .type = HP_INTEGER, .data_only = true},
    {0},
};

static void add_metric_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    for (size_t i = 0; i < kernel->metrics.count; i++) {
        const struct hp_kernel_metric *metric = &kernel->metrics.items[i];
        const struct hp_extremes *extremes = &metric->extremes;
        HP_TABLE_ADD(table, {.text = kernel->name}, {.text = metric->name},
                     {.real = hp_metric_mean(metric)}, {.text = metric->unit},
                     {.text = hp_section_names[metric->section]},
                     {.text = metric->id < HP_METRIC_COUNT ? hp_metrics[metric->id].label : NULL},
                     {.integer = (int64_t)metric->launches}, {.real = extremes->min},
                     {.real = extremes->max}, {.integer = extremes->min_rank},
                     {.integer = extremes->max_rank});
    }
}

static void fill_metrics(const struct hp_view_context *context, struct hp_table *table)
{
    fill_by_kernel(context, add_metric_rows, "--gpu-metrics basic", table);
}

const struct hp_view hp_gpu_metrics_view = {
    .name = "gpu-metrics",
    .summary = "Every measured metric of each kernel, with its extremes over the ranks",
    .columns = metric_columns,
    .fill = fill_metrics,
};

/* ---- gpu-roofline --------------------------------------------------------------------------- */

static const struct hp_column roofline_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "precision", .type = HP_TEXT},
    {.name = "flop_per_byte", .type = HP_REAL},
    {.name = "gflops", .type = HP_REAL},
    {.name = "peak_gflops", .type = HP_REAL},
    {.name = "percent_of_roof", .type = HP_REAL},
    {.name = "bound", .type = HP_TEXT},
    {.name = "peak_byte_rate", .type = HP_BYTE_RATE, .data_only = true},
    {.name = "flops", .type = HP_REAL, .data_only = true},
    {.name = "dram_bytes", .type = HP_REAL, .data_only = true},
    {.name = "total_s", .type = HP_SECONDS, .data_only = true},
    {0},
};

static void add_roofline_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    for (enum hp_precision precision = 0; precision < HP_PRECISIONS; precision++) {
        struct hp_roofline point;
        if (hp_kernel_roofline(kernel, precision, &point))
            HP_TABLE_ADD(table, {.text = kernel->name}, {.text = point.precision},
                         {.real = point.flop_per_byte}, {.real = point.flop_rate / 1e9},
                         {.real = point.peak_flop_rate / 1e9}, {.real = point.percent_of_roof},
                         {.text = point.memory_is_roof ? "memory" : "compute"},
                         {.real = point.peak_byte_rate}, {.real = point.flops},
                         {.real = point.bytes}, {.integer = hp_durations_total(&kernel->time)});
    }
}

static void fill_roofline(const struct hp_view_context *context, struct hp_table *table)
{
    fill_by_kernel(context, add_roofline_rows, "--gpu-metrics full", table);
    if (table->row_count)
        hp_table_note(table, "Bytes are those of DRAM, and tensor cores are not counted. 'bound' "
                             "names the roof above the kernel, which may be far away.");
}

const struct hp_view hp_gpu_roofline_view = {
    .name = "gpu-roofline",
    .summary = "Each kernel's arithmetic intensity and rate, against the device's peaks",
    .columns = roofline_columns,
    .fill = fill_roofline,
};

/* ---- gpu-stalls ----------------------------------------------------------------------------- */

static const struct hp_column stall_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "reason", .type = HP_TEXT},
    {.name = "percent", .type = HP_REAL},
    {.name = "cycles", .type = HP_REAL, .data_only = true},
    {.name = "samples", .type = HP_INTEGER, .data_only = true},
    {.name = "meaning", .type = HP_TEXT},
    {0},
};

static void add_stall_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    bool sampled = kernel->lines.count;
    for (size_t i = 0; i < kernel->stalls.count; i++) {
        const struct hp_stall *stall = &kernel->stalls.items[i];
        HP_TABLE_ADD(table, {.text = kernel->name}, {.text = stall->reason},
                     {.real = 100 * stall->amount / kernel->stalls.total},
                     {.real = sampled ? NAN : stall->amount},
                     {.integer = sampled ? llround(stall->amount) : HP_UNKNOWN},
                     {.text = hp_stall_meaning(stall->reason)});
    }
}

static void fill_stalls(const struct hp_view_context *context, struct hp_table *table)
{
    fill_by_kernel(context, add_stall_rows, "--gpu-metrics full", table);
}

const struct hp_view hp_gpu_stalls_view = {
    .name = "gpu-stalls",
    .summary = "Why the warps of each kernel wait",
    .columns = stall_columns,
    .fill = fill_stalls,
};

/* ---- gpu-lines ------------------------------------------------------------------------------ */

static const struct hp_column line_columns[] = {
    {.name = "name", .type = HP_TEXT},           {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},        {.name = "samples", .type = HP_INTEGER},
    {.name = "percent", .type = HP_REAL},        {.name = "reason", .type = HP_TEXT},
    {.name = "reason_percent", .type = HP_REAL}, {0},
};

static void add_line_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    for (size_t i = 0; i < kernel->lines.count; i++) {
        const struct hp_kernel_line *line = &kernel->lines.items[i];
        const struct hp_stalls *samples = &line->samples;
        HP_TABLE_ADD(
            table, {.text = kernel->name}, {.text = line->file},
            {.integer = hp_known_if(line->line, line->line)}, {.integer = llround(samples->total)},
            {.real = 100 * samples->total / kernel->stalls.total}, {.text = samples->items->reason},
            {.real = 100 * samples->items->amount / samples->total});
    }
    if (kernel->lines.count && !kernel->lines.items->line && !table->notes.count)
        hp_table_note(table, HP_NOTE_NO_LINEINFO);
}

static void fill_lines(const struct hp_view_context *context, struct hp_table *table)
{
    fill_by_kernel(context, add_line_rows, "--gpu-metrics pc", table);
}

const struct hp_view hp_gpu_lines_view = {
    .name = "gpu-lines",
    .summary = "PC samples and their main stall reason by CUDA source line",
    .columns = line_columns,
    .fill = fill_lines,
};
