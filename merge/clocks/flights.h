/* The matched messages between hosts, which wait on disk until the clocks have been fitted. Each
 * process keeps those that its own ranks received. */
#ifndef HP_MERGE_CLOCKS_FLIGHTS_H
#define HP_MERGE_CLOCKS_FLIGHTS_H

#include "merge/parallel/pool.h"
#include "merge/parallel/spill_file.h"

struct hp_flight {
    int64_t sent_ns, received_ns; /* CLOCK_MONOTONIC of the host at either end */
    uint32_t from, to;            /* hosts */
    uint32_t pair;
} __attribute__((packed));

struct hp_flights {
    struct hp_spill_file spool;
    unsigned threads; /* that scan them; 0: as many as suit this machine */
};

/* Flights come in no fixed order, to workers that each have a state of their own. */
struct hp_flight_scan {
    size_t state_size; /* it starts as zeros */
    void (*visit)(void *context, void *state, const struct hp_flight *flights, size_t count);
    void (*finish)(void *context, void *state); /* for one worker of the process at a time */
    void *context;
};

/* Collective. */
void hp_flights_scan(struct hp_flights *flights, const struct hp_flight_scan *scan);

#endif
