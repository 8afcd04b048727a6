/* Collectives in progress, and whom each member needs. */
#ifndef HP_MERGE_WAITS_GATHERINGS_H
#define HP_MERGE_WAITS_GATHERINGS_H

#include "merge/waits/links.h"

struct hp_gatherings {
    struct hp_links *links;
    struct hp_company *companies; /* by object */
    HP_ARRAY(struct hp_gathering) all;
    HP_ARRAY(uint32_t) unused;
    struct hp_map index; /* an object and an ordinal to 1 + a place in `all` */
    HP_ARRAY(uint64_t) order;
};

struct hp_arrival {
    const struct hp_signature *signature;
    uint32_t operation, object;
    uint64_t ordinal; /* the rank's collectives on the object before this one */
    int32_t rank;     /* in MPI_COMM_WORLD */
    int64_t now;
};

/* `last_ns` has, by rank, the time after which it has no events. */
void hp_gatherings_init(struct hp_gatherings *gatherings, struct hp_links *links,
                        const int64_t *last_ns);

/* Counts the arrivals that are still waiting for company as unmeasured. */
void hp_gatherings_deinit(struct hp_gatherings *gatherings);

/* Resolves the arrival's operation, now or when those whom it needs have come. */
void hp_gatherings_arrive(struct hp_gatherings *gatherings, const struct hp_arrival *arrival);

#endif
