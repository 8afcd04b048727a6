/* Works out a run's counts from its events: for the whole run in the merge, and again for a span or
 * a region when a view asks for one. */
#ifndef HP_MERGE_COUNTERS_COUNTERS_H
#define HP_MERGE_COUNTERS_COUNTERS_H

#include "merge/profile/costs.h"
#include "runtime/format/schema.h"

extern const struct hp_field hp_counters_fields[], hp_counter_states_fields[],
    hp_counter_costs_fields[], hp_counter_regions_fields[], hp_counter_bins_fields[];

struct hp_counters_job {
    struct hp_run *run; /* with its clocks aligned */
    struct hp_block_source source;
    const struct hp_rank_costs *costs; /* says which ranks are wanted, and their windows */
    int64_t from_ns, to_ns;            /* the same span, on the run's timeline */
    unsigned threads;
    struct hp_progress *progress;
};

/* Fills `counters` and `counter_states` from the side table, once that has been placed. */
void hp_counters_gather(struct hp_run *run);

/* Replaces the other tables of the run's `counting`. Reads nothing if there are no counters. */
void hp_counters_measure(const struct hp_counters_job *job);

#endif
