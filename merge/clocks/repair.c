/* The fit respects the messages along its tree. Those between other hosts may still be reversed,
 * by up to the errors of both ends.
 *
 * A correction is a shift for each host at each point of a grid. A message with slack s demands
 * that its receiver shift by at least its sender's shift less s, at the points around it. Such
 * demands are a shortest-path problem for each point. */
#include "merge/clocks/align.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MARGIN_NS = 4, /* against rounding */
    FIRST_ALLOWANCE_NS = 256,
    MAX_PASSES = 512,
    MAX_SHIFTS = 2 * 1024 * 1024,
    MAX_DEMANDS = 2 * 1024 * 1024,
};

struct demand {
    uint32_t point, from, to;
    int64_t slack;
};

/* The strictest demand between each two hosts at each point. All zeros is empty. */
struct demands {
    HP_ARRAY(struct demand) list;
    struct hp_map index;
};

struct repair {
    struct hp_host_clock *hosts;
    struct hp_run *run;
    int64_t begin, end; /* of the grid, on the reference's clock */
    uint32_t steps;
    int64_t threshold; /* messages with more slack are left out */
    struct demands demands;
    int64_t reversed, worst_slack;
    HP_ARRAY(struct hp_map_slot) blamed; /* pairs, and how many of their messages are reversed */
};

/* One worker's part of a scan. */
struct inspector {
    struct hp_clock_cursor *clocks; /* by host */
    int64_t reversed, worst_slack;
    struct hp_map blamed;
    struct demands demands;
};

static int64_t aligned(const struct repair *repair, struct inspector *inspector, uint32_t host,
                       int64_t ns)
{
    if (!inspector->clocks) {
        inspector->clocks = hp_alloc(repair->run->hosts.count, sizeof *inspector->clocks);
        for (size_t i = 0; i < repair->run->hosts.count; i++)
            inspector->clocks[i].curve = hp_host_clock_map(&repair->hosts[i]);
    }
    return hp_clock_cursor_at(&inspector->clocks[host], ns);
}

static int64_t slack_of(const struct repair *repair, struct inspector *inspector,
                        const struct hp_flight *flight)
{
    return aligned(repair, inspector, flight->to, flight->received_ns) -
           aligned(repair, inspector, flight->from, flight->sent_ns);
}

static void count_flights(void *context, void *state, const struct hp_flight *flights, size_t count)
{
    struct inspector *inspector = state;
    for (size_t i = 0; i < count; i++) {
        int64_t slack = slack_of(context, inspector, &flights[i]);
        inspector->reversed += slack < 0;
        inspector->worst_slack = HP_MIN(inspector->worst_slack, slack);
    }
}

static void blame_flights(void *context, void *state, const struct hp_flight *flights, size_t count)
{
    struct inspector *inspector = state;
    for (size_t i = 0; i < count; i++)
        if (slack_of(context, inspector, &flights[i]) < 0)
            ++*hp_map_at(&inspector->blamed, flights[i].pair);
}

/* In steps from the start of the grid. */
static double place_of(const struct repair *repair, int64_t ns)
{
    double place =
        (double)(ns - repair->begin) * repair->steps / (double)(repair->end - repair->begin + 1);
    return fmin(fmax(place, 0), repair->steps - 1e-9);
}

static int by_point(const void *left, const void *right)
{
    const struct demand *a = left, *b = right;
    if (a->point != b->point)
        return HP_COMPARE(a->point, b->point);
    return HP_COMPARE(hp_key_of(a->from, a->to), hp_key_of(b->from, b->to));
}

static int by_slack(const void *left, const void *right)
{
    const struct demand *a = left, *b = right;
    return a->slack != b->slack ? HP_COMPARE(a->slack, b->slack) : by_point(a, b);
}

static uint64_t key_of(struct demand demand)
{
    return hp_hash_mix(hp_hash_mix(0, hp_key_of(demand.from, demand.to)), demand.point);
}

/* Those that stay are the same in whatever order they came. */
static void keep_strictest(struct demands *demands)
{
    if (demands->list.count <= MAX_DEMANDS)
        return;
    hp_sort(demands->list.items, demands->list.count, sizeof(struct demand), by_slack);
    demands->list.count = MAX_DEMANDS;
    hp_map_deinit(&demands->index);
    for (size_t i = 0; i < MAX_DEMANDS; i++)
        *hp_map_at(&demands->index, key_of(demands->list.items[i])) = i + 1;
}

static void add_demand(struct demands *demands, struct demand demand)
{
    uint64_t *known = hp_map_at(&demands->index, key_of(demand));
    if (*known) {
        struct demand *old = &demands->list.items[*known - 1];
        old->slack = HP_MIN(old->slack, demand.slack);
        return;
    }
    *HP_PUSH(demands->list) = demand;
    *known = demands->list.count;
    if (demands->list.count == (size_t)2 * MAX_DEMANDS)
        keep_strictest(demands);
}

