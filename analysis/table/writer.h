/* Writers turn any table into one format. To add one, write a file that defines its struct, and
 * add a line to HP_WRITERS. */
#ifndef HP_ANALYSIS_TABLE_WRITER_H
#define HP_ANALYSIS_TABLE_WRITER_H

#include "analysis/table/table.h"
#include "analysis/text/format.h"

#include <stdio.h>

struct hp_table_writer {
    const char *name;
    /* The caller finds write errors with ferror. */
    void (*write)(const struct hp_table *table, FILE *out);
    bool writes_notes; /* else the table's notes are left to the caller */
    bool stands_alone; /* its readers may never see standard error, so it gets the run's notes */
};

#define HP_WRITERS(X)                                                                              \
    X(hp_text_writer)                                                                              \
    X(hp_csv_writer)                                                                               \
    X(hp_json_writer)

#define HP_DECLARE_WRITER(writer) extern const struct hp_table_writer writer;
HP_WRITERS(HP_DECLARE_WRITER)

/* An option parser: `value` is a const struct hp_table_writer *. */
int hp_parse_writer(const char *text, void *value, struct hp_error *err);

/* A known cell that is not text, as JSON and CSV have it: times are exact to the nanosecond. */
struct hp_short_text hp_cell_literal(union hp_cell cell, enum hp_type type);

#endif
