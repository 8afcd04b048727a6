/* Works out a run's activity from its events: for the whole run in the merge, and again for a span
 * or a region when a view asks for one. */
#ifndef HP_MERGE_GPU_MEASURE_H
#define HP_MERGE_GPU_MEASURE_H

#include "merge/profile/costs.h"
#include "merge/run/merged_file.h"

struct hp_activity_job {
    struct hp_run *run; /* with its clocks aligned and its GPUs identified */
    const struct hp_trace *trace;
    struct hp_block_source source;
    const struct hp_rank_costs *costs; /* says which ranks are wanted, and their windows */
    int64_t from_ns, to_ns;            /* the same span, on the run's timeline */
    unsigned threads;
    struct hp_progress *progress;
};

/* Replaces all of the run's activity but `devices` and `gpu_chunks`. */
void hp_activity_measure(const struct hp_activity_job *job);

/* Adds the run's notes about GPU records that were lost, untimed or shifted. */
void hp_activity_note(struct hp_run *run);

#endif
