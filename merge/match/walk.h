/* Goes through one rank's calls in time order, over all of its threads. */
#ifndef HP_MERGE_MATCH_WALK_H
#define HP_MERGE_MATCH_WALK_H

#include "merge/trace/block.h"

/* A call and its operations, valid during the visit. Operations that spill into the next block
 * come as a second call with the same times. A muted operation is a call that takes no time. */
struct hp_call {
    uint64_t begin, end; /* ticks */
    uint32_t thread;
    const struct hp_event_row *events;
    size_t count;
    const struct hp_signature *signatures;
};

struct hp_visitor {
    void (*enter)(void *context, const struct hp_call *call);
    void (*leave)(void *context, const struct hp_call *call);
    void *context;
};

struct hp_walk {
    const struct hp_rank_row *rank;
    struct hp_block_order order;
    struct hp_cursor *cursors;
    struct hp_cursor **heap; /* the unfinished ones, earliest first */
    size_t cursor_count, heap_count;
};

void hp_walk_init(struct hp_walk *walk, const struct hp_run *run, const struct hp_rank_row *rank);
void hp_walk_deinit(struct hp_walk *walk);

/* No visit comes before this time; UINT64_MAX once there are none left. */
uint64_t hp_walk_next_time(const struct hp_walk *walk);

/* Makes the visits up to and including the time `until`, but stops after about `budget` events.
 * Returns how many it went through. A thread ends at a damaged block. */
size_t hp_walk_advance(struct hp_walk *walk, struct hp_block_reader *reader, uint64_t until,
                       size_t budget, const struct hp_visitor *visitor);

#endif
