/* The timeline view's text form, which hprof-merge prints too. */
#ifndef HP_ANALYSIS_DIAGNOSIS_TIMELINE_VIEW_H
#define HP_ANALYSIS_DIAGNOSIS_TIMELINE_VIEW_H

#include "merge/query/query.h"

#include <stdio.h>

enum {
    HP_TIMELINE_GROUPS = 4
};

/* Prints up to `groups` rows of ranks, and as many of GPUs. False, having printed nothing, if no
 * time was traced. */
bool hp_timeline_print(const struct hp_query *query, size_t groups, FILE *out);

#endif
