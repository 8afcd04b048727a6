#include "analysis/profile/view.h"

#include <stdlib.h>

static const struct hp_column columns[] = {
    {.name = "host", .type = HP_TEXT},        {.name = "offset_ns", .type = HP_INTEGER},
    {.name = "drift_ppm", .type = HP_REAL},   {.name = "drift_error_ppm", .type = HP_REAL},
    {.name = "error_ns", .type = HP_INTEGER}, {.name = "method", .type = HP_TEXT},
    {.name = "ranks", .type = HP_RANKS},      {0},
};

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct hp_rank_set *ranks = hp_alloc(query->run.hosts.count, sizeof *ranks);
    HP_FOR_EACH_RANK (rank, query)
        hp_rank_set_add(&ranks[rank->host], rank->rank, rank->rank);
    size_t unbounded = 0;
    for (size_t h = 0; h < query->run.hosts.count; h++) {
        const struct hp_host_row *host = &query->run.hosts.items[h];
        if (!ranks[h].count)
            continue;
        char *list = hp_rank_set_format(&ranks[h], 0);
        HP_TABLE_ADD(table, {.text = hp_query_text(query, host->name)},
                     {.integer = host->offset_ns}, {.real = host->drift_ppm},
                     {.real = host->drift_error_ppm}, {.integer = host->error_ns},
                     {.text = hp_query_text(query, host->method)}, {.text = list});
        unbounded += host->error_ns == HP_UNKNOWN;
        free(list);
        hp_rank_set_deinit(&ranks[h]);
    }
    if (unbounded)
        hp_table_note(table,
                      "Nothing bounds the error on %s. Durations are still right, but instants "
                      "there cannot be compared with other hosts'.",
                      hp_format_count(unbounded, "host").text);
    free(ranks);
}

const struct hp_view hp_clocks_view = {
    .name = "clocks",
    .summary = "Each host's clock offset and drift, with error bounds",
    .columns = columns,
    .fill = fill,
};
