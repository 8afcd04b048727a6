/* Sums over like intervals of lanes, from which come their times by function.
 *
 * Calls, CPU time and time off the CPU are measured for each interval, but a short one holds no
 * sample. A pool's CPU time is therefore divided by the samples of all its intervals together. It
 * has two sides, so that the intervals of late ranks can be compared with those of their waiters.
 *
 * Any worker adds to its own copy of a pool. Sums are whole numbers, so their order is free. */
#ifndef HP_MERGE_WAITS_POOLS_H
#define HP_MERGE_WAITS_POOLS_H

#include "merge/waits/trace.h"

enum hp_side {
    HP_LATE,
    HP_EARLY
};

enum hp_pool_kind {
    HP_POOL_CLEAR, /* a rank's lateness for one call path */
    HP_POOL_FAINT, /* the same where it is a small part of the interval */
    HP_POOL_PATH,  /* its time on the critical path */
    HP_POOL_BUSY,  /* all its time but for waits */
    HP_POOL_KINDS
};

static inline uint64_t hp_pool_key(uint32_t rank, enum hp_pool_kind kind, uint32_t node)
{
    return hp_key_of(rank * HP_POOL_KINDS + kind, node);
}

static inline uint32_t hp_pool_rank(uint64_t key)
{
    return (uint32_t)(key >> 32) / HP_POOL_KINDS;
}

static inline enum hp_pool_kind hp_pool_kind(uint64_t key)
{
    return (enum hp_pool_kind)((key >> 32) % HP_POOL_KINDS);
}

/* An item is a node and the way in which its time is known. */
enum hp_item_kind {
    HP_ITEM_CALL,
    HP_ITEM_SAMPLE,
    HP_ITEM_HELPER, /* a sample or file call of another thread, while this one was idle */
    HP_ITEM_KINDS
};

static inline uint32_t hp_item_of(uint32_t node, enum hp_item_kind kind)
{
    return node * HP_ITEM_KINDS + kind;
}

/* Sums count in parts of a nanosecond, since weights may be small. */
#define HP_POOL_UNIT 64.0

struct hp_amount {
    int64_t units[2]; /* by side */
    int64_t samples[2];
};

struct hp_wait_pool {
    uint64_t key;
    struct hp_amount cpu, off; /* the former with all of the pool's samples */
    int64_t cost_ns, indirect_ns;
    uint32_t places[2]; /* for the walk's use */
};

struct hp_pool_entry {
    uint32_t pool, item;
    struct hp_amount amount; /* a late sample counts in one pool only, so that entries add up */
};

struct hp_pools {
    struct hp_old_trace *trace;
    HP_ARRAY(struct hp_wait_pool) all;
    HP_ARRAY(struct hp_pool_entry) entries;
    struct hp_map index, entry_index;
};

void hp_pools_deinit(struct hp_pools *pools);

/* The place of the key's pool, which is made if need be. */
uint32_t hp_pools_find(struct hp_pools *pools, uint64_t key);

struct hp_amount *hp_pools_add_entry(struct hp_pools *pools, uint32_t pool, uint32_t item);

/* Valid until the next entry is added. */
static inline struct hp_amount *hp_pools_entry(struct hp_pools *pools, uint32_t pool, uint32_t item)
{
    const uint64_t *known = hp_map_find(&pools->entry_index, hp_key_of(pool, item));
    return known ? &pools->entries.items[*known].amount : hp_pools_add_entry(pools, pool, item);
}

static inline void hp_amount_add(struct hp_amount *amount, enum hp_side side, double ns)
{
    double units = ns * HP_POOL_UNIT + 0.5;
    hp_ns_add(&amount->units[side], units < (double)HP_TIME_LIMIT ? (int64_t)units : HP_TIME_LIMIT);
}

static inline double hp_amount_ns(const struct hp_amount *amount, enum hp_side side)
{
    return (double)amount->units[side] / HP_POOL_UNIT;
}

/* Collective. Sums each pool on the owner of its rank, who adds the rank's rows of causes and of
 * the critical path. */
void hp_pools_publish(struct hp_pools *pools);

#endif
