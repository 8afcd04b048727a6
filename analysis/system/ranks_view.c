#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"

#include <stdlib.h>

enum {
    RANKS_LISTED = 16, /* more are grouped in the text form */
    GROUPS_LISTED = 24,
    GROUP_STEPS = 10 /* a group spans at most this part of the largest compute time */
};

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "host", .type = HP_TEXT},
    {.name = "wall_s", .type = HP_SECONDS},
    {.name = "compute_s", .type = HP_SECONDS},
    {.name = "mpi_s", .type = HP_SECONDS},
    {.name = "off_cpu_s", .type = HP_SECONDS},
    {.name = "ended", .type = HP_TEXT},
    {.name = "last_call", .type = HP_TEXT},
    {.name = "last_caller", .type = HP_TEXT},
    {.name = "complete", .type = HP_BOOLEAN, .data_only = true},
    {.name = "threads", .type = HP_INTEGER, .data_only = true},
    {.name = "cpus", .type = HP_TEXT, .data_only = true},
    {.name = "begin_s", .type = HP_SECONDS, .data_only = true},
    {.name = "end_s", .type = HP_SECONDS, .data_only = true},
    {.name = "events_lost", .type = HP_INTEGER, .data_only = true},
    {.name = "openmp_wait_s", .type = HP_SECONDS, .data_only = true},
    {0},
};

static const struct hp_column group_columns[] = {
    {.name = "ranks", .type = HP_RANKS},       {.name = "count", .type = HP_INTEGER},
    {.name = "host", .type = HP_TEXT},         {.name = "wall_s", .type = HP_SECONDS},
    {.name = "compute_s", .type = HP_SECONDS}, {.name = "mpi_s", .type = HP_SECONDS},
    {.name = "off_cpu_s", .type = HP_SECONDS}, {.name = "ended", .type = HP_TEXT},
    {.name = "last_call", .type = HP_TEXT},    {0},
};

static uint32_t last_call(const struct hp_query *query, const struct hp_rank_row *rank)
{
    return rank->last_node == HP_NONE ? HP_NONE : hp_node_function(query, rank->last_node);
}

static uint32_t last_caller(const struct hp_query *query, const struct hp_rank_row *rank)
{
    uint32_t parent =
        rank->last_node == HP_NONE ? HP_NONE : hp_node_site_caller(query, rank->last_node);
    return parent == HP_NONE ? HP_NONE : hp_node_function(query, parent);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    HP_FOR_EACH_RANK (rank, query) {
        HP_TABLE_ADD(table, {.integer = rank->rank}, {.text = hp_hostname(query, rank->host)},
                     {.integer = rank->wall_ns}, {.integer = rank->compute_ns},
                     {.integer = rank->mpi_ns}, {.integer = rank->off_cpu_ns},
                     {.text = hp_ending_text(rank).text},
                     {.text = hp_call_tree_name(context->tree, last_call(query, rank))},
                     {.text = hp_call_tree_name(context->tree, last_caller(query, rank))},
                     {.integer = rank->complete}, {.integer = rank->thread_count},
                     {.text = hp_query_text(query, rank->cpus)}, {.integer = rank->begin_ns},
                     {.integer = rank->end_ns}, {.integer = rank->events_lost},
                     {.integer = hp_rank_openmp_wait_ns(query, rank)});
    }
}

/* Counts distinct hosts. `last_group` has, by host, the last group that counted it. */
static size_t count_hosts(const struct hp_query *query, const struct hp_order *members,
                          size_t *last_group, size_t group)
{
    size_t hosts = 0;
    for (size_t i = 0; i < members->count; i++) {
        uint32_t host = query->run.ranks.items[members->items[i].index].host;
        hosts += last_group[host] != group;
        last_group[host] = group;
    }
    return hosts;
}

static void add_group(const struct hp_view_context *context, struct hp_order *members,
                      size_t *last_group, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    hp_order_sort(members);
    const struct hp_rank_row *first = &query->run.ranks.items[members->items[0].index];
    const char *call = hp_call_tree_name(context->tree, last_call(query, first));
    struct hp_rank_row sum = {0};
    struct hp_rank_set ranks = {0};
    for (size_t i = 0; i < members->count; i++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[members->items[i].index];
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
        sum.wall_ns += rank->wall_ns;
        sum.compute_ns += rank->compute_ns;
        sum.mpi_ns += rank->mpi_ns;
        sum.off_cpu_ns += rank->off_cpu_ns;
        if (last_call(query, rank) != last_call(query, first))
            call = "(several)";
    }
    int64_t count = (int64_t)HP_MAX(members->count, 1);
    size_t hosts = count_hosts(query, members, last_group, table->row_count + 1);
    struct hp_short_text several = hp_format_count(hosts, "host");
    char *list = hp_rank_set_format(&ranks, 0);
    HP_TABLE_ADD(table, {.text = list}, {.integer = count},
                 {.text = hosts == 1 ? hp_hostname(query, first->host) : several.text},
                 {.integer = sum.wall_ns / count}, {.integer = sum.compute_ns / count},
                 {.integer = sum.mpi_ns / count}, {.integer = sum.off_cpu_ns / count},
                 {.text = hp_ending_text(first).text}, {.text = call});
    free(list);
    hp_rank_set_deinit(&ranks);
}

static void fill_groups(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_order order = {0}, members = {0};
    int64_t most = 0;
    for (size_t r = 0; r < query->run.ranks.count; r++) {
        hp_order_add(&order, r, hp_ending_key(&query->run.ranks.items[r]),
                     query->run.ranks.items[r].compute_ns);
        most = HP_MAX(most, query->run.ranks.items[r].compute_ns);
    }
    hp_order_sort(&order);
    size_t *last_group = hp_alloc(query->run.hosts.count, sizeof *last_group);
    for (size_t at = 0; at < order.count; members.count = 0) {
        struct hp_order_entry first = order.items[at];
        do
            hp_order_add(&members, order.items[at++].index, 0, 0);
        while (at < order.count && order.items[at].weight == first.weight &&
               first.tie - order.items[at].tie <= most / GROUP_STEPS);
        add_group(context, &members, last_group, table);
    }
    hp_table_note(table, "Ranks that ended alike and computed about as long are grouped, with "
                         "their mean times; --top all lists each rank.");
    hp_table_cut(table, GROUPS_LISTED);
    free(last_group);
    free(members.items);
    free(order.items);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{

    if (context->top || context->query->run.ranks.count <= RANKS_LISTED) {
        struct hp_table *table = hp_document_table(document, columns);
        fill(context, table);
        hp_table_cut(table, hp_view_row_limit(context, HP_ALL_ROWS));
    } else {
        fill_groups(context, hp_document_table(document, group_columns));
    }
}

const struct hp_view hp_ranks_view = {
    .name = "ranks",
    .summary = "Each rank's time, and how it ended",
    .columns = columns,
    .fill = fill,
    .compose = compose,
};
