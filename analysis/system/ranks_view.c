#include "analysis/profile/tallies.h"
#include "analysis/profile/view.h"
#include "analysis/system/endings.h"

#include <stdlib.h>

extern const struct hp_view hp_ranks_view;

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

static uint32_t last_call(const struct hp_profile *profile, const struct hp_rank *rank)
{
    return rank->last_node == HP_NONE ? HP_NONE : profile->nodes[rank->last_node].function;
}

static uint32_t last_caller(const struct hp_profile *profile, const struct hp_rank *rank)
{
    uint32_t parent = rank->last_node == HP_NONE ? HP_NONE : profile->nodes[rank->last_node].parent;
    return parent == HP_NONE ? HP_NONE : profile->nodes[parent].function;
}

static void fill(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_profile *profile = study->profile;
    for (size_t r = 0; r < profile->rank_count; r++) {
        const struct hp_rank *rank = &profile->ranks[r];
        HP_TABLE_ADD(
            table, {.integer = rank->rank}, {.text = profile->hosts[rank->host].name},
            {.integer = rank->wall_ns}, {.integer = rank->compute_ns}, {.integer = rank->mpi_ns},
            {.integer = rank->off_cpu_ns}, {.text = hp_ending_describe(rank).text},
            {.text = hp_call_tree_name(study->tree, last_call(profile, rank))},
            {.text = hp_call_tree_name(study->tree, last_caller(profile, rank))},
            {.integer = rank->complete}, {.integer = rank->threads}, {.text = rank->cpus},
            {.integer = rank->begin_ns}, {.integer = rank->end_ns}, {.integer = rank->events_lost},
            {.integer = hp_rank_openmp_wait_ns(profile, rank)});
    }
}

/* Returns the number of distinct hosts. `stamps`, by host, must not hold `stamp` yet. */
static size_t count_hosts(const struct hp_profile *profile, const struct hp_order *members,
                          size_t *stamps, size_t stamp)
{
    size_t hosts = 0;
    for (size_t i = 0; i < members->count; i++) {
        uint32_t host = profile->ranks[members->items[i].index].host;
        hosts += stamps[host] != stamp;
        stamps[host] = stamp;
    }
    return hosts;
}

static void add_group(const struct hp_study *study, struct hp_order *members, size_t *stamps,
                      struct hp_table *table)
{
    const struct hp_profile *profile = study->profile;
    hp_order_sort(members);
    const struct hp_rank *first = &profile->ranks[members->items[0].index];
    const char *call = hp_call_tree_name(study->tree, last_call(profile, first));
    struct hp_rank sum = {0};
    struct hp_rank_set ranks = {0};
    for (size_t i = 0; i < members->count; i++) {
        const struct hp_rank *rank = &profile->ranks[members->items[i].index];
        hp_rank_set_add(&ranks, rank->rank, rank->rank);
        sum.wall_ns += rank->wall_ns;
        sum.compute_ns += rank->compute_ns;
        sum.mpi_ns += rank->mpi_ns;
        sum.off_cpu_ns += rank->off_cpu_ns;
        if (last_call(profile, rank) != last_call(profile, first))
            call = "(several)";
    }
    int64_t count = (int64_t)HP_MAX(members->count, 1);
    size_t hosts = count_hosts(profile, members, stamps, table->row_count + 1);
    struct hp_phrase several = hp_phrase_count(hosts, "host");
    char *list = hp_rank_set_format(&ranks, 0);
    HP_TABLE_ADD(table, {.text = list}, {.integer = count},
                 {.text = hosts == 1 ? profile->hosts[first->host].name : several.text},
                 {.integer = sum.wall_ns / count}, {.integer = sum.compute_ns / count},
                 {.integer = sum.mpi_ns / count}, {.integer = sum.off_cpu_ns / count},
                 {.text = hp_ending_describe(first).text}, {.text = call});
    free(list);
    hp_rank_set_deinit(&ranks);
}

static void fill_groups(const struct hp_study *study, struct hp_table *table)
{
    const struct hp_profile *profile = study->profile;
    struct hp_order order = {0}, members = {0};
    int64_t most = 0;
    for (size_t r = 0; r < profile->rank_count; r++) {
        hp_order_add(&order, r, hp_ending_key(&profile->ranks[r]), profile->ranks[r].compute_ns);
        most = HP_MAX(most, profile->ranks[r].compute_ns);
    }
    hp_order_sort(&order);
    size_t *stamps = hp_alloc(profile->host_count, sizeof *stamps);
    for (size_t at = 0; at < order.count; members.count = 0) {
        struct hp_ranked first = order.items[at];
        do
            hp_order_add(&members, order.items[at++].index, 0, 0);
        while (at < order.count && order.items[at].weight == first.weight &&
               first.tie - order.items[at].tie <= most / GROUP_STEPS);
        add_group(study, &members, stamps, table);
    }
    hp_table_note(table, "Ranks that ended alike and computed about as long are grouped, with "
                         "their mean times; --top all lists each rank.");
    hp_table_cut(table, GROUPS_LISTED);
    free(stamps);
    free(members.items);
    free(order.items);
}

static void print(const struct hp_study *study, FILE *out)
{
    struct hp_table table;
    if (study->top || study->profile->rank_count <= RANKS_LISTED) {
        hp_view_tabulate(&hp_ranks_view, study, &table);
    } else {
        hp_table_init(&table, hp_ranks_view.name, group_columns);
        fill_groups(study, &table);
    }
    hp_text_writer.write(&table, out);
    hp_table_deinit(&table);
}

const struct hp_view hp_ranks_view = {
    .name = "ranks",
    .summary = "Each rank's time, and how it ended",
    .columns = columns,
    .fill = fill,
    .print = print,
};
