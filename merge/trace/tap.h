/* Lets an analysis see the blocks that another pass decodes anyway, instead of decoding its own. */
#ifndef HP_MERGE_TRACE_TAP_H
#define HP_MERGE_TRACE_TAP_H

#include "merge/trace/block.h"

struct hp_tap {
    /* The caller sets these. `see` gets row `number` of the run's blocks, which belongs to row
     * `rank` of its ranks: each block once, on the worker that owns the rank, and those of a thread
     * in time order. Damaged blocks are left out. */
    const struct hp_run *run;
    void (*see)(void *context, uint32_t rank, uint64_t number, const struct hp_block *block);
    void *context;

    struct hp_block_source source;
    uint64_t *following; /* by block: the next of its thread */
    uint64_t *due;       /* by row of the run's threads: the block that `see` gets next */
};

/* Returns `source` with the tap on it, for one pass. */
struct hp_block_source hp_tap_begin(struct hp_tap *tap, struct hp_block_source source);

/* Collective, after that pass. Shows the blocks that it did not read, and frees the tap. */
void hp_tap_finish(struct hp_tap *tap, unsigned threads);

#endif
