/* Goes backward through all waits, and charges each to what made its late rank late.
 *
 * From the two ranks' last synchronisation, the late one took longer than the waiter by the length
 * of the wait. As far as that is extra waiting of its own, the cost is carried to those earlier
 * waits, which are reached later. The rest goes to the pool of that rank and call. */
#include "merge/waits/pools.h"
#include "merge/waits/turns.h"

#include <stdlib.h>

enum {
    /* How far back a wait looks, in steps: further for a dearer one, but within bounds, since
     * ranks that rarely meet would otherwise be read again for each of their partners. */
    LEAST_LOOK_BACK = 256,
    MOST_LOOK_BACK = 1 << 16,
    NS_PER_STEP_BACK = 1000,
    /* A delay under this part of its interval is pooled apart, where its noise does no harm. */
    FAINT_RATIO = 16,
    WAITS_PER_REPORT = 1 << 16,
};

struct walk {
    struct hp_trace *trace;
    struct hp_wait_results *results;
    struct hp_pools pools;
    uint64_t *cursors;             /* by lane: the waits from this step on have been charged */
    struct hp_map wait_index;      /* rank, node and pattern to 1 + a row of the waits */
    struct hp_period_row *periods; /* by rank and then period */
    double period_ns;
};

struct history {
    int64_t waited_ns;
    int64_t open_ns; /* of that, in waits that have yet to be charged */
    uint64_t first;  /* the earliest step that was read */
};

/* Sums the waits of an interval, which it shortens to at most `limit` steps. */
static struct history look_back(const struct walk *walk, struct hp_interval *interval,
                                uint64_t limit)
{
    uint64_t cursor = walk->cursors[interval->lane - walk->trace->lanes.items];
    struct history history = {.first = interval->last};
    while (history.first > 0) {
        const struct hp_tape_step *step = hp_tape_get(&interval->lane->tape, --history.first);
        if (step->kind == HP_TAPE_SAMPLE)
            continue;
        if (hp_step_waits(step)) {
            int64_t ns = hp_overlap(step->begin, step->until, interval->from, interval->to);
            history.waited_ns += ns;
            history.open_ns += history.first < cursor ? ns : 0;
        }
        if (step->begin <= interval->from)
            break;
        if (--limit == 0) {
            interval->from = step->begin;
            break;
        }
    }
    return history;
}

static void pass_on(const struct walk *walk, struct hp_interval interval, struct history history,
                    int64_t cost)
{
    struct hp_tape *tape = &interval.lane->tape;
    uint64_t cursor = walk->cursors[interval.lane - walk->trace->lanes.items];
    struct hp_dealer dealer = {.total = cost, .whole = (double)history.open_ns};
    int64_t left = history.open_ns;
    for (uint64_t i = HP_MIN(interval.last, cursor); left > 0 && i-- > history.first;) {
        const struct hp_tape_step *step = hp_tape_get(tape, i);
        int64_t ns = hp_step_waits(step)
                         ? hp_overlap(step->begin, step->until, interval.from, interval.to)
                         : 0;
        left -= ns;
        if (ns)
            hp_tape_edit(tape, i)->carried += hp_dealer_next(&dealer, (double)ns, left == 0);
    }
}

static struct hp_period_row *period_of(const struct walk *walk, uint32_t rank, size_t period)
{
    return &walk->periods[(size_t)rank * HP_WAIT_PERIODS + period];
}

static size_t period_at(const struct walk *walk, int64_t time)
{
    double place = (double)HP_MAX(time - walk->trace->begin, 0) / walk->period_ns;
    return (size_t)HP_MIN(place, HP_WAIT_PERIODS - 1);
}

/* Spreads `ns` over the periods of a wait, as the rank's own waiting or as its cost. */
static void add_to_periods(const struct walk *walk, uint32_t rank, const struct hp_tape_step *wait,
                           int64_t ns, bool is_cost)
{
    size_t first = period_at(walk, wait->begin), last = period_at(walk, wait->until);
    struct hp_dealer dealer = {.total = ns, .whole = (double)(wait->until - wait->begin)};
    for (size_t p = first; p <= last; p++) {
        double end = (double)walk->trace->begin + (double)(p + 1) * walk->period_ns;
        double part = p == first ? end - (double)wait->begin : walk->period_ns;
        struct hp_period_row *row = period_of(walk, rank, p);
        *(is_cost ? &row->cost_ns : &row->wait_ns) += hp_dealer_next(&dealer, part, p == last);
    }
}

static void count_wait(struct walk *walk, uint32_t rank, const struct hp_tape_step *wait)
{
    uint64_t key = hp_key_of(rank * HP_PATTERN_COUNT + wait->pattern, wait->node);
    uint64_t *known = hp_map_at(&walk->wait_index, key);
    if (!*known) {
        *HP_PUSH(walk->results->waits) =
            (struct hp_wait_row){.rank = hp_trace_world_rank(walk->trace, rank),
                                 .node = wait->node,
                                 .pattern = wait->pattern};
        *known = walk->results->waits.count;
    }
    struct hp_wait_row *row = &walk->results->waits.items[*known - 1];
    int64_t ns = wait->until - wait->begin;
    row->count++;
    row->wait_ns += ns;
    row->uncertain_ns += wait->uncertain ? ns : 0;
    row->longest_ns = HP_MAX(row->longest_ns, ns);
    add_to_periods(walk, rank, wait, ns, false);
}

