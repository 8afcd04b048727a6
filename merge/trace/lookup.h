/* Small look-ups for one rank: its nodes, its times on the run's timeline, and its rows. */
#ifndef HP_MERGE_TRACE_LOOKUP_H
#define HP_MERGE_TRACE_LOOKUP_H

#include "merge/trace/time_filter.h"
#include "runtime/base/sort.h"

#include <stdlib.h>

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

/* An interval that holds all of the filter's ticks, however their times are rounded. */
static inline struct hp_interval hp_interval_around(const struct hp_run *run,
                                                    const struct hp_rank_row *rank,
                                                    struct hp_time_filter filter)
{
    struct hp_interval interval = HP_WHOLE_RUN;
    if (filter.from)
        interval.from_ns = hp_run_instant(run, rank, filter.from) - 1;
    if (filter.to != HP_NEVER)
        interval.to_ns = hp_run_instant(run, rank, filter.to) + 1;
    return interval;
}

/* The totals of profile mode have no times, so they count only in a filter that holds them all. */
static inline bool hp_filter_holds_totals(struct hp_time_filter filter,
                                          const struct hp_rank_row *rank)
{
    return !filter.only && filter.from <= rank->profile_since && filter.to >= rank->state_ticks;
}

/* The first of `count` ascending ranks, `stride` bytes apart, that is not below `rank`. */
static inline size_t hp_first_row_from_rank(const char *ranks, size_t count, size_t stride,
                                            int64_t rank)
{
    return HP_PARTITION_POINT(i, 0, count, *(const int32_t *)(ranks + i * stride) < rank);
}

static inline struct hp_row_range hp_rows_of_rank(const void *ranks, size_t count, size_t stride,
                                                  int32_t rank)
{
    size_t first = hp_first_row_from_rank(ranks, count, stride, rank);
    size_t end = hp_first_row_from_rank(ranks, count, stride, (int64_t)rank + 1);
    return (struct hp_row_range){.first = first, .count = end - first};
}

/* One rank's rows of an HP_ARRAY that is sorted by its member `rank`. */
#define HP_ROWS_OF_RANK(array, world_rank)                                                         \
    hp_rows_of_rank((array).count ? &(array).items->rank : NULL, (array).count,                    \
                    sizeof *(array).items, world_rank)

/* Appends one rank's HP_ARRAY of rows to the run's, and frees it. */
#define HP_MOVE_ROWS(to, from) (HP_APPEND(to, (from).items, (from).count), free((from).items))

#endif
