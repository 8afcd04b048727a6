#include "analysis/profile/view.h"

#include <math.h>

enum {
    TEXT_ROWS = 50,
    RUN_NOTES_SAID = 20
};

void hp_view_tabulate(const struct hp_view *view, const struct hp_study *study,
                      struct hp_table *table)
{
    hp_table_init(table, view->name, view->columns);
    view->fill(study, table);
    hp_table_cut(table, hp_study_limit(study, HP_ALL_ROWS));
}

void hp_run_notes_warn(const struct hp_query *query, hp_notify *notify)
{
    for (size_t i = 0; i < HP_MIN(query->run.notes.count, RUN_NOTES_SAID); i++)
        notify("warning", hp_query_note(query, i));
    if (query->run.notes.count > RUN_NOTES_SAID)
        notify("warning",
               hp_phrase_format(
                   "'hprof-report summary --format json' lists %s.",
                   hp_phrase_count(query->run.notes.count - RUN_NOTES_SAID, "more note").text)
                   .text);
}

void hp_view_write(const struct hp_view *view, const struct hp_study *study,
                   const struct hp_writer *writer, FILE *out, hp_notify *notify)
{
    if (!writer->stands_alone)
        hp_run_notes_warn(study->query, notify);
    if (writer == &hp_text_writer && view->print) {
        view->print(study, out);
        return;
    }
    if (writer == &hp_text_writer && view->compose) {
        struct hp_document document = {0};
        view->compose(study, &document);
        hp_document_write(&document, out);
        hp_document_deinit(&document);
        return;
    }
    struct hp_table table;
    struct hp_study limited = *study;
    limited.top = hp_study_limit(study, writer == &hp_text_writer ? TEXT_ROWS : HP_ALL_ROWS);
    hp_view_tabulate(view, &limited, &table);
    for (size_t i = 0; writer->stands_alone && i < study->query->run.notes.count; i++)
        hp_table_note(&table, "%s", hp_query_note(study->query, i));
    writer->write(&table, out);
    for (size_t i = 0; !writer->writes_notes && i < table.notes.count; i++)
        notify("note", table.notes.items[i]);
    hp_table_deinit(&table);
}

double hp_study_percent(const struct hp_study *study, int64_t part_ns)
{
    int64_t total_ns = study->tree->total_ns;
    return total_ns > 0 ? 100.0 * (double)part_ns / (double)total_ns : NAN;
}
