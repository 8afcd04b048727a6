/* A view turns a query into a table, and prints nothing. To add one, write a file that defines its
 * struct, add a line to analysis/registry/views.h, and describe its
 * columns in docs/reference/views.md. */
#ifndef HP_ANALYSIS_PROFILE_VIEW_H
#define HP_ANALYSIS_PROFILE_VIEW_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/document.h"
#include "analysis/table/table.h"
#include "analysis/table/writer.h"

#define HP_ALL_ROWS SIZE_MAX

/* Takes a sentence for standard error. `kind` is "warning" or "note". */
typedef void hp_notify(const char *kind, const char *text);

struct hp_what_if;

/* What a view is given. */
struct hp_view_context {
    const struct hp_query *query;
    const struct hp_call_tree *tree;
    size_t top;              /* the rows asked for, or HP_ALL_ROWS; 0 leaves it to the format */
    const char *operand;     /* as typed after the view's name; may be NULL */
    const char *source_path; /* more folders with source files, joined by ':'; may be NULL */
    const struct hp_what_if *what_if; /* after hp_what_if_predict; may be NULL */
};

struct hp_view {
    const char *name, *summary;
    const struct hp_column *columns;
    /* Appends rows, the most important first; those past `top` are cut afterwards. A view that
     * has no rows adds a note that says why. */
    void (*fill)(const struct hp_view_context *context, struct hp_table *table);
    /* A text form for people, where the table would not serve; may be NULL. */
    void (*compose)(const struct hp_view_context *context, struct hp_document *document);
    /* Only for a layout that another tool defines, as gprof does; may be NULL. */
    void (*print)(const struct hp_view_context *context, FILE *out);
    bool reads_waits; /* so a query of an interval has to analyse them again */
    /* What may follow the view's name, as the help calls it, such as "FUNCTION"; or NULL. The
     * view must also work without one. */
    const char *operand;
    /* Fails if the context's operand, which is not NULL, names nothing in the run or too much. */
    int (*check_operand)(const struct hp_view_context *context, struct hp_error *err);
};

/* Initialises `table` with the view's rows, up to the context's `top`. */
void hp_view_tabulate(const struct hp_view *view, const struct hp_view_context *context,
                      struct hp_table *table);

/* Writes the view to `out`. Notes that the format has no place for go to `notify`. */
void hp_view_write(const struct hp_view *view, const struct hp_view_context *context,
                   const struct hp_table_writer *writer, FILE *out, hp_notify *notify);

/* Gives `notify` the notes about the whole run, or if there are many, the first of them. */
void hp_run_notes_warn(const struct hp_query *query, hp_notify *notify);

/* The rows to show: `top` if it was given, else `fallback`. */
static inline size_t hp_view_row_limit(const struct hp_view_context *context, size_t fallback)
{
    return context->top ? context->top : fallback;
}

/* `part_ns` as a percentage of all recorded time; unknown if there is none. */
double hp_view_percent(const struct hp_view_context *context, int64_t part_ns);

#define HP_NOTE_NO_TIME "No time was recorded for these ranks in this span."
#define HP_NOTE_NO_MPI "No MPI call was recorded for these ranks in this span."
#define HP_NOTE_NO_MESSAGES "No point-to-point message was recorded for these ranks in this span."

#endif
