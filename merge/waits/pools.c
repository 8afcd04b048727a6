#include "merge/waits/pools.h"

#include <math.h>
#include <stdlib.h>

static const double CLEAR_DEVIATIONS = 3;
/* Time off the CPU goes with the extra code of the same intervals if that code is at least these
 * parts of it, and of all the late side's code. */
static const double LEAST_PART_OF_OFF_CPU = 0.02, LEAST_PART_OF_CODE = 0.05;

/* A node's entry in the pool that used it last, which saves most look-ups. */
struct hp_pool_memo {
    uint32_t pool, entry;
};

void hp_pools_init(struct hp_pools *pools, struct hp_trace *trace)
{
    *pools = (struct hp_pools){.trace = trace, .first_mark = trace->pools_made + 1};
    pools->memos = hp_alloc(trace->run->nodes.count, sizeof *pools->memos);
}

void hp_pools_deinit(struct hp_pools *pools)
{
    free(pools->all.items);
    free(pools->entries.items);
    free(pools->memos);
    hp_map_deinit(&pools->index);
    hp_map_deinit(&pools->entry_index);
}

uint32_t hp_pools_find(struct hp_pools *pools, uint64_t key)
{
    uint64_t *known = hp_map_at(&pools->index, key);
    if (!*known) {
        *HP_PUSH(pools->all) = (struct hp_wait_pool){.key = key};
        *known = pools->all.count;
        pools->trace->pools_made++;
    }
    return (uint32_t)(*known - 1);
}

static inline struct hp_pool_entry *entry_of(struct hp_pools *pools, uint32_t pool, uint32_t node)
{
    node = pools->trace->owners[node];
    struct hp_pool_memo *memo = &pools->memos[node];
    if (!memo->entry || memo->pool != pool) {
        uint64_t *known = hp_map_at(&pools->entry_index, hp_key_of(pool, node));
        if (!*known) {
            uint32_t *first = &pools->all.items[pool].first_entry;
            *HP_PUSH(pools->entries) = (struct hp_pool_entry){.node = node, .next = *first};
            *known = *first = (uint32_t)pools->entries.count;
        }
        *memo = (struct hp_pool_memo){pool, (uint32_t)*known};
    }
    return &pools->entries.items[memo->entry - 1];
}

void hp_pools_add_call(struct hp_pools *pools, uint32_t pool, enum hp_side side, uint32_t node,
                       double ns)
{
    entry_of(pools, pool, node)->ns[side] += ns;
}

/* A late rank's sample lies in the interval of each of its waiters, but is evidence only once. */
static void add_sample(struct hp_pools *pools, uint32_t number, enum hp_side side,
                       struct hp_tape_step *sample, double scale)
{
    struct hp_wait_pool *pool = &pools->all.items[number];
    struct hp_pool_entry *entry = entry_of(pools, number, sample->node);
    uint32_t mark = pools->first_mark + number;
    bool fresh = sample->seen_by[side] != mark;
    /* Entries are summed over pools, so only the first pool to see a sample counts it there. */
    entry->samples[side] += sample->seen_by[side] < pools->first_mark;
    sample->seen_by[side] = mark;
    entry->sampled = true;
    entry->ns[side] += scale * (double)sample->weight;
    pool->weight[side] += scale * (double)sample->weight;
    pool->samples[side] += fresh;
}

void hp_pools_add(struct hp_pools *pools, uint32_t number, enum hp_side side,
                  struct hp_interval interval, double scale)
{
    struct hp_wait_pool *pool = &pools->all.items[number];
    struct hp_tape *tape = &interval.lane->tape;
    int64_t from = interval.from, to = interval.to, gap_end = INT64_MIN, gap_off = 0;
    for (uint64_t i = interval.last + 1; i-- > 0;) {
        const struct hp_tape_step *step = hp_tape_get(tape, i);
        if (step->kind == HP_TAPE_SAMPLE) {
            if (step->begin > from && step->begin <= to)
                add_sample(pools, number, side, hp_tape_edit(tape, i), scale);
            continue;
        }
        if (gap_end > step->end) {
            double part = scale * (double)hp_overlap(step->end, gap_end, from, to);
            double off = gap_off ? part * (double)gap_off / (double)(gap_end - step->end) : 0;
            pool->off_ns[side] += off;
            pool->cpu_ns[side] += part - off;
        }
        int64_t busy = hp_overlap(step->until, step->end, from, to);
        if (busy && step->kind != HP_TAPE_BLANK)
            entry_of(pools, number, step->node)->ns[side] += scale * (double)busy;
        if (step->begin <= from)
            break;
        gap_end = step->begin;
        gap_off = step->off_ns;
    }
}

