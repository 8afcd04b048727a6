/* Aligned columns for people. Numbers are never cut; text is shortened to fit the page. */
#include "analysis/table/writer.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2,
    NARROWEST_TEXT = 12,
    NARROWEST_INDENTED_TEXT = HP_PAGE_WIDTH / 5,
    DEEPEST_INDENT = 28 /* spaces; beyond it the depth is given as a number */
};

struct layout {
    const struct hp_column *column;
    size_t index, width;
    int decimals;
    size_t gap; /* spaces before it, unless it is the first */
    int indent; /* spaces for each level of the depth in the cell before it, or 0 */
};

/* All times have one precision, so that they compare at a glance; short ones get more. */
static int decimals_for(const struct hp_table *table, size_t index)
{
    if (table->columns[index].decimals)
        return table->columns[index].decimals;
    if (table->columns[index].type != HP_SECONDS)
        return 2;
    int64_t largest = 0;
    for (size_t i = 0; i < table->cells.count; i++) {
        const struct hp_column *column = &table->columns[i % table->column_count];
        if (column->type == HP_SECONDS && !column->data_only)
            largest = HP_MAX(largest, table->cells.items[i].integer);
    }
    if (largest >= 100000 * INT64_C(1000000000))
        return 1;
    return largest > 0 && largest < 10000000 ? 6 : 3;
}

static struct hp_short_text format_number(union hp_cell cell, const struct layout *layout)
{
    switch (layout->column->type) {
    case HP_BYTES:
        return hp_format_bytes((double)cell.integer);
    case HP_BYTE_RATE:
        return hp_format_short("%s/s", hp_format_bytes(cell.real).text);
    case HP_SECONDS:
        return hp_format_short("%.*f", layout->decimals, (double)cell.integer / 1e9);
    case HP_BOOLEAN:
        return hp_format_short("%s", cell.integer ? "yes" : "no");
    case HP_REAL:
        return hp_format_short("%.*f", layout->decimals, cell.real);
    default:
        return hp_format_short("%" PRId64, cell.integer);
    }
}

/* Cuts between ranges and counts the rest, since half a number would name another rank. */
static char *fit_ranks(const char *text, size_t width)
{
    struct hp_rank_set ranks = {0};
    struct hp_error ignored;
    if (strlen(text) <= width || hp_parse_rank_set(text, &ranks, &ignored) < 0)
        return hp_text_fit(text, width);
    char *list = NULL;
    for (size_t shown = width / 2; shown && (!list || strlen(list) > width); shown--) {
        free(list);
        list = hp_rank_set_format(&ranks, shown);
    }
    if (!list || strlen(list) > width) {
        free(list);
        list = hp_format("%zu ranks", hp_rank_set_size(&ranks));
    }
    hp_rank_set_deinit(&ranks);
    return list;
}

static char *fit_indented(const char *text, int64_t depth, int indent, size_t width)
{
    struct hp_short_text prefix =
        depth > DEEPEST_INDENT
            ? hp_format_short("%*s%" PRId64 ": ", DEEPEST_INDENT, "", depth)
            : hp_format_short("%*s", (int)HP_MIN(depth * indent, DEEPEST_INDENT), "");
    size_t room = width - HP_MIN(strlen(prefix.text), width);
    char *fitted = hp_text_fit(text, HP_MAX(room, NARROWEST_INDENTED_TEXT));
    char *indented = hp_format("%s%s", prefix.text, fitted);
    free(fitted);
    return indented;
}

static char *format_cell(const union hp_cell *row, const struct layout *layout, size_t width)
{
    union hp_cell cell = row[layout->index];
    enum hp_type type = layout->column->type;
    if (!hp_cell_is_known(cell, type))
        return hp_strdup(layout->column->blank_if_unknown ? "" : "-");
    if (!hp_type_is_text(type))
        return hp_strdup(format_number(cell, layout).text);
    if (type == HP_RANKS)
        return fit_ranks(cell.text, HP_MIN(width, HP_PAGE_WIDTH / 3));
    if (layout->column->uncut)
        width = SIZE_MAX;
    if (layout->indent)
        return fit_indented(cell.text, row[layout->index - 1].integer, layout->indent, width);
    return hp_text_fit(type == HP_PATH ? hp_base_name(cell.text) : cell.text, width);
}

