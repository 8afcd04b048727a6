/* The hangs view's text form, with which hprof-merge opens for an unfinished run. */
#ifndef HP_ANALYSIS_DIAGNOSIS_HANGS_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_HANGS_VIEW_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/document.h"

/* True if any chosen rank did not run to its end. */
bool hp_query_is_unfinished(const struct hp_query *query);

/* Adds up to `limit` groups of ranks, the rank that they wait for, and the stack of that rank. */
void hp_hangs_compose(const struct hp_call_tree *tree, size_t limit, struct hp_document *document);

#endif
