/* From the two lanes' last synchronisation, the late one took longer than the waiter by the length
 * of the wait. As far as that is extra waiting of its own, the cost is carried to those earlier
 * waits, which are reached later. The rest goes to the pool of that rank and call.
 *
 * The critical path leads back along a lane until a wait binds it, and then along the late one. */
#include "merge/waits/chains.h"

#include "merge/waits/longest.h"
#include "merge/waits/pools.h"
#include "merge/waits/turns.h"

#include <stdlib.h>

enum {
    /* A delay under this part of its interval is pooled apart, where its noise does no harm. */
    FAINT_RATIO = 16,
    MAX_LONG_WAITS = 100000,
    MAX_ROUTE_PIECES = 50000,
};

/* The costs that a lane's next waits must carry. Each is spread evenly over some of that waiting.
 */
struct debtor {
    int64_t passed_ns; /* its waiting that has been charged */
    int64_t owed_ns;
    double rate;           /* of all debts, for each nanosecond of waiting */
    struct hp_turns debts; /* by the `passed_ns` at which each ends, with its rate */
};

/* A lane's owner, and its place there. */
struct home {
    uint32_t worker, place;
};

struct hp_chains {
    struct hp_old_trace *trace;
    struct hp_journal *journal;
    struct debtor *debtors;
    struct home *homes;
    uint32_t path_lane; /* or HP_NONE */
    int64_t path_end;   /* of its piece on that lane */
    struct hp_longest waits, route;
};

static inline struct hp_charge *add_charge(struct hp_chains *chains, enum hp_charge_kind kind,
                                           uint32_t lane, int64_t to)
{
    struct home home = chains->homes[lane];
    struct hp_charge *charge =
        hp_worker_reserve(chains->trace->worker, home.worker, sizeof *charge);
    *charge = (struct hp_charge){.to = to, .place = home.place, .kind = kind};
    return charge;
}

/* ---- The critical path ---------------------------------------------------------------------- */

static void enter_lane(struct hp_chains *chains, uint32_t lane, int64_t time)
{
    chains->path_lane = lane;
    chains->path_end = time;
    if (lane != HP_NONE)
        add_charge(chains, HP_CHARGE_PATH_ENDS, lane, time);
}

static void record_piece(struct hp_chains *chains, int64_t begin)
{
    const struct hp_wait_visitor *visitor = chains->trace->plan->job->visitor;
    if (chains->path_lane == HP_NONE || begin >= chains->path_end)
        return;
    struct hp_lane_name name = chains->trace->plan->lanes.items[chains->path_lane];
    struct hp_route_row row = {begin, chains->path_end,
                               hp_old_trace_world_rank(chains->trace, name.rank), name.thread};
    if (visitor && visitor->route)
        visitor->route(visitor->context, &row);
    if (hp_longest_wants(&chains->route, row.end_ns - row.begin_ns))
        hp_longest_add(&chains->route, &row);
}

static void move_path(struct hp_chains *chains, uint32_t lane, int64_t time)
{
    record_piece(chains, time);
    add_charge(chains, HP_CHARGE_PATH_BEGINS, chains->path_lane, time);
    enter_lane(chains, lane, time);
}

/* A thread goes back to the one that is taken to have started it. */
static void pass_birth(struct hp_chains *chains, const struct hp_wait *birth)
{
    const struct hp_plan *plan = chains->trace->plan;
    if (birth->lane == chains->path_lane)
        move_path(chains, plan->rosters[plan->lanes.items[birth->lane].rank].main_lane,
                  hp_old_trace_clip(chains->trace, birth->due));
}

/* ---- Costs ---------------------------------------------------------------------------------- */

static void add_debt(struct debtor *debtor, int64_t cost, int64_t over_ns)
{
    struct hp_turn debt = {.key = debtor->passed_ns + over_ns,
                           .weight = (double)cost / (double)over_ns};
    debtor->owed_ns += cost;
    debtor->rate += debt.weight;
    /* The waiters of one collective all look back equally far, and so do ranks that never met. */
    struct hp_turns *debts = &debtor->debts;
    if (debts->count && debts->items[0].key == debt.key)
        debts->items[0].weight += debt.weight;
    else if (debts->count && debts->items[debts->count - 1].key == debt.key)
        debts->items[debts->count - 1].weight += debt.weight;
    else
        hp_turns_push(debts, debt);
}

/* What a wait of `ns` carries. The last wait under a debt takes what rounding has left. */
static inline int64_t take_debts(struct debtor *debtor, int64_t ns)
{
    debtor->passed_ns += ns;
    if (!debtor->debts.count)
        return 0;
    double due = debtor->rate * (double)ns;
    while (debtor->debts.count && debtor->debts.items[0].key <= debtor->passed_ns) {
        struct hp_turn debt = debtor->debts.items[0];
        due -= debt.weight * (double)(debtor->passed_ns - debt.key);
        debtor->rate -= debt.weight;
        hp_turns_pop(&debtor->debts);
    }
    int64_t carried = debtor->owed_ns;
    if (debtor->debts.count)
        carried = HP_MIN(HP_MAX(hp_time_round(due), 0), carried);
    else
        debtor->rate = 0;
    debtor->owed_ns -= carried;
    return carried;
}

static inline struct hp_charge *add_interval(struct hp_chains *chains, enum hp_charge_kind kind,
                                             uint32_t lane, int64_t from, int64_t to, double weight,
                                             uint64_t pool)
{
    struct hp_charge *charge = add_charge(chains, kind, lane, to);
    charge->from = from;
    charge->weight = weight;
    charge->pool = pool;
    return charge;
}

