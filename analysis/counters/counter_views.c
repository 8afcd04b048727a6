/* Counters by function, by rank and by region, and their rates. */
#include "analysis/counters/counter_views.h"

#include <math.h>

enum {
    LINES_LISTED = 25
};

static const double MIN_WEIGHT_LISTED = 0.001;

#define NO_REGIONS "These ranks have no NVTX range with counts in this span."

static const char *status_of(const struct hp_counter_sum *counter, double count)
{
    if (isnan(count))
        return "not measured";
    return hp_counter_is_multiplexed(counter) ? "multiplexed" : "counted";
}

static double per_second(const struct hp_counts_model *counts, const struct hp_count_line *line,
                         size_t counter)
{
    struct hp_rate rate = {.over = (uint32_t)counter, .under = HP_NONE, .scale = 1e9};
    return hp_rate_of(counts, &rate, line->own, line->ns, line->rank >= 0);
}

/* Functions and regions with next to nothing are left out unless they are asked for. */
static size_t worth_listing(const struct hp_count_sheet *sheet)
{
    size_t count = HP_MIN(sheet->lines.count, LINES_LISTED);
    while (count > 1 && sheet->lines.items[count - 1].function != HP_NONE &&
           sheet->lines.items[count - 1].weight < MIN_WEIGHT_LISTED)
        count--;
    return count;
}

static void compose_sheet(const struct hp_study *study,
                          struct hp_count_sheet (*make)(const struct hp_counts_model *counts),
                          const char *title, const char *what, const char *if_empty,
                          struct hp_document *document)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    struct hp_count_sheet sheet = make(&counts);
    if (counts.measured_count) {
        hp_document_line(document, "%s", sheet.lines.count ? title : if_empty);
        hp_count_sheet_compose(&counts, &sheet, what, hp_study_limit(study, worth_listing(&sheet)),
                               document);
    }
    hp_counts_note(&counts, hp_document_table(document, NULL));
    hp_count_sheet_deinit(&sheet);
    hp_counts_deinit(&counts);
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

static void add_function_row(const struct hp_counts_model *counts, const struct hp_count_line *line,
                             size_t number, struct hp_table *table)
{
    const struct hp_counter_sum *counter = &counts->counters[number];
    uint32_t function = line->function;
    double own = line->own[number], all = (double)counter->tree.total_ns;
    HP_TABLE_ADD(table, {.text = hp_call_tree_name(counts->times, line->function)},
                 {.text = counter->name}, {.integer = hp_count_cell(own)},
                 {.integer = hp_count_cell(line->total[number])},
                 {.real = all > 0 ? 100 * own / all : NAN},
                 {.real = 100 * hp_count_line_roughness(counts, line, number)},
                 {.real = per_second(counts, line, number)}, {.text = status_of(counter, own)},
                 {.real = 100 * counter->coverage}, {.text = counter->source},
                 {.text = hp_function_module(counts->times->query, function)},
                 {.text = hp_frame_kind_name(hp_function_kind(counts->times->query, function))});
}

static void fill_functions(const struct hp_study *study, struct hp_table *table)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    struct hp_count_sheet sheet = hp_count_sheet_of_functions(&counts);
    for (size_t i = 0; i < sheet.lines.count; i++)
        for (size_t c = 0; c < counts.count; c++)
            if (hp_counter_is_measured(&counts.counters[c]))
                add_function_row(&counts, &sheet.lines.items[i], c, table);
    if (counts.measured_count && !sheet.lines.count)
        hp_table_note(table, HP_NOTE_NO_TIME);
    hp_counts_note(&counts, table);
    hp_count_sheet_deinit(&sheet);
    hp_counts_deinit(&counts);
}

