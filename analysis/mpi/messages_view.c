#include "analysis/profile/view.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "src", .type = HP_INTEGER},      {.name = "dst", .type = HP_INTEGER},
    {.name = "messages", .type = HP_INTEGER}, {.name = "bytes", .type = HP_BYTES},
    {.name = "matched", .type = HP_INTEGER},  {.name = "unmatched", .type = HP_INTEGER},
    {.name = "reversed", .type = HP_INTEGER}, {0},
};

/* A process of another job, or a sender that was never learnt, has no rank. */
static int64_t rank_or_unknown(int32_t peer)
{
    return peer < 0 ? HP_UNKNOWN : peer;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_pair *pairs = study->query->run.pairs.items;
    struct hp_order order = {0};
    for (size_t i = 0; i < study->query->run.pairs.count; i++)
        hp_order_add(&order, i, (int64_t)pairs[i].bytes, (int64_t)pairs[i].messages);
    hp_order_sort(&order);
    size_t count = HP_MIN(order.count, hp_study_limit(study, HP_ALL_ROWS));
    for (size_t i = 0; i < count; i++) {
        const struct hp_pair *pair = &pairs[order.items[i].index];
        HP_TABLE_ADD(table, {.integer = rank_or_unknown(pair->src)},
                     {.integer = rank_or_unknown(pair->dst)}, {.integer = pair->messages},
                     {.integer = pair->bytes}, {.integer = pair->matched},
                     {.integer = pair->unmatched}, {.integer = pair->reversed});
    }
    hp_table_note_cut(table, count, order.count);
    if (!order.count)
        hp_table_note(table, HP_NOTE_NO_MESSAGES);
    free(order.items);
}

const struct hp_view hp_messages_view = {
    .name = "messages",
    .summary = "Point-to-point traffic by sender and receiver",
    .columns = columns,
    .fill = fill,
};
