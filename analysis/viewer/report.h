/* report.html: the page with a run's data inside it. */
#ifndef HP_ANALYSIS_VIEWER_REPORT_H
#define HP_ANALYSIS_VIEWER_REPORT_H

#include "analysis/profile/call_tree.h"

#define HP_REPORT_NAME "report.html"

enum {
    HP_REPORT_MAX_BYTES = 10 * 1000 * 1000
};

/* Writes it beside the merged.h5 of the tree's query, which is of the whole run, and makes it
 * coarser until it is smaller than `max_bytes`. Returns its path, which the caller frees, or NULL
 * on failure. */
char *hp_report_write(const struct hp_call_tree *tree, size_t max_bytes, struct hp_error *err);

/* Remakes the report beside `merged` if it was made from another merged.h5, or by another version
 * of the page or the analysis. It makes none where there is none, and leaves alone a folder that
 * cannot be written. */
int hp_report_refresh(const char *merged, struct hp_error *err);

#endif
