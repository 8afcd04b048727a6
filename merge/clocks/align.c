/* Clock synchronisation after the run, by the convex-hull method, along a spanning tree of hosts.
 *
 * A message cannot arrive before it is sent. So each one bounds the offset between two clocks from
 * one side at one time, and a ping-pong, being two messages, bounds it from both.
 *
 * 1. The hosts are joined in a tree whose root, host 0, is the reference. An edge is a link.
 * 2. A link's bounds are its ping-pongs, and of the program's messages the fastest in each
 *    direction in each of SLICES equal parts of the run. The bounds of slower messages follow
 *    from those.
 * 3. The offset over time is fitted within the bounds. If straight lines fit them all, the middle
 *    one is taken; but if their slopes span more than 2 * MAX_WANDER and include the drift that the
 *    wall clocks suggest, that drift is taken. If no line fits, the rate has changed, and the fit
 *    bends to stay in the middle of the bounds.
 * 4. A host's clock map is its link's fit followed by its parent's map, and the errors add up.
 *
 * Invariants: no ping-pong or message along a link is reversed, unless the bounds contradict each
 * other and are dropped; a host's `error_ns` holds for every instant of the run; and the result
 * does not depend on the order of the messages. Messages between other hosts are left to repair.c.
 *
 * Example: a child sends a ping at 100 on its own clock, the parent answers at 5,130 on its own,
 * and the answer arrives at 140. The offset, parent less child, is at most 5,130 - 100 = 5,030 and
 * at least 5,130 - 140 = 4,990, so the fit takes 5,010 with an error of 20. A message that the
 * parent then sends at 5,200, and that arrives at 195, raises the lower bound to 5,005: now it is
 * 5,017.5 with an error of 12.5. Bounds from later in the run limit the drift in the same way. */
#include "merge/clocks/align.h"

#include <math.h>
#include <stdlib.h>

/* ---- The spanning tree --------------------------------------------------------------------- */

/* HP_NONE for a rank that was not recorded. */
static uint32_t host_of(const struct hp_run *run, int32_t rank)
{
    uint32_t index = hp_run_find_rank(run, rank);
    return index == HP_NONE ? HP_NONE : run->ranks.items[index].host;
}

/* What is known to have passed from one host to another. These are bits. */
enum evidence {
    SENT = 1,
    RECEIVED = 2,
    PING_PONG = 4
};

/* Of an edge, from the best to the worst. */
enum quality {
    HAS_PING_PONGS,
    MESSAGES_BOTH_WAYS,
    MESSAGES_ONE_WAY,
    QUALITIES
};

struct edge {
    uint32_t from, to;
    uint32_t next; /* 1 + the next edge from the same host, or 0 */
    unsigned evidence;
};

struct queue {
    HP_ARRAY(uint32_t) edges;
    size_t taken;
};

struct graph {
    HP_ARRAY(struct edge) edges;
    uint32_t *first;                /* by host, as `next` */
    struct hp_map index;            /* two hosts, to 1 + their edge */
    struct queue queues[QUALITIES]; /* edges from hosts that are in the tree */
};

static void add_edge(struct graph *graph, uint32_t from, uint32_t to, enum evidence evidence)
{
    if (from == to || from == HP_NONE || to == HP_NONE)
        return;
    uint64_t *known = hp_map_at(&graph->index, hp_key_of(from, to));
    if (!*known) {
        *HP_PUSH(graph->edges) = (struct edge){.from = from, .to = to, .next = graph->first[from]};
        *known = graph->first[from] = (uint32_t)graph->edges.count;
    }
    graph->edges.items[*known - 1].evidence |= evidence;
}

static void add_edges(struct graph *graph, const struct hp_run *run,
                      const struct hp_readings *readings)
{
    for (size_t i = 0; i < readings->ping_pongs.count; i++) {
        uint32_t own = host_of(run, readings->ping_pongs.items[i].rank);
        uint32_t peer = host_of(run, readings->ping_pongs.items[i].row.peer);
        add_edge(graph, own, peer, PING_PONG);
        add_edge(graph, peer, own, PING_PONG);
    }
    for (size_t i = 0; i < run->pairs.count; i++) {
        if (!run->pairs.items[i].matched)
            continue;
        uint32_t from = host_of(run, run->pairs.items[i].src);
        uint32_t to = host_of(run, run->pairs.items[i].dst);
        add_edge(graph, from, to, SENT);
        add_edge(graph, to, from, RECEIVED);
    }
}

