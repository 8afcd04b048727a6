/* CUDA calls, kernels and copies, each summed by name. */
#include "analysis/gpu/work.h"

#include <stdlib.h>

/* ---- gpu-api -------------------------------------------------------------------------------- */

static const struct hp_column api_columns[] = {
    HP_DURATION_COLUMNS,
    {.name = "max_us", .type = HP_REAL},
    {.name = "percent", .type = HP_REAL},
    {0},
};

static void fill_api(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_durations *sums = hp_alloc(query->run.functions.count, sizeof *sums);
    for (size_t i = 0; i < query->run.activity.timings.count; i++) {
        const struct hp_timing_row *row = &query->run.activity.timings.items[i];
        hp_durations_add(&sums[hp_node_function(query, row->node)], &row->time);
    }
    struct hp_order order = {0};
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_kind(query, f) == HP_FRAME_CUDA && (sums[f].count || sums[f].ns))
            hp_order_add(&order, f, sums[f].ns, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_durations *time = &sums[order.items[i].index];
        HP_TABLE_ADD(table, HP_DURATION_CELLS(hp_function_name(query, order.items[i].index), time),
                     {.real = hp_microseconds(hp_durations_max(time))},
                     {.real = hp_view_percent(context, time->ns)});
    }
    hp_gpu_note(context, "CUDA calls", table);
    free(order.items);
    free(sums);
}

const struct hp_view hp_gpu_api_view = {
    .name = "gpu-api",
    .summary = "Calls and time by CUDA runtime or driver function",
    .columns = api_columns,
    .fill = fill_api,
};

/* ---- gpu-kernels ---------------------------------------------------------------------------- */

static const struct hp_column kernel_columns[] = {
    HP_DURATION_COLUMNS,
    {.name = "delay_us", .type = HP_REAL},
    {.name = "grid", .type = HP_TEXT},
    {.name = "block", .type = HP_TEXT},
    {.name = "library_call", .type = HP_TEXT},
    {.name = "registers", .type = HP_INTEGER},
    {.name = "shared_bytes", .type = HP_BYTES},
    {.name = "static_shared_bytes", .type = HP_BYTES},
    {.name = "dynamic_shared_bytes", .type = HP_BYTES},
    {.name = "local_bytes", .type = HP_BYTES},
    {.name = "shapes_vary", .type = HP_BOOLEAN},
    {.name = "mean_delay_s", .type = HP_SECONDS},
    {.name = "max_delay_s", .type = HP_SECONDS},
    {.name = "communication", .type = HP_BOOLEAN},
    {.name = "untimed", .type = HP_INTEGER},
    {.name = "shifted", .type = HP_INTEGER},
    {.name = "full_name", .type = HP_TEXT},
    {.name = "disturbed", .type = HP_BOOLEAN},
    {0},
};

enum {
    KERNELS_LISTED = 25
};

static struct hp_short_text dimensions(const uint32_t sizes[3])
{
    return sizes[0] ? hp_format_short("%ux%ux%u", sizes[0], sizes[1], sizes[2])
                    : (struct hp_short_text){""};
}

static void add_kernel_row(const struct hp_view_context *context, const struct hp_work_row *sum,
                           struct hp_table *table)
{
    const struct hp_launch_shape *shape = &sum->shape;
    uint32_t function = hp_node_function(context->query, sum->node);
    bool known = shape->grid[0];
    int64_t delay = sum->delayed ? (int64_t)((uint64_t)sum->delay_ns / sum->delayed) : HP_UNKNOWN;
    struct hp_short_text grid = dimensions(shape->grid), block = dimensions(shape->block);
    uint64_t shared = (uint64_t)shape->static_shared_bytes + shape->dynamic_shared_bytes;
    HP_TABLE_ADD(
        table, HP_DURATION_CELLS(context->tree->functions[function].name, &sum->time),
        {.real = hp_microseconds(delay)}, {.text = grid.text}, {.text = block.text},
        {.text = hp_call_tree_name(context->tree, sum->library)},
        {.integer = hp_known_if(known, shape->registers)}, {.integer = hp_known_if(known, shared)},
        {.integer = hp_known_if(known, shape->static_shared_bytes)},
        {.integer = hp_known_if(known, shape->dynamic_shared_bytes)},
        {.integer = hp_known_if(known, shape->local_bytes_per_thread)},
        {.integer = hp_known_if(known, (sum->flags & HP_WORK_VARIES) != 0)}, {.integer = delay},
        {.integer = hp_known_if(sum->delayed, sum->max_delay_ns)},
        {.integer = (sum->flags & HP_WORK_COMMUNICATES) != 0}, {.integer = hp_work_untimed(sum)},
        {.integer = sum->shifted}, {.text = hp_function_full_name(context->query, function)},
        {.integer = (sum->flags & HP_GPU_DISTURBED) != 0});
}

static struct hp_durations disturbed_in(const struct hp_activity *activity)
{
    struct hp_durations disturbed = {0};
    for (size_t i = 0; i < activity->gpu_work.count; i++)
        if (activity->gpu_work.items[i].flags & HP_GPU_DISTURBED)
            hp_durations_add(&disturbed, &activity->gpu_work.items[i].time);
    return disturbed;
}

