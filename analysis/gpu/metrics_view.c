#include "analysis/gpu/kernel_views.h"

static const struct hp_column columns[] = {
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

static void add_rows(const struct hp_kernel *kernel, struct hp_table *table)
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

static void fill(const struct hp_study *study, struct hp_table *table)
{
    hp_kernels_tabulate(study, add_rows, "--gpu-metrics basic", table);
}

const struct hp_view hp_gpu_metrics_view = {
    .name = "gpu-metrics",
    .summary = "Every measured metric of each kernel, with its extremes over the ranks",
    .columns = columns,
    .fill = fill,
};