static void queue_edges(struct graph *graph, uint32_t host)
{
    for (uint32_t at = graph->first[host]; at; at = graph->edges.items[at - 1].next) {
        unsigned evidence = graph->edges.items[at - 1].evidence;
        enum quality quality =
            evidence == (SENT | RECEIVED) ? MESSAGES_BOTH_WAYS : MESSAGES_ONE_WAY;
        if (evidence & PING_PONG)
            quality = HAS_PING_PONGS;
        *HP_PUSH(graph->queues[quality].edges) = at - 1;
    }
}

/* The best edge to a host that is not in the tree yet; among equals the nearest to the root. */
static const struct edge *take_edge(struct graph *graph, const uint32_t *parents)
{
    for (struct queue *queue = graph->queues; queue < graph->queues + QUALITIES; queue++) {
        while (queue->taken < queue->edges.count) {
            const struct edge *edge = &graph->edges.items[queue->edges.items[queue->taken++]];
            if (parents[edge->to] == HP_NONE)
                return edge;
        }
    }
    return NULL;
}

/* Prim's algorithm. Fills `parents` by host, and `order` with the hosts so that parents come first.
 * A host that has no edge at all becomes a child of the root. */
static void build_tree(const struct hp_run *run, const struct hp_readings *readings,
                       uint32_t *parents, uint32_t *order)
{
    struct graph graph = {.first = hp_alloc(run->hosts.count, sizeof *graph.first)};
    graph.edges.items =
        hp_grow(NULL, &graph.edges.capacity, 2 * run->hosts.count, sizeof *graph.edges.items);
    add_edges(&graph, run, readings);
    for (size_t i = 0; i < run->hosts.count; i++)
        parents[i] = HP_NONE;
    uint32_t unconnected = 0;
    for (size_t i = 0; i < run->hosts.count; i++) {
        const struct edge *edge = take_edge(&graph, parents);
        while (!edge && parents[unconnected] != HP_NONE)
            unconnected++;
        order[i] = edge ? edge->to : unconnected;
        parents[order[i]] = edge ? edge->from : 0;
        queue_edges(&graph, order[i]);
    }
    for (int i = 0; i < QUALITIES; i++)
        free(graph.queues[i].edges.items);
    free(graph.edges.items);
    free(graph.first);
    hp_map_deinit(&graph.index);
}

/* ---- The fit of one link ------------------------------------------------------------------- */

/* The two assumptions behind every error bound: clocks differ in rate by no more than the first,
 * and between measurements the rate strays from what they show by no more than the second. */
#define MAX_DRIFT 1e-3
#define MAX_WANDER 2e-6

/* A limit on the offset, the parent's clock less the child's, at a time on the child's clock. */
struct bound {
    int64_t time, offset;
    bool is_upper;
};

struct link_problem {
    const struct bound *bounds;
    size_t bound_count;
    int64_t begin, end; /* the interval that the error must hold for */
    /* What to believe as far as the bounds leave it open. */
    int64_t prior_offset; /* at `begin` */
    double prior_drift;
};

struct link_fit {
    struct hp_breakpoint *breakpoints; /* from child to parent; the caller frees them */
    size_t breakpoint_count;
    double drift;       /* the offset's mean slope */
    double drift_error; /* NaN unless the bounds limit it */
    double error_ns;    /* infinite unless there are bounds on both sides */
};

enum {
    SEARCH_STEPS = 70
};

/* Times count from the problem's `begin`, and offsets from `base`, to keep doubles exact. */
struct point {
    double time;
    double lower, upper; /* as given; infinite where nothing is */
    double low, high;    /* what follows from all points together */
    double estimate;
};

/* The offsets that the bounds allow, at the times of the bounds and at both ends of the run. */
struct feasible_region {
    struct point *points;
    size_t count;
    int64_t base;
};

struct interval {
    double low, high;
};

static int by_time(const void *left, const void *right)
{
    return HP_COMPARE(((const struct point *)left)->time, ((const struct point *)right)->time);
}

