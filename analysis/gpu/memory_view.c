#include "analysis/gpu/work.h"

#include <stdlib.h>
#include <string.h>

static const struct hp_column columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "file", .type = HP_PATH},
    {.name = "line", .type = HP_INTEGER},
    {.name = "memory", .type = HP_TEXT},
    {.name = "allocations", .type = HP_INTEGER},
    {.name = "peak_bytes", .type = HP_BYTES},
    {.name = "leaks", .type = HP_INTEGER},
    {.name = "leaked_bytes", .type = HP_BYTES},
    {.name = "bytes", .type = HP_BYTES, .data_only = true},
    {.name = "frees", .type = HP_INTEGER, .data_only = true},
    {.name = "peak_rank", .type = HP_INTEGER, .data_only = true},
    {.name = "fragmentation", .type = HP_REAL, .data_only = true},
    {0},
};

struct pool {
    struct hp_memory_row sum; /* its rank, GPU and pages are those of the highest peak */
    struct hp_site site;
};

struct pools {
    HP_ARRAY(struct pool) all;
    struct hp_map index;
};

static void add(struct pools *pools, const struct hp_query *query, const struct hp_memory_row *row)
{
    struct hp_site site = HP_NO_SITE;
    if (row->node != HP_NONE)
        site = hp_site_of_node(query, row->node);
    uint64_t key = hp_hash_mix(hp_hash_bytes(site.file, strlen(site.file)),
                               (uint64_t)site.function << 32 | site.caller);
    size_t group =
        hp_group_of(&pools->index, hp_hash_mix(key, (uint64_t)row->flags << 32 | site.line));
    if (group == pools->all.count) {
        *HP_PUSH(pools->all) = (struct pool){*row, site};
        return;
    }
    struct hp_memory_row *sum = &pools->all.items[group].sum;
    sum->allocations += row->allocations;
    sum->frees += row->frees;
    sum->bytes += row->bytes;
    sum->leaks += row->leaks;
    sum->leaked_bytes += row->leaked_bytes;
    sum->has_peak &= row->has_peak;
    sum->has_leaks &= row->has_leaks;
    if (row->peak_bytes > sum->peak_bytes) {
        sum->peak_bytes = row->peak_bytes;
        sum->peak_page_bytes = row->peak_page_bytes;
        sum->rank = row->rank;
    }
}

static void add_row(const struct hp_view_context *context, const struct pool *pool,
                    struct hp_table *table)
{
    const struct hp_memory_row *sum = &pool->sum;
    bool whole = sum->node == HP_NONE;
    const char *name = whole ? "<all>" : hp_call_tree_name(context->tree, pool->site.caller);
    double unused = NAN;
    if (whole && sum->has_peak && !sum->flags && sum->peak_bytes &&
        sum->peak_page_bytes >= sum->peak_bytes)
        unused = 1 - (double)sum->peak_bytes / (double)sum->peak_page_bytes;
    HP_TABLE_ADD(
        table, {.text = name}, {.text = pool->site.file}, {.integer = hp_site_line(&pool->site)},
        {.text = hp_gpu_memory_name(sum->flags)}, {.integer = sum->allocations},
        {.integer = hp_known_if(sum->has_peak, sum->peak_bytes)},
        {.integer = hp_known_if(sum->has_leaks, sum->leaks)},
        {.integer = hp_known_if(sum->has_leaks, sum->leaked_bytes)}, {.integer = sum->bytes},
        {.integer = hp_known_if(whole || !(sum->flags & HP_WORK_SUMMED), sum->frees)},
        {.integer = hp_known_if(sum->has_peak, sum->rank)}, {.real = unused});
    if (!isnan(unused))
        hp_table_note(table,
                      "Device memory peaks on rank %d. Its fragmentation then is %.1f%%: that much "
                      "of the 2 MiB pages in use holds no allocation.",
                      sum->rank, 100 * unused);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_activity *activity = &context->query->run.activity;
    struct pools pools = {0};
    for (size_t i = 0; i < activity->gpu_memory.count; i++)
        add(&pools, context->query, &activity->gpu_memory.items[i]);
    struct hp_order order = {0};
    bool certain = true;
    for (size_t i = 0; i < pools.all.count; i++) {
        const struct hp_memory_row *sum = &pools.all.items[i].sum;
        int64_t leaked = sum->has_leaks ? (int64_t)(sum->leaked_bytes / 2) : 0;
        hp_order_add(&order, i, sum->node == HP_NONE ? INT64_MAX : leaked, (int64_t)sum->bytes);
        certain &= sum->has_leaks != 0;
    }
    hp_order_sort(&order);
    for (size_t i = 0; i < pools.all.count; i++)
        add_row(context, &pools.all.items[order.items[i].index], table);
    if (!certain)
        hp_table_note(table, "Peaks are unknown where events were lost or kept as totals, and "
                             "leaks also where a rank did not exit.");
    if (!order.count)
        hp_table_note(table, "No GPU allocations were recorded for these ranks in this span; "
                             "hprof-run records them with --cuda-memory-usage.");
    free(order.items);
    free(pools.all.items);
    hp_map_deinit(&pools.index);
}

const struct hp_view hp_gpu_memory_view = {
    .name = "gpu-memory",
    .summary = "GPU allocations, peak use and leaks by call site",
    .columns = columns,
    .fill = fill,
};
