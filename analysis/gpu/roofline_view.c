#include "analysis/gpu/kernel_views.h"

static const struct hp_column columns[] = {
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

static void add_rows(const struct hp_kernel *kernel, struct hp_table *table)
{
    for (enum hp_precision precision = 0; precision < HP_PRECISIONS; precision++) {
        struct hp_roofline point;
        if (hp_kernel_roofline(kernel, precision, &point))
            HP_TABLE_ADD(table, {.text = kernel->name}, {.text = point.precision},
                         {.real = point.flop_per_byte}, {.real = point.flop_rate / 1e9},
                         {.real = point.peak_flop_rate / 1e9}, {.real = point.percent_of_roof},
                         {.text = point.memory_is_roof ? "memory" : "compute"},
                         {.real = point.peak_byte_rate}, {.real = point.flops},
                         {.real = point.bytes}, {.integer = hp_tally_total(&kernel->time)});
    }
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    hp_kernels_tabulate(study, add_rows, "--gpu-metrics full", table);
    if (table->row_count)
        hp_table_note(table, "Bytes are those of DRAM, and tensor cores are not counted. 'bound' "
                             "names the roof above the kernel, which may be far away.");
}

const struct hp_view hp_gpu_roofline_view = {
    .name = "gpu-roofline",
    .summary = "Each kernel's arithmetic intensity and rate, against the device's peaks",
    .columns = columns,
    .fill = fill,
};
