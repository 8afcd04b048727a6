/* The fit respects the messages along its tree. Those between other hosts may still be reversed,
 * by up to the errors of both ends.
 *
 * A correction is a shift for each host at each point of a grid. A message with slack s demands
 * that its receiver shift by at least its sender's shift less s, at the points around it. Such
 * demands are a shortest-path problem for each point. */
#include "merge/clocks/align.h"

#include <math.h>
#include <stdlib.h>

enum {
    MARGIN_NS = 4, /* against rounding */
    MAX_PASSES = 512,
    MAX_DEMANDS = 2 * 1024 * 1024,
};

struct demand {
    uint32_t point, from, to;
    int64_t slack;
};

struct repair {
    struct hp_host_clock *hosts;
    struct hp_run *run;
    int64_t begin, end; /* of the grid, on the reference's clock */
    uint32_t steps;
    int64_t threshold; /* messages with more slack are left out */
    HP_ARRAY(struct demand) demands;
    struct hp_map index;
    uint64_t reversed;
    int64_t worst_slack;
};

static int64_t aligned(const struct repair *repair, uint32_t host, int64_t ns)
{
    return hp_curve_at(hp_host_curve(&repair->hosts[host]), ns);
}

static int64_t slack_of(const struct repair *repair, const struct hp_flight *flight)
{
    return aligned(repair, flight->to, flight->received_ns) -
           aligned(repair, flight->from, flight->sent_ns);
}

static void count_flight(void *context, const struct hp_flight *flight)
{
    struct repair *repair = context;
    int64_t slack = slack_of(repair, flight);
    repair->reversed += slack < 0;
    repair->worst_slack = HP_MIN(repair->worst_slack, slack);
}

static void count_reversed(struct repair *repair, struct hp_spool *flights)
{
    repair->reversed = 0;
    repair->worst_slack = 0;
    hp_flights_scan(flights, count_flight, repair);
}

static void blame_pair(void *context, const struct hp_flight *flight)
{
    struct repair *repair = context;
    repair->run->pairs.items[flight->pair].reversed += slack_of(repair, flight) < 0;
}

/* In steps from the start of the grid. */
static double place_of(const struct repair *repair, int64_t ns)
{
    double place =
        (double)(ns - repair->begin) * repair->steps / (double)(repair->end - repair->begin + 1);
    return fmin(fmax(place, 0), repair->steps - 1e-9);
}

static void add_demand(struct repair *repair, struct demand demand)
{
    uint64_t key = hp_hash_mix(hp_hash_mix(0, hp_key_of(demand.from, demand.to)), demand.point);
    uint64_t *known = hp_map_find(&repair->index, key);
    if (known) {
        struct demand *old = &repair->demands.items[*known];
        old->slack = HP_MIN(old->slack, demand.slack);
    } else if (repair->demands.count < MAX_DEMANDS) {
        *hp_map_at(&repair->index, key) = repair->demands.count;
        *HP_PUSH(repair->demands) = demand;
    }
}

static void gather_flight(void *context, const struct hp_flight *flight)
{
    struct repair *repair = context;
    int64_t slack = slack_of(repair, flight);
    if (slack > repair->threshold)
        return;
    int64_t sent = aligned(repair, flight->from, flight->sent_ns);
    const uint32_t steps[] = {(uint32_t)place_of(repair, sent),
                              (uint32_t)place_of(repair, sent + slack)};
    for (size_t i = 0; i < (steps[0] == steps[1] ? 1 : 2); i++)
        for (uint32_t point = steps[i]; point <= steps[i] + 1; point++)
            add_demand(repair, (struct demand){point, flight->from, flight->to, slack - MARGIN_NS});
}

/* Finds the least shifts that meet the demands of one point, with the reference left where it is.
 * Where the demands contradict each other it shifts nothing. */
static void solve_point(const struct demand *demands, size_t count, int64_t *shifts, size_t hosts)
{
    bool changed = true;
    for (size_t pass = 0; changed && pass <= HP_MIN(hosts, MAX_PASSES); pass++) {
        changed = false;
        for (const struct demand *demand = demands; demand < demands + count; demand++) {
            int64_t least = hp_time_clamp(shifts[demand->from] - demand->slack);
            changed |= shifts[demand->to] < least;
            shifts[demand->to] = HP_MAX(shifts[demand->to], least);
        }
    }
    int64_t reference = shifts[0];
    for (size_t i = 0; i < hosts; i++)
        shifts[i] = changed ? 0 : shifts[i] - reference;
}