static void charge(struct walk *walk, struct hp_lane *lane, uint64_t index)
{
    struct hp_tape_step wait = *hp_tape_get(&lane->tape, index);
    count_wait(walk, lane->rank, &wait);
    int64_t cost = wait.until - wait.begin + wait.carried;
    uint64_t limit = (uint64_t)HP_MIN(LEAST_LOOK_BACK + cost / NS_PER_STEP_BACK, MOST_LOOK_BACK);
    struct hp_interval late = {hp_trace_lane(walk->trace, wait.cause), hp_step_index(wait.cause),
                               wait.since, 0};
    late.to = hp_tape_get(&late.lane->tape, late.last)->begin;
    struct history theirs = look_back(walk, &late, limit);
    struct hp_interval early = {lane, index, late.from, wait.begin};
    struct history ours = look_back(walk, &early, limit);
    if (early.from > late.from) {
        late.from = early.from;
        theirs = look_back(walk, &late, limit);
    }
    int64_t busy = late.to - late.from - theirs.waited_ns;
    int64_t delay = HP_MAX(busy - (HP_MAX(early.to - early.from, 0) - ours.waited_ns), 0);
    int64_t held_up = HP_MIN(HP_MAX(theirs.waited_ns - ours.waited_ns, 0), theirs.open_ns);
    if (held_up) {
        struct hp_dealer dealer = {.total = cost, .whole = (double)(delay + held_up)};
        int64_t passed = hp_dealer_next(&dealer, (double)held_up, !delay);
        pass_on(walk, late, theirs, passed);
        cost -= passed;
    }
    if (!cost)
        return;
    bool faint = delay < busy / FAINT_RATIO;
    uint32_t pool = hp_pools_find(&walk->pools, hp_key_of(late.lane->rank * 2 + faint, wait.node));
    double indirect = (double)wait.carried / (double)(wait.until - wait.begin + wait.carried);
    walk->pools.all.items[pool].cost_ns += cost;
    walk->pools.all.items[pool].indirect_ns += hp_time_round((double)cost * indirect);
    add_to_periods(walk, late.lane->rank, &wait, cost, true);
    if (delay) {
        hp_pools_add(&walk->pools, pool, HP_LATE, late, (double)cost / (double)delay);
        hp_pools_add(&walk->pools, pool, HP_EARLY, early, (double)cost / (double)delay);
    }
}

/* Moves the lane's cursor to just after its previous wait. False if there is none. */
static bool find_wait(struct walk *walk, uint32_t lane, struct hp_turn *turn)
{
    for (uint64_t *cursor = &walk->cursors[lane]; *cursor > 0; --*cursor) {
        const struct hp_tape_step *step =
            hp_tape_get(&walk->trace->lanes.items[lane].tape, *cursor - 1);
        if (hp_step_waits(step)) {
            *turn = (struct hp_turn){-step->end, lane};
            return true;
        }
    }
    return false;
}

static void charge_all(struct walk *walk)
{
    struct hp_trace *trace = walk->trace;
    struct hp_turns heap = {0};
    struct hp_turn turn;
    for (uint32_t i = 0; i < trace->lanes.count; i++) {
        walk->cursors[i] = trace->lanes.items[i].tape.count;
        if (find_wait(walk, i, &turn))
            hp_turns_push(&heap, turn);
        hp_tape_put_away(&trace->lanes.items[i].tape);
    }
    for (uint64_t done = 0; heap.count && !trace->spool.failure; done++) {
        turn = heap.items[0];
        if (done % WAITS_PER_REPORT == 0)
            hp_progress_show(trace->job->progress, "finding causes",
                             (double)(trace->end + turn.key), (double)(trace->end - trace->begin));
        charge(walk, &trace->lanes.items[turn.lane], --walk->cursors[turn.lane]);
        if (find_wait(walk, turn.lane, &turn)) {
            hp_turns_replace_first(&heap, turn);
        } else {
            hp_tape_put_away(&trace->lanes.items[turn.lane].tape);
            hp_turns_pop(&heap);
        }
    }
    free(heap.items);
}

static void publish_pool(struct walk *walk, uint32_t number, struct hp_excesses *excesses)
{
    const struct hp_wait_pool *pool = &walk->pools.all.items[number];
    hp_pools_compare(&walk->pools, number, excesses);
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
            *HP_PUSH(walk->results->causes) = (struct hp_cause_row){
                .cost_ns = cost,
                .indirect_ns = hp_time_round((double)cost * indirect),
                .samples = excess->samples,
                .rank = hp_trace_world_rank(walk->trace, (uint32_t)(pool->key >> 32) / 2),
                .node = excess->node,
                .site = (uint32_t)pool->key,
                .beside = excess->beside};
    }
}

void hp_trace_charge_waits(struct hp_trace *trace, struct hp_wait_results *results)
{
    size_t ranks = trace->run->ranks.count;
    struct walk walk = {.trace = trace,
                        .results = results,
                        .cursors = hp_alloc(trace->lanes.count, sizeof *walk.cursors),
                        .periods = hp_alloc(ranks * HP_WAIT_PERIODS, sizeof *walk.periods),
                        .period_ns = (double)(trace->end - trace->begin) / HP_WAIT_PERIODS};
    hp_pools_init(&walk.pools, trace);
    charge_all(&walk);
    struct hp_excesses excesses = {0};
    for (uint32_t i = 0; i < walk.pools.all.count; i++)
        publish_pool(&walk, i, &excesses);
    for (size_t i = 0; i < ranks * HP_WAIT_PERIODS; i++) {
        struct hp_period_row row = walk.periods[i];
        row.rank = hp_trace_world_rank(trace, (uint32_t)(i / HP_WAIT_PERIODS));
        row.period = i % HP_WAIT_PERIODS;
        if (row.wait_ns || row.cost_ns)
            *HP_PUSH(results->periods) = row;
    }
    free(excesses.items);
    hp_pools_deinit(&walk.pools);
    hp_map_deinit(&walk.wait_index);
    free(walk.periods);
    free(walk.cursors);
}
