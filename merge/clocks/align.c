#include "merge/clocks/align.h"

#include "merge/clocks/link.h"
#include "merge/clocks/tree.h"

#include <math.h>
#include <stdlib.h>

enum {
    SLICES = 128,                         /* of the run; each keeps its fastest message each way */
    MIN_WALL_SPAN_NS = 200 * 1000 * 1000, /* to believe a rate that comes from wall time */
};

/* The evidence between a host and its parent. */
struct link {
    HP_ARRAY(struct hp_bound) bounds;
    size_t ping_pong_bounds; /* they come first */
    double drift;            /* as far as it is known, to compare messages with */
};

/* By host: the best bound of each slice and way, or NULL. Unset ones have the time INT64_MIN. */
struct sieve {
    struct hp_bound **fastest;
};

struct finding {
    struct hp_bound bound;
    uint32_t child;
};

struct alignment {
    struct hp_host_clock *hosts;
    struct hp_run *run;
    const struct hp_readings *readings;
    uint32_t *parents, *order;
    struct link *links;
    HP_ARRAY(struct finding) findings; /* what the workers' sieves have kept */
};

/* The bound that a message between a host and its parent sets. */
static struct hp_bound bound_of(int64_t sent_ns, int64_t received_ns, bool from_child)
{
    if (from_child)
        return (struct hp_bound){sent_ns, received_ns - sent_ns, true};
    return (struct hp_bound){received_ns, sent_ns - received_ns, false};
}

/* The one of two hosts whose parent is the other, or HP_NONE. */
static uint32_t child_among(const struct alignment *alignment, uint32_t a, uint32_t b)
{
    if (a == b || a == HP_NONE || b == HP_NONE)
        return HP_NONE;
    return a && alignment->parents[a] == b ? a : b && alignment->parents[b] == a ? b : HP_NONE;
}

static void gather_ping_pongs(struct alignment *alignment)
{
    for (size_t i = 0; i < alignment->readings->ping_pongs.count; i++) {
        const struct hp_ping_pong *exchange = &alignment->readings->ping_pongs.items[i];
        const struct hp_sync_row *row = &exchange->row;
        uint32_t own = hp_run_host_of(alignment->run, exchange->rank);
        uint32_t child = child_among(alignment, own, hp_run_host_of(alignment->run, row->peer));
        if (child == HP_NONE)
            continue;
        struct link *link = &alignment->links[child];
        *HP_PUSH(link->bounds) = bound_of(row->sent_ns, row->peer_ns, child == own);
        *HP_PUSH(link->bounds) = bound_of(row->peer_ns, row->received_ns, child != own);
        link->ping_pong_bounds = link->bounds.count;
    }
}

/* A strict order, so that it does not matter who saw which message first. */
static bool is_tighter(struct hp_bound bound, struct hp_bound other, double drift, int64_t since)
{
    int64_t level = bound.offset - hp_time_round(drift * (double)(bound.time - since));
    int64_t other_level = other.offset - hp_time_round(drift * (double)(other.time - since));
    if (level == other_level)
        return bound.time < other.time;
    return bound.is_upper == (level < other_level);
}

static void sift(const struct alignment *alignment, struct sieve *sieve, uint32_t child,
                 struct hp_bound bound)
{
    if (!sieve->fastest)
        sieve->fastest = hp_alloc(alignment->run->hosts.count, sizeof(struct hp_bound *));
    if (!sieve->fastest[child]) {
        sieve->fastest[child] = hp_alloc((size_t)2 * SLICES, sizeof(struct hp_bound));
        for (size_t i = 0; i < (size_t)2 * SLICES; i++)
            sieve->fastest[child][i].time = INT64_MIN;
    }
    const struct hp_host_clock *host = &alignment->hosts[child];
    double place = (double)(bound.time - host->begin_ns) * SLICES /
                   (double)(host->end_ns - host->begin_ns + 1);
    size_t slice = place <= 0 ? 0 : place >= SLICES ? SLICES - 1 : (size_t)place;
    struct hp_bound *best = &sieve->fastest[child][2 * slice + bound.is_upper];
    if (best->time == INT64_MIN ||
        is_tighter(bound, *best, alignment->links[child].drift, host->begin_ns))
        *best = bound;
}

