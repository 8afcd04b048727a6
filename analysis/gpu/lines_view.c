#include "analysis/gpu/kernel_views.h"

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},           {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},        {.name = "samples", .type = HP_INTEGER},
    {.name = "percent", .type = HP_REAL},        {.name = "reason", .type = HP_TEXT},
    {.name = "reason_percent", .type = HP_REAL}, {0},
};

static void add_rows(const struct hp_kernel *kernel, struct hp_table *table)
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

static void fill(const struct hp_study *study, struct hp_table *table)
{
    hp_kernels_tabulate(study, add_rows, "--gpu-metrics pc", table);
}

const struct hp_view hp_gpu_lines_view = {
    .name = "gpu-lines",
    .summary = "PC samples and their main stall reason by CUDA source line",
    .columns = columns,
    .fill = fill,
};
