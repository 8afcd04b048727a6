/* hprof's own cost on each rank: measured where that is free, else estimated from counts. */
#ifndef HP_MERGE_INPUT_OVERHEAD_H
#define HP_MERGE_INPUT_OVERHEAD_H

#include "merge/run/run.h"

struct hp_rank_file;

void hp_overhead_import(struct hp_run *run, const struct hp_rank_file *file);

/* Completes the rows, once the run has its profile. */
void hp_overhead_estimate(struct hp_run *run);

#endif
