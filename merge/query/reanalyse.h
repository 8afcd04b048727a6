/* Cuts a merged run to an interval of time, or to a region. */
#ifndef HP_MERGE_QUERY_REANALYSE_H
#define HP_MERGE_QUERY_REANALYSE_H

#include "merge/run/merged_file.h"

/* Runs the analyses again for the selection, and replaces their tables. `run` was read whole from
 * `file`. Fails if the chosen ranks did not run in that interval. */
int hp_reanalyse_selection(struct hp_run *run, struct hp_merged_file *file,
                           const struct hp_selection *selection, struct hp_error *err);

#endif
