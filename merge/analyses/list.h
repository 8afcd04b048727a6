/* The one list of analyses, which the merge and the queries for a part of a run both use. */
#ifndef HP_MERGE_ANALYSES_LIST_H
#define HP_MERGE_ANALYSES_LIST_H

#include "merge/trace/scan.h"

enum hp_analysis_choice {
    HP_ANALYSES_BEFORE_CLOCKS,
    HP_ANALYSES_AFTER_CLOCKS,
    HP_ALL_ANALYSES,
};

/* Collective. Begins the chosen analyses, and scans with those that have something to do. `extra`
 * is one that the caller has begun itself, or NULL. */
int hp_analyses_run(struct hp_scan *scan, enum hp_analysis_choice choice,
                    const struct hp_active_analysis *extra, struct hp_error *err);

#endif
