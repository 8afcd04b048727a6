#include "merge/waits/excess.h"

#include <stdlib.h>

/* Stand-ins for an item, for a pool's own sums on their way to its owner. */
#define ITEM_CPU (HP_NONE - 1)
#define ITEM_OFF_CPU (HP_NONE - 2)

struct parcel {
    uint64_t key;
    uint64_t item;
    struct hp_amount amount;
};

void hp_pools_deinit(struct hp_pools *pools)
{
    free(pools->all.items);
    free(pools->entries.items);
    hp_map_deinit(&pools->index);
    hp_map_deinit(&pools->entry_index);
}

uint32_t hp_pools_find(struct hp_pools *pools, uint64_t key)
{
    uint64_t *known = hp_map_at(&pools->index, key);
    if (!*known) {
        *HP_PUSH(pools->all) = (struct hp_wait_pool){.key = key};
        *known = pools->all.count;
    }
    return (uint32_t)(*known - 1);
}

struct hp_amount *hp_pools_add_entry(struct hp_pools *pools, uint32_t pool, uint32_t item)
{
    *hp_map_at(&pools->entry_index, hp_key_of(pool, item)) = pools->entries.count;
    struct hp_pool_entry *entry = HP_PUSH(pools->entries);
    *entry = (struct hp_pool_entry){.pool = pool, .item = item};
    return &entry->amount;
}

static bool is_own(const struct hp_pools *pools, uint64_t key)
{
    const struct hp_worker *worker = pools->trace->worker;
    return hp_worker_owner(worker, hp_pool_rank(key)) == worker->index;
}

static void send(const struct hp_pools *pools, struct parcel parcel)
{
    struct hp_worker *worker = pools->trace->worker;
    if (!is_own(pools, parcel.key))
        hp_worker_post(worker, hp_worker_owner(worker, hp_pool_rank(parcel.key)), &parcel,
                       sizeof parcel);
}

static void receive(void *context, const void *records, size_t size)
{
    struct hp_pools *pools = context;
    const struct parcel *parcels = records;
    for (const struct parcel *parcel = parcels; parcel < parcels + size / sizeof *parcel;
         parcel++) {
        uint32_t pool = hp_pools_find(pools, parcel->key);
        struct hp_amount *sum = parcel->item == ITEM_CPU ? &pools->all.items[pool].cpu
                                : parcel->item == ITEM_OFF_CPU
                                    ? &pools->all.items[pool].off
                                    : hp_pools_entry(pools, pool, (uint32_t)parcel->item);
        for (int side = 0; side < 2; side++) {
            hp_ns_add(&sum->units[side], parcel->amount.units[side]);
            sum->samples[side] += parcel->amount.samples[side];
        }
    }
}

static void bring_home(struct hp_pools *pools)
{
    for (size_t i = 0; i < pools->all.count; i++) {
        const struct hp_wait_pool *pool = &pools->all.items[i];
        send(pools, (struct parcel){pool->key, ITEM_CPU, pool->cpu});
        send(pools, (struct parcel){pool->key, ITEM_OFF_CPU, pool->off});
    }
    for (size_t i = 0; i < pools->entries.count; i++) {
        const struct hp_pool_entry *entry = &pools->entries.items[i];
        send(pools, (struct parcel){pools->all.items[entry->pool].key, entry->item, entry->amount});
    }
    hp_worker_exchange(pools->trace->worker, receive, pools);
}

static void add_causes(const struct hp_old_trace *trace, const struct hp_wait_pool *pool,
                       struct hp_excesses *excesses)
{
    uint32_t rank = hp_pool_rank(pool->key);
    if (!excesses->count)
        *HP_PUSH(*excesses) =
            (struct hp_excess){.ns = 1, .node = HP_NODE_UNSAMPLED, .beside = HP_NONE};
    struct hp_dealer costs = {.total = pool->cost_ns};
    for (size_t i = 0; i < excesses->count; i++)
        costs.whole += excesses->items[i].ns;
    double indirect = (double)pool->indirect_ns / (double)pool->cost_ns;
    for (size_t i = 0; i < excesses->count; i++) {
        const struct hp_excess *excess = &excesses->items[i];
        int64_t cost = hp_dealer_next(&costs, excess->ns, i + 1 == excesses->count);
        if (cost)
            *HP_PUSH(trace->ranks[rank].causes) =
                (struct hp_cause_row){.cost_ns = cost,
                                      .indirect_ns = hp_time_round((double)cost * indirect),
                                      .samples = excess->samples,
                                      .rank = hp_old_trace_world_rank(trace, rank),
                                      .node = excess->node,
                                      .site = (uint32_t)pool->key,
                                      .beside = excess->beside};
    }
}

