#include "analysis/viewer/parts.h"

#include "analysis/viewer/charts.h"

#include <string.h>

#define PRIVATE_VIEW "source" /* it quotes the user's files, and a report gets mailed */
#define COUNTS_PART "counts"

static const char *const type_names[] = {
    [HP_TEXT] = "text",       [HP_PATH] = "path",   [HP_RANKS] = "ranks",
    [HP_INTEGER] = "integer", [HP_BYTES] = "bytes", [HP_SECONDS] = "seconds",
    [HP_BOOLEAN] = "boolean", [HP_REAL] = "real",   [HP_BYTE_RATE] = "rate",
};

static void write_run(const struct hp_view_context *context, struct hp_part_limits limits,
                      struct hp_json *json)
{
    hp_json_array(json, "notes");
    for (size_t i = 0; i < HP_MIN(context->query->run.notes.count, limits.rows); i++)
        hp_json_text(json, NULL, hp_query_note(context->query, i));
    hp_json_end_array(json);
}

/* Whether each view has rows, for a page that has not fetched them all. */
static void write_counts(const struct hp_view_context *context, struct hp_part_limits limits,
                         struct hp_json *json)
{
    (void)limits;
    struct hp_view_context brief = *context;
    brief.top = 1;
    for (size_t i = 0; hp_views[i]; i++) {
        struct hp_table table;
        hp_view_tabulate(hp_views[i], &brief, &table);
        hp_json_integer(json, table.name, (int64_t)table.row_count);
        hp_table_deinit(&table);
    }
}

static const struct chart {
    const char *name;
    void (*write)(const struct hp_view_context *context, struct hp_part_limits limits,
                  struct hp_json *json);
} charts[] = {
    {"run", write_run},
    {COUNTS_PART, write_counts},
    {"chart-heat", hp_chart_write_heat},
    {"chart-spread", hp_chart_write_distribution},
    {"chart-matrix", hp_chart_write_matrix},
    {"chart-flame", hp_chart_write_flame},
};

static const struct chart *find_chart(const char *name)
{
    for (size_t i = 0; i < HP_COUNT_OF(charts); i++)
        if (strcmp(charts[i].name, name) == 0)
            return &charts[i];
    return NULL;
}

bool hp_part_exists(const char *name)
{
    return find_chart(name) || hp_view_find(name);
}

bool hp_part_reads_waits(const char *name)
{
    const struct hp_view *view = hp_view_find(name);
    return view && view->reads_waits;
}

void hp_table_write_part(const struct hp_table *table, struct hp_json *json)
{
    hp_json_object(json, table->name);
    hp_json_array(json, "columns");
    for (size_t i = 0; i < table->column_count; i++) {
        enum hp_type type = table->columns[i].type;
        hp_json_object(json, NULL);
        hp_json_text(json, "name", table->columns[i].name);
        hp_json_text(json, "type", type < HP_COUNT_OF(type_names) ? type_names[type] : "real");
        hp_json_boolean(json, "extra", table->columns[i].data_only);
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
    hp_json_array(json, "rows");
    for (size_t row = 0; row < table->row_count; row++) {
        hp_json_array(json, NULL);
        for (size_t i = 0; i < table->column_count; i++)
            hp_json_value(json, NULL, hp_table_row(table, row)[i], table->columns[i].type);
        hp_json_end_array(json);
    }
    hp_json_end_array(json);
    hp_json_array(json, "notes");
    for (size_t i = 0; i < table->notes.count; i++)
        hp_json_text(json, NULL, table->notes.items[i]);
    hp_json_end_array(json);
    hp_json_end_object(json);
}

void hp_part_write(const char *name, const struct hp_view_context *context,
                   struct hp_part_limits limits, struct hp_json *json)
{
    const struct chart *chart = find_chart(name);
    if (chart) {
        hp_json_object(json, name);
        chart->write(context, limits, json);
        hp_json_end_object(json);
        return;
    }
    struct hp_view_context limited = *context;
    limited.top = limits.rows;
    struct hp_table table;
    hp_view_tabulate(hp_view_find(name), &limited, &table);
    hp_table_write_part(&table, json);
    hp_table_deinit(&table);
}

void hp_parts_write_all(const struct hp_view_context *context, struct hp_part_limits limits,
                        struct hp_json *json)
{
    for (size_t i = 0; hp_views[i]; i++)
        if (strcmp(hp_views[i]->name, PRIVATE_VIEW) != 0)
            hp_part_write(hp_views[i]->name, context, limits, json);
    for (size_t i = 0; i < HP_COUNT_OF(charts); i++)
        if (strcmp(charts[i].name, COUNTS_PART) != 0)
            hp_part_write(charts[i].name, context, limits, json);
}

void hp_views_write(struct hp_json *json)
{
    hp_json_array(json, "views");
    for (size_t i = 0; hp_views[i]; i++) {
        hp_json_object(json, NULL);
        hp_json_text(json, "name", hp_views[i]->name);
        hp_json_text(json, "summary", hp_views[i]->summary);
        hp_json_text(json, "operand", hp_views[i]->operand);
        hp_json_end_object(json);
    }
    hp_json_end_array(json);
}
