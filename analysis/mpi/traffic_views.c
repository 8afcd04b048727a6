/* What ranks sent each other. */
#include "analysis/profile/view.h"

#include <stdlib.h>

/* ---- messages ------------------------------------------------------------------------------- */

static const struct hp_column message_columns[] = {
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

static void fill_messages(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_pair *pairs = context->query->run.pairs.items;
    struct hp_order order = {0};
    for (size_t i = 0; i < context->query->run.pairs.count; i++)
        hp_order_add(&order, i, (int64_t)pairs[i].bytes, (int64_t)pairs[i].messages);
    hp_order_sort(&order);
    size_t count = HP_MIN(order.count, hp_view_row_limit(context, HP_ALL_ROWS));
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
    .columns = message_columns,
    .fill = fill_messages,
};

/* ---- message-sizes -------------------------------------------------------------------------- */

enum {
    BIN_COUNT = 64 /* no transfer reaches 2^63 bytes */
};

static const struct hp_column size_columns[] = {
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
    HP_FOR_EACH_RANK (rank, query) {
        for (size_t i = 0; i < rank->sizes.count; i++) {
            const struct hp_size_bin *size = &hp_sizes_of(query, rank)[i];
            struct histogram *histogram = &histograms[size->function];
            if (!histogram->bins)
                histogram->bins = hp_alloc(BIN_COUNT, sizeof *histogram->bins);
            histogram->bins[HP_MIN(size->bin, BIN_COUNT - 1)] += size->count;
            histogram->count += size->count;
        }
    }
    return histograms;
}

static void fill_sizes(const struct hp_view_context *context, struct hp_table *table)
{
    struct histogram *histograms = sum_ranks(context->query);
    struct hp_order order = {0};
    for (size_t f = 0; f < context->query->run.functions.count; f++)
        if (histograms[f].bins)
            hp_order_add(&order, f, (int64_t)histograms[f].count, 0);
    hp_order_sort(&order);
    for (size_t i = 0; i < order.count; i++) {
        const struct histogram *histogram = &histograms[order.items[i].index];
        for (unsigned bin = 0; histogram->bins && bin < BIN_COUNT; bin++) {
            uint64_t count = histogram->bins[bin], limit = UINT64_C(1) << bin;
            if (count)
                HP_TABLE_ADD(table, {.text = context->tree->functions[order.items[i].index].name},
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
    .columns = size_columns,
    .fill = fill_sizes,
};

/* ---- one-sided ------------------------------------------------------------------------------ */

static const struct hp_column one_sided_columns[] = {
    {.name = "origin", .type = HP_INTEGER},       {.name = "target", .type = HP_INTEGER},
    {.name = "calls", .type = HP_INTEGER},        {.name = "bytes_sent", .type = HP_BYTES},
    {.name = "bytes_received", .type = HP_BYTES}, {0},
};

static void fill_one_sided(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_access *accesses = context->query->run.accesses.items;
    struct hp_order order = {0};
    for (size_t i = 0; i < context->query->run.accesses.count; i++)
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
    .columns = one_sided_columns,
    .fill = fill_one_sided,
};