/* `rows` leads from a rank and node to 1 + its row. */
static void add_times(const struct hp_old_trace *trace, uint64_t key,
                      const struct hp_excesses *times, struct hp_map *rows)
{
    uint32_t rank = hp_pool_rank(key);
    struct hp_rank_waits *results = &trace->ranks[rank];
    bool on_path = hp_pool_kind(key) == HP_POOL_PATH;
    double sum = 0;
    for (size_t i = 0; i < times->count; i++) {
        uint64_t *known = hp_map_at(rows, hp_key_of(rank, times->items[i].node));
        if (!*known) {
            *HP_PUSH(results->critical) = (struct hp_critical_row){
                .rank = hp_old_trace_world_rank(trace, rank), .node = times->items[i].node};
            *known = results->critical.count;
        }
        struct hp_critical_row *row = &results->critical.items[*known - 1];
        /* Rounding the running sum keeps the total exact. */
        int64_t ns = hp_time_round(sum + times->items[i].ns) - hp_time_round(sum);
        sum += times->items[i].ns;
        *(on_path ? &row->path_ns : &row->busy_ns) += ns;
        row->samples += on_path ? times->items[i].samples : 0;
    }
}

static int by_key(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_wait_pool *)left)->key,
                      ((const struct hp_wait_pool *)right)->key);
}

static int by_pool_and_item(const void *left, const void *right)
{
    const struct hp_pool_entry *a = left, *b = right;
    return HP_COMPARE(hp_key_of(a->pool, a->item), hp_key_of(b->pool, b->item));
}

/* Keeps the worker's own pools, in an order that does not depend on who added to them. */
static void sort_own(struct hp_pools *pools)
{
    uint32_t *places = hp_alloc(pools->all.count, sizeof *places);
    for (uint32_t i = 0; i < pools->all.count; i++)
        pools->all.items[i].places[0] = i;
    hp_sort(pools->all.items, pools->all.count, sizeof *pools->all.items, by_key);
    uint32_t own = 0;
    for (size_t i = 0; i < pools->all.count; i++) {
        struct hp_wait_pool pool = pools->all.items[i];
        places[pool.places[0]] = is_own(pools, pool.key) ? own : HP_NONE;
        if (is_own(pools, pool.key))
            pools->all.items[own++] = pool;
    }
    pools->all.count = own;
    size_t kept = 0;
    for (size_t i = 0; i < pools->entries.count; i++) {
        struct hp_pool_entry entry = pools->entries.items[i];
        entry.pool = places[entry.pool];
        if (entry.pool != HP_NONE)
            pools->entries.items[kept++] = entry;
    }
    pools->entries.count = kept;
    hp_sort(pools->entries.items, kept, sizeof *pools->entries.items, by_pool_and_item);
    free(places);
}

void hp_pools_publish(struct hp_pools *pools)
{
    bring_home(pools);
    sort_own(pools);
    struct hp_excesses excesses = {0};
    struct hp_map rows = {0};
    for (size_t p = 0, next = 0; p < pools->all.count; p++) {
        struct hp_whole_pool pool = {.sums = &pools->all.items[p]};
        for (; next < pools->entries.count && pools->entries.items[next].pool == p; next++)
            if (!pool.entry_count++)
                pool.entries = &pools->entries.items[next];
        hp_excesses_find(&excesses, pool, pools->trace->plan->roles);
        if (hp_pool_kind(pool.sums->key) >= HP_POOL_PATH)
            add_times(pools->trace, pool.sums->key, &excesses, &rows);
        else
            add_causes(pools->trace, pool.sums, &excesses);
    }
    free(excesses.items);
    hp_map_deinit(&rows);
}
