/* The columns of the tables in merge/run/gpu_rows.h, and their checks. */
#ifndef HP_MERGE_GPU_TABLES_H
#define HP_MERGE_GPU_TABLES_H

#include "merge/run/run.h"
#include "runtime/format/schema.h"

extern const struct hp_field hp_devices_fields[], hp_gpu_chunks_fields[], hp_gpus_fields[],
    hp_gpu_work_fields[], hp_timings_fields[], hp_gpu_memory_fields[], hp_gpu_idle_fields[],
    hp_lanes_fields[], hp_thread_names_fields[];

/* For a run from a file, whose other tables have been checked. */
bool hp_activity_is_valid(const struct hp_run *run);

/* Drops the rows of ranks that are not chosen, and the lanes of GPUs that only they use. `devices`,
 * and what describes a GPU as a whole, `gpus` and `gpu_idle`, stay as they are. */
void hp_activity_select(struct hp_activity *activity, const struct hp_selection *selection);

#endif