static void charge(struct hp_chains *chains, const struct hp_journal_entry *entry, int64_t to)
{
    const struct hp_wait *wait = &entry->wait;
    int64_t carried = take_debts(&chains->debtors[wait->lane], wait->ns);
    int64_t whole = wait->ns + carried, cost = whole;
    int64_t held_up = entry->theirs_ns - entry->ours_ns, delay = wait->ns - held_up;
    if (held_up > 0) {
        struct hp_dealer dealer = {.total = cost, .whole = (double)wait->ns};
        int64_t passed = hp_dealer_next(&dealer, (double)held_up, delay <= 0);
        add_debt(&chains->debtors[wait->cause], passed, entry->theirs_ns);
        cost -= passed;
    }
    if (!cost)
        return;
    bool faint = delay < (to - entry->since - entry->theirs_ns) / FAINT_RATIO;
    double weight = (double)cost / (double)delay;
    uint64_t pool = hp_pool_key(chains->trace->plan->lanes.items[wait->cause].rank,
                                faint ? HP_POOL_FAINT : HP_POOL_CLEAR, wait->node);
    add_interval(chains, HP_CHARGE_EARLY, wait->lane, entry->since, to, weight, pool);
    struct hp_charge *late =
        add_interval(chains, HP_CHARGE_LATE, wait->cause, entry->since, to, weight, pool);
    late->wait_begin = wait->begin;
    late->cost_ns = cost;
    late->indirect_ns = carried ? hp_time_round((double)cost * (double)carried / (double)whole) : 0;
}

static void record_wait(struct hp_chains *chains, const struct hp_wait *wait, int64_t end)
{
    const struct hp_old_trace *trace = chains->trace;
    const struct hp_wait_visitor *visitor = trace->plan->job->visitor;
    int64_t begin = HP_MIN(wait->begin, end);
    /* A loop that did not last until the other rank came has waited for less than that. */
    if (!wait->binds)
        end = HP_MIN(begin + wait->ns, end);
    bool wanted = hp_longest_wants(&chains->waits, end - begin);
    if (!wanted && !visitor)
        return;
    struct hp_lane_name ours = trace->plan->lanes.items[wait->lane];
    struct hp_lane_name theirs = trace->plan->lanes.items[wait->cause];
    struct hp_long_wait_row row = {.begin_ns = begin,
                                   .end_ns = end,
                                   .rank = hp_old_trace_world_rank(trace, ours.rank),
                                   .thread = ours.thread,
                                   .node = wait->node,
                                   .pattern = wait->pattern,
                                   .cause_rank = hp_old_trace_world_rank(trace, theirs.rank),
                                   .cause_thread = theirs.thread};
    if (visitor && visitor->wait)
        visitor->wait(visitor->context, &row);
    if (wanted)
        hp_longest_add(&chains->waits, &row);
}

void hp_chains_follow(struct hp_chains *chains, size_t count)
{
    const struct hp_journal_entry *entry;
    for (; count && (entry = hp_journal_pop(chains->journal)); count--) {
        const struct hp_wait *wait = &entry->wait;
        if (wait->is_birth) {
            pass_birth(chains, wait);
            continue;
        }
        int64_t to = hp_old_trace_clip(chains->trace, wait->due);
        charge(chains, entry, to);
        record_wait(chains, wait, to);
        if (wait->lane == chains->path_lane && wait->binds)
            move_path(chains, wait->cause, to);
    }
}

static struct home *find_homes(const struct hp_old_trace *trace)
{
    struct home *homes = hp_alloc(trace->plan->lanes.count, sizeof *homes);
    uint32_t *counts = hp_alloc(trace->worker->count, sizeof *counts);
    for (uint32_t lane = 0; lane < trace->plan->lanes.count; lane++) {
        unsigned owner = hp_old_trace_lane_owner(trace, lane);
        homes[lane] = (struct home){owner, counts[owner]++};
    }
    free(counts);
    return homes;
}

struct hp_chains *hp_chains_create(struct hp_old_trace *trace, struct hp_journal *journal,
                                   uint32_t last_lane)
{
    struct hp_chains *chains = hp_alloc(1, sizeof *chains);
    *chains = (struct hp_chains){
        .trace = trace,
        .journal = journal,
        .homes = find_homes(trace),
        .debtors = hp_alloc(trace->plan->lanes.count, sizeof *chains->debtors),
        .waits = {.row_size = sizeof(struct hp_long_wait_row), .limit = MAX_LONG_WAITS},
        .route = {.row_size = sizeof(struct hp_route_row), .limit = MAX_ROUTE_PIECES}};
    enter_lane(chains, last_lane, trace->end);
    return chains;
}

void hp_chains_finish(struct hp_chains *chains)
{
    struct hp_wait_results *results = &chains->trace->plan->job->run->waiting;
    record_piece(chains, chains->trace->begin);
    hp_longest_order(&chains->waits);
    hp_longest_order(&chains->route);
    HP_APPEND(results->longest, chains->waits.rows, chains->waits.count);
    HP_APPEND(results->route, chains->route.rows, chains->route.count);
    for (size_t i = 0; i < chains->trace->plan->lanes.count; i++)
        free(chains->debtors[i].debts.items);
    free(chains->waits.rows);
    free(chains->route.rows);
    free(chains->homes);
    free(chains->debtors);
    free(chains);
}