static struct feasible_region feasible_region_of(const struct link_problem *problem)
{
    struct feasible_region region = {.count = problem->bound_count + 2,
                                     .base = problem->prior_offset};
    region.points = hp_alloc(region.count, sizeof *region.points);
    if (problem->bound_count)
        region.base = problem->bounds[0].offset;
    for (size_t i = 0; i < region.count; i++) {
        struct point *point = &region.points[i];
        *point = (struct point){.lower = -INFINITY, .upper = INFINITY};
        if (i < problem->bound_count) {
            const struct bound *bound = &problem->bounds[i];
            point->time = (double)(bound->time - problem->begin);
            double offset = (double)(bound->offset - region.base);
            if (bound->is_upper)
                point->upper = offset;
            else
                point->lower = offset;
        }
    }
    region.points[region.count - 1].time = (double)(problem->end - problem->begin);
    hp_sort(region.points, region.count, sizeof *region.points, by_time);
    return region;
}

/* The offsets at time 0 with which a line of this slope keeps all bounds. */
static struct interval intercepts(const struct feasible_region *region, double slope)
{
    struct interval allowed = {-INFINITY, INFINITY};
    for (size_t i = 0; i < region->count; i++) {
        const struct point *point = &region->points[i];
        allowed.low = HP_MAX(allowed.low, point->lower - slope * point->time);
        allowed.high = HP_MIN(allowed.high, point->upper - slope * point->time);
    }
    return allowed;
}

/* Negative if no line of this slope keeps all bounds. */
static double width(const struct feasible_region *region, double slope)
{
    struct interval allowed = intercepts(region, slope);
    return allowed.high - allowed.low;
}

/* A ternary search, which works because the width is concave in the slope. */
static double widest_slope(const struct feasible_region *region)
{
    struct interval range = {-MAX_DRIFT, MAX_DRIFT};
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double third = (range.high - range.low) / 3;
        if (width(region, range.low + third) < width(region, range.high - third))
            range.low += third;
        else
            range.high -= third;
    }
    return (range.low + range.high) / 2;
}

/* The last slope on the way from `inside` to `limit` that a line can have. */
static double extreme_slope(const struct feasible_region *region, double inside, double limit)
{
    if (width(region, limit) >= 0)
        return limit;
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double middle = (inside + limit) / 2;
        if (width(region, middle) >= 0)
            inside = middle;
        else
            limit = middle;
    }
    return inside;
}

/* Spreads each bound to the other points, for an offset whose slope stays within `slopes`.
 * Returns whether such an offset exists. */
static bool propagate(struct feasible_region *region, struct interval slopes)
{
    struct point *points = region->points;
    for (size_t i = 0; i < region->count; i++) {
        points[i].low = points[i].lower;
        points[i].high = points[i].upper;
        if (!i)
            continue;
        double step = points[i].time - points[i - 1].time;
        points[i].low = fmax(points[i].low, points[i - 1].low + slopes.low * step);
        points[i].high = fmin(points[i].high, points[i - 1].high + slopes.high * step);
    }
    bool possible = points[region->count - 1].low <= points[region->count - 1].high;
    for (size_t i = region->count - 1; i-- > 0;) {
        double step = points[i + 1].time - points[i].time;
        points[i].low = fmax(points[i].low, points[i + 1].low - slopes.high * step);
        points[i].high = fmin(points[i].high, points[i + 1].high - slopes.low * step);
        possible = possible && points[i].low <= points[i].high;
    }
    return possible;
}

/* How far the true offset can be from the estimates. Between two points it can leave one as
 * steeply as allowed, and turn just in time to reach the next. */
static double worst_error(const struct feasible_region *region, struct interval slopes)
{
    double worst = 0, spread = slopes.high - slopes.low;
    for (size_t i = 0; i < region->count; i++) {
        const struct point *to = &region->points[i], *from = i ? to - 1 : to;
        worst = fmax(worst, fmax(to->high - to->estimate, to->estimate - to->low));
        double step = to->time - from->time;
        if (step <= 0 || isinf(worst))
            continue;
        double slope = (to->estimate - from->estimate) / step;
        double time_of_peak = (to->high - from->high - slopes.low * step) / spread;
        double time_of_dip = (from->low - to->low + slopes.high * step) / spread;
        worst = fmax(worst, from->high - from->estimate + (slopes.high - slope) * time_of_peak);
        worst = fmax(worst, from->estimate - from->low + (slope - slopes.low) * time_of_dip);
    }
    return worst;
}

