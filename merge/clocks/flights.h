/* Each matched message between two hosts is a constraint on their clocks: it cannot arrive before
 * it is sent. They wait in a spill file, in each process those that its own ranks received. */
#ifndef HP_MERGE_CLOCKS_FLIGHTS_H
#define HP_MERGE_CLOCKS_FLIGHTS_H

#include "merge/parallel/pool.h"
#include "merge/parallel/spill_file.h"

struct hp_flight {
    int64_t sent_ns, received_ns; /* CLOCK_MONOTONIC of the host at either end */
    uint32_t from, to;            /* hosts */
    uint32_t pair;                /* a row of the run's `pairs` */
} __attribute__((packed));

struct hp_flights {
    struct hp_spill_file spool;
    unsigned threads; /* that visit them; 0: as many as suit this machine */
};

/* Constraints come in no fixed order, to workers that each have a state of their own. */
struct hp_constraint_visitor {
    size_t state_size; /* it starts as zeros */
    void (*visit)(void *context, void *state, const struct hp_flight *constraints, size_t count);
    void (*finish)(void *context, void *state); /* for one worker of the process at a time */
    void *context;
};

/* Collective. */
void hp_constraints_visit(struct hp_flights *constraints,
                          const struct hp_constraint_visitor *visitor);

#endif
