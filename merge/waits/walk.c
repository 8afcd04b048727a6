/* Adds the intervals of a worker's lanes to the pools that they are charged to.
 *
 * Intervals overlap, as when many ranks wait for one. Each lane is read only once: between two
 * times at which an interval begins or ends, it counts for each open pool with a summed weight. */
#include "merge/parallel/background_task.h"
#include "merge/waits/chains.h"
#include "merge/waits/tally.h"
#include "merge/waits/turns.h"

#include <stdlib.h>

enum {
    /* A master that waits for each of its workers in turn is the early side of all their pools.
     * Each stretch then goes to no more than this many, with a weight that makes up for the others.
     */
    MAX_EARLY_POOLS = 32,
    WAITS_PER_RANK = 128, /* in a round */
    MIN_WAITS = 4096,
    MAX_WAITS = 1 << 19,
};

struct open_pool {
    double weight;
    uint32_t pool, intervals;
};

struct walker {
    struct hp_rewinder rewinder;
    bool started, on_path;
    uint32_t path_pool, busy_pool; /* the latter HP_NONE unless it leads */
    uint64_t stretches;
    HP_ARRAY(struct hp_charge) charges;
    HP_ARRAY(struct open_pool) open[2]; /* by side */
    struct hp_turns intervals; /* by their negated beginnings; the item is a pool and a side */
};

struct walk {
    struct hp_old_trace *trace;
    struct hp_pools pools;
    struct hp_stretch_tally tally;
    struct hp_stretch_tally busy, path; /* the sums of a lane's stretches, during its turn */
    struct walker *walkers;             /* by the places of lanes */
    struct hp_tape **helpers;           /* by the places of ranks */
    HP_ARRAY(uint32_t) due;             /* the places of the lanes that have charges */
};

static inline void add_to_pool(struct walk *walk, const struct hp_stretch_tally *tally,
                               uint32_t number, enum hp_side side, double weight,
                               bool counts_samples)
{
    struct hp_wait_pool *pool = &walk->pools.all.items[number];
    hp_amount_add(&pool->cpu, side, weight * (double)tally->cpu_ns);
    if (tally->off_ns)
        hp_amount_add(&pool->off, side, weight * (double)tally->off_ns);
    pool->cpu.samples[side] += tally->samples;
    for (size_t i = 0; i < tally->items.count; i++) {
        const struct hp_tally_item *item = &tally->items.items[i];
        struct hp_amount *amount = hp_pools_entry(&walk->pools, number, item->item);
        hp_amount_add(amount, side, weight * (double)item->ns);
        amount->samples[side] += counts_samples ? item->samples : 0;
    }
}

/* A sample is evidence only once: for the pool that has cost the most so far. */
static void add_to_late_pools(struct walk *walk, const struct walker *walker)
{
    const struct open_pool *open = walker->open[HP_LATE].items;
    size_t count = walker->open[HP_LATE].count, dearest = 0;
    const struct hp_wait_pool *pools = walk->pools.all.items;
    for (size_t i = 1; i < count; i++)
        dearest = pools[open[i].pool].cost_ns > pools[open[dearest].pool].cost_ns ? i : dearest;
    for (size_t i = 0; i < count; i++)
        add_to_pool(walk, &walk->tally, open[i].pool, HP_LATE, HP_MAX(open[i].weight, 0),
                    i == dearest);
}

static void add_to_early_pools(struct walk *walk, struct walker *walker)
{
    const struct open_pool *open = walker->open[HP_EARLY].items;
    size_t count = walker->open[HP_EARLY].count, stride = 1, first = 0;
    if (count > MAX_EARLY_POOLS) {
        stride = (count + MAX_EARLY_POOLS - 1) / MAX_EARLY_POOLS;
        first = hp_hash_mix(0, walker->stretches++) % stride;
    }
    for (size_t i = first; i < count; i += stride)
        add_to_pool(walk, &walk->tally, open[i].pool, HP_EARLY,
                    HP_MAX(open[i].weight, 0) * (double)stride, false);
}

static void cover(struct walk *walk, struct walker *walker, int64_t time)
{
    if (walker->rewinder.now <= time)
        return;
    hp_rewinder_move(&walker->rewinder, time, &walk->tally);
    if (walker->busy_pool != HP_NONE)
        hp_stretch_tally_add(&walk->busy, &walk->tally);
    /* The path stays on a lane through waits that do not bind it, so they are part of it. */
    if (walker->on_path)
        hp_stretch_tally_add_with_waits(&walk->path, &walk->tally);
    add_to_late_pools(walk, walker);
    add_to_early_pools(walk, walker);
    hp_stretch_tally_clear(&walk->tally);
}

