/* A view's text form where one table is not enough: lines, paragraphs and tables in order. A view
 * says what they hold, and the text writer cleans, aligns, wraps and prints them. */
#ifndef HP_ANALYSIS_TABLE_DOCUMENT_H
#define HP_ANALYSIS_TABLE_DOCUMENT_H

#include "analysis/table/table.h"

#include <stdio.h>

/* Exactly one of `text` and `table` is set. */
struct hp_document_block {
    char *text;
    char *label; /* makes `text` a paragraph; without one it is a single line */
    struct hp_table *table;
};

/* All zeros is empty. It owns its blocks. */
struct hp_document {
    HP_ARRAY(struct hp_document_block) blocks;
};

void hp_document_deinit(struct hp_document *document);

/* A line that is never wrapped: a heading, or a command for the reader to paste. */
void hp_document_line(struct hp_document *document, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void hp_document_blank_line(struct hp_document *document);
/* Text that is wrapped beside its `label`, such as "Time: ", "1. " or "". */
void hp_document_paragraph(struct hp_document *document, const char *label, const char *text);
/* Adds an empty table for the caller to fill. With no `columns` it is a place for notes. */
struct hp_table *hp_document_table(struct hp_document *document, const struct hp_column *columns);
/* Adds the rows of `source` with only the columns in `names`, which NULL ends. */
struct hp_table *hp_document_table_from(struct hp_document *document, const struct hp_table *source,
                                        const char *const *names);

/* Adds a table without a header, whose rows are a label, a picture of time in characters, and a
 * remark or NULL. Charts with the same `label_width` line up. */
struct hp_table *hp_document_chart(struct hp_document *document, size_t label_width);
void hp_chart_add_row(struct hp_table *chart, const char *label, const char *picture,
                      const char *remark);

/* Writes it as text. The caller finds write errors with ferror. */
void hp_document_write(const struct hp_document *document, FILE *out);

#endif
