/* Finds the threads whose events end in a loop that does nothing but poll, and for how long they
 * have been in it. Unlike a blocking call, such a wait leaves no open call to show its length. */
#ifndef HP_MERGE_MATCH_FINAL_POLLS_H
#define HP_MERGE_MATCH_FINAL_POLLS_H

#include "merge/trace/scan.h"

/* Fills the run's `final_polls`. It reads only ranks that never left MPI, and were traced to their
 * end. */
extern const struct hp_analysis hp_final_polls_analysis;

#endif
