#include "analysis/counters/counter_views.h"

#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEADING_COLUMNS = 2, /* the label and the time */
    NARROWEST_COLUMN = 7,
    WIDEST_HEADING = 28,
    WIDEST_LABEL = 44,
};

static const double MIN_ROUGHNESS_MARKED = 0.25;

struct hp_phrase hp_phrase_events(double count)
{
    static const char *const prefixes[] = {"k", "M", "G", "T", "P", "E"};
    if (isnan(count))
        return hp_phrase_format("-");
    if (count < 9999.5)
        return hp_phrase_format("%.0f", count);
    size_t prefix = 0;
    for (count /= 1000; count >= 999.5 && prefix + 1 < HP_COUNT_OF(prefixes); count /= 1000)
        prefix++;
    return hp_phrase_format("%.*f%s", count < 9.995 ? 2 : count < 99.95, count, prefixes[prefix]);
}

int64_t hp_count_cell(double count)
{
    return isnan(count) ? HP_UNKNOWN : llround(fmin(count, (double)HP_COUNT_LIMIT));
}

int hp_counter_check_operand(const struct hp_study *study, struct hp_error *err)
{
    const struct hp_query *query = study->query;
    if (hp_counts_find(query, study->operand) != HP_NONE)
        return 0;
    char *names = hp_strdup("");
    for (size_t i = 0; i < query->run.counting.counters.count; i++) {
        char *longer = hp_format("%s%s%.80s", names, i ? ", " : "",
                                 hp_query_text(query, query->run.counting.counters.items[i].name));
        free(names);
        names = longer;
    }
    hp_fail(err, "'%.200s' is neither a run nor a counter of this one; %s%s", study->operand,
            *names ? "choose among " : "it was recorded without --counters", names);
    free(names);
    return -1;
}

bool hp_counter_is_chosen(const struct hp_study *study, size_t counter)
{
    return !study->operand || hp_counts_find(study->query, study->operand) == counter;
}

static bool is_rough(const struct hp_counts_model *counts, const struct hp_count_line *line,
                     size_t counter)
{
    return line->function != HP_NONE && counter != HP_NONE &&
           hp_function_kind(counts->times->query, line->function) != HP_FRAME_REGION &&
           hp_count_line_roughness(counts, line, counter) >= MIN_ROUGHNESS_MARKED;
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
static char *format_cell(const struct hp_counts_model *counts, const struct hp_count_line *line,
                         size_t column)
{
    if (column < counts->count)
        return hp_format("%s%s", is_rough(counts, line, column) ? "~" : "",
                         hp_phrase_events(line->own[column]).text);
    const struct hp_rate *rate = &counts->rates.items[column - counts->count];
    double value = hp_rate_of(counts, rate, line->own, line->ns, line->rank >= 0);
    if (isnan(value))
        return hp_strdup("-");
    bool rough = is_rough(counts, line, rate->over) || is_rough(counts, line, rate->under);
    return hp_format("%s%.2f", rough ? "~" : "", value);
}

/* The caller frees it. */
static char *label_of(const struct hp_counts_model *counts, const struct hp_count_line *line)
{
    if (line->function == HP_NONE)
        return line->rank < 0 ? hp_strdup("all") : hp_format("%d", line->rank);
    char *label = hp_call_tree_label(counts->times, line->function);
    char *fitted = hp_text_fit(label, WIDEST_LABEL);
    free(label);
    return fitted;
}

/* Returns whether it marked a count as rough. */
static bool add_row(const struct hp_counts_model *counts, const struct hp_count_line *line,
                    struct hp_table *table)
{
    bool has_marks = false;
    union hp_cell *cells = hp_alloc(table->column_count, sizeof *cells);
    cells[0].text = label_of(counts, line);
    cells[1].integer = line->ns > 0 ? hp_count_cell(line->ns) : HP_UNKNOWN;
    for (size_t i = LEADING_COLUMNS; i < table->column_count; i++) {
        cells[i].text = format_cell(counts, line, i - LEADING_COLUMNS);
        has_marks |= *cells[i].text == '~';
    }
    hp_table_append(table, cells, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        if (hp_type_is_text(table->columns[i].type))
            free((char *)cells[i].text);
    free(cells);
    return has_marks;
}

void hp_count_sheet_compose(const struct hp_counts_model *counts,
                            const struct hp_count_sheet *sheet, const char *what, size_t limit,
                            struct hp_document *document)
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
    for (size_t i = 0; i < HP_MIN(limit, sheet->lines.count); i++)
        has_marks |= add_row(counts, &sheet->lines.items[i], table);
    if (has_marks)
        hp_table_note(table, "~ A quarter or more was counted while the function changed between "
                             "two samples, and may be another's. A higher --sample-rate or an NVTX "
                             "range around it tells them apart.");
    hp_table_note_cut(table, table->row_count, sheet->lines.count);
    if (table->row_count && !table->notes.count)
        hp_document_blank_line(document);
}