static void note_disturbance(const struct hp_activity *activity, struct hp_table *table)
{
    struct hp_durations disturbed = disturbed_in(activity);
    if (disturbed.count)
        hp_table_note(table,
                      "--gpu-metrics disturbed %s launch%s, which took %s; 'hprof-report "
                      "kernel NAME' gives the mean without them.",
                      hp_format_number(disturbed.count).text, disturbed.count == 1 ? "" : "es",
                      hp_format_time((double)disturbed.ns).text);
}

static void fill_kernels(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_work_sums sums;
    hp_work_sums_init(&sums, context->query, 1u << HP_GPU_KERNEL);
    for (size_t i = 0; i < sums.by_time.count; i++)
        add_kernel_row(context, &sums.all.items[sums.by_time.items[i].index], table);
    hp_gpu_note(context, "kernels", table);
    note_disturbance(&context->query->run.activity, table);
    hp_work_sums_deinit(&sums);
}

/* Two tables, since one line has no room for both times and shapes. */
static void compose_kernels(const struct hp_view_context *context, struct hp_document *document)
{

    const char *last_time =
        disturbed_in(&context->query->run.activity).count ? "disturbed" : "delay_us";
    const char *const times[] = {"name",    "calls",        "total_s", "mean_us",
                                 last_time, "library_call", NULL};
    static const char *const shapes[] = {"name",         "grid",        "block", "registers",
                                         "shared_bytes", "shapes_vary", NULL};
    struct hp_table kernels;
    hp_table_init(&kernels, "", kernel_columns);
    fill_kernels(context, &kernels);
    hp_table_cut(&kernels, hp_view_row_limit(context, KERNELS_LISTED));
    if (kernels.row_count) {
        hp_document_table_from(document, &kernels, times);
        hp_document_blank_line(document);
        hp_document_line(document, "The shape of each kernel's longest launch:");
    }
    hp_table_copy_notes(hp_document_table_from(document, &kernels, shapes), &kernels);
    hp_table_deinit(&kernels);
}

const struct hp_view hp_gpu_kernels_view = {
    .name = "gpu-kernels",
    .summary = "GPU time, launch shape and launch-to-start delay by kernel",
    .columns = kernel_columns,
    .fill = fill_kernels,
    .compose = compose_kernels,
};

/* ---- gpu-copies ----------------------------------------------------------------------------- */

static const struct hp_column copy_columns[] = {
    HP_DURATION_COLUMNS,
    {.name = "memory", .type = HP_TEXT},
    {.name = "bytes", .type = HP_BYTES},
    {.name = "bandwidth", .type = HP_BYTE_RATE},
    {.name = "kind", .type = HP_TEXT, .data_only = true},
    {.name = "faults", .type = HP_INTEGER, .data_only = true},
    {.name = "library_call", .type = HP_TEXT, .data_only = true},
    {.name = "untimed", .type = HP_INTEGER, .data_only = true},
    {0},
};

static const char *const kinds[HP_GPU_KINDS] = {[HP_GPU_COPY] = "copy",
                                                [HP_GPU_MEMSET] = "memset",
                                                [HP_GPU_MIGRATION] = "migration",
                                                [HP_GPU_FAULT] = "fault"};

static void add_copy_row(const struct hp_view_context *context, const struct hp_work_row *sum,
                         struct hp_table *table)
{
    const char *name = context->tree->functions[hp_node_function(context->query, sum->node)].name;
    bool fault = sum->kind == HP_GPU_FAULT, unified = fault || sum->kind == HP_GPU_MIGRATION;
    double seconds = (double)sum->time.whole_ns / 1e9;
    HP_TABLE_ADD(table, HP_DURATION_CELLS(name, &sum->time),
                 {.text = hp_gpu_memory_name(unified ? HP_GPU_MANAGED : sum->flags)},
                 {.integer = hp_known_if(!fault, sum->bytes)},
                 {.real = !fault && seconds > 0 ? (double)sum->timed_bytes / seconds : NAN},
                 {.text = kinds[sum->kind]}, {.integer = hp_known_if(fault, sum->bytes)},
                 {.text = hp_call_tree_name(context->tree, sum->library)},
                 {.integer = sum->time.count - sum->time.timed});
}

static void fill_copies(const struct hp_view_context *context, struct hp_table *table)
{
    unsigned chosen = 0;
    for (unsigned kind = 0; kind < HP_GPU_KINDS; kind++)
        chosen |= kinds[kind] ? 1u << kind : 0;
    struct hp_work_sums sums;
    hp_work_sums_init(&sums, context->query, chosen);
    uint64_t faults = 0;
    for (size_t i = 0; i < sums.by_time.count; i++) {
        const struct hp_work_row *sum = &sums.all.items[sums.by_time.items[i].index];
        add_copy_row(context, sum, table);
        faults += sum->kind == HP_GPU_FAULT ? sum->bytes : 0;
    }
    if (faults)
        hp_table_note(table, "Unified memory had %s, which CUDA reports in groups.",
                      hp_format_count(faults, "page fault").text);
    hp_gpu_note(context, "GPU copies", table);
    hp_work_sums_deinit(&sums);
}

const struct hp_view hp_gpu_copies_view = {
    .name = "gpu-copies",
    .summary = "Copies, memsets and unified-memory traffic, with bandwidth",
    .columns = copy_columns,
    .fill = fill_copies,
};
