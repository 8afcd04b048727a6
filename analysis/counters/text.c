#include "analysis/counters/counter_views.h"

#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2,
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

/* The columns are the counters, and then the rates. */
struct page {
    const struct hp_counts_model *counts;
    const struct hp_count_line *lines;
    size_t line_count;
    const char *what;
    size_t label_width;
    bool has_marks;
};

static bool is_shown(const struct page *page, size_t column)
{
    return column >= page->counts->count || hp_counter_is_measured(&page->counts->counters[column]);
}

/* The caller frees it. */
static char *heading_of(const struct page *page, size_t column)
{
    const struct hp_counts_model *counts = page->counts;
    bool is_estimate;
    const char *name;
    if (column < counts->count) {
        name = counts->counters[column].name;
        is_estimate = hp_counter_is_multiplexed(&counts->counters[column]);
    } else {
        const struct hp_rate *rate = &counts->rates.items[column - counts->count];
        name = rate->name;
        is_estimate = hp_rate_is_multiplexed(counts, rate);
    }
    char *fitted = hp_text_fit(name, WIDEST_HEADING),
         *heading = hp_format("%s%s", fitted, is_estimate ? "*" : "");
    free(fitted);
    return heading;
}

static size_t width_of(const struct page *page, size_t column)
{
    char *heading = heading_of(page, column);
    size_t width = HP_MAX(hp_text_width(heading), NARROWEST_COLUMN);
    free(heading);
    return width;
}

static bool is_rough(const struct page *page, const struct hp_count_line *line, size_t counter)
{
    return line->function != HP_NONE && counter != HP_NONE &&
           hp_function_kind(page->counts->times->query, line->function) != HP_FRAME_REGION &&
           hp_count_line_roughness(page->counts, line, counter) >= MIN_ROUGHNESS_MARKED;
}

static struct hp_phrase cell_of(struct page *page, const struct hp_count_line *line, size_t column)
{
    const struct hp_counts_model *counts = page->counts;
    struct hp_phrase number;
    bool rough;
    if (column < counts->count) {
        number = hp_phrase_events(line->own[column]);
        rough = is_rough(page, line, column);
    } else {
        const struct hp_rate *rate = &counts->rates.items[column - counts->count];
        double value = hp_rate_of(counts, rate, line->own, line->ns, line->rank >= 0);
        number = isnan(value) ? hp_phrase_format("-") : hp_phrase_format("%.2f", value);
        rough = !isnan(value) &&
                (is_rough(page, line, rate->over) || is_rough(page, line, rate->under));
    }
    page->has_marks |= rough;
    return hp_phrase_format("%s%s", rough ? "~" : "", number.text);
}

/* The caller frees it. */
static char *label_of(const struct page *page, const struct hp_count_line *line)
{
    if (line->function == HP_NONE)
        return line->rank < 0 ? hp_strdup("all") : hp_format("%d", line->rank);
    char *label = hp_call_tree_label(page->counts->times, line->function);
    char *fitted = hp_text_fit(label, WIDEST_LABEL);
    free(label);
    return fitted;
}

static void print_padded(const char *text, size_t width, bool left, FILE *out)
{
    int spare = (int)(width - HP_MIN(hp_text_width(text), width));
    fprintf(out, "%*s%s%*s", left ? 0 : GAP + spare, "", text, left ? spare : 0, "");
}

static void print_columns(struct page *page, size_t first, size_t end, FILE *out)
{
    print_padded(page->what, page->label_width, true, out);
    print_padded("time_s", NARROWEST_COLUMN, false, out);
    for (size_t column = first; column < end; column++) {
        char *heading = heading_of(page, column);
        if (is_shown(page, column))
            print_padded(heading, width_of(page, column), false, out);
        free(heading);
    }
    fputc('\n', out);
    for (const struct hp_count_line *line = page->lines; line < page->lines + page->line_count;
         line++) {
        char *label = label_of(page, line);
        print_padded(label, page->label_width, true, out);
        free(label);
        print_padded(line->ns > 0 ? hp_phrase_format("%.3f", line->ns / 1e9).text : "-",
                     NARROWEST_COLUMN, false, out);
        for (size_t column = first; column < end; column++)
            if (is_shown(page, column))
                print_padded(cell_of(page, line, column).text, width_of(page, column), false, out);
        fputc('\n', out);
    }
    fputc('\n', out);
}

/* Where the table that begins at column `first` has filled the page. */
static size_t end_of_page(const struct page *page, size_t first, size_t column_count)
{
    size_t used = page->label_width + GAP + NARROWEST_COLUMN, end = first;
    for (; end < column_count; end++) {
        used += is_shown(page, end) ? GAP + width_of(page, end) : 0;
        if (used > HP_PAGE_WIDTH && end > first)
            break;
    }
    return end;
}

void hp_count_sheet_print(const struct hp_counts_model *counts, const struct hp_count_sheet *sheet,
                          const char *what, size_t limit, FILE *out)
{
    struct page page = {counts, sheet->lines.items, HP_MIN(limit, sheet->lines.count),
                        what,   strlen(what),       false};
    for (size_t i = 0; i < page.line_count; i++) {
        char *label = label_of(&page, &page.lines[i]);
        page.label_width = HP_MAX(page.label_width, hp_text_width(label));
        free(label);
    }
    size_t column_count = counts->count + counts->rates.count;
    for (size_t first = 0, end; page.line_count && first < column_count; first = end) {
        end = end_of_page(&page, first, column_count);
        print_columns(&page, first, end, out);
    }
    if (page.has_marks)
        hp_text_wrap(
            out, "",
            "~ A quarter or more was counted while the function changed between two samples, and "
            "may be "
            "another's. A higher --sample-rate or an NVTX range around it tells them apart.");
    if (page.line_count < sheet->lines.count)
        fprintf(out, HP_NOTE_CUT "\n", page.line_count, sheet->lines.count);
}

void hp_counts_print_notes(const struct hp_counts_model *counts, FILE *out)
{
    static const struct hp_column no_columns[] = {{0}};
    struct hp_table table;
    hp_table_init(&table, "", no_columns);
    hp_counts_note(counts, &table);
    hp_text_writer.write(&table, out);
    hp_table_deinit(&table);
}