static void fit_line(struct feasible_region *region, const struct link_problem *problem,
                     double widest, struct link_fit *fit)
{
    struct interval slopes = {extreme_slope(region, widest, -MAX_DRIFT),
                              extreme_slope(region, widest, MAX_DRIFT)};
    bool measured = slopes.low > -MAX_DRIFT && slopes.high < MAX_DRIFT;
    /* The middle of a wide range is set by how unevenly a slow exchange was delayed. A prior that
     * agrees with the bounds is then the better guess. */
    bool precise = slopes.high - slopes.low <= 2 * MAX_WANDER;
    fit->drift = fmin(fmax(problem->prior_drift, slopes.low), slopes.high);
    if (measured && (precise || fit->drift != problem->prior_drift))
        fit->drift = (slopes.low + slopes.high) / 2;
    fit->drift_error = measured ? fmax(slopes.high - fit->drift, fit->drift - slopes.low) : NAN;

    struct interval allowed = intercepts(region, fit->drift);
    double intercept = (allowed.low + allowed.high) / 2;
    /* The margin keeps rounding from reversing the message that set the bound. */
    if (!isfinite(intercept))
        intercept = fmin(fmax((double)(problem->prior_offset - region->base), allowed.low + 2),
                         allowed.high - 2);
    for (size_t i = 0; i < region->count; i++)
        region->points[i].estimate = intercept + fit->drift * region->points[i].time;
    slopes = (struct interval){slopes.low - MAX_WANDER, slopes.high + MAX_WANDER};
    propagate(region, slopes);
    fit->error_ns = worst_error(region, slopes);
    region->points[1] = region->points[region->count - 1];
    region->count = 2;
}

/* No line fits, so the rate has changed. The error assumes that it wandered twice as far as
 * the bounds prove. */
static bool fit_piecewise(struct feasible_region *region, double widest, struct link_fit *fit)
{
    double wander = MAX_WANDER;
    while (!propagate(region, (struct interval){widest - wander, widest + wander})) {
        wander *= 2;
        if (wander > 2 * MAX_DRIFT)
            return false;
    }
    for (size_t i = 0; i < region->count; i++)
        region->points[i].estimate = (region->points[i].low + region->points[i].high) / 2;
    struct interval slopes = {widest - 2 * wander, widest + 2 * wander};
    propagate(region, slopes);
    fit->drift = widest;
    fit->drift_error = 2 * wander;
    fit->error_ns = worst_error(region, slopes);
    return true;
}

/* False, with nothing to free, if the bounds contradict each other. */
static bool fit_link(const struct link_problem *problem, struct link_fit *fit)
{
    struct feasible_region region = feasible_region_of(problem);
    double widest = isinf(width(&region, 0)) ? 0 : widest_slope(&region);
    bool solved = true;
    if (width(&region, widest) >= 0)
        fit_line(&region, problem, widest, fit);
    else
        solved = fit_piecewise(&region, widest, fit);
    if (solved) {
        fit->breakpoints = hp_alloc(region.count, sizeof *fit->breakpoints);
        for (size_t i = 0; i < region.count; i++) {
            int64_t time = problem->begin + hp_time_round(region.points[i].time);
            int64_t offset = region.base + hp_time_round(region.points[i].estimate);
            fit->breakpoints[i] = (struct hp_breakpoint){time, time + offset};
        }
        fit->breakpoint_count = hp_breakpoints_make_rising(fit->breakpoints, region.count);
    }
    free(region.points);
    return solved;
}

/* ---- All hosts ----------------------------------------------------------------------------- */

enum {
    SLICES = 128,                         /* of the run, for the latency filter */
    MIN_WALL_SPAN_NS = 200 * 1000 * 1000, /* to believe a rate that comes from wall time */
};

/* The bounds between a host and its parent. */
struct link {
    HP_ARRAY(struct bound) bounds;
    size_t ping_pong_bounds; /* they come first */
    double drift;            /* as far as it is known, to compare messages with */
};

/* By child host: the tightest bound of each slice and direction, or NULL while it has none. Unset
 * ones have the time INT64_MIN. */
struct latency_filter {
    struct bound **fastest;
};

struct kept_bound {
    struct bound bound;
    uint32_t child;
};

struct alignment {
    struct hp_host_clock *hosts;
    struct hp_run *run;
    const struct hp_readings *readings;
    uint32_t *parents, *order;
    struct link *links;
    HP_ARRAY(struct kept_bound) kept; /* what the workers' filters have kept */
};

/* The bound that a message between a host and its parent sets. */
static struct bound bound_of(int64_t sent_ns, int64_t received_ns, bool from_child)
{
    if (from_child)
        return (struct bound){.time = sent_ns, .offset = received_ns - sent_ns, .is_upper = true};
    return (struct bound){.time = received_ns, .offset = sent_ns - received_ns};
}