static void open_interval(struct walk *walk, struct walker *walker, uint32_t pool,
                          enum hp_side side, const struct hp_charge *charge)
{
    uint32_t *place = &walk->pools.all.items[pool].places[side];
    if (*place >= walker->open[side].count || walker->open[side].items[*place].pool != pool) {
        *place = (uint32_t)walker->open[side].count;
        *HP_PUSH(walker->open[side]) = (struct open_pool){.pool = pool};
    }
    walker->open[side].items[*place].weight += charge->weight;
    walker->open[side].items[*place].intervals++;
    if (charge->from > walk->trace->begin) /* the others never close */
        hp_turns_push(&walker->intervals,
                      (struct hp_turn){-charge->from, 2 * pool + side, charge->weight});
}

static void close_interval(struct walk *walk, struct walker *walker, struct hp_turn interval)
{
    enum hp_side side = interval.item % 2;
    uint32_t place = walk->pools.all.items[interval.item / 2].places[side];
    struct open_pool *open = &walker->open[side].items[place];
    open->weight -= interval.weight;
    if (--open->intervals)
        return;
    if (place == --walker->open[side].count)
        return;
    *open = walker->open[side].items[walker->open[side].count];
    walk->pools.all.items[open->pool].places[side] = place;
}

static void go_back(struct walk *walk, struct walker *walker, int64_t time)
{
    while (walker->intervals.count && -walker->intervals.items[0].key >= time) {
        struct hp_turn interval = walker->intervals.items[0];
        hp_turns_pop(&walker->intervals);
        cover(walk, walker, -interval.key);
        close_interval(walk, walker, interval);
    }
    cover(walk, walker, time);
}

static void apply(struct walk *walk, struct walker *walker, const struct hp_charge *charge)
{
    go_back(walk, walker, charge->to);
    if (charge->kind >= HP_CHARGE_PATH_ENDS) {
        walker->on_path = charge->kind == HP_CHARGE_PATH_ENDS;
        return;
    }
    uint32_t pool = hp_pools_find(&walk->pools, charge->pool);
    if (charge->kind == HP_CHARGE_LATE) {
        walk->pools.all.items[pool].cost_ns += charge->cost_ns;
        walk->pools.all.items[pool].indirect_ns += charge->indirect_ns;
        hp_old_trace_add_to_periods(walk->trace, walker->rewinder.lane->rank,
                                    HP_MIN(charge->wait_begin, charge->to), charge->to,
                                    charge->cost_ns, true);
    }
    if (charge->from < charge->to)
        open_interval(walk, walker, pool, charge->kind == HP_CHARGE_LATE ? HP_LATE : HP_EARLY,
                      charge);
}

/* Readies a lane's walker, whose pools other lanes may have used since. */
static struct walker *resume(struct walk *walk, size_t place)
{
    struct hp_old_trace *trace = walk->trace;
    struct walker *walker = &walk->walkers[place];
    struct hp_lane *lane = &trace->lanes.items[place];
    for (int side = 0; side < 2; side++)
        for (uint32_t i = 0; i < walker->open[side].count; i++)
            walk->pools.all.items[walker->open[side].items[i].pool].places[side] = i;
    if (walker->started)
        return walker;
    walker->started = true;
    walker->path_pool = hp_pools_find(&walk->pools, hp_pool_key(lane->rank, HP_POOL_PATH, 0));
    walker->busy_pool = lane->leads
                            ? hp_pools_find(&walk->pools, hp_pool_key(lane->rank, HP_POOL_BUSY, 0))
                            : HP_NONE;
    hp_rewinder_init(&walker->rewinder, lane, walk->helpers[hp_old_trace_place(trace, lane->rank)]);
    hp_rewinder_move(&walker->rewinder, trace->end, &walk->tally);
    hp_stretch_tally_clear(&walk->tally);
    return walker;
}

static void suspend(struct walk *walk, const struct walker *walker)
{
    if (walker->busy_pool != HP_NONE)
        add_to_pool(walk, &walk->busy, walker->busy_pool, HP_LATE, 1, false);
    add_to_pool(walk, &walk->path, walker->path_pool, HP_LATE, 1, true);
    hp_stretch_tally_clear(&walk->busy);
    hp_stretch_tally_clear(&walk->path);
}

static void take_charges(void *context, const void *records, size_t size)
{
    struct walk *walk = context;
    const struct hp_charge *charges = records;
    for (size_t i = 0; i < size / sizeof *charges; i++) {
        uint32_t place = charges[i].place;
        struct walker *walker = &walk->walkers[place];
        if (!walker->charges.count)
            *HP_PUSH(walk->due) = place;
        *HP_PUSH(walker->charges) = charges[i];
    }
}

