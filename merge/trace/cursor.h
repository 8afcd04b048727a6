/* The event cursor reads one thread's events within an interval, one at a time.
 *
 * Whatever reaches into the interval is given uncut; reports count it where it begins. A cursor
 * seeks by the table of blocks and holds one batch, so a late interval costs no more than an early
 * one. What a rank recorded in profile mode has no events: see its `profile_since`. Regions are
 * paired by regions.h, and GPU events are read by gpu_cursor.h.
 *
 *     struct hp_trace *trace = hp_trace_open(path, err);
 *     hp_trace_reader_init(&reader, trace);
 *     hp_rank_trace_init(&rank, &reader, index);
 *     hp_event_cursor_init(&cursor, &rank, thread, interval);
 *     for (const struct hp_event *event; (event = hp_event_next(&cursor));)
 *         ... */
#ifndef HP_MERGE_TRACE_CURSOR_H
#define HP_MERGE_TRACE_CURSOR_H

#include "merge/trace/batch.h"
#include "merge/trace/lookup.h"

/* enum hp_op says which fields apply. */
struct hp_event_op {
    enum hp_op op;
    uint32_t object; /* a row of the run's objects, or HP_NONE */
    int32_t peer, tag;
    uint32_t request, flags;
    uint64_t sent, received;
};

/* The kinds that a cursor gives:
 *   HP_EVENT_CALL      with all its operations. Folded polls are one call as long as their sum.
 *   HP_EVENT_SAMPLE    an instant outside calls.
 *   HP_EVENT_OFF_CPU   an interval outside calls, put just before the event that reported it.
 *   HP_EVENT_RESUME    an unrecorded interval: paused, lost or damaged.
 *   HP_EVENT_REGION_BEGIN, HP_EVENT_REGION_END, HP_EVENT_MARK   instants, not paired up.
 * They come in the order of their ends. Only a region's instants lie inside another event. */
struct hp_event {
    enum hp_event_kind kind;
    uint32_t node; /* a row of the run's nodes; HP_NONE in HP_EVENT_OFF_CPU and HP_EVENT_RESUME */
    int64_t begin_ns, end_ns;
    uint64_t begin_ticks, end_ticks; /* the rank's own */
    uint64_t weight_ns;              /* a sample's CPU time, or the time reported off the CPU */
    uint32_t calls;   /* how many it counts for: 0 if a language binding made it, many if folded */
    uint32_t request; /* of a region's end or beginning, as in HP_EVENT_REGION_BEGIN */
    bool unfinished;  /* the call never returned, and ends at the rank's last snapshot */
    const struct hp_unfinished_row *awaited; /* of such a call: what it was waiting for */
    bool damaged;                            /* the interval is a block that cannot be read */
    const struct hp_event_op *ops;           /* those that pass hp_op_is_listed() */
    size_t op_count;
};

struct hp_event_cursor {
    /* Set it to have each operation made during a pause, as the one operation of an unrecorded
     * interval that ends there. Otherwise a pause is one such interval. */
    bool with_paused_operations;
    uint32_t damaged_blocks; /* met so far */
    uint64_t time;           /* ticks: the end of the last row that was read or skipped */

    const struct hp_rank_trace *rank;
    struct hp_thread_trace thread;
    struct hp_interval interval;
    size_t next_block; /* among the thread's */
    struct hp_batch batch;
    size_t next_row;
    uint64_t covered; /* ticks: no later time off the CPU begins before this */
    bool at_damage, ended;
    struct hp_time_cursor clock;
    HP_ARRAY(struct hp_event_op) ops;
    struct hp_event event;
};

/* `thread` is a number within the rank. The cursor of a thread that does not count for the rank is
 * empty. No block is read before the first event is asked for. */
void hp_event_cursor_init(struct hp_event_cursor *cursor, const struct hp_rank_trace *rank,
                          uint32_t thread, struct hp_interval interval);
void hp_event_cursor_deinit(struct hp_event_cursor *cursor);

/* NULL at the end. The event is valid until the next. */
const struct hp_event *hp_event_next(struct hp_event_cursor *cursor);

/* The first of the thread's blocks that ends at or after `ns`, or their number. */
size_t hp_thread_seek(const struct hp_rank_trace *rank, const struct hp_thread_trace *thread,
                      int64_t ns);

/* How many of the thread's blocks end before the filter, so that the scan leaves them out. */
size_t hp_thread_skipped_blocks(const struct hp_rank_trace *rank,
                                const struct hp_thread_trace *thread, struct hp_time_filter filter);

/* Ticks: the end of the thread's block before that one, or its own beginning. */
static inline uint64_t hp_thread_time_before(const struct hp_rank_trace *rank,
                                             const struct hp_thread_trace *thread, size_t block)
{
    return block ? rank->run->blocks.items[thread->blocks[block - 1]].end : thread->begin;
}

/* The call that the thread was in when its rank's file was last written, or NULL. */
const struct hp_unfinished_row *hp_thread_open_call(const struct hp_rank_trace *rank,
                                                    uint32_t thread);

/* The ticks that `ns` take, at the rate that the rank's clock has between `from` and `to`. */
uint64_t hp_rank_ticks_in(const struct hp_rank_trace *rank, uint64_t ns, uint64_t from,
                          uint64_t to);

static inline bool hp_thread_counts(const struct hp_run *run, const struct hp_rank_row *rank,
                                    uint32_t thread)
{
    return hp_process_counts(rank, run->threads.items[rank->threads.first + thread].process);
}

#endif
