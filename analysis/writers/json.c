/* {"view": NAME, "rows": [{column: value}], "notes": [TEXT]}, a row to a line. */
#include "analysis/text/clean.h"
#include "analysis/writers/writer.h"

static void write_escaped(uint32_t code, FILE *out)
{
    if (code > 0xffff) /* a surrogate pair */
        fprintf(out, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
    else
        fprintf(out, "\\u%04x", code);
}

/* In ASCII, so that readers need not agree on an encoding. An invalid byte becomes U+FFFD. */
static void write_string(const char *text, FILE *out)
{
    fputc('"', out);
    while (*text) {
        uint32_t code = hp_utf8_next(&text);
        if (code == '"' || code == '\\')
            fprintf(out, "\\%c", (int)code);
        else if (code >= ' ' && code <= '~')
            fputc((int)code, out);
        else
            write_escaped(code == HP_UTF8_INVALID ? 0xfffd : code, out);
    }
    fputc('"', out);
}

static void write_row(const struct hp_table *table, const union hp_cell *row, FILE *out)
{
    fputc('{', out);
    for (size_t i = 0; i < table->column_count; i++) {
        enum hp_type type = table->columns[i].type;
        fprintf(out, "%s\"%s\": ", i ? ", " : "", table->columns[i].name);
        if (!hp_cell_is_known(row[i], type))
            fputs("null", out);
        else if (hp_type_is_text(type))
            write_string(row[i].text, out);
        else
            fputs(hp_cell_literal(row[i], type).text, out);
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
        write_string(table->notes.items[i], out);
    }
    fputs("]}\n", out);
}

const struct hp_writer hp_json_writer = {
    .name = "json",
    .write = write_table,
    .writes_notes = true,
    .stands_alone = true,
};
