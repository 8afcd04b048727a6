/* Turns one thread's events into the steps of its lane, a call at a time. */
#ifndef HP_MERGE_WAITS_READER_H
#define HP_MERGE_WAITS_READER_H

#include "merge/waits/trace.h"

/* The beginning or the place of a step, as other lanes and the replay see it. */
struct hp_moment {
    hp_step_id step; /* HP_NO_STEP where recording was off */
    int64_t time;
    int64_t work_ns, ideal_ns; /* the lane's work so far, and that plus its lag */
};

struct hp_reader {
    struct hp_trace *trace;
    struct hp_lane *lane;
    const struct hp_rank_row *rank;
    const bool *started; /* its rank has left MPI_Init, or never calls it */
    uint32_t number;     /* of the lane */

    const uint64_t *next_block, *end_block;
    const struct hp_block_row *row;
    struct hp_block block;
    size_t next_event;
    uint64_t ticks, horizon; /* the end of the last event, and of those that may be used */
    struct hp_curve_cursor to_host, to_run;

    /* The call at hand. Its times are not cut to the span that is analysed. */
    HP_ARRAY(struct hp_signature) operations;
    uint64_t begin_ticks, end_ticks;
    int64_t begin, end;
    uint32_t node; /* HP_NONE if it is muted */

    /* The gap before it. */
    int64_t gap_begin, last_event, off_ns;
    uint64_t last_step; /* the place of the latest one that is not a sample */
    bool polling;       /* that step is a poll */
};

/* Call once `rank`, the blocks and the horizon are set. `begin` is the thread's, in ticks. */
void hp_reader_start(struct hp_reader *reader, uint64_t begin);
void hp_reader_deinit(struct hp_reader *reader);

/* Goes on to the next call or muted operation. False at the end of the thread's usable events. */
bool hp_reader_next(struct hp_reader *reader, struct hp_block_reader *blocks);

/* Adds the call at hand to the lane. */
struct hp_moment hp_reader_record(struct hp_reader *reader);

/* Ends the lane with the time after its last call, unless that was MPI_Finalize. */
void hp_reader_finish(struct hp_reader *reader);

#endif
