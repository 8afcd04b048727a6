/* {"view": NAME, "rows": [{column: value}], "notes": [TEXT]}, a row to a line. */
#include "analysis/table/json.h"

#include "analysis/table/writer.h"
#include "analysis/text/clean.h"

static void write_escaped(uint32_t code, FILE *out)
{
    if (code > 0xffff) /* a surrogate pair */
        fprintf(out, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    else
        fprintf(out, "\\u%04x", code);
}

void hp_json_string(const char *text, FILE *out)
{
    fputc('"', out);
    while (*text) {
        uint32_t code = hp_utf8_next(&text);
        if (code == '"' || code == '\\')
            fprintf(out, "\\%c", (int)code);
        else if (code >= ' ' && code <= '~')
            fputc_unlocked((int)code, out);
        else
            write_escaped(code == HP_UTF8_INVALID ? 0xfffd : code, out);
    }
    fputc('"', out);
}

void hp_json_cell(union hp_cell cell, enum hp_type type, FILE *out)
{
    if (!hp_cell_is_known(cell, type))
        fputs("null", out);
    else if (hp_type_is_text(type))
        hp_json_string(cell.text, out);
    else
        fputs(hp_cell_literal(cell, type).text, out);
}

static void write_row(const struct hp_table *table, const union hp_cell *row, FILE *out)
{
    fputc('{', out);
    for (size_t i = 0; i < table->column_count; i++) {
        enum hp_type type = table->columns[i].type;
        fprintf(out, "%s\"%s\": ", i ? ", " : "", table->columns[i].name);
        hp_json_cell(row[i], type, out);
    }
    fputc('}', out);
}

static void write_table(const struct hp_table *table, FILE *out)
{
    fprintf(out, "{\"view\": \"%s\",\n \"rows\": [", table->name);
    for (size_t i = 0; i < table->row_count && !ferror(out); i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        write_row(table, hp_table_row(table, i), out);
    }
    fputs("],\n \"notes\": [", out);
    for (size_t i = 0; i < table->notes.count; i++) {
        fputs(i ? ",\n  " : "\n  ", out);
        hp_json_string(table->notes.items[i], out);
    }
    fputs("]}\n", out);
}

const struct hp_writer hp_json_writer = {
    .name = "json",
    .write = write_table,
    .writes_notes = true,
    .stands_alone = true,
};
