/* Takes over the GPU tables of rank files, and checks every row of them. */
#ifndef HP_MERGE_INPUT_GPU_TABLES_H
#define HP_MERGE_INPUT_GPU_TABLES_H

#include "merge/input/rank_file.h"
#include "merge/input/staging_file.h"
#include "merge/run/merged_file.h"

/* Copies the GPU events of an open file to the staging file, and finds the devices that they or its
 * totals name. The results stay in the file's struct. */
void hp_gpu_read(struct hp_rank_file *file, struct hp_staging_file *staging);

/* Adds those results to the run. The file is no longer open. */
void hp_gpu_import(struct hp_run *run, const struct hp_rank_file *file,
                   const struct hp_rank_row *rank);

/* Once all ranks are in: sorts the devices, and makes one GPU of those with the same UUID. */
void hp_gpu_identify(struct hp_run *run);

#endif
