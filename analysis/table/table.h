/* What a view returns: rows of typed cells, and notes. Writers format the cells by type. */
#ifndef HP_ANALYSIS_TABLE_TABLE_H
#define HP_ANALYSIS_TABLE_TABLE_H

#include "merge/query/query.h"
#include "runtime/base/memory.h"

enum hp_type {
    /* In `text`. Unknown is NULL. */
    HP_TEXT,
    HP_PATH,  /* of a file: the text form shows its base name */
    HP_RANKS, /* as in "0-31,40" */
    /* In `integer`. Unknown is HP_UNKNOWN. */
    HP_INTEGER,
    HP_BYTES,
    HP_SECONDS, /* holds nanoseconds, and is written in seconds */
    HP_BOOLEAN,
    /* In `real`. Unknown is NaN, or anything else that is not finite. */
    HP_REAL,
    HP_BYTE_RATE, /* bytes per second */
};

struct hp_column {
    const char *name; /* NULL ends a list */
    enum hp_type type;

    /* The rest concerns only the text form, which has 100 characters to a line. */
    bool data_only;        /* leave it out */
    bool right_aligned;    /* though it is text, as numbers are */
    bool uncut;            /* text is never shortened to fit the page */
    bool joined;           /* one space before it, instead of two */
    bool blank_if_unknown; /* instead of "-" */
    uint8_t min_width;
    uint8_t decimals; /* 0 leaves them to the writer */
    /* If not 0, the column holds each row's depth in a tree. It is not shown, but indents the next
     * column by up to this many spaces for each level. */
    uint8_t indent;
};

union hp_cell {
    const char *text;
    int64_t integer;
    double real;
};

struct hp_table {
    const char *name;
    struct hp_column *columns; /* owned, with their names */
    size_t column_count, column_capacity, row_count;
    HP_ARRAY(union hp_cell) cells; /* by row; owns their text */
    HP_ARRAY(char *) notes;
    /* The rest concerns only the text form. */
    char *title; /* owned; printed above the rows if there are any; or NULL */
    bool hides_header;
    /* If not 0, columns that do not fit the page go on below, after this many first ones again. */
    size_t repeated_columns;
};

/* `name` must outlive the table. `columns` is copied, and may be NULL. */
void hp_table_init(struct hp_table *table, const char *name, const struct hp_column *columns);
void hp_table_deinit(struct hp_table *table);

/* For columns that depend on the run. The table must have no rows yet. */
void hp_table_add_column(struct hp_table *table, struct hp_column column);
/* The place of a column that the table has. */
size_t hp_table_column(const struct hp_table *table, const char *name);

/* Copies a cell for each column, and their text. Empty text is unknown. */
void hp_table_append(struct hp_table *table, const union hp_cell *row, size_t cell_count);

/* Appends the cells that follow, as in HP_TABLE_ADD(table, {.text = name}, {.integer = 1}). */
#define HP_TABLE_ADD(table, ...)                                                                   \
    hp_table_append(table, (const union hp_cell[]){__VA_ARGS__},                                   \
                    sizeof((const union hp_cell[]){__VA_ARGS__}) / sizeof(union hp_cell))

/* Adds a sentence for the reader. */
void hp_table_note(struct hp_table *table, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void hp_table_copy_notes(struct hp_table *table, const struct hp_table *source);

#define HP_NOTE_CUT "Showing %zu of %zu rows; --top all shows the rest."

/* Notes that only `shown` of `all` rows are there, if that is fewer. */
void hp_table_note_cut(struct hp_table *table, size_t shown, size_t all);

/* Keeps the first `limit` rows, with a note if there were more. */
void hp_table_cut(struct hp_table *table, size_t limit);

static inline const union hp_cell *hp_table_row(const struct hp_table *table, size_t row)
{
    return &table->cells.items[row * table->column_count];
}

static inline bool hp_type_is_text(enum hp_type type)
{
    return type <= HP_RANKS;
}

/* For a cell: `value`, or HP_UNKNOWN. */
static inline int64_t hp_known_if(bool known, uint64_t value)
{
    return known ? (int64_t)value : HP_UNKNOWN;
}

bool hp_cell_is_known(union hp_cell cell, enum hp_type type);

#endif
