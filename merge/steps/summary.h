/* Sums up each rank's steps in a few numbers: which stand out, and whether they drift. */
#ifndef HP_MERGE_STEPS_SUMMARY_H
#define HP_MERGE_STEPS_SUMMARY_H

#include "merge/trace/scan.h"

/* Fills the run's `step_summaries` and `slow_steps` from the steps that lie wholly in the scan's
 * interval. --region does not apply, since it would cut steps apart. */
extern const struct hp_analysis hp_step_summary_analysis;

#endif
