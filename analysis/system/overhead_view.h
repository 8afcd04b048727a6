/* hprof's estimate of its own overhead. */
#ifndef HP_ANALYSIS_SYSTEM_OVERHEAD_VIEW_H
#define HP_ANALYSIS_SYSTEM_OVERHEAD_VIEW_H

#include "merge/query/query.h"

#include <stdio.h>

/* All of it, as a share of the chosen ranks' wall time over the whole run; NaN if it is unknown. */
double hp_overhead_percent(const struct hp_query *query);

/* What the wrappers cost the rank at this index over the whole run; 0 if that is unknown. */
double hp_overhead_of_calls_ns(const struct hp_query *query, size_t index);

/* In words, for the summary; "" if it is unknown. The caller frees it. */
char *hp_overhead_describe(const struct hp_query *query);

#endif
