/* Narrows a merged run to a span of time. */
#ifndef HP_MERGE_QUERY_WINDOW_H
#define HP_MERGE_QUERY_WINDOW_H

#include "merge/run/merged_file.h"

/* Computes the chosen ranks' costs and traffic again from their events. `run` was read whole from
 * `store`. Fails if those ranks did not run in that span. */
int hp_window_apply(struct hp_run *run, struct hp_merged_file *store,
                    const struct hp_selection *selection, struct hp_error *err);

static inline bool hp_selection_has(const struct hp_selection *selection, int32_t rank)
{
    return !selection->ranks.count || hp_rank_set_has(&selection->ranks, rank);
}

#endif
