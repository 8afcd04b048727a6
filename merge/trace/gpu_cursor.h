/* Reads the GPU events of one or more ranks, in the order in which they begin.
 *
 *     hp_gpu_cursor_init(&cursor, &reader, interval);
 *     hp_gpu_cursor_add_rank(&cursor, rank);
 *     for (const struct hp_gpu_event *event; (event = hp_gpu_next(&cursor));)
 *         ...
 *
 * Only the chunks that reach into the interval are read. Each is decoded when its first row is due
 * and dropped after its last, so memory follows how far CUPTI's records are out of order, and not
 * how many there are. */
#ifndef HP_MERGE_TRACE_GPU_CURSOR_H
#define HP_MERGE_TRACE_GPU_CURSOR_H

#include "merge/trace/lookup.h"
#include "merge/trace/trace.h"
#include "runtime/base/min_heap.h"

struct hp_gpu_event {
    /* As stored, in ticks, and never padding. `launched` equals the `begin_ticks` of the launching
     * call, on any thread of the rank. */
    struct hp_gpu_row row;
    const struct hp_rank_row *rank;
    uint32_t node;   /* below that of the launching call; only HP_GPU_LOST may have HP_NONE */
    uint32_t region; /* a node, or HP_NONE */
    uint32_t device; /* a row of the run's activity.devices, or HP_NONE */
    /* False for HP_GPU_LOST and HP_GPU_UNTIMED. Such an event is given if its chunk is read, inside
     * the interval or not. It begins and ends at its launch, or without one at 0. */
    bool is_timed;
    int64_t begin_ns, end_ns;
    int64_t launched_ns; /* or HP_UNKNOWN */
};

struct hp_gpu_cursor {
    uint64_t damaged_chunks; /* met so far; their events are left out */
    uint64_t untimed;        /* CUPTI records met so far that were lost or have no times */

    struct hp_trace_reader *reader;
    struct hp_interval interval;
    HP_ARRAY(struct hp_gpu_cursor_chunk) chunks;
    struct hp_min_heap due; /* of `chunks`, by the time of their next event */
    struct hp_gpu_event event;
};

/* The run's clocks must have been aligned. */
void hp_gpu_cursor_init(struct hp_gpu_cursor *cursor, struct hp_trace_reader *reader,
                        struct hp_interval interval);
void hp_gpu_cursor_deinit(struct hp_gpu_cursor *cursor);

/* Before the first event is asked for. False if the rank has no chunk to read. */
bool hp_gpu_cursor_add_rank(struct hp_gpu_cursor *cursor, const struct hp_rank_row *rank);

/* Timed events are those that reach into the interval, uncut. NULL at the end. The event is valid
 * until the next. */
const struct hp_gpu_event *hp_gpu_next(struct hp_gpu_cursor *cursor);

/* The rank's rows of the run's activity.gpu_chunks, and of its activity.devices. */
struct hp_row_range hp_gpu_chunks_of(const struct hp_run *run, const struct hp_rank_row *rank);
struct hp_row_range hp_gpu_devices_of(const struct hp_run *run, const struct hp_rank_row *rank);

/* The row among `devices` that a rank's events call `number`, or HP_NONE. */
uint32_t hp_gpu_find_device(const struct hp_run *run, struct hp_row_range devices, uint32_t number);

/* These check a row that is not padding. The second also checks that its paths are the rank's. */
bool hp_gpu_row_is_possible(const struct hp_gpu_row *row, const struct hp_rank_row *rank);
bool hp_gpu_row_is_valid(const struct hp_gpu_row *row, const struct hp_rank_row *rank);

/* The ticks by which rows are put in order; 0 for a row with no time at all. */
static inline uint64_t hp_gpu_row_time(const struct hp_gpu_row *row)
{
    if (row->kind == HP_GPU_LOST)
        return 0;
    return row->flags & HP_GPU_UNTIMED ? row->launched : row->begin;
}

#endif