static int by_point(const void *left, const void *right)
{
    const struct demand *a = left, *b = right;
    return a->point != b->point ? HP_COMPARE(a->point, b->point) : HP_COMPARE(a->from, b->from);
}

/* Returns the shifts by point and then host. */
static int64_t *solve(struct repair *repair, struct hp_spool *flights)
{
    size_t hosts = repair->run->hosts.count;
    int64_t *shifts = hp_alloc((repair->steps + 1) * hosts, sizeof *shifts);
    repair->demands.count = 0;
    hp_flights_scan(flights, gather_flight, repair);
    hp_map_deinit(&repair->index);
    struct demand *demands = repair->demands.items;
    hp_sort(demands, repair->demands.count, sizeof *demands, by_point);
    for (size_t first = 0, end = 0; first < repair->demands.count; first = end) {
        while (end < repair->demands.count && demands[end].point == demands[first].point)
            end++;
        solve_point(demands + first, end - first, shifts + demands[first].point * hosts, hosts);
    }
    return shifts;
}

/* Returns a copy of the host's clock with the shifts applied. */
static struct hp_host_clock shifted(const struct repair *repair, uint32_t number,
                                    const int64_t *shifts)
{
    const struct hp_host_clock *old = &repair->hosts[number];
    size_t hosts = repair->run->hosts.count;
    struct hp_host_clock host = *old;
    host.knots.items = NULL;
    host.knots.count = host.knots.capacity = 0;
    HP_APPEND(host.knots, old->knots.items, old->knots.count);
    int64_t largest = 0;
    for (size_t point = 0; point <= repair->steps; point++)
        largest = HP_MAX(largest, llabs(shifts[point * hosts + number]));
    if (!largest)
        return host;
    for (size_t point = 0; point <= repair->steps; point++) {
        double part = (double)(repair->end - repair->begin + 1) * (double)point / repair->steps;
        int64_t ns = repair->begin + hp_time_round(part);
        *HP_PUSH(host.knots) = (struct hp_knot){hp_curve_inverse(hp_host_curve(old), ns), ns};
    }
    for (size_t i = 0; i < host.knots.count; i++) {
        double place = place_of(repair, host.knots.items[i].y);
        const int64_t *before = &shifts[(size_t)place * hosts + number];
        host.knots.items[i].y +=
            *before + hp_time_round((place - floor(place)) * (double)(before[hosts] - *before));
    }
    host.knots.count = hp_curve_tidy(host.knots.items, host.knots.count);
    host.error_ns += (double)largest;
    if (host.method == HP_CLOCK_WALL_TIME)
        host.method = HP_CLOCK_MESSAGES;
    return host;
}

/* Keeps the correction only if it helps. */
static void try_grid(struct repair *repair, struct hp_spool *flights, uint32_t steps)
{
    size_t count = repair->run->hosts.count;
    repair->steps = steps;
    repair->threshold = steps == 1 ? INT64_MAX : 4 * hp_time_clamp(-repair->worst_slack);
    int64_t *shifts = solve(repair, flights);
    struct repair trial = {.hosts = hp_alloc(count, sizeof *trial.hosts)};
    for (uint32_t i = 0; i < count; i++)
        trial.hosts[i] = shifted(repair, i, shifts);
    count_reversed(&trial, flights);
    if (trial.reversed < repair->reversed) {
        for (size_t i = 0; i < count; i++) {
            struct hp_host_clock old = repair->hosts[i];
            repair->hosts[i] = trial.hosts[i];
            trial.hosts[i] = old;
        }
        repair->reversed = trial.reversed;
        repair->worst_slack = trial.worst_slack;
    }
    hp_align_destroy(trial.hosts, count);
    free(shifts);
}

void hp_align_repair(struct hp_host_clock *hosts, struct hp_run *run, struct hp_spool *flights)
{
    static const uint32_t grids[] = {1, 16, 128, 1024, 1024};
    struct repair repair = {
        .hosts = hosts, .run = run, .begin = hosts[0].begin_ns, .end = hosts[0].end_ns};
    count_reversed(&repair, flights);
    for (size_t i = 0; i < HP_COUNT_OF(grids) && repair.reversed; i++)
        try_grid(&repair, flights, grids[i]);
    if (repair.reversed)
        hp_flights_scan(flights, blame_pair, &repair);
    free(repair.demands.items);
}