static void sift_flights(void *context, void *sieve, const struct hp_flight *flights, size_t count)
{
    const struct alignment *alignment = context;
    for (const struct hp_flight *flight = flights; flight < flights + count; flight++) {
        uint32_t child = child_among(alignment, flight->from, flight->to);
        if (child != HP_NONE)
            sift(alignment, sieve, child,
                 bound_of(flight->sent_ns, flight->received_ns, child == flight->from));
    }
}

static void empty_sieve(void *context, void *state)
{
    struct alignment *alignment = context;
    struct sieve *sieve = state;
    for (uint32_t child = 0; sieve->fastest && child < alignment->run->hosts.count; child++) {
        for (size_t i = 0; sieve->fastest[child] && i < (size_t)2 * SLICES; i++)
            if (sieve->fastest[child][i].time != INT64_MIN)
                *HP_PUSH(alignment->findings) = (struct finding){sieve->fastest[child][i], child};
        free(sieve->fastest[child]);
    }
    free(sieve->fastest);
}

static struct hp_clock_map wall_curve(const struct alignment *alignment, uint32_t host)
{
    const struct hp_host_readings *pool = &alignment->readings->hosts.items[host];
    return (struct hp_clock_map){pool->wall.items, pool->wall.count};
}

static double wall_rate(struct hp_clock_map wall)
{
    if (wall.count < 2 || wall.knots[wall.count - 1].x - wall.knots[0].x < MIN_WALL_SPAN_NS)
        return NAN;
    return hp_clock_map_slope(wall, wall.knots[0].x, wall.knots[wall.count - 1].x);
}

static struct hp_link_problem problem_of(const struct alignment *alignment, uint32_t child)
{
    const struct hp_host_clock *host = &alignment->hosts[child];
    struct hp_clock_map own = wall_curve(alignment, child);
    struct hp_clock_map parent = wall_curve(alignment, alignment->parents[child]);
    double drift = wall_rate(own) / wall_rate(parent) - 1;
    return (struct hp_link_problem){
        .bounds = alignment->links[child].bounds.items,
        .bound_count = alignment->links[child].bounds.count,
        .begin = host->begin_ns,
        .end = host->end_ns,
        .prior_offset =
            hp_clock_map_inverse(parent, hp_clock_map_at(own, host->begin_ns)) - host->begin_ns,
        .prior_drift = fabs(drift) <= HP_MAX_DRIFT ? drift : 0,
    };
}

/* Evidence that contradicts itself is dropped: first the messages, then the ping-pongs too. */
static enum hp_clock_method solve(const struct alignment *alignment, uint32_t child,
                                  struct hp_link_fit *fit)
{
    const struct link *link = &alignment->links[child];
    struct hp_link_problem problem = problem_of(alignment, child);
    const size_t counts[] = {link->bounds.count, link->ping_pong_bounds, 0};
    for (size_t i = 0; i < HP_COUNT_OF(counts); i++) {
        problem.bound_count = counts[i];
        if (hp_link_solve(&problem, fit))
            break;
    }
    if (!problem.bound_count)
        return HP_CLOCK_WALL_TIME;
    return link->ping_pong_bounds ? HP_CLOCK_PING_PONG : HP_CLOCK_MESSAGES;
}

