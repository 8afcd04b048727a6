/* What one thread did, step by step. */
#ifndef HP_MERGE_GPU_TRAIL_H
#define HP_MERGE_GPU_TRAIL_H

#include "merge/trace/block.h"

enum hp_step_kind {
    /* These four follow each other without a break. */
    HP_STEP_CALL,
    HP_STEP_COMPUTE,
    HP_STEP_OFF_CPU,
    HP_STEP_UNRECORDED,
    HP_STEP_SAMPLE, /* an instant between them */
    HP_STEP_REGION, /* its beginning, its end or a mark: it comes before the step that holds it */
};

struct hp_step {
    uint64_t begin, end; /* ticks */
    enum hp_step_kind kind;
    uint32_t node;                        /* of a call or a sample */
    uint32_t weight_ns;                   /* of a sample */
    const struct hp_signature *signature; /* of a region, valid until the next step */
};

struct hp_trail {
    struct hp_block_reader *reader;
    const struct hp_rank_row *rank;
    uint32_t thread;
    const uint64_t *blocks;
    size_t blocks_left;
    const struct hp_block_row *row;
    struct hp_block block;
    size_t next_event;
    uint64_t time;    /* the end of the last event */
    uint64_t covered; /* the end of the last step */
    uint64_t off_at, off_ns;
    bool ended;
    struct hp_step queue[6];
    size_t queued, taken;
};

/* The reader and the order must outlive the trail. No block is read before the first step. */
void hp_trail_init(struct hp_trail *trail, struct hp_block_reader *reader,
                   const struct hp_rank_row *rank, const struct hp_block_order *order,
                   uint32_t thread);
void hp_trail_deinit(struct hp_trail *trail);

/* NULL at the end. The step is valid until the next. */
const struct hp_step *hp_trail_next(struct hp_trail *trail);

/* Passes over the MPI calls that come next in the block and end before `until`, and the computing
 * between them, much faster than step by step. Returns the ticks in those calls. */
uint64_t hp_trail_skim(struct hp_trail *trail, uint64_t until);

/* For how long the latest step, a call of the C library, was off the CPU. One that never returned
 * is taken to have been so throughout. */
uint64_t hp_trail_blocked_ticks(const struct hp_trail *trail, const struct hp_step *call);

#endif
