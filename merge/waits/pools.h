/* Sums over like intervals of lanes, from which come their times by function.
 *
 * Calls, CPU time and time off the CPU are measured for each interval, but a short one holds no
 * sample. A pool's CPU time is therefore divided by the samples of all its intervals together. It
 * has two sides, so that the intervals of late ranks can be compared with those of their waiters.
 */
#ifndef HP_MERGE_WAITS_POOLS_H
#define HP_MERGE_WAITS_POOLS_H

#include "merge/waits/trace.h"

enum hp_side {
    HP_LATE,
    HP_EARLY
};

struct hp_wait_pool {
    uint64_t key;
    uint32_t first_entry; /* 1 + its place, or 0 */
    double cpu_ns[2], off_ns[2], weight[2];
    uint64_t samples[2];
    int64_t cost_ns, indirect_ns; /* for the owner's use */
};

/* A pool's time in one node: measured for a call, else the samples' weight. */
struct hp_pool_entry {
    uint32_t node, next;
    double ns[2];
    uint64_t samples[2];
    bool sampled;
};

struct hp_pools {
    struct hp_trace *trace;
    HP_ARRAY(struct hp_wait_pool) all;
    HP_ARRAY(struct hp_pool_entry) entries;
    struct hp_map index, entry_index;
    struct hp_pool_memo *memos; /* by node */
    uint32_t first_mark;        /* what pool 0 leaves on the samples that it has counted */
};

/* The time from `from` to `to` on a lane, none of which lies after step `last`. */
struct hp_interval {
    struct hp_lane *lane;
    uint64_t last;
    int64_t from, to;
};

/* A function's or a call's share of what the late side did more of. */
struct hp_excess {
    double ns;
    uint64_t samples;
    uint32_t node, beside;
    bool sampled, clear; /* the latter: chance cannot explain it */
};

struct hp_excesses {
    struct hp_excess *items;
    size_t count, capacity;
};

void hp_pools_init(struct hp_pools *pools, struct hp_trace *trace);
void hp_pools_deinit(struct hp_pools *pools);

/* The place of the key's pool, which is made if need be. */
uint32_t hp_pools_find(struct hp_pools *pools, uint64_t key);

/* Adds all of the interval but its waits, `scale` times. */
void hp_pools_add(struct hp_pools *pools, uint32_t pool, enum hp_side side,
                  struct hp_interval interval, double scale);

/* Adds time in a call. */
void hp_pools_add_call(struct hp_pools *pools, uint32_t pool, enum hp_side side, uint32_t node,
                       double ns);

/* Replaces `excesses` with all that the pool's late side did more of than its early side. */
void hp_pools_compare(const struct hp_pools *pools, uint32_t pool, struct hp_excesses *excesses);

/* Deals out `total` in whole numbers that add up to it, in proportion to parts of `whole`. */
struct hp_dealer {
    int64_t total, dealt;
    double whole, seen;
};

static inline int64_t hp_dealer_next(struct hp_dealer *dealer, double part, bool last)
{
    dealer->seen += part;
    int64_t due = last ? dealer->total
                       : hp_time_round((double)dealer->total * (dealer->seen / dealer->whole));
    int64_t share = HP_MAX(HP_MIN(due, dealer->total) - dealer->dealt, 0);
    dealer->dealt += share;
    return share;
}

#endif