static void fit_host(struct alignment *alignment, uint32_t child)
{
    struct hp_host_clock *host = &alignment->hosts[child];
    const struct hp_host_clock *parent = &alignment->hosts[alignment->parents[child]];
    struct hp_link_fit fit = {0};
    enum hp_clock_method method = solve(alignment, child, &fit);
    struct hp_clock_map own = {fit.knots, fit.knot_count}, above = hp_host_clock_map(parent);
    host->knots.count = 0;
    for (size_t i = 0; i < own.count; i++)
        *HP_PUSH(host->knots) =
            (struct hp_breakpoint){own.knots[i].x, hp_clock_map_at(above, own.knots[i].y)};
    for (size_t i = 1; i + 1 < above.count; i++)
        *HP_PUSH(host->knots) =
            (struct hp_breakpoint){hp_clock_map_inverse(own, above.knots[i].x), above.knots[i].y};
    host->knots.count = hp_clock_map_tidy(host->knots.items, host->knots.count);
    host->rate = parent->rate * (1 + fit.drift);
    host->drift_error = parent->drift_error + fit.drift_error;
    host->error_ns = parent->error_ns + fit.error_ns + 2; /* for rounding */
    host->method = HP_MAX(parent->method, method);
    free(fit.knots);
}

static void gather_flights(struct alignment *alignment, struct hp_flights *flights)
{
    size_t count = alignment->run->hosts.count;
    hp_broadcast(alignment->parents, count * sizeof *alignment->parents);
    for (size_t i = 1; i < count; i++)
        alignment->links[i].drift =
            alignment->hosts[i].rate / alignment->hosts[alignment->parents[i]].rate - 1;
    hp_flights_scan(flights, &(struct hp_flight_scan){sizeof(struct sieve), sift_flights,
                                                      empty_sieve, alignment});
    hp_gather_rows(&alignment->findings, sizeof(struct finding));
    struct sieve sieve = {0};
    for (size_t i = 0; i < alignment->findings.count; i++)
        sift(alignment, &sieve, alignment->findings.items[i].child,
             alignment->findings.items[i].bound);
    alignment->findings.count = 0;
    empty_sieve(alignment, &sieve);
    for (size_t i = 0; i < alignment->findings.count; i++) {
        const struct finding *finding = &alignment->findings.items[i];
        *HP_PUSH(alignment->links[finding->child].bounds) = finding->bound;
    }
    free(alignment->findings.items);
}

/* Collective if there are flights. */
static void fit_hosts(struct hp_host_clock *hosts, struct hp_run *run,
                      const struct hp_readings *readings, struct hp_flights *flights)
{
    size_t count = run->hosts.count;
    struct alignment alignment = {.hosts = hosts, .run = run, .readings = readings};
    alignment.parents = hp_alloc(count, sizeof *alignment.parents);
    alignment.order = hp_alloc(count, sizeof *alignment.order);
    alignment.links = hp_alloc(count, sizeof *alignment.links);
    if (hp_is_root()) {
        hp_clock_tree_build(run, readings, alignment.parents, alignment.order);
        gather_ping_pongs(&alignment);
    }
    if (flights)
        gather_flights(&alignment, flights);
    hosts[0].rate = 1;
    for (size_t i = 1; hp_is_root() && i < count; i++)
        fit_host(&alignment, alignment.order[i]);
    for (size_t i = 0; i < count; i++)
        free(alignment.links[i].bounds.items);
    free(alignment.links);
    free(alignment.order);
    free(alignment.parents);
}

void hp_align_announce(struct hp_host_clock *hosts, size_t count)
{
    static const struct hp_part parts[] = {HP_PART(struct hp_host_clock, begin_ns),
                                           HP_PART(struct hp_host_clock, end_ns),
                                           HP_PART(struct hp_host_clock, rate),
                                           HP_ARRAY_PART(struct hp_host_clock, knots),
                                           {0}};
    hp_broadcast_items(hosts, count, sizeof *hosts, parts);
}

void hp_align_finely(struct hp_host_clock *hosts, struct hp_run *run,
                     const struct hp_readings *readings, struct hp_flights *flights)
{
    fit_hosts(hosts, run, readings, flights);
    hp_align_announce(hosts, run->hosts.count);
}

