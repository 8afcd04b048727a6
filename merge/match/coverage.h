/* How far a rank's events can be matched. After a lost send or receive, every later one on its
 * channel would get the wrong partner. */
#ifndef HP_MERGE_MATCH_COVERAGE_H
#define HP_MERGE_MATCH_COVERAGE_H

#include "merge/trace/trace.h"

/* A loss must be known before any other thread has passed it, so this reads a rank that has lost
 * events ahead of the scan. */
struct hp_coverage_row hp_find_coverage(const struct hp_rank_trace *rank);

#endif