/* Leaves `from` empty. */
static void move_demands(struct demands *to, struct demands *from)
{
    hp_map_deinit(&from->index);
    for (size_t i = 0; to && i < from->list.count; i++)
        add_demand(to, from->list.items[i]);
    free(from->list.items);
    *from = (struct demands){0};
}

static void gather_flights(void *context, void *state, const struct hp_flight *flights,
                           size_t count)
{
    const struct repair *repair = context;
    struct inspector *inspector = state;
    for (const struct hp_flight *flight = flights; flight < flights + count; flight++) {
        int64_t slack = slack_of(repair, inspector, flight);
        if (slack > repair->threshold)
            continue;
        int64_t sent = aligned(repair, inspector, flight->from, flight->sent_ns);
        const uint32_t steps[] = {(uint32_t)place_of(repair, sent),
                                  (uint32_t)place_of(repair, sent + slack)};
        for (size_t i = 0; i < (steps[0] == steps[1] ? 1 : 2); i++)
            for (uint32_t point = steps[i]; point <= steps[i] + 1; point++)
                add_demand(&inspector->demands,
                           (struct demand){point, flight->from, flight->to, slack - MARGIN_NS});
    }
}

static void finish_inspection(void *context, void *state)
{
    struct repair *repair = context;
    struct inspector *inspector = state;
    repair->reversed += inspector->reversed;
    repair->worst_slack = HP_MIN(repair->worst_slack, inspector->worst_slack);
    move_demands(&repair->demands, &inspector->demands);
    for (size_t i = 0; i < inspector->blamed.capacity; i++)
        if (inspector->blamed.slots[i].used)
            *HP_PUSH(repair->blamed) = inspector->blamed.slots[i];
    hp_map_deinit(&inspector->blamed);
    free(inspector->clocks);
}

static void inspect(struct repair *repair, struct hp_flights *flights,
                    void (*visit)(void *, void *, const struct hp_flight *, size_t))
{
    hp_flights_scan(flights, &(struct hp_flight_scan){sizeof(struct inspector), visit,
                                                      finish_inspection, repair});
}

static void count_reversed(struct repair *repair, struct hp_flights *flights)
{
    repair->reversed = repair->worst_slack = 0;
    inspect(repair, flights, count_flights);
    hp_allreduce_sum(&repair->reversed, 1);
    hp_allreduce_min(&repair->worst_slack, 1);
}

static void blame_pairs(struct hp_host_clock *hosts, struct hp_run *run, struct hp_flights *flights)
{
    struct repair repair = {.hosts = hosts, .run = run};
    inspect(&repair, flights, blame_flights);
    hp_gather_rows(&repair.blamed, sizeof *repair.blamed.items);
    for (size_t i = 0; i < repair.blamed.count; i++)
        run->pairs.items[repair.blamed.items[i].key].reversed += repair.blamed.items[i].value;
    free(repair.blamed.items);
}

/* Leaves the demands of all processes with the leader. */
static void gather_demands(struct repair *repair, struct hp_flights *flights)
{
    inspect(repair, flights, gather_flights);
    struct demands collected = repair->demands;
    repair->demands = (struct demands){0};
    keep_strictest(&collected);
    hp_gather_rows(&collected.list, sizeof(struct demand));
    move_demands(hp_is_root() ? &repair->demands : NULL, &collected);
    keep_strictest(&repair->demands);
}

/* Returns whether the receiver had to move. */
static bool meet(struct demand demand, int64_t allowance, int64_t *shifts)
{
    int64_t least = hp_time_clamp(shifts[demand.from] - demand.slack - allowance);
    bool moves = shifts[demand.to] < least;
    if (moves)
        shifts[demand.to] = least;
    return moves;
}

/* Finds the least shifts that meet the demands to within `allowance`, if there are any. A host
 * with an error bound stays within it, so that the doubtful clocks are the ones to give way. */
static bool relax(const struct repair *repair, const struct demand *demands, size_t count,
                  int64_t allowance, int64_t *shifts)
{
    size_t hosts = repair->run->hosts.count;
    memset(shifts, 0, hosts * sizeof *shifts);
    bool changed = true;
    for (size_t pass = 0; changed && pass <= HP_MIN(hosts, MAX_PASSES); pass++) {
        changed = false;
        for (size_t i = 0; i < count; i++)
            changed |= meet(demands[i], allowance, shifts);
        for (uint32_t i = 1; i < hosts; i++) {
            int64_t error = hp_time_round(repair->hosts[i].error_ns);
            changed |= meet((struct demand){.from = i, .slack = error}, allowance, shifts);
            changed |= meet((struct demand){.to = i, .slack = error}, allowance, shifts);
        }
    }
    return !changed;
}