static void compose_functions(const struct hp_study *study, struct hp_document *document)
{
    compose_sheet(study, hp_count_sheet_of_functions,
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

static void fill_ranks(const struct hp_study *study, struct hp_table *table)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    struct hp_count_sheet sheet = hp_count_sheet_of_ranks(&counts);
    for (size_t i = 0; i < sheet.lines.count; i++) {
        const struct hp_count_line *line = &sheet.lines.items[i];
        for (size_t c = 0; c < counts.count; c++)
            HP_TABLE_ADD(table, {.integer = line->rank}, {.text = counts.counters[c].name},
                         {.integer = hp_count_cell(line->total[c])},
                         {.integer = hp_count_cell(line->own[c])},
                         {.text = status_of(&counts.counters[c], line->own[c])});
    }
    hp_counts_note(&counts, table);
    hp_count_sheet_deinit(&sheet);
    hp_counts_deinit(&counts);
}

static void compose_ranks(const struct hp_study *study, struct hp_document *document)
{
    compose_sheet(study, hp_count_sheet_of_ranks,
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

static void fill_regions(const struct hp_study *study, struct hp_table *table)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    struct hp_count_sheet sheet = hp_count_sheet_of_regions(&counts);
    for (size_t i = 0; i < sheet.lines.count; i++) {
        const struct hp_count_line *line = &sheet.lines.items[i];
        for (size_t c = 0; c < counts.count; c++)
            HP_TABLE_ADD(
                table, {.text = hp_call_tree_name(study->tree, line->function)},
                {.text = counts.counters[c].name}, {.integer = hp_count_cell(line->total[c])},
                {.integer = hp_count_cell(line->ns)}, {.real = per_second(&counts, line, c)},
                {.text = status_of(&counts.counters[c], line->total[c])});
    }
    if (counts.measured_count && !sheet.lines.count)
        hp_table_note(table, NO_REGIONS);
    hp_counts_note(&counts, table);
    hp_count_sheet_deinit(&sheet);
    hp_counts_deinit(&counts);
}

static void compose_regions(const struct hp_study *study, struct hp_document *document)
{
    compose_sheet(study, hp_count_sheet_of_regions,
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

static void add_rate_rows(const struct hp_counts_model *counts, const char *of,
                          struct hp_count_sheet sheet, struct hp_table *table)
{
    for (size_t i = 0; i < sheet.lines.count; i++) {
        const struct hp_count_line *line = &sheet.lines.items[i];
        bool of_rank = line->rank >= 0;
        for (size_t r = 0; r < counts->rates.count; r++) {
            const struct hp_rate *rate = &counts->rates.items[r];
            HP_TABLE_ADD(table, {.text = of},
                         {.text = hp_call_tree_name(counts->times, line->function)},
                         {.integer = of_rank ? line->rank : HP_UNKNOWN}, {.text = rate->name},
                         {.real = hp_rate_of(counts, rate, line->own, line->ns, of_rank)},
                         {.real = hp_rate_of(counts, rate, line->total, line->total_ns, of_rank)},
                         {.integer = hp_rate_is_multiplexed(counts, rate)});
        }
    }
    hp_count_sheet_deinit(&sheet);
}

static void fill_rates(const struct hp_study *study, struct hp_table *table)
{
    struct hp_counts_model counts;
    hp_counts_init(&counts, study->tree);
    add_rate_rows(&counts, "run", hp_count_sheet_of_run(&counts), table);
    add_rate_rows(&counts, "function", hp_count_sheet_of_functions(&counts), table);
    add_rate_rows(&counts, "region", hp_count_sheet_of_regions(&counts), table);
    add_rate_rows(&counts, "rank", hp_count_sheet_of_ranks(&counts), table);
    if (counts.measured_count && !counts.rates.count)
        hp_table_note(table, "The measured counters give no rate; those of the sets ipc, cache, "
                             "flops and branch do.");
    hp_counts_note(&counts, table);
    hp_counts_deinit(&counts);
}

const struct hp_view hp_counter_rates_view = {
    .name = "counter-rates",
    .summary = "Instructions per cycle, miss rates and GFLOP/s",
    .columns = rate_columns,
    .fill = fill_rates,
};
