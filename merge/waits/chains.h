/* Reads the journal backward, and says which intervals of which lanes bear the waits' costs. */
#ifndef HP_MERGE_WAITS_CHAINS_H
#define HP_MERGE_WAITS_CHAINS_H

#include "merge/waits/journal.h"

enum hp_charge_kind {
    HP_CHARGE_LATE,  /* the interval made another lane wait */
    HP_CHARGE_EARLY, /* what that lane did meanwhile */
    HP_CHARGE_PATH_ENDS,
    HP_CHARGE_PATH_BEGINS,
};

/* A lane's charges come by descending `to`, which is all that those of the path have. */
struct hp_charge {
    int64_t from, to;
    double weight; /* the cost of each nanosecond by which the late side took longer */
    uint64_t pool;
    uint32_t place; /* of the lane among its owner's */
    uint32_t kind;
    int64_t wait_begin, cost_ns, indirect_ns; /* of a late one */
};

struct hp_chains;

struct hp_chains *hp_chains_create(struct hp_old_trace *trace, struct hp_journal *journal,
                                   uint32_t last_lane);

/* Posts the charges of the next `count` waits to the lanes' owners. */
void hp_chains_follow(struct hp_chains *chains, size_t count);

/* Leaves the longest waits and the route in the run. */
void hp_chains_finish(struct hp_chains *chains);

#endif