/* The one of two hosts whose parent is the other, or HP_NONE. */
static uint32_t child_among(const struct alignment *alignment, uint32_t a, uint32_t b)
{
    if (a == b || a == HP_NONE || b == HP_NONE)
        return HP_NONE;
    if (a != 0 && alignment->parents[a] == b)
        return a;
    return b != 0 && alignment->parents[b] == a ? b : HP_NONE;
}

static void add_ping_pong_bounds(struct alignment *alignment)
{
    for (size_t i = 0; i < alignment->readings->ping_pongs.count; i++) {
        const struct hp_ping_pong *exchange = &alignment->readings->ping_pongs.items[i];
        const struct hp_sync_row *row = &exchange->row;
        uint32_t own = host_of(alignment->run, exchange->rank);
        uint32_t child = child_among(alignment, own, host_of(alignment->run, row->peer));
        if (child == HP_NONE)
            continue;
        struct link *link = &alignment->links[child];
        *HP_PUSH(link->bounds) = bound_of(row->sent_ns, row->peer_ns, child == own);
        *HP_PUSH(link->bounds) = bound_of(row->peer_ns, row->received_ns, child != own);
        link->ping_pong_bounds = link->bounds.count;
    }
}

/* A strict order, so that it does not matter who saw which message first. */
static bool is_tighter(struct bound bound, struct bound other, double drift, int64_t since)
{
    int64_t detrended = bound.offset - hp_time_round(drift * (double)(bound.time - since));
    int64_t other_detrended = other.offset - hp_time_round(drift * (double)(other.time - since));
    if (detrended == other_detrended)
        return bound.time < other.time;
    return bound.is_upper == (detrended < other_detrended);
}

static void filter_bound(const struct alignment *alignment, struct latency_filter *filter,
                         uint32_t child, struct bound bound)
{
    if (!filter->fastest)
        filter->fastest = hp_alloc(alignment->run->hosts.count, sizeof(struct bound *));
    if (!filter->fastest[child]) {
        filter->fastest[child] = hp_alloc((size_t)2 * SLICES, sizeof(struct bound));
        for (size_t i = 0; i < (size_t)2 * SLICES; i++)
            filter->fastest[child][i].time = INT64_MIN;
    }
    const struct hp_host_clock *host = &alignment->hosts[child];
    double position = (double)(bound.time - host->begin_ns) * SLICES /
                      (double)(host->end_ns - host->begin_ns + 1);
    size_t slice = position <= 0 ? 0 : position >= SLICES ? SLICES - 1 : (size_t)position;
    struct bound *best = &filter->fastest[child][2 * slice + bound.is_upper];
    if (best->time == INT64_MIN ||
        is_tighter(bound, *best, alignment->links[child].drift, host->begin_ns))
        *best = bound;
}

static void filter_constraints(void *context, void *filter,
                               const struct hp_clock_constraint *constraints, size_t count)
{
    const struct alignment *alignment = context;
    for (const struct hp_clock_constraint *message = constraints; message < constraints + count;
         message++) {
        uint32_t child = child_among(alignment, message->from, message->to);
        if (child != HP_NONE)
            filter_bound(alignment, filter, child,
                         bound_of(message->sent_ns, message->sent_ns + message->transit_ns,
                                  child == message->from));
    }
}

static void drain_filter(void *context, void *state)
{
    struct alignment *alignment = context;
    struct latency_filter *filter = state;
    for (uint32_t child = 0; filter->fastest && child < alignment->run->hosts.count; child++) {
        for (size_t i = 0; filter->fastest[child] && i < (size_t)2 * SLICES; i++)
            if (filter->fastest[child][i].time != INT64_MIN)
                *HP_PUSH(alignment->kept) = (struct kept_bound){filter->fastest[child][i], child};
        free(filter->fastest[child]);
    }
    free(filter->fastest);
}

static struct hp_clock_map wall_time_map(const struct alignment *alignment, uint32_t host)
{
    const struct hp_host_readings *own_readings = &alignment->readings->hosts.items[host];
    return (struct hp_clock_map){own_readings->wall.items, own_readings->wall.count};
}

