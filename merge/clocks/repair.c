/* Shifts clocks by the least amount after which no message arrives before it was sent. This is a
 * system of difference constraints, solved by Bellman-Ford relaxation.
 *
 * The fit of align.c respects the messages along its tree. Those between other hosts may still be
 * reversed, by up to the errors of both ends. A message's slack is its arrival less its sending, on
 * the aligned clocks, and is negative if it is reversed.
 *
 * A correction is a shift for each host at each point of a grid over the run, interpolated in
 * between. A message is an edge from its sender's host to its receiver's, at the points around it:
 *
 *     shift[receiver] >= shift[sender] - slack
 *
 * Each point is solved on its own. If messages are still reversed, a finer grid follows.
 *
 * Invariants: the reference does not move; a host's largest shift is added to its error; and the
 * caller's clocks change only for ones that reverse fewer messages.
 *
 * Example: hosts 1, 2 and 3 are all fitted to host 0. A message from 1 to 2 has a slack of -300 ns,
 * and one from 2 to 3 of +100 ns. The first edge makes shift[2] = 300; the second then makes
 * shift[3] = 300 - 100 = 200. Host 1 stays where it is. */
#include "merge/clocks/align.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MARGIN_NS = 4, /* against rounding */
    FIRST_TOLERANCE_NS = 256,
    MAX_PASSES = 512,
    MAX_GRID_CELLS = 2 * 1024 * 1024, /* points times hosts */
    MAX_EDGES = 2 * 1024 * 1024,
};

struct edge {
    uint32_t point, from, to;
    int64_t slack;
};

/* The strictest edge between each two hosts at each point. All zeros is empty. */
struct edge_set {
    HP_ARRAY(struct edge) list;
    struct hp_map index;
};

struct repair {
    struct hp_host_clock *hosts;
    struct hp_run *run;
    int64_t begin, end; /* of the grid, on the reference's clock */
    uint32_t grid_intervals;
    int64_t threshold; /* messages with more slack are left out */
    struct edge_set edges;
    int64_t reversed, worst_slack;
};

/* What one worker finds in its share of the constraints. */
struct worker_state {
    struct hp_clock_cursor *clocks; /* by host */
    int64_t reversed, worst_slack;
    struct edge_set edges;
};

static void make_cursors(const struct repair *repair, struct worker_state *worker_state)
{
    if (worker_state->clocks)
        return;
    worker_state->clocks = hp_alloc(repair->run->hosts.count, sizeof *worker_state->clocks);
    for (size_t i = 0; i < repair->run->hosts.count; i++)
        worker_state->clocks[i].map = hp_host_clock_map(&repair->hosts[i]);
}

static inline int64_t aligned(struct worker_state *worker_state, uint32_t host, int64_t ns)
{
    return hp_clock_cursor_at(&worker_state->clocks[host], ns);
}

static inline int64_t slack_of(struct worker_state *worker_state,
                               const struct hp_clock_constraint *message)
{
    return aligned(worker_state, message->to, message->sent_ns + message->transit_ns) -
           aligned(worker_state, message->from, message->sent_ns);
}

static void count_reversed_in(void *context, void *state,
                              const struct hp_clock_constraint *constraints, size_t count)
{
    struct worker_state *worker_state = state;
    make_cursors(context, worker_state);
    for (size_t i = 0; i < count; i++) {
        int64_t slack = slack_of(worker_state, &constraints[i]);
        worker_state->reversed += slack < 0;
        worker_state->worst_slack = HP_MIN(worker_state->worst_slack, slack);
    }
}

/* In intervals from the start of the grid. */
static double grid_position(const struct repair *repair, int64_t ns)
{
    double position = (double)(ns - repair->begin) * repair->grid_intervals /
                      (double)(repair->end - repair->begin + 1);
    return fmin(fmax(position, 0), repair->grid_intervals - 1e-9);
}

static int by_point(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    if (a->point != b->point)
        return HP_COMPARE(a->point, b->point);
    return HP_COMPARE(hp_key_of(a->from, a->to), hp_key_of(b->from, b->to));
}

static int by_slack(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->slack != b->slack ? HP_COMPARE(a->slack, b->slack) : by_point(a, b);
}

static uint64_t key_of(struct edge edge)
{
    return hp_hash_mix(hp_hash_mix(0, hp_key_of(edge.from, edge.to)), edge.point);
}

/* Bounds the memory. The edges that stay are the same in whatever order they came. */
static void keep_strictest(struct edge_set *edges)
{
    if (edges->list.count <= MAX_EDGES)
        return;
    hp_sort(edges->list.items, edges->list.count, sizeof(struct edge), by_slack);
    edges->list.count = MAX_EDGES;
    hp_map_deinit(&edges->index);
    for (size_t i = 0; i < MAX_EDGES; i++)
        *hp_map_at(&edges->index, key_of(edges->list.items[i])) = i + 1;
}

