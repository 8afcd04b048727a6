/* The matched messages between hosts, which wait on disk until the clocks have been fitted. */
#ifndef HP_MERGE_CLOCKS_FLIGHTS_H
#define HP_MERGE_CLOCKS_FLIGHTS_H

#include "merge/spool.h"

struct hp_flight {
    int64_t sent_ns, received_ns; /* CLOCK_MONOTONIC of the host at either end */
    uint32_t from, to;            /* hosts */
    uint32_t pair;
} __attribute__((packed));

void hp_flights_scan(struct hp_spool *flights,
                     void (*visit)(void *context, const struct hp_flight *flight), void *context);

#endif
