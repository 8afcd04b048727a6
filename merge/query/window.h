/* Narrows a merged run to a span of time. */
#ifndef HP_MERGE_QUERY_WINDOW_H
#define HP_MERGE_QUERY_WINDOW_H

#include "merge/run/merged_file.h"

/* Computes the chosen ranks' costs and traffic again from their events. `run` was read whole from
 * `store`. Fails if those ranks did not run in that span. */
int hp_window_apply(struct hp_run *run, struct hp_merged_file *store,
                    const struct hp_selection *selection, struct hp_error *err);

#endif
