/* The pass that matches each message, and each collective across its ranks.
 *
 * Workers advance their ranks in rounds, all to about the same time, so that only what was in
 * flight at that time is held in memory. After a round they exchange notices: a send goes to the
 * owner of its receiver, and an arrival at a collective to the owner of that operation. */
#ifndef HP_MERGE_MATCH_MATCH_H
#define HP_MERGE_MATCH_MATCH_H

#include "merge/clocks/flights.h"
#include "merge/profile/costs.h"

struct hp_match_job {
    struct hp_run *run;
    struct hp_block_source source;
    const struct hp_rank_costs *costs;
    /* By host: from its CLOCK_MONOTONIC to a common time. Errors cost memory, not correctness. */
    const struct hp_clock_map *pace;
    struct hp_spill_file
        *flights; /* receives a struct hp_flight for each message between two hosts */
    unsigned threads;
    struct hp_progress *progress;
};

/* Counts matched and unmatched messages and collectives in the run, and reversed messages within
 * a host, which no alignment changes. Adds the operations that never completed. */
void hp_match_run(const struct hp_match_job *job);

/* Completes the run's open calls and pending operations, once its timeline is known: their nodes
 * and times, and who is absent from each collective. */
void hp_match_explain_unfinished(struct hp_run *run, const struct hp_rank_costs *costs);

#endif
