#include "analysis/gpu/kernel_views.h"

static const struct hp_column columns[] = {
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

static void add_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    const struct hp_occupancy_row *row = kernel->occupancy;
    if (!row)
        return;
    struct hp_phrase limiter = hp_occupancy_limiter(row);
    HP_TABLE_ADD(table, {.text = kernel->name}, {.integer = hp_tally_total(&kernel->time)},
                 {.integer = (int64_t)kernel->grid_blocks}, {.integer = row->block_threads},
                 {.real = hp_occupancy_percent(row)},
                 {.real = hp_kernel_value(kernel, HP_METRIC_OCCUPANCY)}, {.text = limiter.text},
                 {.real = hp_kernel_waves(kernel)}, {.integer = hp_kernel_has_small_grid(kernel)},
                 {.integer = row->registers}, {.integer = row->shared_bytes},
                 {.integer = row->blocks}, {.integer = row->multiprocessors},
                 {.text = hp_bound_name(hp_kernel_load_of(kernel).bound)});
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    hp_kernels_tabulate(study, add_rows, NULL, table);
    if (table->row_count)
        hp_table_note(table, "Each row is the kernel's longest launch. Occupancy is the percentage "
                             "of a multiprocessor's warps that it can fill.");
    else if (!table->notes.count)
        hp_table_note(table, "The run has no occupancy: it was recorded by an older hprof, or on a "
                             "GPU newer than the CUDA headers that hprof was built with.");
}

const struct hp_view hp_gpu_occupancy_view = {
    .name = "gpu-occupancy",
    .summary = "Theoretical occupancy, its limiter and the waves of each kernel",
    .columns = columns,
    .fill = fill,
};
