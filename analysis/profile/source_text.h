/* Finding the source file that a build was made from, wherever it now is. */
#ifndef HP_ANALYSIS_PROFILE_SOURCE_TEXT_H
#define HP_ANALYSIS_PROFILE_SOURCE_TEXT_H

#include "merge/query/query.h"

struct hp_source_text {
    char *path;             /* where it was found; NULL if its lines cannot be shown */
    char *note;             /* why not, or why they may be wrong; or NULL */
    HP_ARRAY(char *) lines; /* from line 1, with no line ends */
    char *bytes;            /* which they point into */
};

/* `file` is the path at the build, of a file that has lines of `function`. `folders` are joined by
 * ':', and may be NULL. */
void hp_source_text_init(struct hp_source_text *source, const struct hp_query *query,
                         uint32_t function, const char *file, const char *folders);
void hp_source_text_deinit(struct hp_source_text *source);

/* The line that ends the function which begins on `first`, judged by its indentation; or 0. */
uint32_t hp_source_text_end(const struct hp_source_text *source, uint32_t first);

#endif
