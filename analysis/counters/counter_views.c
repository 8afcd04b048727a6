/* Counters by function, by rank and by region, and their rates. */
#include "analysis/counters/counter_views.h"

#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Shared with the other views of counters ------------------------------------------------ */

enum {
    LEADING_COLUMNS = 2, /* the label and the time */
    NARROWEST_COLUMN = 7,
    WIDEST_HEADING = 28,
    WIDEST_LABEL = 44,
};

static const double MIN_ROUGHNESS_MARKED = 0.25;

struct hp_short_text hp_format_events(double count)
{
    static const char *const prefixes[] = {"k", "M", "G", "T", "P", "E"};
    if (isnan(count))
        return hp_format_short("-");
    if (count < 9999.5)
        return hp_format_short("%.0f", count);
    size_t prefix = 0;
    for (count /= 1000; count >= 999.5 && prefix + 1 < HP_COUNT_OF(prefixes); count /= 1000)
        prefix++;
    return hp_format_short("%.*f%s", count < 9.995 ? 2 : count < 99.95, count, prefixes[prefix]);
}

int64_t hp_count_cell(double count)
{
    return isnan(count) ? HP_UNKNOWN : llround(fmin(count, (double)HP_COUNT_LIMIT));
}

int hp_counter_check_operand(const struct hp_view_context *context, struct hp_error *err)
{
    const struct hp_query *query = context->query;
    if (hp_counter_lookup(query, context->operand) != HP_NONE)
        return 0;
    struct hp_strbuf list = {0};
    for (size_t i = 0; i < query->run.counter_tables.counters.count; i++)
        hp_strbuf_add(&list, "%s%.80s", i ? ", " : "",
                      hp_query_text(query, query->run.counter_tables.counters.items[i].name));
    char *names = hp_strbuf_take(&list);
    hp_fail(err, "'%.200s' is neither a run nor a counter of this one; %s%s", context->operand,
            *names ? "choose among " : "it was recorded without --counters", names);
    free(names);
    return -1;
}

bool hp_counter_is_chosen(const struct hp_view_context *context, size_t counter)
{
    return !context->operand || hp_counter_lookup(context->query, context->operand) == counter;
}

static bool is_rough(const struct hp_counter_sums *counts, const struct hp_counter_matrix_row *row,
                     size_t counter)
{
    return row->function != HP_NONE && counter != HP_NONE &&
           hp_function_kind(counts->times->query, row->function) != HP_FRAME_REGION &&
           hp_counter_rough_part(counts, row, counter) >= MIN_ROUGHNESS_MARKED;
}

static void add_column(struct hp_table *table, const char *name, bool is_multiplexed,
                       bool is_measured)
{
    char *fitted = hp_text_fit(name, WIDEST_HEADING);
    char *heading = hp_format("%s%s", fitted, is_multiplexed ? "*" : "");
    hp_table_add_column(table, (struct hp_column){.name = heading,
                                                  .type = HP_TEXT,
                                                  .data_only = !is_measured,
                                                  .right_aligned = true,
                                                  .uncut = true,
                                                  .min_width = NARROWEST_COLUMN});
    free(heading);
    free(fitted);
}

/* The columns are the counters, and then the rates. The caller frees the text. */
static char *format_cell(const struct hp_counter_sums *counts,
                         const struct hp_counter_matrix_row *row, size_t column)
{
    if (column < counts->count)
        return hp_format("%s%s", is_rough(counts, row, column) ? "~" : "",
                         hp_format_events(row->own[column]).text);
    const struct hp_rate *rate = &counts->rates.items[column - counts->count];
    double value = hp_rate_of(counts, rate, row->own, row->ns, row->rank >= 0);
    if (isnan(value))
        return hp_strdup("-");
    bool rough = is_rough(counts, row, rate->numerator) || is_rough(counts, row, rate->denominator);
    return hp_format("%s%.2f", rough ? "~" : "", value);
}

/* The caller frees it. */
static char *label_of(const struct hp_counter_sums *counts, const struct hp_counter_matrix_row *row)
{
    if (row->function == HP_NONE)
        return row->rank < 0 ? hp_strdup("all") : hp_format("%d", row->rank);
    char *label = hp_call_tree_label(counts->times, row->function);
    char *fitted = hp_text_fit(label, WIDEST_LABEL);
    free(label);
    return fitted;
}

