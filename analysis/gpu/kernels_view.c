#include "analysis/gpu/common.h"

static const struct hp_column columns[] = {
    HP_TALLY_COLUMNS,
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

static struct hp_phrase dimensions(const uint32_t sizes[3])
{
    return sizes[0] ? hp_phrase_format("%ux%ux%u", sizes[0], sizes[1], sizes[2])
                    : (struct hp_phrase){""};
}

static void add_row(const struct hp_study *study, const struct hp_work_row *sum,
                    struct hp_table *table)
{
    const struct hp_launch_shape *shape = &sum->shape;
    uint32_t function = hp_node_function(study->query, sum->node);
    bool known = shape->grid[0];
    int64_t delay = sum->delayed ? (int64_t)((uint64_t)sum->delay_ns / sum->delayed) : HP_UNKNOWN;
    struct hp_phrase grid = dimensions(shape->grid), block = dimensions(shape->block);
    uint64_t shared = (uint64_t)shape->static_shared_bytes + shape->dynamic_shared_bytes;
    HP_TABLE_ADD(
        table, HP_TALLY_CELLS(study->tree->functions[function].name, &sum->time),
        {.real = hp_microseconds(delay)}, {.text = grid.text}, {.text = block.text},
        {.text = hp_call_tree_name(study->tree, sum->library)},
        {.integer = hp_known_if(known, shape->registers)}, {.integer = hp_known_if(known, shared)},
        {.integer = hp_known_if(known, shape->static_shared_bytes)},
        {.integer = hp_known_if(known, shape->dynamic_shared_bytes)},
        {.integer = hp_known_if(known, shape->local_bytes_per_thread)},
        {.integer = hp_known_if(known, (sum->flags & HP_WORK_VARIES) != 0)}, {.integer = delay},
        {.integer = hp_known_if(sum->delayed, sum->max_delay_ns)},
        {.integer = (sum->flags & HP_WORK_COMMUNICATES) != 0}, {.integer = hp_work_untimed(sum)},
        {.integer = sum->shifted}, {.text = hp_function_full_name(study->query, function)},
        {.integer = (sum->flags & HP_GPU_DISTURBED) != 0});
}

static struct hp_tally disturbed_in(const struct hp_activity *activity)
{
    struct hp_tally disturbed = {0};
    for (size_t i = 0; i < activity->gpu_work.count; i++)
        if (activity->gpu_work.items[i].flags & HP_GPU_DISTURBED)
            hp_tally_add(&disturbed, &activity->gpu_work.items[i].time);
    return disturbed;
}

static void note_disturbance(const struct hp_activity *activity, struct hp_table *table)
{
    struct hp_tally disturbed = disturbed_in(activity);
    if (disturbed.count)
        hp_table_note(table,
                      "--gpu-metrics disturbed %s launch%s, which took %s; 'hprof-report "
                      "kernel NAME' gives the mean without them.",
                      hp_phrase_number(disturbed.count).text, disturbed.count == 1 ? "" : "es",
                      hp_phrase_time((double)disturbed.ns).text);
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_work_sums sums;
    hp_work_sums_init(&sums, study->query, 1u << HP_GPU_KERNEL);
    for (size_t i = 0; i < sums.by_time.count; i++)
        add_row(study, &sums.all.items[sums.by_time.items[i].index], table);
    hp_gpu_note(study, "kernels", table);
    note_disturbance(&study->query->run.activity, table);
    hp_work_sums_deinit(&sums);
}

/* Two tables, since one line has no room for both times and shapes. */
static void compose(const struct hp_study *study, struct hp_document *document)
{

    const char *last_time =
        disturbed_in(&study->query->run.activity).count ? "disturbed" : "delay_us";
    const char *const times[] = {"name",    "calls",        "total_s", "mean_us",
                                 last_time, "library_call", NULL};
    static const char *const shapes[] = {"name",         "grid",        "block", "registers",
                                         "shared_bytes", "shapes_vary", NULL};
    struct hp_table kernels;
    hp_table_init(&kernels, "", columns);
    fill(study, &kernels);
    hp_table_cut(&kernels, hp_study_limit(study, KERNELS_LISTED));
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
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
