#include "analysis/profile/view.h"

#include <math.h>
#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "calls", .type = HP_INTEGER},
    {.name = "total_s", .type = HP_SECONDS},
    {.name = "percent", .type = HP_REAL},
    {.name = "mean_us", .type = HP_REAL},
    {.name = "bytes_sent", .type = HP_BYTES},
    {.name = "bytes_received", .type = HP_BYTES},
    {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct hp_order order = hp_call_tree_by_self(study->tree);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_function_sum *sum = &study->tree->functions[order.items[i].index];
        if (hp_function_kind(study->query, order.items[i].index) != HP_FRAME_MPI)
            continue;
        HP_TABLE_ADD(table, {.text = sum->name}, {.integer = sum->calls}, {.integer = sum->self_ns},
                     {.real = hp_study_percent(study, sum->self_ns)},
                     {.real = sum->calls ? (double)sum->self_ns / 1e3 / (double)sum->calls : NAN},
                     {.integer = sum->sent}, {.integer = sum->received});
    }
    if (!table->row_count)
        hp_table_note(table, HP_NOTE_NO_MPI);
    free(order.items);
}

const struct hp_view hp_mpi_view = {
    .name = "mpi",
    .summary = "Calls, time and bytes by MPI function",
    .columns = columns,
    .fill = fill,
};