/* Demands contradict each other where clocks drift too far within a step. Meeting them nearly
 * leaves less for a finer grid to do. The reference stays where it is. */
static void solve_point(const struct repair *repair, const struct demand *demands, size_t count,
                        int64_t *shifts)
{
    int64_t allowance = 0;
    while (!relax(repair, demands, count, allowance, shifts) && allowance < HP_TIME_LIMIT)
        allowance = allowance ? 2 * allowance : FIRST_ALLOWANCE_NS;
    int64_t reference = shifts[0];
    for (size_t i = 0; i < repair->run->hosts.count; i++)
        shifts[i] -= reference;
}

/* Returns the shifts by point and then host. */
static int64_t *solve(struct repair *repair)
{
    size_t hosts = repair->run->hosts.count, count = repair->demands.list.count;
    int64_t *shifts = hp_alloc((repair->steps + 1) * hosts, sizeof *shifts);
    struct demand *demands = repair->demands.list.items;
    hp_sort(demands, count, sizeof *demands, by_point);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && demands[end].point == demands[first].point)
            end++;
        solve_point(repair, demands + first, end - first, shifts + demands[first].point * hosts);
    }
    move_demands(NULL, &repair->demands);
    return shifts;
}

static void copy_clock(struct hp_host_clock *to, const struct hp_host_clock *from)
{
    free(to->knots.items);
    *to = *from;
    to->knots.items = NULL;
    to->knots.count = to->knots.capacity = 0;
    HP_APPEND(to->knots, from->knots.items, from->knots.count);
}

static void apply_shifts(const struct repair *repair, uint32_t number, const int64_t *shifts)
{
    struct hp_host_clock *old = &repair->hosts[number], host = {0};
    size_t hosts = repair->run->hosts.count;
    int64_t largest = 0;
    for (size_t point = 0; point <= repair->steps; point++)
        largest = HP_MAX(largest, llabs(shifts[point * hosts + number]));
    if (!largest)
        return;
    copy_clock(&host, old);
    for (size_t point = 0; point <= repair->steps; point++) {
        double part = (double)(repair->end - repair->begin + 1) * (double)point / repair->steps;
        int64_t ns = repair->begin + hp_time_round(part);
        *HP_PUSH(host.knots) =
            (struct hp_breakpoint){hp_clock_map_inverse(hp_host_clock_map(old), ns), ns};
    }
    for (size_t i = 0; i < host.knots.count; i++) {
        double place = place_of(repair, host.knots.items[i].y);
        const int64_t *before = &shifts[(size_t)place * hosts + number];
        host.knots.items[i].y +=
            *before + hp_time_round((place - floor(place)) * (double)(before[hosts] - *before));
    }
    host.knots.count = hp_clock_map_tidy(host.knots.items, host.knots.count);
    host.error_ns += (double)largest;
    if (host.method == HP_CLOCK_WALL_TIME)
        host.method = HP_CLOCK_MESSAGES;
    free(old->knots.items);
    *old = host;
}

static void correct(struct repair *repair, struct hp_flights *flights, uint32_t steps)
{
    size_t count = repair->run->hosts.count;
    repair->steps = (uint32_t)HP_MIN(steps, 1 + MAX_SHIFTS / count);
    repair->threshold = steps == 1 ? INT64_MAX : 4 * hp_time_clamp(-repair->worst_slack);
    gather_demands(repair, flights);
    if (hp_is_root()) {
        int64_t *shifts = solve(repair);
        for (uint32_t i = 0; i < count; i++)
            apply_shifts(repair, i, shifts);
        free(shifts);
    }
    hp_align_announce(repair->hosts, count);
    count_reversed(repair, flights);
}

/* A coarse correction may reverse more messages, by less, on the way to reversing none. So the
 * work is done on a copy, and the caller gets the best that it has been. */
void hp_align_repair(struct hp_host_clock *hosts, struct hp_run *run, struct hp_flights *flights)
{
    static const uint32_t grids[] = {1, 16, 128, 128, 1024, 1024, 4096, 16384};
    size_t count = run->hosts.count;
    struct repair repair = {.hosts = hp_alloc(count, sizeof *hosts),
                            .run = run,
                            .begin = hosts[0].begin_ns,
                            .end = hosts[0].end_ns};
    for (size_t i = 0; i < count; i++)
        copy_clock(&repair.hosts[i], &hosts[i]);
    count_reversed(&repair, flights);
    int64_t fewest = repair.reversed;
    for (size_t round = 0; round < HP_COUNT_OF(grids) && fewest; round++) {
        correct(&repair, flights, grids[round]);
        for (size_t i = 0; i < count && repair.reversed < fewest; i++)
            copy_clock(&hosts[i], &repair.hosts[i]);
        fewest = HP_MIN(fewest, repair.reversed);
    }
    hp_align_destroy(repair.hosts, count);
    if (fewest)
        blame_pairs(hosts, run, flights);
}