/* Returns whether it marked a count as rough. */
static bool add_row(const struct hp_counter_sums *counts, const struct hp_counter_matrix_row *row,
                    struct hp_table *table)
{
    bool has_marks = false;
    union hp_cell *cells = hp_alloc(table->column_count, sizeof *cells);
    cells[0].text = label_of(counts, row);
    cells[1].integer = row->ns > 0 ? hp_count_cell(row->ns) : HP_UNKNOWN;
    for (size_t i = LEADING_COLUMNS; i < table->column_count; i++) {
        cells[i].text = format_cell(counts, row, i - LEADING_COLUMNS);
        has_marks |= *cells[i].text == '~';
    }
    hp_table_append(table, cells, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        if (hp_type_is_text(table->columns[i].type))
            free((char *)cells[i].text);
    free(cells);
    return has_marks;
}

/* Adds the first `limit` rows, with own counts and rates. `what` heads the first column. */
static void compose_matrix_rows(const struct hp_counter_sums *counts,
                                const struct hp_counter_matrix *matrix, const char *what,
                                size_t limit, struct hp_document *document)
{
    const struct hp_column leading[LEADING_COLUMNS + 1] = {
        {.name = what, .type = HP_TEXT, .uncut = true},
        {.name = "time_s", .type = HP_SECONDS, .decimals = 3, .min_width = NARROWEST_COLUMN},
    };
    struct hp_table *table = hp_document_table(document, leading);
    table->repeated_columns = LEADING_COLUMNS;
    for (size_t c = 0; c < counts->count; c++) {
        const struct hp_counter_sum *counter = &counts->counters[c];
        add_column(table, counter->name, hp_counter_is_multiplexed(counter),
                   hp_counter_is_measured(counter));
    }
    for (size_t r = 0; r < counts->rates.count; r++) {
        const struct hp_rate *rate = &counts->rates.items[r];
        add_column(table, rate->name, hp_rate_is_multiplexed(counts, rate), true);
    }
    bool has_marks = false;
    for (size_t i = 0; i < HP_MIN(limit, matrix->rows.count); i++)
        has_marks |= add_row(counts, &matrix->rows.items[i], table);
    if (has_marks)
        hp_table_note(table, "~ A quarter or more was counted while the function changed between "
                             "two samples, and may be another's. A higher --sample-rate or an NVTX "
                             "range around it tells them apart.");
    hp_table_note_cut(table, table->row_count, matrix->rows.count);
    if (table->row_count && !table->notes.count)
        hp_document_blank_line(document);
}

enum {
    ROWS_LISTED = 25
};

static const double MIN_WEIGHT_LISTED = 0.001;

#define NO_REGIONS "These ranks have no NVTX range with counts in this span."

static const char *status_of(const struct hp_counter_sum *counter, double count)
{
    if (isnan(count))
        return "not measured";
    return hp_counter_is_multiplexed(counter) ? "multiplexed" : "counted";
}

static double per_second(const struct hp_counter_sums *counts,
                         const struct hp_counter_matrix_row *row, size_t counter)
{
    struct hp_rate rate = {.numerator = (uint32_t)counter, .denominator = HP_NONE, .scale = 1e9};
    return hp_rate_of(counts, &rate, row->own, row->ns, row->rank >= 0);
}

/* Functions and regions with next to nothing are left out unless they are asked for. */
static size_t worth_listing(const struct hp_counter_matrix *matrix)
{
    size_t count = HP_MIN(matrix->rows.count, ROWS_LISTED);
    while (count > 1 && matrix->rows.items[count - 1].function != HP_NONE &&
           matrix->rows.items[count - 1].weight < MIN_WEIGHT_LISTED)
        count--;
    return count;
}

static void compose_matrix(const struct hp_view_context *context,
                           struct hp_counter_matrix (*make)(const struct hp_counter_sums *counts),
                           const char *title, const char *what, const char *if_empty,
                           struct hp_document *document)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    struct hp_counter_matrix matrix = make(&counts);
    if (counts.measured_count) {
        hp_document_line(document, "%s", matrix.rows.count ? title : if_empty);
        compose_matrix_rows(&counts, &matrix, what,
                            hp_view_row_limit(context, worth_listing(&matrix)), document);
    }
    hp_counter_sums_note(&counts, hp_document_table(document, NULL));
    hp_counter_matrix_deinit(&matrix);
    hp_counter_sums_deinit(&counts);
}

/* ---- By function --------------------------------------------------------------------------- */

