#include "analysis/profile/view.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "origin", .type = HP_INTEGER},       {.name = "target", .type = HP_INTEGER},
    {.name = "calls", .type = HP_INTEGER},        {.name = "bytes_sent", .type = HP_BYTES},
    {.name = "bytes_received", .type = HP_BYTES}, {0},
};

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_access *accesses = study->query->run.accesses.items;
    struct hp_order order = {0};
    for (size_t i = 0; i < study->query->run.accesses.count; i++)
        hp_order_add(&order, i, (int64_t)(accesses[i].sent + accesses[i].received),
                     (int64_t)accesses[i].calls);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_access *access = &accesses[order.items[i].index];
        HP_TABLE_ADD(table, {.integer = access->origin}, {.integer = access->target},
                     {.integer = access->calls}, {.integer = access->sent},
                     {.integer = access->received});
    }
    if (!order.count)
        hp_table_note(table, "No one-sided operation was recorded for these ranks in this span.");
    free(order.items);
}

const struct hp_view hp_one_sided_view = {
    .name = "one-sided",
    .summary = "One-sided traffic by origin and target",
    .columns = columns,
    .fill = fill,
};
