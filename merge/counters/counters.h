/* Works out what --counters counted: by call path, by region and over time. */
#ifndef HP_MERGE_COUNTERS_COUNTERS_H
#define HP_MERGE_COUNTERS_COUNTERS_H

#include "merge/trace/scan.h"

/* Fills `counters` and `counter_states` from the collector's table, once that has been placed. */
void hp_counters_gather(struct hp_run *run);

/* After that, replaces the run's counter_profile, counter_regions and counter_bins. */
extern const struct hp_analysis hp_counters_analysis;

#endif
