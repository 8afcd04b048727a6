/* Each matched message between two hosts is a constraint on their clocks: it cannot arrive before
 * it is sent. They wait in a shuffle, in each process those that its own ranks received. */
#ifndef HP_MERGE_CLOCKS_CONSTRAINTS_H
#define HP_MERGE_CLOCKS_CONSTRAINTS_H

#include "merge/parallel/pool.h"
#include "merge/parallel/shuffle.h"

struct hp_clock_constraint {
    int64_t sent_ns;    /* CLOCK_MONOTONIC of the sender's host */
    int64_t transit_ns; /* from that to the same clock of the receiver's; it packs better */
    uint32_t from, to;  /* hosts */
    uint64_t unused;
};
HP_CHECK_SHUFFLE_RECORD(struct hp_clock_constraint);

struct hp_clock_constraints {
    struct hp_shuffle records; /* by the sender's host */
    unsigned threads;          /* that visit them; 0: as many as suit this machine */
};

/* Constraints come in no fixed order, to workers that each have a state of their own. */
struct hp_constraint_visitor {
    size_t state_size; /* it starts as zeros */
    void (*visit)(void *context, void *state, const struct hp_clock_constraint *constraints,
                  size_t count);
    void (*finish)(void *context, void *state); /* for one worker of the process at a time */
    void *context;
};

/* Visits this process's. */
void hp_constraints_visit(struct hp_clock_constraints *constraints,
                          const struct hp_constraint_visitor *visitor);

#endif
