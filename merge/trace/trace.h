/* A run together with what is too large for memory: its events, its GPU events, and its indexed
 * tables. These stay in compressed chunks, in merged.h5 or in the merge's temporary files.
 *
 * Events are read through batches (batch.h): by the scan for analyses (scan.h), and one at a time
 * through the event cursor. Threads may share a trace if each has a reader of its own. */
#ifndef HP_MERGE_TRACE_TRACE_H
#define HP_MERGE_TRACE_TRACE_H

#include "merge/run/merged_file.h"
#include "runtime/format/chunk.h"

#define HP_NEVER UINT64_MAX /* in place of ticks */

/* Part of the run's timeline: from `from_ns` up to but not including `to_ns`. */
struct hp_interval {
    int64_t from_ns, to_ns;
};

#define HP_WHOLE_RUN ((struct hp_interval){.from_ns = 0, .to_ns = INT64_MAX})

static inline bool hp_interval_overlaps(struct hp_interval interval, int64_t begin_ns,
                                        int64_t end_ns)
{
    return begin_ns < interval.to_ns && (end_ns > interval.from_ns || begin_ns >= interval.from_ns);
}

/* The length of what two intervals have in common. */
static inline int64_t hp_overlap(int64_t begin, int64_t end, int64_t from, int64_t to)
{
    return HP_MAX(HP_MIN(end, to) - HP_MAX(begin, from), 0);
}

struct hp_chunk_source {
    struct hp_block_source chunks;
    size_t chunk_rows; /* with padding */
};

struct hp_trace {
    struct hp_run *run;
    struct hp_merged_file *file; /* NULL during a merge, whose own rows need no checks */
    struct hp_block_source blocks, gpu_chunks;
    struct hp_chunk_source indexed[HP_INDEXED_TABLES];
};

/* `run` was read whole from `file`. Both must outlive the trace, which owns nothing. */
void hp_trace_init(struct hp_trace *trace, struct hp_run *run, struct hp_merged_file *file);

/* Reads and checks the merged.h5 at `path`, without the tables `for_views`. NULL on failure. */
struct hp_trace *hp_trace_open(const char *path, struct hp_error *err);
void hp_trace_close(struct hp_trace *trace);

/* One thread's buffers for reading a trace. */
struct hp_trace_reader {
    const struct hp_trace *trace;
    const struct hp_run *run;
    struct hp_codec *codec;
    struct hp_packed_block packed;
};

void hp_trace_reader_init(struct hp_trace_reader *reader, const struct hp_trace *trace);
void hp_trace_reader_deinit(struct hp_trace_reader *reader);

/* Decodes the first `count` rows of a chunk, unchecked. -1 if it is damaged. */
int hp_trace_read_chunk(struct hp_trace_reader *reader, struct hp_block_source source,
                        uint64_t number, size_t row_size, size_t chunk_rows, void *rows,
                        size_t count);

/* One rank, ready to have its threads' events read. */
struct hp_rank_trace {
    struct hp_trace_reader *reader;
    const struct hp_run *run;
    const struct hp_rank_row *row;
    uint32_t index;               /* of that row */
    struct hp_map object_numbers; /* from those in its signatures to rows of `objects` */
    /* Thread t's rows of `blocks` are blocks[thread_starts[t]] to blocks[thread_starts[t + 1]]. */
    uint64_t *blocks;
    size_t *thread_starts;
};

void hp_rank_trace_init(struct hp_rank_trace *rank, struct hp_trace_reader *reader, uint32_t index);
void hp_rank_trace_deinit(struct hp_rank_trace *rank);

struct hp_thread_trace {
    uint32_t number;        /* within its rank */
    uint32_t index;         /* its row of the run's threads */
    bool counts;            /* it belongs to the rank's own process, and not to a wrapper script */
    uint64_t begin;         /* ticks */
    const uint64_t *blocks; /* rows of the run's `blocks`, in time order; owned by the rank */
    size_t block_count;
};

struct hp_thread_trace hp_thread_trace_of(const struct hp_rank_trace *rank, uint32_t number);

/* The row of `ranks` that a row of `threads` belongs to, for each of the latter. The caller frees
 * it. HP_NONE where a damaged file gives a thread to no rank. */
uint32_t *hp_ranks_of_threads(const struct hp_run *run);

/* When the events of that row of `ranks` end, if that is before the rank does; else INT64_MAX. */
int64_t hp_events_end_early_at(const struct hp_run *run, size_t rank);

/* The mean length of a rank's tick over its life:
 * on its host's clock, and on the run's timeline. */
double hp_host_ns_per_tick(const struct hp_run *run, const struct hp_rank_row *rank);
double hp_run_ns_per_tick(const struct hp_run *run, const struct hp_rank_row *rank);

/* Converts a rank's ticks to the run's timeline, quickly where they come roughly in order. */
struct hp_time_cursor {
    struct hp_clock_cursor to_host, to_run;
};

/* The run's clocks must have been aligned. */
struct hp_time_cursor hp_time_cursor_of(const struct hp_run *run, const struct hp_rank_row *rank);

/* Never negative. `ticks` must not exceed HP_TIME_LIMIT, which holds for every checked row. */
static inline int64_t hp_time_at(struct hp_time_cursor *cursor, uint64_t ticks)
{
    int64_t host_ns = hp_clock_cursor_at(&cursor->to_host, (int64_t)ticks);
    int64_t ns = hp_clock_cursor_at(&cursor->to_run, host_ns);
    return ns > 0 ? ns : 0;
}

#endif
