/* The timeline view's text form, which hprof-merge prints too. */
#ifndef HP_ANALYSIS_DIAGNOSIS_TIMELINE_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_TIMELINE_VIEW_H

#include "analysis/table/document.h"
#include "merge/query/query.h"

enum {
    HP_TIMELINE_GROUPS = 4
};

/* Adds up to `groups` rows of ranks, and as many of GPUs. False, having added nothing, if no
 * time was traced. */
bool hp_timeline_compose(const struct hp_query *query, size_t groups, struct hp_document *document);

#endif