static void apply_charges(struct walk *walk)
{
    for (size_t i = 0; i < walk->due.count; i++) {
        struct walker *walker = resume(walk, walk->due.items[i]);
        for (size_t j = 0; j < walker->charges.count; j++)
            apply(walk, walker, &walker->charges.items[j]);
        suspend(walk, walker);
        walker->charges.count = 0;
        /* One lane may get most of a round, and so may each in turn. */
        if (walker->charges.capacity > MIN_WAITS && walk->trace->lanes.count > MAX_EARLY_POOLS) {
            free(walker->charges.items);
            walker->charges.items = NULL;
            walker->charges.capacity = 0;
        }
        if (!walker->rewinder.steps_left)
            hp_tape_put_away(&walker->rewinder.lane->tape);
    }
    walk->due.count = 0;
}

struct batch {
    struct hp_chains *chains;
    size_t waits;
};

static void follow_batch(void *context)
{
    const struct batch *batch = context;
    hp_chains_follow(batch->chains, batch->waits);
}

/* The chains are a round ahead. They post for their worker, which posts nothing else here. */
static void follow_chains(struct walk *walk, struct hp_journal *journal, uint32_t last_lane)
{
    struct hp_old_trace *trace = walk->trace;
    struct hp_chains *chains = journal ? hp_chains_create(trace, journal, last_lane) : NULL;
    size_t batch = HP_MIN(HP_MAX(WAITS_PER_RANK * trace->run->ranks.count, MIN_WAITS), MAX_WAITS);
    int64_t rounds = journal ? (int64_t)(hp_journal_count(journal) / batch + 1) : 0;
    hp_worker_allreduce_sum(trace->worker, &rounds, 1);
    struct batch next = {chains, batch};
    struct hp_background_task *errand =
        chains ? hp_background_task_create(trace->worker, follow_batch, &next) : NULL;
    if (errand)
        hp_background_task_start(errand);
    for (int64_t round = 0; round < rounds; round++) {
        hp_background_task_wait(errand);
        hp_worker_exchange(trace->worker, take_charges, walk);
        if (errand && round + 1 < rounds)
            hp_background_task_start(errand);
        apply_charges(walk);
        hp_old_trace_show(trace, "finding causes", (double)round, (double)rounds);
    }
    hp_background_task_destroy(errand);
    if (chains)
        hp_chains_finish(chains);
}

static void finish_lane(struct walk *walk, size_t place)
{
    struct walker *walker = &walk->walkers[place];
    struct hp_lane *lane = &walk->trace->lanes.items[place];
    if (lane->leads || walker->on_path || walker->open[HP_LATE].count ||
        walker->open[HP_EARLY].count) {
        go_back(walk, resume(walk, place), walk->trace->begin);
        suspend(walk, walker);
    }
    hp_tape_deinit(&lane->tape);
    free(walker->charges.items);
    free(walker->open[HP_LATE].items);
    free(walker->open[HP_EARLY].items);
    free(walker->intervals.items);
}

void hp_old_trace_charge_waits(struct hp_old_trace *trace, struct hp_journal *journal,
                               uint32_t last_lane)
{
    size_t ranks = hp_old_trace_rank_count(trace);
    struct walk walk = {.trace = trace,
                        .pools.trace = trace,
                        .walkers = hp_alloc(trace->lanes.count, sizeof *walk.walkers),
                        .helpers = hp_alloc(ranks, sizeof(struct hp_tape *))};
    hp_stretch_tally_init(&walk.tally, trace->plan);
    hp_stretch_tally_init(&walk.busy, trace->plan);
    hp_stretch_tally_init(&walk.path, trace->plan);
    for (size_t i = 0; i < ranks; i++)
        walk.helpers[i] = hp_helpers_collect(trace, hp_old_trace_rank_at(trace, i));
    follow_chains(&walk, journal, last_lane);
    for (size_t i = 0; i < trace->lanes.count; i++)
        finish_lane(&walk, i);
    for (size_t i = 0; i < ranks; i++) {
        if (walk.helpers[i])
            hp_tape_deinit(walk.helpers[i]);
        free(walk.helpers[i]);
    }
    hp_pools_publish(&walk.pools);
    hp_pools_deinit(&walk.pools);
    hp_stretch_tally_deinit(&walk.tally);
    hp_stretch_tally_deinit(&walk.busy);
    hp_stretch_tally_deinit(&walk.path);
    free(walk.walkers);
    free(walk.helpers);
    free(walk.due.items);
}