static double wall_rate(struct hp_clock_map wall)
{
    if (wall.count < 2 ||
        wall.breakpoints[wall.count - 1].x - wall.breakpoints[0].x < MIN_WALL_SPAN_NS)
        return NAN;
    return hp_clock_map_slope(wall, wall.breakpoints[0].x, wall.breakpoints[wall.count - 1].x);
}

static struct link_problem problem_of(const struct alignment *alignment, uint32_t child)
{
    const struct hp_host_clock *host = &alignment->hosts[child];
    struct hp_clock_map own = wall_time_map(alignment, child);
    struct hp_clock_map parent = wall_time_map(alignment, alignment->parents[child]);
    double drift = wall_rate(own) / wall_rate(parent) - 1;
    return (struct link_problem){
        .bounds = alignment->links[child].bounds.items,
        .bound_count = alignment->links[child].bounds.count,
        .begin = host->begin_ns,
        .end = host->end_ns,
        .prior_offset =
            hp_clock_map_inverse(parent, hp_clock_map_at(own, host->begin_ns)) - host->begin_ns,
        .prior_drift = fabs(drift) <= MAX_DRIFT ? drift : 0,
    };
}

/* Evidence that contradicts itself is dropped: first the messages, then the ping-pongs too. */
static enum hp_clock_method fit_to_parent(const struct alignment *alignment, uint32_t child,
                                          struct link_fit *fit)
{
    const struct link *link = &alignment->links[child];
    struct link_problem problem = problem_of(alignment, child);
    const size_t counts[] = {link->bounds.count, link->ping_pong_bounds, 0};
    for (size_t i = 0; i < HP_COUNT_OF(counts); i++) {
        problem.bound_count = counts[i];
        if (fit_link(&problem, fit))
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
    struct link_fit fit = {0};
    enum hp_clock_method method = fit_to_parent(alignment, child, &fit);
    struct hp_clock_map own = {fit.breakpoints, fit.breakpoint_count},
                        parent_map = hp_host_clock_map(parent);
    host->breakpoints.count = 0;
    for (size_t i = 0; i < own.count; i++)
        *HP_PUSH(host->breakpoints) = (struct hp_breakpoint){
            own.breakpoints[i].x, hp_clock_map_at(parent_map, own.breakpoints[i].y)};
    for (size_t i = 1; i + 1 < parent_map.count; i++)
        *HP_PUSH(host->breakpoints) = (struct hp_breakpoint){
            hp_clock_map_inverse(own, parent_map.breakpoints[i].x), parent_map.breakpoints[i].y};
    host->breakpoints.count =
        hp_breakpoints_make_rising(host->breakpoints.items, host->breakpoints.count);
    host->rate = parent->rate * (1 + fit.drift);
    host->drift_error = parent->drift_error + fit.drift_error;
    host->error_ns = parent->error_ns + fit.error_ns + 2; /* for rounding */
    host->method = HP_MAX(parent->method, method);
    free(fit.breakpoints);
}

static void gather_message_bounds(struct alignment *alignment,
                                  struct hp_clock_constraints *constraints)
{
    size_t count = alignment->run->hosts.count;
    hp_broadcast(alignment->parents, count * sizeof *alignment->parents);
    for (size_t i = 1; i < count; i++)
        alignment->links[i].drift =
            alignment->hosts[i].rate / alignment->hosts[alignment->parents[i]].rate - 1;
    hp_constraints_visit(
        constraints, &(struct hp_constraint_visitor){.state_size = sizeof(struct latency_filter),
                                                     .visit = filter_constraints,
                                                     .finish = drain_filter,
                                                     .context = alignment});
    hp_gather_rows(&alignment->kept, sizeof(struct kept_bound));
    struct latency_filter filter = {0};
    for (size_t i = 0; i < alignment->kept.count; i++)
        filter_bound(alignment, &filter, alignment->kept.items[i].child,
                     alignment->kept.items[i].bound);
    alignment->kept.count = 0;
    drain_filter(alignment, &filter);
    for (size_t i = 0; i < alignment->kept.count; i++) {
        const struct kept_bound *kept_bound = &alignment->kept.items[i];
        *HP_PUSH(alignment->links[kept_bound->child].bounds) = kept_bound->bound;
    }
    free(alignment->kept.items);
}

/* Collective, unless `constraints` is NULL. */
static void fit_hosts(struct hp_host_clock *hosts, struct hp_run *run,
                      const struct hp_readings *readings, struct hp_clock_constraints *constraints)
{
    size_t count = run->hosts.count;
    struct alignment alignment = {.hosts = hosts, .run = run, .readings = readings};
    alignment.parents = hp_alloc(count, sizeof *alignment.parents);
    alignment.order = hp_alloc(count, sizeof *alignment.order);
    alignment.links = hp_alloc(count, sizeof *alignment.links);
    if (hp_is_root()) {
        build_tree(run, readings, alignment.parents, alignment.order);
        add_ping_pong_bounds(&alignment);
    }
    if (constraints)
        gather_message_bounds(&alignment, constraints);
    hosts[0].rate = 1;
    for (size_t i = 1; hp_is_root() && i < count; i++)
        fit_host(&alignment, alignment.order[i]);
    for (size_t i = 0; i < count; i++)
        free(alignment.links[i].bounds.items);
    free(alignment.links);
    free(alignment.order);
    free(alignment.parents);
}

void hp_align_broadcast(struct hp_host_clock *hosts, size_t count)
{
    static const struct hp_part parts[] = {HP_PART(struct hp_host_clock, begin_ns),
                                           HP_PART(struct hp_host_clock, end_ns),
                                           HP_PART(struct hp_host_clock, rate),
                                           HP_ARRAY_PART(struct hp_host_clock, breakpoints),
                                           {0}};
    hp_broadcast_items(hosts, count, sizeof *hosts, parts);
}

void hp_align_finely(struct hp_host_clock *hosts, struct hp_run *run,
                     const struct hp_readings *readings, struct hp_clock_constraints *constraints)
{
    fit_hosts(hosts, run, readings, constraints);
    hp_align_broadcast(hosts, run->hosts.count);
}

/* Wall time may be hours out, which would stretch the interval that every host's fit must cover.
 * All hosts leave MPI_Init at about the same time. */
static void shift_to_init_exit(struct hp_host_clock *host, const struct hp_host_clock *reference)
{
    bool both_known = host->init_end_ns != HP_UNKNOWN && reference->init_end_ns != HP_UNKNOWN;
    int64_t own =
        hp_clock_map_at(hp_host_clock_map(host), both_known ? host->init_end_ns : host->begin_ns);
    int64_t shift = (both_known ? reference->init_end_ns : reference->begin_ns) - own;
    for (size_t i = 0; i < host->breakpoints.count; i++)
        host->breakpoints.items[i].y += shift;
    host->breakpoints.count =
        hp_breakpoints_make_rising(host->breakpoints.items, host->breakpoints.count);
}

static void fit_roughly(struct hp_host_clock *hosts, struct hp_run *run,
                        struct hp_readings *readings)
{
    for (size_t i = 0; i < run->hosts.count; i++) {
        struct hp_host_readings *own_readings = &readings->hosts.items[i];
        own_readings->wall.count =
            hp_readings_smooth(own_readings->wall.items, own_readings->wall.count);
    }
    hp_readings_find_peers(readings, run);
    fit_hosts(hosts, run, readings, NULL);
    int64_t begin = HP_TIME_LIMIT, end = -HP_TIME_LIMIT;
    for (struct hp_host_clock *host = hosts; host < hosts + run->hosts.count; host++) {
        if (host->method == HP_CLOCK_WALL_TIME)
            shift_to_init_exit(host, hosts);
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
    hp_align_broadcast(hosts, run->hosts.count);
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
        /* A rate of exactly 1 without a measurement is the default, not a result. */
        if (isnan(host->drift_error) && host->rate == 1)
            row->drift_ppm = NAN;
        row->method = hp_run_string(run, methods[host->method]);

        row->breakpoints.first = run->breakpoints.count;
        if (!host->breakpoints.count)
            *HP_PUSH(run->breakpoints) = (struct hp_breakpoint){origin_ns, 0};
        for (size_t j = 0; j < host->breakpoints.count; j++)
            *HP_PUSH(run->breakpoints) = (struct hp_breakpoint){
                host->breakpoints.items[j].x, host->breakpoints.items[j].y - origin_ns};
        row->breakpoints.count =
            hp_breakpoints_make_rising(run->breakpoints.items + row->breakpoints.first,
                                       run->breakpoints.count - row->breakpoints.first);
        run->breakpoints.count = row->breakpoints.first + row->breakpoints.count;
    }
}

void hp_align_destroy(struct hp_host_clock *hosts, size_t count)
{
    for (size_t i = 0; hosts && i < count; i++)
        free(hosts[i].breakpoints.items);
    free(hosts);
}
