#include "analysis/gpu/common.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    HP_TALLY_COLUMNS,
    {.name = "max_us", .type = HP_REAL},
    {.name = "percent", .type = HP_REAL},
    {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_query *query = study->query;
    struct hp_tally *sums = hp_alloc(query->run.functions.count, sizeof *sums);
    for (size_t i = 0; i < query->run.activity.timings.count; i++) {
        const struct hp_timing_row *row = &query->run.activity.timings.items[i];
        hp_tally_add(&sums[hp_node_function(query, row->node)], &row->time);
    }
    struct hp_order order = {0};
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (hp_function_kind(query, f) == HP_FRAME_CUDA && (sums[f].count || sums[f].ns))
            hp_order_add(&order, f, sums[f].ns, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_tally *time = &sums[order.items[i].index];
        HP_TABLE_ADD(table, HP_TALLY_CELLS(hp_function_name(query, order.items[i].index), time),
                     {.real = hp_microseconds(hp_tally_max(time))},
                     {.real = hp_study_percent(study, time->ns)});
    }
    hp_gpu_note(study, "CUDA calls", table);
    free(order.items);
    free(sums);
}

const struct hp_view hp_gpu_api_view = {
    .name = "gpu-api",
    .summary = "Calls and time by CUDA runtime or driver function",
    .columns = columns,
    .fill = fill,
};
