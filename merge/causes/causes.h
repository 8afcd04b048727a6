/* The analysis that traces waits to their causes. It reads the stored wait states and messages, and
 * works alike for a whole run and for an interval of it:
 *
 * 1. delays.c      passes each wait's cost back to the intervals of the threads that were late, and
 *                  follows the critical path.
 * 2. intervals.c   sums, during the scan, what the threads did in those intervals.
 * 3. excess.c      compares what the late threads did with what their waiters did.
 *
 * Beside them replay.c replays the run on a perfect network, for efficiency.c. The results are the
 * tables of merge/run/wait_rows.h, and docs/reference/waits.md defines their numbers. */
#ifndef HP_MERGE_CAUSES_CAUSES_H
#define HP_MERGE_CAUSES_CAUSES_H

#include "merge/trace/scan.h"

extern const struct hp_analysis hp_causes_analysis;

#endif
