/* The hangs view's text form, with which hprof-merge opens for an unfinished run. */
#ifndef HP_ANALYSIS_DIAGNOSIS_HANGS_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_HANGS_VIEW_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/document.h"

/* Adds up to `limit` groups of ranks, who holds them up, and the stack of that rank. */
void hp_hangs_compose(const struct hp_call_tree *tree, size_t limit, struct hp_document *document);

#endif
