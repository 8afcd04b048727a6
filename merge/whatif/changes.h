/* Turns scenarios into the changes to each thread's times that the replay reads. */
#ifndef HP_MERGE_WHATIF_CHANGES_H
#define HP_MERGE_WHATIF_CHANGES_H

#include "merge/causes/replay.h"
#include "merge/trace/scan.h"
#include "merge/whatif/scenario.h"

struct hp_time_changes {
    struct hp_shuffle records; /* as in struct hp_replay; the part is the scenario's number */
    /* By scenario: the mean rank's time in what is balanced or overlapped. The records take that
     * work out, so it has to be added to the end of the replay. */
    int64_t *shared_ns;
    bool *is_helper; /* by thread; see merge/causes/helper_threads.h */
    bool *is_joined; /* by thread: it communicates, and the main one is idle until it has ended */
    struct hp_network measured; /* the run's own, if a scenario has another */
};

/* Whether the replay needs that row of the run's `threads`, which belongs to `rank`. */
static inline bool hp_thread_is_replayed(const struct hp_run *run, const struct hp_rank_row *rank,
                                         size_t thread)
{
    const struct hp_thread_extent_row *extent = &run->thread_extents.items[thread];
    return extent->has_events &&
           (extent->has_operations || thread - rank->threads.first == rank->main_thread);
}

/* Covers the scan's interval. The caller deinitialises `changes`, also after a failure. */
int hp_time_changes_init(struct hp_time_changes *changes, struct hp_scan *scan,
                         const struct hp_scenario *scenarios, size_t count, struct hp_error *err);
void hp_time_changes_deinit(struct hp_time_changes *changes);

#endif
