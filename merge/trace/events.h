/* Reads the events of a merged run, for one rank and one span of time after another.
 *
 * Times are nanoseconds on the run's aligned timeline, which begins at 0. Whatever reaches into the
 * span is given uncut; reports count it where it begins. A cursor seeks by the block index and
 * holds one block, so a late span costs no more than an early one. What a rank recorded in profile
 * mode has no events: see its `profile_since`. regions.h, gpu.h and messages.h give the rest.
 *
 *     struct hp_events *events = hp_events_open(path, err);
 *     struct hp_block_reader blocks;
 *     hp_block_reader_init(&blocks, &events->run, events->source);
 *     hp_rank_events_init(&rank, &blocks, &events->run.ranks.items[i], span);
 *     hp_event_cursor_init(&cursor, &rank, thread);
 *     for (const struct hp_event *event; (event = hp_event_next(&cursor));)
 *         ...
 *
 * Threads may share a struct hp_events if each has a block reader of its own. */
#ifndef HP_MERGE_TRACE_EVENTS_H
#define HP_MERGE_TRACE_EVENTS_H

#include "merge/trace/block.h"
#include "merge/trace/trace.h"

struct hp_events {
    struct hp_run run; /* whole, and checked */
    struct hp_merged_file *store;
    struct hp_block_source source;
    struct hp_row_range *gpu_chunks; /* by row of `ranks` */
};

/* `path` names a merged.h5. NULL on failure. */
struct hp_events *hp_events_open(const char *path, struct hp_error *err);
void hp_events_close(struct hp_events *events);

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
 *   HP_EVENT_OFF_CPU   a stretch outside calls, put just before the event that reported it.
 *   HP_EVENT_RESUME    a stretch of which nothing is known: paused, lost or damaged.
 *   HP_EVENT_REGION_BEGIN, HP_EVENT_REGION_END, HP_EVENT_MARK   instants, not paired up.
 * They come in the order of their ends. Only a region's instants lie inside another event. */
struct hp_event {
    enum hp_event_kind kind;
    uint32_t node; /* a row of the run's nodes; HP_NONE in the two kinds of stretch */
    int64_t begin_ns, end_ns;
    uint64_t begin_ticks, end_ticks; /* the rank's own */
    uint64_t weight_ns;              /* a sample's CPU time, or the time reported off the CPU */
    uint32_t calls;   /* how many it counts for: 0 if a language binding made it, many if folded */
    uint32_t request; /* of a region's end or beginning, as in HP_EVENT_REGION_BEGIN */
    bool unfinished;  /* the call never returned, and ends at the rank's last snapshot */
    const struct hp_unfinished_row *awaited; /* of such a call: what it was waiting for */
    bool damaged;                            /* the stretch is a block that cannot be read */
    const struct hp_event_op *ops;           /* none is HP_OP_NONE or HP_OP_PARTNER */
    size_t op_count;
};

/* What the cursors of one rank share. */
struct hp_rank_events {
    struct hp_block_reader *blocks;
    const struct hp_run *run;
    const struct hp_rank_row *rank;
    struct hp_interval span;
    struct hp_block_order order;
    struct hp_map object_numbers;
};

void hp_rank_events_init(struct hp_rank_events *events, struct hp_block_reader *blocks,
                         const struct hp_rank_row *rank, struct hp_interval span);
void hp_rank_events_deinit(struct hp_rank_events *events);

/* Threads count from 0 to rank->threads.count. Those of other processes than the rank's own, such
 * as a wrapper script's, are in no report, and their cursors are empty. */
bool hp_thread_counts(const struct hp_run *run, const struct hp_rank_row *rank, uint32_t thread);

struct hp_event_cursor {
    /* Set it to have each operation made during a pause, as the one operation of a stretch that
     * ends there. Otherwise a pause is one stretch. */
    bool with_muted;
    uint32_t damaged_blocks; /* met so far */

    const struct hp_rank_events *events;
    uint32_t thread;
    const uint64_t *next_block, *end_block;
    const struct hp_block_row *row;
    struct hp_block block;
    size_t next_event;
    uint64_t time;    /* the end of the last event */
    uint64_t covered; /* no later stretch begins before this */
    bool at_damage, ended;
    struct hp_clock_cursor rank_clock, host_clock;
    HP_ARRAY(struct hp_event_op) ops;
    struct hp_event event;
};

/* No block is read before the first event is asked for. */
void hp_event_cursor_init(struct hp_event_cursor *cursor, const struct hp_rank_events *events,
                          uint32_t thread);
void hp_event_cursor_deinit(struct hp_event_cursor *cursor);

/* NULL at the end. The event is valid until the next. */
const struct hp_event *hp_event_next(struct hp_event_cursor *cursor);

#endif
