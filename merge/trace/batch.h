/* A batch is a block of one thread's events, decoded into columns and checked. Nothing else in the
 * merge decodes events. runtime/format/rows.h says what each kind of event means. */
#ifndef HP_MERGE_TRACE_BATCH_H
#define HP_MERGE_TRACE_BATCH_H

#include "merge/trace/trace.h"

/* What a signature's own numbers stand for in the run. */
struct hp_resolved_signature {
    uint32_t node;      /* HP_NONE only in the kinds of event that need no path */
    uint32_t object;    /* a row of `objects`, or HP_NONE */
    uint8_t kind, op;   /* the signature's, so that most events need not look at that */
    uint8_t frame_kind; /* the node's; HP_FRAME_KINDS without one */
    bool counted;       /* false for a language binding's own call, which adds only time */
};

/* All zeros is empty. Its storage is reused from block to block. */
struct hp_batch {
    const struct hp_block_row *block;
    uint64_t number; /* of that row */
    bool damaged;    /* the block cannot be read, and the batch has no events */

    size_t count;
    struct hp_event_row *events; /* for `signature`, and the `length` of kinds other than calls */
    uint64_t *begins, *ends;     /* ticks; the same but in calls */

    size_t signature_count;
    struct hp_signature *signatures;
    struct hp_resolved_signature *resolved;

    size_t capacity, signature_capacity;
};

void hp_batch_deinit(struct hp_batch *batch);

/* Reads row `number` of the run's blocks, which belongs to `rank`. `earliest` is the end of the
 * thread's block before, or 0; a block that begins before that is damaged. Returns `!damaged`. */
bool hp_batch_read(struct hp_batch *batch, const struct hp_rank_trace *rank, uint64_t number,
                   uint64_t earliest);

/* The same without a run, so without `resolved`. Accepts any bytes and any row. On success every
 * signature number, kind and operation is in range, every path is below `path_count` where its
 * kind needs one, and the events end exactly at the block's end. */
bool hp_batch_decode(struct hp_batch *batch, struct hp_codec *codec,
                     const struct hp_block_row *block, const struct hp_packed_block *packed,
                     uint64_t path_count);

static inline const struct hp_signature *hp_batch_signature(const struct hp_batch *batch,
                                                            size_t event)
{
    return &batch->signatures[batch->events[event].signature];
}

static inline const struct hp_resolved_signature *hp_batch_resolved(const struct hp_batch *batch,
                                                                    size_t event)
{
    return &batch->resolved[batch->events[event].signature];
}

#endif
