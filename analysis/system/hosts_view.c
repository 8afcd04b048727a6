#include "analysis/profile/view.h"
#include "analysis/system/host_diagnosis.h"

#include <math.h>
#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "host", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS},
    {.name = "cores", .type = HP_INTEGER},
    {.name = "cpu_s", .type = HP_SECONDS},
    {.name = "off_cpu_s", .type = HP_SECONDS},
    {.name = "cost_s", .type = HP_SECONDS},
    {.name = "cpu_ratio", .type = HP_REAL},
    {.name = "least_ratio", .type = HP_REAL, .data_only = true},
    {.name = "most_ratio", .type = HP_REAL, .data_only = true},
    {.name = "diagnosis", .type = HP_TEXT},
    {0},
};

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    if (!hp_note_wait_coverage(query, table))
        return;
    struct hp_host_diagnosis *hosts = hp_host_diagnoses_create(query);
    struct hp_order order = {0};
    for (size_t h = 0; h < query->run.hosts.count; h++)
        if (hosts[h].ranks.count)
            hp_order_add(&order, h, hosts[h].cost_ns, 0);
    hp_order_sort(&order);
    bool any_slow = false;
    for (size_t i = 0; i < order.count; i++) {
        const struct hp_host_diagnosis *host = &hosts[order.items[i].index];
        int64_t count = (int64_t)hp_rank_set_size(&host->ranks);
        char *ranks = hp_rank_set_format(&host->ranks, 0);
        HP_TABLE_ADD(table, {.text = hp_hostname(query, order.items[i].index)}, {.text = ranks},
                     {.integer = host->cores ? (int64_t)host->cores : HP_UNKNOWN},
                     {.integer = host->cpu_ns / count}, {.integer = host->off_cpu_ns / count},
                     {.integer = host->cost_ns}, {.real = host->ratio}, {.real = host->min_ratio},
                     {.real = host->max_ratio}, {.text = hp_host_condition_name(host->condition)});
        any_slow |= host->condition == HP_HOST_SLOW || host->condition == HP_HOST_SLOW_OR_BUSY;
        free(ranks);
    }
    hp_table_note(table, "cpu_s and off_cpu_s are per rank, and outside MPI.");
    if (any_slow)
        hp_table_note(table, "More data on every rank of a host looks just like a slow host. To "
                             "be sure, run again with the ranks placed differently.");
    hp_host_diagnoses_destroy(hosts, query);
    free(order.items);
}

const struct hp_view hp_hosts_view = {
    .name = "hosts",
    .summary = "Whether a host is slow, oversubscribed or just has more work",
    .columns = columns,
    .fill = fill,
    .reads_waits = true,
};
