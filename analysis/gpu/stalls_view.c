#include "analysis/gpu/kernel_views.h"

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "reason", .type = HP_TEXT},
    {.name = "percent", .type = HP_REAL},
    {.name = "cycles", .type = HP_REAL, .data_only = true},
    {.name = "samples", .type = HP_INTEGER, .data_only = true},
    {.name = "meaning", .type = HP_TEXT},
    {0},
};

static void add_rows(const struct hp_kernel *kernel, struct hp_table *table)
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

static void fill(const struct hp_study *study, struct hp_table *table)
{
    hp_kernels_tabulate(study, add_rows, "--gpu-metrics full", table);
}

const struct hp_view hp_gpu_stalls_view = {
    .name = "gpu-stalls",
    .summary = "Why the warps of each kernel wait",
    .columns = columns,
    .fill = fill,
};
