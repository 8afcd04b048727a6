#include "analysis/profile/view.h"

#include <stdlib.h>

enum {
    BIN_COUNT = 64 /* no transfer reaches 2^63 bytes */
};

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},         {.name = "min_bytes", .type = HP_INTEGER},
    {.name = "max_bytes", .type = HP_INTEGER}, {.name = "count", .type = HP_INTEGER},
    {.name = "percent", .type = HP_REAL},      {0},
};

struct histogram {
    uint64_t *bins; /* NULL until the function has a transfer */
    uint64_t count;
};

static struct histogram *sum_ranks(const struct hp_query *query)
{
    struct histogram *histograms = hp_alloc(query->run.functions.count, sizeof *histograms);
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        for (size_t i = 0; i < query->run.ranks.items[r].sizes.count; i++) {
            const struct hp_size_bin *size = &hp_sizes_of(query, &query->run.ranks.items[r])[i];
            struct histogram *histogram = &histograms[size->function];
            if (!histogram->bins)
                histogram->bins = hp_alloc(BIN_COUNT, sizeof *histogram->bins);
            histogram->bins[HP_MIN(size->bin, BIN_COUNT - 1)] += size->count;
            histogram->count += size->count;
        }
    }
    return histograms;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    struct histogram *histograms = sum_ranks(study->query);
    struct hp_order order = {0};
    for (size_t f = 0; f < study->query->run.functions.count; f++)
        if (histograms[f].bins)
            hp_order_add(&order, f, (int64_t)histograms[f].count, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct histogram *histogram = &histograms[order.items[i].index];
        for (unsigned bin = 0; histogram->bins && bin < BIN_COUNT; bin++) {
            uint64_t count = histogram->bins[bin], limit = UINT64_C(1) << bin;
            if (count)
                HP_TABLE_ADD(table, {.text = study->tree->functions[order.items[i].index].name},
                             {.integer = limit / 2}, {.integer = limit - 1}, {.integer = count},
                             {.real = 100.0 * (double)count / (double)histogram->count});
        }
        free(histogram->bins);
    }
    if (!table->row_count)
        hp_table_note(table, "No MPI transfer was traced for these ranks in this span; sizes are "
                             "not kept in profile mode.");
    free(order.items);
    free(histograms);
}

const struct hp_view hp_message_sizes_view = {
    .name = "message-sizes",
    .summary = "Each MPI function's transfers by size",
    .columns = columns,
    .fill = fill,
};
