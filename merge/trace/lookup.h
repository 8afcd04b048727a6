/* Translates single path numbers and ticks of a rank into nodes and times of the run. */
#ifndef HP_MERGE_TRACE_LOOKUP_H
#define HP_MERGE_TRACE_LOOKUP_H

#include "merge/run/run.h"

/* The node of a rank's path if that is a frame of `kind`, else HP_NONE. Accepts any path. */
static inline uint32_t hp_run_node_of(const struct hp_run *run, const struct hp_rank_row *rank,
                                      uint32_t path, enum hp_frame_kind kind)
{
    if (path >= rank->paths.count)
        return HP_NONE;
    uint32_t node = run->paths.items[rank->paths.first + path].node;
    return hp_run_node_kind(run, node) == kind ? node : HP_NONE;
}

static inline bool hp_rank_has_frames(const struct hp_run *run, const struct hp_rank_row *rank,
                                      enum hp_frame_kind kind)
{
    for (uint32_t path = 0; path < rank->paths.count; path++)
        if (hp_run_node_of(run, rank, path, kind) != HP_NONE)
            return true;
    return false;
}

/* The same as hp_time_at, without a cursor, and for any ticks. */
static inline int64_t hp_run_instant(const struct hp_run *run, const struct hp_rank_row *rank,
                                     uint64_t ticks)
{
    int64_t ns = hp_run_time_of(run, rank, HP_MIN(ticks, (uint64_t)HP_TIME_LIMIT));
    return ns > 0 ? ns : 0;
}

#endif
