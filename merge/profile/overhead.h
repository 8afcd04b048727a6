/* hprof's own cost on each rank: measured where that is free, and otherwise counts times prices. */
#ifndef HP_MERGE_PROFILE_OVERHEAD_H
#define HP_MERGE_PROFILE_OVERHEAD_H

#include <stdbool.h>
#include <stdint.h>

struct hp_rank_file;
struct hp_run;

/* Of the whole run. Only ranks whose recorder finished have one; they are in order. */
struct hp_overhead_row {
    int64_t wall_ns;
    int64_t calls_ns, samples_ns; /* estimated */
    int64_t sync_ns, recorder_ns; /* measured */
    int32_t rank;
    uint32_t tick_read_ns, cpu_clock_read_ns; /* on its host */
    uint32_t unused;
};

void hp_overhead_import(struct hp_run *run, const struct hp_rank_file *file);

/* Completes the rows, once the run has its costs. */
void hp_overhead_estimate(struct hp_run *run);

bool hp_overhead_is_valid(const struct hp_run *run);

#endif
