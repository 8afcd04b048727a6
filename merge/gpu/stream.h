/* The GPU events of some ranks, in the order in which they begin on the run's timeline.
 *
 * A chunk is read when its first row is due and dropped after its last, so memory follows how far
 * CUPTI's records are out of order, not how many there are. Rows without a time come at any point.
 */
#ifndef HP_MERGE_GPU_STREAM_H
#define HP_MERGE_GPU_STREAM_H

#include "merge/run/merged_file.h"
#include "runtime/base/min_heap.h"

struct hp_gpu_stream {
    const struct hp_run *run;
    struct hp_merged_file *store;
    struct hp_codec *codec;
    struct hp_packed_block packed;
    HP_ARRAY(struct hp_gpu_cursor) cursors;
    struct hp_min_heap heap;
    uint64_t damaged_chunks;
};

struct hp_gpu_event {
    struct hp_gpu_row row; /* valid; its path ends in GPU work, and its region is one */
    const struct hp_rank_row *rank;
    uint32_t node, region; /* nodes of the run, or HP_NONE */
    uint64_t begin_ns;     /* 0 if it has no time */
};

void hp_gpu_stream_init(struct hp_gpu_stream *stream, const struct hp_run *run,
                        struct hp_merged_file *store);
void hp_gpu_stream_deinit(struct hp_gpu_stream *stream);

/* `chunks` are the rank's rows of `gpu_chunks`. */
void hp_gpu_stream_add(struct hp_gpu_stream *stream, const struct hp_rank_row *rank,
                       struct hp_row_range chunks);

bool hp_gpu_stream_next(struct hp_gpu_stream *stream, struct hp_gpu_event *event);

/* The node of a rank's path if that is a frame of `kind`, else HP_NONE. Accepts any path. */
uint32_t hp_run_node_of(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t path,
                        enum hp_frame_kind kind);

/* An instant on the run's timeline, which begins at 0. */
static inline uint64_t hp_run_instant(const struct hp_run *run, const struct hp_rank_row *rank,
                                      uint64_t ticks)
{
    int64_t ns = hp_run_time_of(run, rank, HP_MIN(ticks, (uint64_t)HP_TIME_LIMIT));
    return ns > 0 ? (uint64_t)ns : 0;
}

#endif
