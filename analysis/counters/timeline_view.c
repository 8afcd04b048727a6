/* Each rank's counters over time. */
#include "analysis/counters/counter_views.h"

#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>

enum {
    RANKS_LISTED = 16,
    CELLS = 64, /* of a line of text */
    HIGHEST_DIGIT = 9,
    LABEL_WIDTH = 13,
};

#define NOTHING_TRACED "No counts were traced for these ranks in this span."

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "counter", .type = HP_TEXT},
    {.name = "begin_s", .type = HP_SECONDS},
    {.name = "end_s", .type = HP_SECONDS},
    {.name = "count", .type = HP_INTEGER},
    {.name = "in_calls", .type = HP_INTEGER},
    {.name = "per_second", .type = HP_REAL},
    {.name = "multiplexed", .type = HP_BOOLEAN},
    {0},
};

static double per_second(const struct hp_counter_bin_row *bin)
{
    return 1e9 * (double)bin->count / (double)(bin->end_ns - bin->begin_ns);
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    for (size_t i = 0; i < context->query->run.counter_tables.counter_bins.count; i++) {
        const struct hp_counter_bin_row *bin =
            &context->query->run.counter_tables.counter_bins.items[i];
        const struct hp_counter_sum *counter = &counts.counters[bin->counter];
        if (hp_counter_is_chosen(context, bin->counter))
            HP_TABLE_ADD(
                table, {.integer = bin->rank}, {.text = counter->name}, {.integer = bin->begin_ns},
                {.integer = bin->end_ns}, {.integer = bin->count}, {.integer = bin->in_calls},
                {.real = per_second(bin)}, {.integer = hp_counter_is_multiplexed(counter)});
    }
    if (counts.measured_count && !table->row_count)
        hp_table_note(table, NOTHING_TRACED);
    hp_counter_sums_note(&counts, table);
    hp_counter_sums_deinit(&counts);
}

struct rank_row {
    int32_t rank;
    double counts[CELLS], ns[CELLS];
};

struct chart {
    int64_t begin_ns, end_ns;
    HP_ARRAY(struct rank_row) rows;
};

static void add_bin(struct chart *chart, const struct hp_counter_bin_row *bin)
{
    if (!chart->rows.count || chart->rows.items[chart->rows.count - 1].rank != bin->rank)
        *HP_PUSH(chart->rows) = (struct rank_row){.rank = bin->rank};
    struct rank_row *row = &chart->rows.items[chart->rows.count - 1];
    double cell_ns = (double)(chart->end_ns - chart->begin_ns) / CELLS;
    for (size_t i = 0; i < CELLS; i++) {
        double left = (double)chart->begin_ns + (double)i * cell_ns;
        double overlap =
            fmax(fmin((double)bin->end_ns, left + cell_ns) - fmax((double)bin->begin_ns, left), 0);
        row->ns[i] += overlap;
        row->counts[i] += overlap * per_second(bin) / 1e9;
    }
}

static void add_chart(const struct chart *chart, const char *name, size_t limit,
                      struct hp_document *document)
{
    size_t shown = HP_MIN(limit, chart->rows.count);
    double highest = 0;
    for (size_t s = 0; s < shown; s++)
        for (size_t i = 0; i < CELLS; i++)
            if (chart->rows.items[s].ns[i] > 0)
                highest =
                    fmax(highest, chart->rows.items[s].counts[i] / chart->rows.items[s].ns[i]);
    char *title = hp_text_fit(name, HP_PAGE_WIDTH / 3);
    hp_document_line(document, "%s from %.3f s to %.3f s; %d is %s a second, . is none:", title,
                     (double)chart->begin_ns / 1e9, (double)chart->end_ns / 1e9, HIGHEST_DIGIT,
                     hp_format_events(highest * 1e9).text);
    free(title);
    struct hp_table *table = hp_document_chart(document, LABEL_WIDTH);
    for (size_t s = 0; s < shown; s++) {
        const struct rank_row *row = &chart->rows.items[s];
        char picture[CELLS + 1] = "";
        for (size_t i = 0; i < CELLS; i++) {
            if (row->counts[i] > 0)
                picture[i] =
                    (char)('0' + lround(HIGHEST_DIGIT * row->counts[i] / row->ns[i] / highest));
            else
                picture[i] = row->ns[i] > 0 ? '.' : ' ';
        }
        hp_chart_add_row(table, hp_format_short("  rank %d", row->rank).text, picture, NULL);
    }
    if (shown < chart->rows.count)
        hp_document_line(document, HP_NOTE_CUT, shown, chart->rows.count);
    hp_document_blank_line(document);
}

static void compose(const struct hp_view_context *context, struct hp_document *document)
{
    const struct hp_counter_bin_row *bins = context->query->run.counter_tables.counter_bins.items;
    size_t bin_count = context->query->run.counter_tables.counter_bins.count;
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    struct chart chart = {.begin_ns = INT64_MAX};
    for (size_t i = 0; i < bin_count; i++) {
        chart.begin_ns = HP_MIN(chart.begin_ns, bins[i].begin_ns);
        chart.end_ns = HP_MAX(chart.end_ns, bins[i].end_ns);
    }
    for (size_t c = 0; c < counts.count; c++) {
        chart.rows.count = 0;
        for (size_t i = 0; i < bin_count; i++)
            if (bins[i].counter == c)
                add_bin(&chart, &bins[i]);
        if (chart.rows.count && hp_counter_is_chosen(context, c))
            add_chart(&chart, counts.counters[c].name, hp_view_row_limit(context, RANKS_LISTED),
                      document);
    }
    if (counts.measured_count && !bin_count)
        hp_document_line(document, NOTHING_TRACED);
    hp_counter_sums_note(&counts, hp_document_table(document, NULL));
    free(chart.rows.items);
    hp_counter_sums_deinit(&counts);
}

const struct hp_view hp_counter_timeline_view = {
    .name = "counter-timeline",
    .summary = "Each rank's counters over time",
    .columns = columns,
    .fill = fill,
    .compose = compose,
    .operand = "COUNTER",
    .check_operand = hp_counter_check_operand,
};
