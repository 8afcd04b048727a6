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
    const struct hp_profile *profile = study->profile;
    struct hp_tally *sums = hp_alloc(profile->function_count, sizeof *sums);
    for (size_t i = 0; i < profile->activity.timings.count; i++) {
        const struct hp_timing_row *row = &profile->activity.timings.items[i];
        hp_tally_add(&sums[profile->nodes[row->node].function], &row->time);
    }
    struct hp_order order = {0};
    for (size_t f = 0; f < profile->function_count; f++)
        if (profile->functions[f].kind == HP_FRAME_CUDA && (sums[f].count || sums[f].ns))
            hp_order_add(&order, f, sums[f].ns, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_tally *time = &sums[order.items[i].index];
        HP_TABLE_ADD(table, HP_TALLY_CELLS(profile->functions[order.items[i].index].name, time),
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
