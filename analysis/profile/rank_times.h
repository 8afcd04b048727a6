/* One rank's time in each call path. Loading a rank costs what that rank ran, not the whole tree,
 * so a pass over all ranks is linear in the size of the profile. */
#ifndef HP_ANALYSIS_PROFILE_RANK_TIMES_H
#define HP_ANALYSIS_PROFILE_RANK_TIMES_H

#include "analysis/profile/call_tree.h"

/* Of a path and all below it. Work is time outside calls that wait. */
struct hp_path_time {
    int64_t total_ns, work_ns;
    uint64_t samples;
    bool listed;
};

struct hp_rank_times {
    const struct hp_call_tree *tree;
    struct hp_path_time *of_path;
    uint32_t *paths; /* those that the loaded rank ran */
    size_t path_count;
};

void hp_rank_times_init(struct hp_rank_times *times, const struct hp_call_tree *tree);
void hp_rank_times_deinit(struct hp_rank_times *times);
void hp_rank_times_load(struct hp_rank_times *times, const struct hp_rank_row *rank);

/* True for frames in which a rank that is early waits for one that is late. */
static inline bool hp_frame_waits(enum hp_frame_kind kind)
{
    return kind == HP_FRAME_MPI || kind == HP_FRAME_HPROF;
}

#endif
