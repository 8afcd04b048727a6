#include "analysis/table/document.h"

#include "analysis/table/writer.h"
#include "analysis/text/clean.h"
#include "analysis/text/layout.h"

#include <stdarg.h>
#include <stdlib.h>

void hp_document_deinit(struct hp_document *document)
{
    for (size_t i = 0; i < document->blocks.count; i++) {
        struct hp_document_block *block = &document->blocks.items[i];
        if (block->table)
            hp_table_deinit(block->table);
        free(block->table);
        free(block->label);
        free(block->text);
    }
    free(document->blocks.items);
}

void hp_document_line(struct hp_document *document, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = hp_vformat(format, args);
    va_end(args);
    *HP_PUSH(document->blocks) = (struct hp_document_block){.text = text};
}

void hp_document_blank_line(struct hp_document *document)
{
    *HP_PUSH(document->blocks) = (struct hp_document_block){.text = hp_strdup("")};
}

void hp_document_paragraph(struct hp_document *document, const char *label, const char *text)
{
    *HP_PUSH(document->blocks) =
        (struct hp_document_block){.text = hp_strdup(text), .label = hp_strdup(label)};
}

struct hp_table *hp_document_table(struct hp_document *document, const struct hp_column *columns)
{
    struct hp_table *table = hp_alloc(1, sizeof *table);
    hp_table_init(table, "", columns);
    *HP_PUSH(document->blocks) = (struct hp_document_block){.table = table};
    return table;
}

struct hp_table *hp_document_table_from(struct hp_document *document, const struct hp_table *source,
                                        const char *const *names)
{
    struct hp_table *table = hp_document_table(document, NULL);
    for (size_t i = 0; names[i]; i++)
        hp_table_add_column(table, source->columns[hp_table_column(source, names[i])]);
    union hp_cell *cells = hp_alloc(table->column_count, sizeof *cells);
    for (size_t row = 0; row < source->row_count; row++) {
        for (size_t i = 0; names[i]; i++)
            cells[i] = hp_table_row(source, row)[hp_table_column(source, names[i])];
        hp_table_append(table, cells, table->column_count);
    }
    free(cells);
    return table;
}

struct hp_table *hp_document_chart(struct hp_document *document, size_t label_width)
{
    const struct hp_column columns[] = {
        {.name = "label", .type = HP_TEXT, .uncut = true, .min_width = (uint8_t)label_width},
        {.name = "picture", .type = HP_TEXT, .uncut = true, .joined = true},
        {.name = "remark",
         .type = HP_TEXT,
         .uncut = true,
         .joined = true,
         .blank_if_unknown = true},
        {0},
    };
    struct hp_table *chart = hp_document_table(document, columns);
    chart->hides_header = true;
    return chart;
}

void hp_chart_add_row(struct hp_table *chart, const char *label, const char *picture,
                      const char *remark)
{
    char *framed = hp_format("|%s|", picture);
    HP_TABLE_ADD(chart, {.text = label}, {.text = framed}, {.text = remark});
    free(framed);
}

void hp_document_write(const struct hp_document *document, FILE *out)
{
    for (size_t i = 0; i < document->blocks.count; i++) {
        const struct hp_document_block *block = &document->blocks.items[i];
        if (block->table) {
            hp_text_writer.write(block->table, out);
        } else if (block->label) {
            hp_text_wrap(out, block->label, block->text);
        } else {
            char *clean = hp_text_clean(block->text);
            fprintf(out, "%s\n", clean);
            free(clean);
        }
    }
}