static const struct hp_column function_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "counter", .type = HP_TEXT},
    {.name = "self", .type = HP_INTEGER},
    {.name = "total", .type = HP_INTEGER},
    {.name = "self_percent", .type = HP_REAL},
    {.name = "rough_percent", .type = HP_REAL},
    {.name = "per_second", .type = HP_REAL},
    {.name = "status", .type = HP_TEXT},
    {.name = "coverage_percent", .type = HP_REAL},
    {.name = "source", .type = HP_TEXT},
    {.name = "module", .type = HP_TEXT},
    {.name = "kind", .type = HP_TEXT},
    {0},
};

static void add_function_row(const struct hp_counter_sums *counts,
                             const struct hp_counter_matrix_row *row, size_t number,
                             struct hp_table *table)
{
    const struct hp_counter_sum *counter = &counts->counters[number];
    uint32_t function = row->function;
    double own = row->own[number], all = (double)counter->tree.total_ns;
    HP_TABLE_ADD(table, {.text = hp_call_tree_name(counts->times, row->function)},
                 {.text = counter->name}, {.integer = hp_count_cell(own)},
                 {.integer = hp_count_cell(row->total[number])},
                 {.real = all > 0 ? 100 * own / all : NAN},
                 {.real = 100 * hp_counter_rough_part(counts, row, number)},
                 {.real = per_second(counts, row, number)}, {.text = status_of(counter, own)},
                 {.real = 100 * counter->coverage}, {.text = counter->source},
                 {.text = hp_function_module(counts->times->query, function)},
                 {.text = hp_frame_kind_name(hp_function_kind(counts->times->query, function))});
}

