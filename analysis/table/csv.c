/* A header and a line for each row, quoted as in RFC 4180. Unknown is an empty field. */
#include "analysis/table/writer.h"
#include "analysis/text/clean.h"

#include <stdlib.h>
#include <string.h>

static void write_text(const char *text, FILE *out)
{
    char *clean = hp_text_clean(text);
    /* A spreadsheet would run such a field as a formula, quoted or not. */
    bool formula = strspn(clean + strspn(clean, " "), "=+-@") > 0;
    bool quoted = strpbrk(clean, "\",; ") != NULL;
    if (quoted)
        fputc('"', out);
    if (formula)
        fputc('\'', out);
    for (const char *at = clean; *at; at++) {
        if (*at == '"')
            fputc('"', out);
        fputc(*at, out);
    }
    if (quoted)
        fputc('"', out);
    free(clean);
}

static void write_cell(union hp_cell cell, enum hp_type type, FILE *out)
{
    if (!hp_cell_is_known(cell, type))
        return;
    if (hp_type_is_text(type))
        write_text(cell.text, out);
    else
        fputs(hp_cell_literal(cell, type).text, out);
}

static void write_table(const struct hp_table *table, FILE *out)
{
    for (size_t i = 0; i < table->column_count; i++)
        fprintf(out, "%s%c", table->columns[i].name, i + 1 < table->column_count ? ',' : '\n');
    for (size_t row = 0; row < table->row_count && !ferror(out); row++) {
        for (size_t i = 0; i < table->column_count; i++) {
            write_cell(hp_table_row(table, row)[i], table->columns[i].type, out);
            fputc(i + 1 < table->column_count ? ',' : '\n', out);
        }
    }
}

const struct hp_table_writer hp_csv_writer = {.name = "csv", .write = write_table};
