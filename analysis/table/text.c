/* Aligned columns for people. Numbers are never cut; text gives way until a row fits the page. */
#include "analysis/table/writer.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GAP = 2,
    NARROWEST_TEXT = 12
};

struct layout {
    const struct hp_column *column;
    size_t index, width;
    int decimals;
};

/* All times have one precision, so that they compare at a glance; short ones get more. */
static int decimals_for(const struct hp_table *table, size_t index)
{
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

static struct hp_phrase format_number(union hp_cell cell, const struct layout *layout)
{
    switch (layout->column->type) {
    case HP_BYTES:
        return hp_phrase_bytes((double)cell.integer);
    case HP_BYTE_RATE:
        return hp_phrase_format("%s/s", hp_phrase_bytes(cell.real).text);
    case HP_SECONDS:
        return hp_phrase_format("%.*f", layout->decimals, (double)cell.integer / 1e9);
    case HP_BOOLEAN:
        return hp_phrase_format("%s", cell.integer ? "yes" : "no");
    case HP_REAL:
        return hp_phrase_format("%.*f", layout->decimals, cell.real);
    default:
        return hp_phrase_format("%" PRId64, cell.integer);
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

static char *format_cell(union hp_cell cell, const struct layout *layout, size_t width)
{
    enum hp_type type = layout->column->type;
    if (!hp_cell_is_known(cell, type))
        return hp_strdup("-");
    if (!hp_type_is_text(type))
        return hp_strdup(format_number(cell, layout).text);
    if (type == HP_RANKS)
        return fit_ranks(cell.text, HP_MIN(width, HP_PAGE_WIDTH / 3));
    return hp_text_fit(type == HP_PATH ? hp_base_name(cell.text) : cell.text, width);
}

static struct layout measure_column(const struct hp_table *table, size_t index)
{
    struct layout layout = {.column = &table->columns[index],
                            .index = index,
                            .width = strlen(table->columns[index].name),
                            .decimals = decimals_for(table, index)};
    for (size_t row = 0; row < table->row_count; row++) {
        char *text = format_cell(hp_table_row(table, row)[index], &layout, HP_PAGE_WIDTH);
        size_t width = hp_text_width(text);
        layout.width = HP_MAX(layout.width, width);
        free(text);
    }
    return layout;
}

static void narrow_to_page(struct layout *layouts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += layouts[i].width + (i ? GAP : 0);
    for (; total > HP_PAGE_WIDTH; total--) {
        struct layout *widest = NULL;
        for (struct layout *layout = layouts; layout < layouts + count; layout++)
            if (hp_type_is_text(layout->column->type) && layout->width > NARROWEST_TEXT &&
                layout->width > strlen(layout->column->name) &&
                (!widest || layout->width >= widest->width))
                widest = layout;
        if (!widest)
            return;
        widest->width--;
    }
}

/* Writes the heading if `row` is NULL. */
static void write_line(const struct layout *layouts, size_t count, const union hp_cell *row,
                       FILE *out)
{
    size_t owed = 0; /* spaces, held back so that no line ends in them */
    for (const struct layout *layout = layouts; layout < layouts + count; layout++) {
        char *text = row ? format_cell(row[layout->index], layout, layout->width)
                         : hp_strdup(layout->column->name);
        size_t width = hp_text_width(text), spare = layout->width - HP_MIN(width, layout->width);
        bool left = hp_type_is_text(layout->column->type);
        fprintf(out, "%*s%s", (int)(owed + (left ? 0 : spare)), "", text);
        owed = GAP + (left ? spare : 0);
        free(text);
    }
    fputc('\n', out);
}

static void write_rows(const struct hp_table *table, FILE *out)
{
    struct layout *layouts = hp_alloc(table->column_count, sizeof *layouts);
    size_t count = 0;
    for (size_t i = 0; i < table->column_count; i++)
        if (!table->columns[i].data_only)
            layouts[count++] = measure_column(table, i);
    narrow_to_page(layouts, count);
    write_line(layouts, count, NULL, out);
    for (size_t row = 0; row < table->row_count && !ferror(out); row++)
        write_line(layouts, count, hp_table_row(table, row), out);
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

const struct hp_writer hp_text_writer = {
    .name = "text",
    .write = write_table,
    .writes_notes = true,
};