/* A deep tree gets one space for each level. */
static int indent_for(const struct hp_table *table, size_t index)
{
    int indent = index ? table->columns[index - 1].indent : 0;
    for (size_t row = 0; indent > 1 && row < table->row_count; row++)
        if (hp_table_row(table, row)[index - 1].integer * indent > DEEPEST_INDENT)
            indent = 1;
    return indent;
}

static struct layout measure_column(const struct hp_table *table, size_t index)
{
    const struct hp_column *column = &table->columns[index];
    size_t header_width = table->hides_header ? 0 : hp_text_width(column->name);
    struct layout layout = {.column = column,
                            .index = index,
                            .width = HP_MAX(header_width, column->min_width),
                            .decimals = decimals_for(table, index),
                            .gap = column->joined ? 1 : GAP,
                            .indent = indent_for(table, index)};
    for (size_t row = 0; row < table->row_count; row++) {
        char *text = format_cell(hp_table_row(table, row), &layout, HP_PAGE_WIDTH);
        size_t width = hp_text_width(text);
        layout.width = HP_MAX(layout.width, width);
        free(text);
    }
    return layout;
}

static size_t total_width(const struct layout *layouts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += layouts[i].width + (i ? layouts[i].gap : 0);
    return total;
}

static bool can_narrow(const struct layout *layout)
{
    return hp_type_is_text(layout->column->type) && !layout->column->uncut &&
           layout->width > NARROWEST_TEXT && layout->width > strlen(layout->column->name);
}

static void narrow_to_page(struct layout *layouts, size_t count)
{
    for (size_t total = total_width(layouts, count); total > HP_PAGE_WIDTH; total--) {
        struct layout *widest = NULL;
        for (struct layout *layout = layouts; layout < layouts + count; layout++)
            if (can_narrow(layout) && (!widest || layout->width >= widest->width))
                widest = layout;
        if (!widest)
            return;
        widest->width--;
    }
}

/* Writes the header if `row` is NULL. */
static void write_line(const struct layout *layouts, size_t count, const union hp_cell *row,
                       FILE *out)
{
    size_t spaces = 0; /* held back until text follows, so that no line ends in them */
    for (size_t i = 0; i < count; i++) {
        const struct layout *layout = &layouts[i];
        char *text =
            row ? format_cell(row, layout, layout->width) : hp_strdup(layout->column->name);
        size_t padding = layout->width - HP_MIN(hp_text_width(text), layout->width);
        bool left = hp_type_is_text(layout->column->type) && !layout->column->right_aligned;
        spaces += (i ? layout->gap : 0) + (left ? 0 : padding);
        if (*text) {
            fprintf(out, "%*s%s", (int)spaces, "", text);
            spaces = 0;
        }
        spaces += left ? padding : 0;
        free(text);
    }
    fputc('\n', out);
}

static void write_columns(const struct hp_table *table, struct layout *layouts, size_t count,
                          FILE *out)
{
    narrow_to_page(layouts, count);
    if (!table->hides_header)
        write_line(layouts, count, NULL, out);
    for (size_t row = 0; row < table->row_count && !ferror(out); row++)
        write_line(layouts, count, hp_table_row(table, row), out);
}

static void write_rows(const struct hp_table *table, FILE *out)
{
    if (table->title)
        hp_text_wrap(out, "", table->title);
    struct layout *layouts = hp_alloc(table->column_count, sizeof *layouts);
    size_t count = 0, repeated = table->repeated_columns;
    for (size_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].data_only || table->columns[i].indent)
            continue;
        layouts[count++] = measure_column(table, i);
        if (repeated && count > repeated + 1 && total_width(layouts, count) > HP_PAGE_WIDTH) {
            write_columns(table, layouts, count - 1, out);
            fputc('\n', out);
            layouts[repeated] = layouts[count - 1];
            count = repeated + 1;
        }
    }
    write_columns(table, layouts, count, out);
    free(layouts);
}

static void write_table(const struct hp_table *table, FILE *out)
{
    if (table->row_count)
        write_rows(table, out);
    if (table->row_count && table->notes.count)
        fputc('\n', out);
    for (size_t i = 0; i < table->notes.count; i++)
        hp_text_wrap(out, "", table->notes.items[i]);
}

const struct hp_table_writer hp_text_writer = {
    .name = "text",
    .write = write_table,
    .writes_notes = true,
};
