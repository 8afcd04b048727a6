#include "analysis/profile/view.h"

#include <math.h>

enum {
    TEXT_ROWS = 50,
    MAX_RUN_NOTES = 20
};

void hp_view_tabulate(const struct hp_view *view, const struct hp_view_context *context,
                      struct hp_table *table)
{
    hp_table_init(table, view->name, view->columns);
    view->fill(context, table);
    hp_table_cut(table, hp_view_row_limit(context, HP_ALL_ROWS));
}

void hp_run_notes_warn(const struct hp_query *query, hp_notify *notify)
{
    for (size_t i = 0; i < HP_MIN(query->run.notes.count, MAX_RUN_NOTES); i++)
        notify("warning", hp_query_note(query, i));
    if (query->run.notes.count > MAX_RUN_NOTES)
        notify("warning",
               hp_format_short(
                   "'hprof-report summary --format json' lists %s.",
                   hp_format_count(query->run.notes.count - MAX_RUN_NOTES, "more note").text)
                   .text);
}

void hp_view_write(const struct hp_view *view, const struct hp_view_context *context,
                   const struct hp_table_writer *writer, FILE *out, hp_notify *notify)
{
    if (!writer->stands_alone)
        hp_run_notes_warn(context->query, notify);
    if (writer == &hp_text_writer && view->print) {
        view->print(context, out);
        return;
    }
    if (writer == &hp_text_writer && view->compose) {
        struct hp_document document = {0};
        view->compose(context, &document);
        hp_document_write(&document, out);
        hp_document_deinit(&document);
        return;
    }
    struct hp_table table;
    struct hp_view_context limited = *context;
    limited.top = hp_view_row_limit(context, writer == &hp_text_writer ? TEXT_ROWS : HP_ALL_ROWS);
    hp_view_tabulate(view, &limited, &table);
    for (size_t i = 0; writer->stands_alone && i < context->query->run.notes.count; i++)
        hp_table_note(&table, "%s", hp_query_note(context->query, i));
    writer->write(&table, out);
    for (size_t i = 0; !writer->writes_notes && i < table.notes.count; i++)
        notify("note", table.notes.items[i]);
    hp_table_deinit(&table);
}

double hp_view_percent(const struct hp_view_context *context, int64_t part_ns)
{
    int64_t total_ns = context->tree->total_ns;
    return total_ns > 0 ? 100.0 * (double)part_ns / (double)total_ns : NAN;
}
