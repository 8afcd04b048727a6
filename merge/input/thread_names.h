/* The names that NVTX gives threads, which a rank file holds as metadata. */
#ifndef HP_MERGE_INPUT_THREAD_NAMES_H
#define HP_MERGE_INPUT_THREAD_NAMES_H

#include "merge/input/rank_file.h"
#include "merge/run/run.h"

void hp_thread_names_import(struct hp_run *run, const struct hp_rank_file *file, int32_t rank);

/* After the last import. */
void hp_thread_names_sort(struct hp_activity *activity);

#endif
