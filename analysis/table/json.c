/* {"view": NAME, "rows": [{column: value}], "notes": [TEXT]}, with a line for each row. */
#include "analysis/table/json_emitter.h"
#include "analysis/table/writer.h"

static void write_table(const struct hp_table *table, FILE *out)
{
    struct hp_json json;
    hp_json_init_stream(&json, out);
    json.spaced = true;
    hp_json_object(&json, NULL);
    hp_json_text(&json, "view", table->name);
    hp_json_newline(&json);
    hp_json_array(&json, "rows");
    for (size_t row = 0; row < table->row_count && !ferror(out); row++) {
        hp_json_newline(&json);
        hp_json_object(&json, NULL);
        for (size_t i = 0; i < table->column_count; i++)
            hp_json_value(&json, table->columns[i].name, hp_table_row(table, row)[i],
                          table->columns[i].type);
        hp_json_end_object(&json);
    }
    hp_json_end_array(&json);
    hp_json_newline(&json);
    hp_json_array(&json, "notes");
    for (size_t i = 0; i < table->notes.count; i++) {
        hp_json_newline(&json);
        hp_json_text(&json, NULL, table->notes.items[i]);
    }
    hp_json_end_array(&json);
    hp_json_end_object(&json);
    hp_json_finish(&json);
    fputc('\n', out);
}

const struct hp_table_writer hp_json_writer = {
    .name = "json",
    .write = write_table,
    .writes_notes = true,
    .stands_alone = true,
};
