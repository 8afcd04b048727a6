/* Turns one thread's events into the steps of its lane, a call at a time. */
#ifndef HP_MERGE_WAITS_READER_H
#define HP_MERGE_WAITS_READER_H

#include "merge/waits/kernels.h"
#include "merge/waits/polls.h"

/* The beginning of a call, as other lanes and the replay see it. */
struct hp_point {
    uint64_t step;   /* HP_NO_STEP where recording was off */
    int64_t time;    /* not cut to the span that is analysed */
    int64_t work_ns; /* the lane's, so far */
    uint32_t lane;   /* HP_NONE: there is no such call */
    uint32_t place;  /* of the lane among its owner's */
};

/* A call, as the operations that it completes see it. */
struct hp_moment {
    struct hp_point entry;
    int64_t end;
    struct hp_lead_up polls;
};

#define HP_NO_POINT ((struct hp_point){.step = HP_NO_STEP, .lane = HP_NONE})
#define HP_NO_MOMENT ((struct hp_moment){.entry = {.step = HP_NO_STEP, .lane = HP_NONE}})

struct hp_reader {
    struct hp_old_trace *trace;
    struct hp_lane *lane;
    const struct hp_rank_row *rank;
    const bool *started; /* its rank has left MPI_Init, or never calls it */
    struct hp_kernels *kernels;

    const uint64_t *next_block, *end_block;
    const struct hp_block_row *row;
    struct hp_block block;
    size_t next_event;
    uint64_t ticks, horizon; /* the end of the last event, and of those that may be used */
    struct hp_clock_cursor to_host, to_run;
    uint64_t slice, slice_ns; /* of ticks: the latest one, and its length */
    int64_t slice_begin;
    const struct hp_run_path_row *paths;
    int64_t to_ns, common_end; /* the job's and the plan's */

    /* The call at hand. Its times are not cut to the span that is analysed. */
    HP_ARRAY(struct hp_signature) operations;
    uint64_t begin_ticks, end_ticks;
    int64_t begin, end;
    uint32_t node; /* HP_NONE if it is muted */
    enum hp_role role;
    struct hp_moment moment; /* once it has been recorded */

    /* The gap before it. */
    int64_t gap_begin, last_event, off_ns;
    uint64_t last_step; /* the place of the latest one that takes time */
    enum hp_tape_kind last_kind;
    int64_t last_mpi_ns; /* the length of that step, if it is in MPI */

    struct hp_polls polls;
    struct hp_moment status; /* the latest call that found a request complete, and left it */
};

/* Call once the members up to `horizon` are set. `begin` is the thread's, in ticks. */
void hp_reader_start(struct hp_reader *reader, uint64_t begin);
void hp_reader_deinit(struct hp_reader *reader);

/* Goes on to the next call or muted operation. False at the end of the thread's usable events. */
bool hp_reader_next(struct hp_reader *reader, struct hp_block_reader *blocks);

/* Adds the call at hand to the lane, and sets `moment`. */
void hp_reader_record(struct hp_reader *reader);

/* Ends the lane with the time after its last call, unless that was MPI_Finalize. */
void hp_reader_finish(struct hp_reader *reader);

#endif