static void fill_functions(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    struct hp_counter_matrix matrix = hp_counter_matrix_of_functions(&counts);
    for (size_t i = 0; i < matrix.rows.count; i++)
        for (size_t c = 0; c < counts.count; c++)
            if (hp_counter_is_measured(&counts.counters[c]))
                add_function_row(&counts, &matrix.rows.items[i], c, table);
    if (counts.measured_count && !matrix.rows.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_counter_sums_note(&counts, table);
    hp_counter_matrix_deinit(&matrix);
    hp_counter_sums_deinit(&counts);
}

static void compose_functions(const struct hp_view_context *context, struct hp_document *document)
{
    compose_matrix(context, hp_counter_matrix_of_functions,
                   "Counts in each function itself, summed over ranks and threads:", "function",
                   HP_NOTE_NO_TIME, document);
}

const struct hp_view hp_counters_view = {
    .name = "counters",
    .summary = "The events of --counters by function, with their rates",
    .columns = function_columns,
    .fill = fill_functions,
    .compose = compose_functions,
};

/* ---- By rank ------------------------------------------------------------------------------- */

static const struct hp_column rank_columns[] = {
    {.name = "rank", .type = HP_INTEGER},  {.name = "counter", .type = HP_TEXT},
    {.name = "total", .type = HP_INTEGER}, {.name = "outside_mpi", .type = HP_INTEGER},
    {.name = "status", .type = HP_TEXT},   {0},
};

static void fill_ranks(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    struct hp_counter_matrix matrix = hp_counter_matrix_of_ranks(&counts);
    for (size_t i = 0; i < matrix.rows.count; i++) {
        const struct hp_counter_matrix_row *row = &matrix.rows.items[i];
        for (size_t c = 0; c < counts.count; c++)
            HP_TABLE_ADD(table, {.integer = row->rank}, {.text = counts.counters[c].name},
                         {.integer = hp_count_cell(row->total[c])},
                         {.integer = hp_count_cell(row->own[c])},
                         {.text = status_of(&counts.counters[c], row->own[c])});
    }
    hp_counter_sums_note(&counts, table);
    hp_counter_matrix_deinit(&matrix);
    hp_counter_sums_deinit(&counts);
}

static void compose_ranks(const struct hp_view_context *context, struct hp_document *document)
{
    compose_matrix(context, hp_counter_matrix_of_ranks,
                   "Counts outside MPI calls, summed over each rank's threads:", "rank",
                   HP_NOTE_NO_TIME, document);
}

const struct hp_view hp_counter_ranks_view = {
    .name = "counter-ranks",
    .summary = "Counters by rank, inside and outside MPI",
    .columns = rank_columns,
    .fill = fill_ranks,
    .compose = compose_ranks,
};

/* ---- By region ----------------------------------------------------------------------------- */

static const struct hp_column region_columns[] = {
    {.name = "name", .type = HP_TEXT},
    {.name = "counter", .type = HP_TEXT},
    {.name = "total", .type = HP_INTEGER},
    {.name = "open_s", .type = HP_SECONDS},
    {.name = "per_second", .type = HP_REAL},
    {.name = "status", .type = HP_TEXT},
    {0},
};

static void fill_regions(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    struct hp_counter_matrix matrix = hp_counter_matrix_of_regions(&counts);
    for (size_t i = 0; i < matrix.rows.count; i++) {
        const struct hp_counter_matrix_row *row = &matrix.rows.items[i];
        for (size_t c = 0; c < counts.count; c++)
            HP_TABLE_ADD(table, {.text = hp_call_tree_name(context->tree, row->function)},
                         {.text = counts.counters[c].name},
                         {.integer = hp_count_cell(row->total[c])},
                         {.integer = hp_count_cell(row->ns)}, {.real = per_second(&counts, row, c)},
                         {.text = status_of(&counts.counters[c], row->total[c])});
    }
    if (counts.measured_count && !matrix.rows.count)
        hp_table_note(table, NO_REGIONS);
    hp_counter_sums_note(&counts, table);
    hp_counter_matrix_deinit(&matrix);
    hp_counter_sums_deinit(&counts);
}

static void compose_regions(const struct hp_view_context *context, struct hp_document *document)
{
    compose_matrix(context, hp_counter_matrix_of_regions,
                   "Counts while each region was open, summed over ranks and threads:", "region",
                   NO_REGIONS, document);
}

const struct hp_view hp_counter_regions_view = {
    .name = "counter-regions",
    .summary = "Counters by NVTX range",
    .columns = region_columns,
    .fill = fill_regions,
    .compose = compose_regions,
};

/* ---- Rates --------------------------------------------------------------------------------- */

static const struct hp_column rate_columns[] = {
    {.name = "of", .type = HP_TEXT},
    {.name = "name", .type = HP_TEXT},
    {.name = "rank", .type = HP_INTEGER},
    {.name = "rate", .type = HP_TEXT},
    {.name = "self", .type = HP_REAL},
    {.name = "total", .type = HP_REAL},
    {.name = "multiplexed", .type = HP_BOOLEAN},
    {0},
};

static void add_rate_rows(const struct hp_counter_sums *counts, const char *of,
                          struct hp_counter_matrix matrix, struct hp_table *table)
{
    for (size_t i = 0; i < matrix.rows.count; i++) {
        const struct hp_counter_matrix_row *row = &matrix.rows.items[i];
        bool of_rank = row->rank >= 0;
        for (size_t r = 0; r < counts->rates.count; r++) {
            const struct hp_rate *rate = &counts->rates.items[r];
            HP_TABLE_ADD(table, {.text = of},
                         {.text = hp_call_tree_name(counts->times, row->function)},
                         {.integer = of_rank ? row->rank : HP_UNKNOWN}, {.text = rate->name},
                         {.real = hp_rate_of(counts, rate, row->own, row->ns, of_rank)},
                         {.real = hp_rate_of(counts, rate, row->total, row->total_ns, of_rank)},
                         {.integer = hp_rate_is_multiplexed(counts, rate)});
        }
    }
    hp_counter_matrix_deinit(&matrix);
}

static void fill_rates(const struct hp_view_context *context, struct hp_table *table)
{
    struct hp_counter_sums counts;
    hp_counter_sums_init(&counts, context->tree);
    add_rate_rows(&counts, "run", hp_counter_matrix_of_run(&counts), table);
    add_rate_rows(&counts, "function", hp_counter_matrix_of_functions(&counts), table);
    add_rate_rows(&counts, "region", hp_counter_matrix_of_regions(&counts), table);
    add_rate_rows(&counts, "rank", hp_counter_matrix_of_ranks(&counts), table);
    if (counts.measured_count && !counts.rates.count)
        hp_table_note(table, "The measured counters give no rate; those of the sets ipc, cache, "
                             "flops and branch do.");
    hp_counter_sums_note(&counts, table);
    hp_counter_sums_deinit(&counts);
}

const struct hp_view hp_counter_rates_view = {
    .name = "counter-rates",
    .summary = "Instructions per cycle, miss rates and GFLOP/s",
    .columns = rate_columns,
    .fill = fill_rates,
};