static void add_edge(struct edge_set *edges, struct edge edge)
{
    uint64_t *known = hp_map_at(&edges->index, key_of(edge));
    if (*known) {
        struct edge *old = &edges->list.items[*known - 1];
        old->slack = HP_MIN(old->slack, edge.slack);
        return;
    }
    *HP_PUSH(edges->list) = edge;
    *known = edges->list.count;
    if (edges->list.count == (size_t)2 * MAX_EDGES)
        keep_strictest(edges);
}

/* Leaves `from` empty. With a NULL `to`, the edges are dropped. */
static void move_edges(struct edge_set *to, struct edge_set *from)
{
    hp_map_deinit(&from->index);
    for (size_t i = 0; to && i < from->list.count; i++)
        add_edge(to, from->list.items[i]);
    free(from->list.items);
    *from = (struct edge_set){0};
}

static void add_edges_of(void *context, void *state, const struct hp_clock_constraint *constraints,
                         size_t count)
{
    const struct repair *repair = context;
    struct worker_state *worker_state = state;
    make_cursors(context, worker_state);
    for (const struct hp_clock_constraint *message = constraints; message < constraints + count;
         message++) {
        int64_t slack = slack_of(worker_state, message);
        if (slack > repair->threshold)
            continue;
        int64_t sent = aligned(worker_state, message->from, message->sent_ns);
        const uint32_t intervals[] = {(uint32_t)grid_position(repair, sent),
                                      (uint32_t)grid_position(repair, sent + slack)};
        for (size_t i = 0; i < (intervals[0] == intervals[1] ? 1 : 2); i++)
            for (uint32_t point = intervals[i]; point <= intervals[i] + 1; point++)
                add_edge(&worker_state->edges, (struct edge){.point = point,
                                                             .from = message->from,
                                                             .to = message->to,
                                                             .slack = slack - MARGIN_NS});
    }
}

static void collect_worker_state(void *context, void *state)
{
    struct repair *repair = context;
    struct worker_state *worker_state = state;
    repair->reversed += worker_state->reversed;
    repair->worst_slack = HP_MIN(repair->worst_slack, worker_state->worst_slack);
    move_edges(&repair->edges, &worker_state->edges);
    free(worker_state->clocks);
}

static void visit_constraints(struct repair *repair, struct hp_clock_constraints *constraints,
                              void (*visit)(void *, void *, const struct hp_clock_constraint *,
                                            size_t))
{
    hp_constraints_visit(constraints,
                         &(struct hp_constraint_visitor){.state_size = sizeof(struct worker_state),
                                                         .visit = visit,
                                                         .finish = collect_worker_state,
                                                         .context = repair});
}

static void count_reversed(struct repair *repair, struct hp_clock_constraints *constraints)
{
    repair->reversed = repair->worst_slack = 0;
    visit_constraints(repair, constraints, count_reversed_in);
    hp_allreduce_sum(&repair->reversed, 1);
    hp_allreduce_min(&repair->worst_slack, 1);
}

/* Leaves the edges of all processes with the root. */
static void gather_edges(struct repair *repair, struct hp_clock_constraints *constraints)
{
    visit_constraints(repair, constraints, add_edges_of);
    struct edge_set collected = repair->edges;
    repair->edges = (struct edge_set){0};
    keep_strictest(&collected);
    hp_gather_rows(&collected.list, sizeof(struct edge));
    move_edges(hp_is_root() ? &repair->edges : NULL, &collected);
    keep_strictest(&repair->edges);
}

/* Returns whether the receiver had to move. */
static bool satisfy(struct edge edge, int64_t tolerance, int64_t *shifts)
{
    int64_t min_shift = hp_time_clamp(shifts[edge.from] - edge.slack - tolerance);
    bool moves = shifts[edge.to] < min_shift;
    if (moves)
        shifts[edge.to] = min_shift;
    return moves;
}

/* Finds the least shifts that satisfy the edges to within `tolerance`, if there are any. A host
 * with an error bound stays within it, so that the doubtful clocks are the ones to give way. */
static bool relax(const struct repair *repair, const struct edge *edges, size_t count,
                  int64_t tolerance, int64_t *shifts)
{
    size_t hosts = repair->run->hosts.count;
    memset(shifts, 0, hosts * sizeof *shifts);
    bool changed = true;
    for (size_t pass = 0; changed && pass <= HP_MIN(hosts, MAX_PASSES); pass++) {
        changed = false;
        for (size_t i = 0; i < count; i++)
            changed |= satisfy(edges[i], tolerance, shifts);
        for (uint32_t i = 1; i < hosts; i++) {
            int64_t error = hp_time_round(repair->hosts[i].error_ns);
            changed |= satisfy((struct edge){.from = i, .slack = error}, tolerance, shifts);
            changed |= satisfy((struct edge){.to = i, .slack = error}, tolerance, shifts);
        }
    }
    return !changed;
}

/* Edges contradict each other where clocks drift too far within an interval. Nearly satisfying them
 * leaves less for a finer grid to do. The reference stays where it is. */
