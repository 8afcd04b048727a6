#include "analysis/gpu/work.h"
#include "analysis/profile/distribution.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    HP_DURATION_COLUMNS,
    {.name = "gpu_s", .type = HP_SECONDS},
    {.name = "gpu_calls", .type = HP_INTEGER},
    {.name = "bytes", .type = HP_BYTES},
    {.name = "marks", .type = HP_INTEGER},
    {.name = "untimed", .type = HP_INTEGER, .data_only = true},
    {.name = "rank_min_s", .type = HP_SECONDS},
    {.name = "rank_mean_s", .type = HP_SECONDS},
    {.name = "rank_max_s", .type = HP_SECONDS},
    {.name = "min_rank", .type = HP_INTEGER, .data_only = true},
    {.name = "max_rank", .type = HP_INTEGER},
    {0},
};

static bool lies_in_itself(const struct hp_query *query, uint32_t node)
{
    for (uint32_t up = hp_node_parent(query, node); up != HP_NONE; up = hp_node_parent(query, up))
        if (hp_node_function(query, up) == hp_node_function(query, node))
            return true;
    return false;
}

/* By function. A region holds the GPU work of those inside it, and recursion counts once. */
static struct hp_timing_row *sum_regions(const struct hp_query *query)
{
    struct hp_timing_row *nodes = hp_alloc(query->run.nodes.count, sizeof *nodes);
    struct hp_timing_row *sums = hp_alloc(query->run.functions.count, sizeof *sums);
    for (size_t i = 0; i < query->run.activity.timings.count; i++) {
        const struct hp_timing_row *row = &query->run.activity.timings.items[i];
        struct hp_timing_row *node = &nodes[row->node];
        hp_durations_add(&node->time, &row->time);
        node->marks += row->marks;
        node->bytes += row->bytes;
        node->gpu_count += row->gpu_count;
        hp_ns_add(&node->gpu_ns, row->gpu_ns);
    }
    for (uint32_t n = (uint32_t)query->run.nodes.count; n-- > 0;) {
        struct hp_timing_row *node = &nodes[n], *sum = &sums[hp_node_function(query, n)];
        if (hp_node_kind(query, n) != HP_FRAME_REGION)
            continue;
        if (hp_node_parent(query, n) != HP_NONE) {
            nodes[hp_node_parent(query, n)].gpu_count += node->gpu_count;
            hp_ns_add(&nodes[hp_node_parent(query, n)].gpu_ns, node->gpu_ns);
        }
        if (lies_in_itself(query, n))
            node->gpu_count = node->gpu_ns = node->time.ns = 0;
        hp_durations_add(&sum->time, &node->time);
        sum->marks += node->marks;
        sum->bytes += node->bytes;
        sum->gpu_count += node->gpu_count;
        hp_ns_add(&sum->gpu_ns, node->gpu_ns);
    }
    free(nodes);
    return sums;
}

/* By function, each rank's total time in the region, as hp_distribution_init takes them. */
static struct hp_order *sum_by_rank(const struct hp_query *query)
{
    const struct hp_timing_row *rows = query->run.activity.timings.items;
    struct hp_order by_rank = {0};
    for (size_t i = 0; i < query->run.activity.timings.count; i++)
        if (hp_node_kind(query, rows[i].node) == HP_FRAME_REGION &&
            !lies_in_itself(query, rows[i].node))
            hp_order_add(&by_rank, i, -(int64_t)rows[i].rank, 0);
    hp_order_sort(&by_rank);
    struct hp_order *times = hp_alloc(query->run.functions.count, sizeof *times);
    for (size_t i = 0; i < by_rank.count; i++) {
        const struct hp_timing_row *row = &rows[by_rank.items[i].index];
        struct hp_order *own = &times[hp_node_function(query, row->node)];
        size_t rank = hp_run_find_rank(&query->run, row->rank);
        if (!own->count || own->items[own->count - 1].index != rank)
            hp_order_add(own, rank, 0, 0);
        hp_ns_add(&own->items[own->count - 1].weight, row->time.ns);
    }
    free(by_rank.items);
    return times;
}

/* The text has no room for columns that say nothing about this run. */
static void choose_text_columns(struct hp_table *table, size_t ranks)
{
    for (size_t c = hp_table_column(table, "gpu_s"); c < table->column_count; c++) {
        bool is_used = false, is_spread = c >= hp_table_column(table, "rank_min_s");
        for (size_t row = 0; row < table->row_count; row++)
            is_used |= hp_table_row(table, row)[c].integer > 0;
        table->columns[c].data_only |= is_spread ? ranks < 2 : !is_used;
        if (is_used && !is_spread && !table->columns[c].data_only && ranks > 1)
            table->repeated_columns = 1;
    }
}

/* Totals do not say which region launched the work in them. */
static bool knows_gpu_work(const struct hp_activity *activity)
{
    for (size_t i = 0; i < activity->gpu_work.count; i++)
        if (activity->gpu_work.items[i].flags & HP_WORK_SUMMED)
            return false;
    return activity->gpu_work.count > 0;
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_timing_row *sums = sum_regions(query);
    struct hp_order order = {0};
    for (size_t f = 0; f < query->run.functions.count; f++)
        if (sums[f].time.count || sums[f].time.ns || sums[f].marks || sums[f].gpu_count ||
            sums[f].gpu_ns)
            hp_order_add(&order, f, sums[f].time.ns, sums[f].gpu_ns);
    hp_order_sort(&order);
    bool gpu = knows_gpu_work(&query->run.activity);
    struct hp_order *rank_times = sum_by_rank(query);
    uint64_t untimed = 0;
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_timing_row *sum = &sums[order.items[i].index];
        struct hp_durations time = sum->time;
        time.count += sum->marks;
        struct hp_distribution spread;
        hp_distribution_init(&spread, query, &rank_times[order.items[i].index]);
        bool timed = hp_durations_total(&time) != HP_UNKNOWN;
        HP_TABLE_ADD(
            table, HP_DURATION_CELLS(hp_function_name(query, order.items[i].index), &time),
            {.integer = hp_known_if(gpu && (sum->gpu_ns || !sum->gpu_count), sum->gpu_ns)},
            {.integer = hp_known_if(gpu, sum->gpu_count)},
            {.integer = hp_known_if(sum->bytes, sum->bytes)}, {.integer = sum->marks},
            {.integer = sum->time.count - sum->time.timed},
            {.integer = hp_known_if(timed, spread.min_ns)},
            {.integer = hp_known_if(timed, llround(spread.mean_ns))},
            {.integer = hp_known_if(timed, spread.max_ns)},
            {.integer = hp_known_if(timed, query->run.ranks.items[spread.min_index].rank)},
            {.integer = hp_known_if(timed, query->run.ranks.items[spread.max_index].rank)});
        hp_distribution_deinit(&spread);
        untimed += sum->time.count - sum->time.timed;
    }
    if (untimed)
        hp_table_note(table, "Only one end was recorded of %s, which count but add no time.",
                      hp_format_count(untimed, "range").text);
    hp_gpu_note(context, "NVTX ranges or marks", table);
    choose_text_columns(table, query->run.ranks.count);
    for (size_t f = 0; f < query->run.functions.count; f++)
        free(rank_times[f].items);
    free(rank_times);
    free(order.items);
    free(sums);
}

const struct hp_view hp_regions_view = {
    .name = "regions",
    .summary = "NVTX ranges and NCCL calls, with the GPU work that they launched",
    .columns = columns,
    .fill = fill,
};