/* Wall time may be hours out, and matching would then hold one host's whole run in memory. */
static void shift_to_meeting(struct hp_host_clock *host, const struct hp_host_clock *reference)
{
    bool met = host->meeting_ns != HP_UNKNOWN && reference->meeting_ns != HP_UNKNOWN;
    int64_t own = hp_clock_map_at(hp_host_clock_map(host), met ? host->meeting_ns : host->begin_ns);
    int64_t shift = (met ? reference->meeting_ns : reference->begin_ns) - own;
    for (size_t i = 0; i < host->knots.count; i++)
        host->knots.items[i].y += shift;
    host->knots.count = hp_clock_map_tidy(host->knots.items, host->knots.count);
}

static void fit_roughly(struct hp_host_clock *hosts, struct hp_run *run,
                        struct hp_readings *readings)
{
    for (size_t i = 0; i < run->hosts.count; i++) {
        struct hp_host_readings *pool = &readings->hosts.items[i];
        pool->wall.count = hp_readings_smooth(pool->wall.items, pool->wall.count);
    }
    hp_readings_find_peers(readings, run);
    fit_hosts(hosts, run, readings, NULL);
    int64_t begin = HP_TIME_LIMIT, end = -HP_TIME_LIMIT;
    for (struct hp_host_clock *host = hosts; host < hosts + run->hosts.count; host++) {
        if (host->method == HP_CLOCK_WALL_TIME)
            shift_to_meeting(host, hosts);
        begin = HP_MIN(begin, hp_clock_map_at(hp_host_clock_map(host), host->begin_ns));
        end = HP_MAX(end, hp_clock_map_at(hp_host_clock_map(host), host->end_ns));
    }
    for (struct hp_host_clock *host = hosts; host < hosts + run->hosts.count; host++) {
        host->begin_ns = hp_clock_map_inverse(hp_host_clock_map(host), begin);
        host->end_ns = hp_clock_map_inverse(hp_host_clock_map(host), end);
    }
}

void hp_align_roughly(struct hp_host_clock *hosts, struct hp_run *run, struct hp_readings *readings)
{
    if (hp_is_root())
        fit_roughly(hosts, run, readings);
    hp_align_announce(hosts, run->hosts.count);
}

void hp_align_store(const struct hp_host_clock *hosts, struct hp_run *run, int64_t origin_ns)
{
    static const char *const methods[] = {"reference", "ping-pong", "messages", "wall time"};
    for (size_t i = 0; i < run->hosts.count; i++) {
        const struct hp_host_clock *host = &hosts[i];
        struct hp_host_row *row = &run->hosts.items[i];
        row->offset_ns = hp_clock_map_inverse(hp_host_clock_map(host), origin_ns) - origin_ns;
        row->error_ns = isfinite(host->error_ns) ? hp_time_round(ceil(host->error_ns)) : HP_UNKNOWN;
        row->drift_ppm = (1 / host->rate - 1) * 1e6;
        row->drift_error_ppm = host->drift_error * 1e6;
        /* A rate of exactly 1 without a measurement is the default, not a finding. */
        if (isnan(host->drift_error) && host->rate == 1)
            row->drift_ppm = NAN;
        row->method = hp_run_string(run, methods[host->method]);

        row->knots.first = run->knots.count;
        if (!host->knots.count)
            *HP_PUSH(run->knots) = (struct hp_breakpoint){origin_ns, 0};
        for (size_t j = 0; j < host->knots.count; j++)
            *HP_PUSH(run->knots) =
                (struct hp_breakpoint){host->knots.items[j].x, host->knots.items[j].y - origin_ns};
        row->knots.count = hp_clock_map_tidy(run->knots.items + row->knots.first,
                                             run->knots.count - row->knots.first);
        run->knots.count = row->knots.first + row->knots.count;
    }
}

void hp_align_destroy(struct hp_host_clock *hosts, size_t count)
{
    for (size_t i = 0; hosts && i < count; i++)
        free(hosts[i].knots.items);
    free(hosts);
}
