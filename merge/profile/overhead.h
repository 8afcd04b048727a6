/* hprof's own cost on each rank: measured where that is free, and otherwise counts times prices. */
#ifndef HP_MERGE_PROFILE_OVERHEAD_H
#define HP_MERGE_PROFILE_OVERHEAD_H

#include "merge/run/run.h"

struct hp_rank_file;
struct hp_run;

void hp_overhead_import(struct hp_run *run, const struct hp_rank_file *file);

/* Completes the rows, once the run has its costs. */
void hp_overhead_estimate(struct hp_run *run);

bool hp_overhead_is_valid(const struct hp_run *run);

#endif