static void solve_point(const struct repair *repair, const struct edge *edges, size_t count,
                        int64_t *shifts)
{
    int64_t tolerance = 0;
    while (!relax(repair, edges, count, tolerance, shifts) && tolerance < HP_TIME_LIMIT)
        tolerance = tolerance ? 2 * tolerance : FIRST_TOLERANCE_NS;
    int64_t reference = shifts[0];
    for (size_t i = 0; i < repair->run->hosts.count; i++)
        shifts[i] -= reference;
}

/* Returns the shifts by point and then host. */
static int64_t *solve(struct repair *repair)
{
    size_t hosts = repair->run->hosts.count, count = repair->edges.list.count;
    int64_t *shifts = hp_alloc((repair->grid_intervals + 1) * hosts, sizeof *shifts);
    struct edge *edges = repair->edges.list.items;
    hp_sort(edges, count, sizeof *edges, by_point);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && edges[end].point == edges[first].point)
            end++;
        solve_point(repair, edges + first, end - first, shifts + edges[first].point * hosts);
    }
    move_edges(NULL, &repair->edges);
    return shifts;
}

static void copy_clock(struct hp_host_clock *to, const struct hp_host_clock *from)
{
    free(to->breakpoints.items);
    *to = *from;
    to->breakpoints.items = NULL;
    to->breakpoints.count = to->breakpoints.capacity = 0;
    HP_APPEND(to->breakpoints, from->breakpoints.items, from->breakpoints.count);
}

static void apply_shifts(const struct repair *repair, uint32_t number, const int64_t *shifts)
{
    struct hp_host_clock *old = &repair->hosts[number], host = {0};
    size_t hosts = repair->run->hosts.count;
    int64_t largest = 0;
    for (size_t point = 0; point <= repair->grid_intervals; point++)
        largest = HP_MAX(largest, llabs(shifts[point * hosts + number]));
    if (!largest)
        return;
    copy_clock(&host, old);
    for (size_t point = 0; point <= repair->grid_intervals; point++) {
        double part =
            (double)(repair->end - repair->begin + 1) * (double)point / repair->grid_intervals;
        int64_t ns = repair->begin + hp_time_round(part);
        *HP_PUSH(host.breakpoints) =
            (struct hp_breakpoint){hp_clock_map_inverse(hp_host_clock_map(old), ns), ns};
    }
    for (size_t i = 0; i < host.breakpoints.count; i++) {
        double position = grid_position(repair, host.breakpoints.items[i].y);
        const int64_t *before = &shifts[(size_t)position * hosts + number];
        host.breakpoints.items[i].y += *before + hp_time_round((position - floor(position)) *
                                                               (double)(before[hosts] - *before));
    }
    host.breakpoints.count =
        hp_breakpoints_make_rising(host.breakpoints.items, host.breakpoints.count);
    host.error_ns += (double)largest;
    if (host.method == HP_CLOCK_WALL_TIME)
        host.method = HP_CLOCK_MESSAGES;
    free(old->breakpoints.items);
    *old = host;
}

static void correct(struct repair *repair, struct hp_clock_constraints *constraints,
                    uint32_t grid_intervals)
{
    size_t count = repair->run->hosts.count;
    repair->grid_intervals = (uint32_t)HP_MIN(grid_intervals, 1 + MAX_GRID_CELLS / count);
    repair->threshold = grid_intervals == 1 ? INT64_MAX : 4 * hp_time_clamp(-repair->worst_slack);
    gather_edges(repair, constraints);
    if (hp_is_root()) {
        int64_t *shifts = solve(repair);
        for (uint32_t i = 0; i < count; i++)
            apply_shifts(repair, i, shifts);
        free(shifts);
    }
    hp_align_broadcast(repair->hosts, count);
    count_reversed(repair, constraints);
}

/* A coarse correction may reverse more messages, by less, on the way to reversing none. So the
 * work is done on a copy, and the caller gets the best state that the copy went through. */
void hp_align_repair(struct hp_host_clock *hosts, struct hp_run *run,
                     struct hp_clock_constraints *constraints)
{
    static const uint32_t grids[] = {1, 16, 128, 128, 1024, 1024, 4096, 16384};
    size_t count = run->hosts.count;
    struct repair repair = {.hosts = hp_alloc(count, sizeof *hosts),
                            .run = run,
                            .begin = hosts[0].begin_ns,
                            .end = hosts[0].end_ns};
    for (size_t i = 0; i < count; i++)
        copy_clock(&repair.hosts[i], &hosts[i]);
    count_reversed(&repair, constraints);
    int64_t fewest = repair.reversed;
    for (size_t round = 0; round < HP_COUNT_OF(grids) && fewest; round++) {
        correct(&repair, constraints, grids[round]);
        for (size_t i = 0; i < count && repair.reversed < fewest; i++)
            copy_clock(&hosts[i], &repair.hosts[i]);
        fewest = HP_MIN(fewest, repair.reversed);
    }
    hp_align_destroy(repair.hosts, count);
}