/* The samples divide a measured time, so a function's part varies as a binomial does. */
static double estimate(const struct hp_wait_pool *pool, const struct hp_pool_entry *entry,
                       enum hp_side side, double *variance)
{
    enum hp_side witness = pool->weight[side] > 0 ? side : HP_LATE;
    double part = entry->ns[witness] / pool->weight[witness];
    double count = (double)pool->samples[witness];
    double cautious = (part * count + 1) / (count + 2);
    *variance += pool->cpu_ns[side] * pool->cpu_ns[side] * cautious * (1 - cautious) / (count + 1);
    return part * pool->cpu_ns[side];
}

/* The functions share the measured excess in CPU time, and no more: work that merely differs from
 * the waiter's makes nobody late. Those whose lead may be chance get only what the clear ones
 * leave. Returns the sum over all code. */
static double compare_code(const struct hp_pools *pools, const struct hp_wait_pool *pool,
                           struct hp_excesses *excesses)
{
    double net = pool->cpu_ns[HP_LATE] - pool->cpu_ns[HP_EARLY], clear = 0, unclear = 0;
    for (uint32_t at = pool->first_entry; at; at = pools->entries.items[at - 1].next) {
        const struct hp_pool_entry *entry = &pools->entries.items[at - 1];
        if (!entry->sampled || entry->ns[HP_LATE] <= 0)
            continue;
        double variance = 0, ns = estimate(pool, entry, HP_LATE, &variance);
        ns -= estimate(pool, entry, HP_EARLY, &variance);
        if (ns <= 0)
            continue;
        bool is_clear = ns > CLEAR_DEVIATIONS * sqrt(variance) || pool->cpu_ns[HP_EARLY] <= 0;
        *(is_clear ? &clear : &unclear) += ns;
        *HP_PUSH(*excesses) =
            (struct hp_excess){ns, entry->samples[HP_LATE], entry->node, HP_NONE, true, is_clear};
    }
    double shrink = clear > 0 ? fmin(fmax(net, 0) / clear, 1) : 1, left = fmax(net - clear, 0);
    size_t kept = 0;
    for (size_t i = 0; i < excesses->count; i++) {
        struct hp_excess excess = excesses->items[i];
        excess.ns *= excess.clear ? shrink : left / unclear;
        if (excess.ns > 0)
            excesses->items[kept++] = excess;
    }
    excesses->count = kept;
    if (!kept && left > 0)
        *HP_PUSH(*excesses) =
            (struct hp_excess){.ns = left, .node = HP_NODE_UNSAMPLED, .beside = HP_NONE};
    return clear * shrink + (unclear > 0 || !kept ? left : 0);
}

/* Where cores are shared, or code blocks, more work brings more time off the CPU with it. */
static void compare_off_cpu(const struct hp_wait_pool *pool, double code_ns,
                            struct hp_excesses *excesses)
{
    double off = pool->off_ns[HP_LATE] - pool->off_ns[HP_EARLY];
    double net = pool->cpu_ns[HP_LATE] - pool->cpu_ns[HP_EARLY];
    if (off <= 0)
        return;
    struct hp_excess row = {.ns = off, .node = HP_NODE_OFF_CPU, .beside = HP_NONE, .clear = true};
    if (!excesses->count ||
        net < fmax(LEAST_PART_OF_OFF_CPU * off, LEAST_PART_OF_CODE * pool->cpu_ns[HP_LATE])) {
        *HP_PUSH(*excesses) = row;
        return;
    }
    for (size_t i = 0, count = excesses->count; i < count; i++) {
        row.ns = off * excesses->items[i].ns / code_ns;
        row.beside = excesses->items[i].node;
        *HP_PUSH(*excesses) = row;
    }
}

void hp_pools_compare(const struct hp_pools *pools, uint32_t number, struct hp_excesses *excesses)
{
    const struct hp_wait_pool *pool = &pools->all.items[number];
    excesses->count = 0;
    compare_off_cpu(pool, compare_code(pools, pool, excesses), excesses);
    for (uint32_t at = pool->first_entry; at; at = pools->entries.items[at - 1].next) {
        const struct hp_pool_entry *entry = &pools->entries.items[at - 1];
        double ns = entry->ns[HP_LATE] - entry->ns[HP_EARLY];
        if (!entry->sampled && ns > 0)
            *HP_PUSH(*excesses) =
                (struct hp_excess){.ns = ns, .node = entry->node, .beside = HP_NONE, .clear = true};
    }
}
