#include "analysis/system/overhead_view.h"

#include "analysis/profile/view.h"
#include "analysis/text/layout.h"
#include "analysis/text/strbuf.h"

#include <math.h>
#include <stdlib.h>

enum {
    NOTABLE_PERCENT = 10
};

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},         {.name = "percent", .type = HP_REAL},
    {.name = "calls_s", .type = HP_SECONDS},      {.name = "samples_s", .type = HP_SECONDS},
    {.name = "clock_sync_s", .type = HP_SECONDS}, {.name = "recorder_s", .type = HP_SECONDS},
    {.name = "wall_s", .type = HP_SECONDS},       {0},
};

struct sums {
    double wall_ns, calls_ns, program_ns, recorder_ns;
};

static int by_rank(const void *rank, const void *row)
{
    int32_t wanted = *(const int32_t *)rank, found = ((const struct hp_overhead_row *)row)->rank;
    return (wanted > found) - (wanted < found);
}

/* NULL if the rank's overhead is unknown. */
static const struct hp_overhead_row *find_row(const struct hp_query *query, size_t index)
{
    if (!query->run.overheads.count)
        return NULL;
    return bsearch(&query->run.ranks.items[index].rank, query->run.overheads.items,
                   query->run.overheads.count, sizeof *query->run.overheads.items, by_rank);
}

double hp_overhead_of_calls_ns(const struct hp_query *query, size_t index)
{
    const struct hp_overhead_row *row = find_row(query, index);
    return row ? (double)row->calls_ns : 0;
}

static void add(struct sums *sums, const struct hp_overhead_row *row)
{
    sums->wall_ns += (double)row->wall_ns;
    sums->calls_ns += (double)row->calls_ns;
    sums->program_ns += (double)(row->calls_ns + row->samples_ns + row->sync_ns);
    sums->recorder_ns += (double)row->recorder_ns;
}

static struct sums sum_up(const struct hp_query *query)
{
    struct sums sums = {0};
    for (size_t i = 0; i < query->run.ranks.count; i++) {
        const struct hp_overhead_row *row = find_row(query, i);
        if (row)
            add(&sums, row);
    }
    return sums;
}

static double percent_of(struct sums sums)
{
    return sums.wall_ns > 0 ? 100 * (sums.program_ns + sums.recorder_ns) / sums.wall_ns : NAN;
}

double hp_overhead_percent(const struct hp_query *query)
{
    return percent_of(sum_up(query));
}

/* An estimate does not deserve more digits. */
static struct hp_short_text format_share(double ns, double wall_ns)
{
    double percent = 100 * ns / wall_ns;
    if (percent < 0.1)
        return hp_format_short("under 0.1%%");
    return hp_format_short("%.*f%%", percent < NOTABLE_PERCENT, percent);
}

char *hp_overhead_describe(const struct hp_query *query)
{
    struct sums sums = sum_up(query);
    if (sums.wall_ns <= 0)
        return hp_strdup("");
    struct hp_strbuf buffer = {0};
    hp_strbuf_add(&buffer, "hprof took an estimated %s in the program, and %s in its recorders",
                  format_share(sums.program_ns, sums.wall_ns).text,
                  format_share(sums.recorder_ns, sums.wall_ns).text);
    if (query->run.activity.gpus.count)
        hp_strbuf_add(&buffer, ", apart from what CUPTI took");
    if (100 * sums.calls_ns > NOTABLE_PERCENT * sums.wall_ns)
        hp_strbuf_add(&buffer, "; calls come so fast that their times are too high");
    return hp_strbuf_take(&buffer);
}

struct entry {
    const struct hp_overhead_row *row;
    double percent;
};

static int most_expensive_first(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->percent != b->percent)
        return a->percent > b->percent ? -1 : 1;
    return by_rank(&a->row->rank, b->row);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    const struct hp_query *query = context->query;
    struct entry *entries = hp_alloc(query->run.ranks.count, sizeof *entries);
    size_t count = 0;
    for (size_t i = 0; i < query->run.ranks.count; i++) {
        const struct hp_overhead_row *row = find_row(query, i);
        struct sums sums = {0};
        if (!row || !row->wall_ns)
            continue;
        add(&sums, row);
        entries[count++] = (struct entry){row, percent_of(sums)};
    }
    qsort(entries, count, sizeof *entries, most_expensive_first);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        const struct hp_overhead_row *row = entry->row;
        HP_TABLE_ADD(table, {.integer = row->rank}, {.real = entry->percent},
                     {.integer = row->calls_ns}, {.integer = row->samples_ns},
                     {.integer = row->sync_ns}, {.integer = row->recorder_ns},
                     {.integer = row->wall_ns});
    }
    if (count)
        hp_table_note(table,
                      "These cover the whole run. The recorder's CPU time and the clock sync are "
                      "measured; calls and samples are estimated from their numbers. GPU tracing, "
                      "counters and call counting cost more.");
    if (count < query->run.ranks.count)
        hp_table_note(table, "The overhead of %s is unknown: the recorder did not finish.",
                      hp_format_count(query->run.ranks.count - count, "rank").text);
    free(entries);
}

const struct hp_view hp_overhead_view = {
    .name = "overhead",
    .summary = "What hprof itself cost each rank, in part estimated",
    .columns = columns,
    .fill = fill,
};
