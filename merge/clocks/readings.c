/* Maps a host's cycle counter, and its wall time, to its CLOCK_MONOTONIC.
 *
 * Recorders read the three clocks together at every flush. A reading that was interrupted halfway
 * is wrong, and nothing marks it, so every step uses medians, as the Theil-Sen estimator does:
 *
 * 1. The slope is the median of the slopes between readings that lie far apart.
 * 2. Readings further from that line than NTP's slewing can explain are dropped.
 * 3. The rest are cut into clusters of at most half a second. Each gives one breakpoint: its median
 *    reading, by distance from a line of that slope.
 *
 * Invariants: the map rises strictly, and all ranks of a host share it, so they never disagree.
 *
 * Example: at 2 cycles a nanosecond, a cluster holds (2000, 1000), (4000, 2900) and (6000, 3010).
 * They lie 0, 900 and 10 ns above the line through the first. The median is the third, which
 * becomes the breakpoint; the second, which was interrupted, has no effect. */
#include "merge/clocks/readings.h"

#include <math.h>
#include <stdlib.h>

enum {
    READINGS_PER_SECOND = 5, /* of one host, beyond each rank's first and last */
    BREAKPOINT_SPACING_NS = 500 * 1000 * 1000,
    OUTLIER_NS = 1000 * 1000,
};

/* NTP changes a clock's rate by at most 500 ppm either way. */
static const double MAX_SLEW = 1e-3;

void hp_readings_deinit(struct hp_readings *readings)
{
    for (size_t i = 0; i < readings->hosts.count; i++) {
        free(readings->hosts.items[i].ticks.items);
        free(readings->hosts.items[i].wall.items);
        hp_map_deinit(&readings->hosts.items[i].per_second);
    }
    free(readings->hosts.items);
    free(readings->ping_pongs.items);
    *readings = (struct hp_readings){0};
}

static bool is_in_range(int64_t ns)
{
    return hp_time_clamp(ns) == ns;
}

void hp_readings_add_clocks(struct hp_readings *readings, uint32_t host, bool cycles,
                            const struct hp_clock_row *rows, size_t count)
{
    while (readings->hosts.count <= host)
        *HP_PUSH(readings->hosts) = (struct hp_host_readings){0};
    struct hp_host_readings *own = &readings->hosts.items[host];
    own->counts_cycles |= cycles;
    for (size_t i = 0; i < count; i++) {
        const struct hp_clock_row *row = &rows[i];
        if (row->ticks > (uint64_t)HP_TIME_LIMIT || !is_in_range(row->monotonic_ns))
            continue;
        uint64_t second = (uint64_t)(row->monotonic_ns / 1000000000);
        uint64_t *kept = hp_map_at(&own->per_second, 2 * second + cycles);
        if (*kept >= READINGS_PER_SECOND && i > 0 && i + 1 < count)
            continue;
        ++*kept;
        if (cycles)
            *HP_PUSH(own->ticks) = (struct hp_breakpoint){(int64_t)row->ticks, row->monotonic_ns};
        if (row->wall_ns < 0)
            continue;
        if (!readings->wall_origin)
            readings->wall_origin = row->wall_ns;
        int64_t wall = hp_time_clamp(row->wall_ns - readings->wall_origin);
        *HP_PUSH(own->wall) = (struct hp_breakpoint){row->monotonic_ns, wall};
    }
}

void hp_readings_add_ping_pong(struct hp_readings *readings, struct hp_ping_pong ping_pong)
{
    const struct hp_sync_row *row = &ping_pong.row;
    if (is_in_range(row->sent_ns) && is_in_range(row->peer_ns) && is_in_range(row->received_ns) &&
        row->sent_ns <= row->received_ns)
        *HP_PUSH(readings->ping_pongs) = ping_pong;
}

void hp_readings_find_peers(struct hp_readings *readings, const struct hp_run *run)
{
    struct hp_map ranks = {0}; /* by the name of their host */
    for (size_t i = 0; i < run->ranks.count; i++) {
        const struct hp_rank_row *rank = &run->ranks.items[i];
        *hp_map_at(&ranks, readings->hosts.items[rank->host].name) = (uint64_t)rank->rank;
    }
    for (size_t i = 0; i < readings->ping_pongs.count; i++) {
        struct hp_ping_pong *ping_pong = &readings->ping_pongs.items[i];
        const uint64_t *rank = hp_map_find(&ranks, ping_pong->peer_name);
        if (ping_pong->row.peer < 0 && rank)
            ping_pong->row.peer = (int32_t)*rank;
    }
    hp_map_deinit(&ranks);
}

struct indexed_value {
    double value;
    size_t index;
};

static int by_value(const void *left, const void *right)
{
    return HP_COMPARE(((const struct indexed_value *)left)->value,
                      ((const struct indexed_value *)right)->value);
}

static int by_x(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_breakpoint *)left)->x,
                      ((const struct hp_breakpoint *)right)->x);
}

static struct indexed_value median_of(struct indexed_value *items, size_t count)
{
    hp_sort(items, count, sizeof *items, by_value);
    return items[count / 2];
}

/* The median slope between readings half the list apart, and between its ends; 0 if none. */
static double typical_slope(const struct hp_breakpoint *points, size_t count,
                            struct indexed_value *scratch)
{
    size_t found = 0, step = (count + 1) / 2;
    for (size_t i = 0; i <= count - step; i++) {
        struct hp_breakpoint from = points[i + step < count ? i : 0];
        struct hp_breakpoint to = points[i + step < count ? i + step : count - 1];
        if (to.x > from.x)
            scratch[found++].value = (double)(to.y - from.y) / (double)(to.x - from.x);
    }
    return found ? median_of(scratch, found).value : 0;
}

/* The reading that lies neither above nor below most of the others. */
static struct hp_breakpoint typical_point(const struct hp_breakpoint *points, size_t count,
                                          double slope, struct indexed_value *scratch)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = (struct indexed_value){
            (double)(points[i].y - points[0].y) - slope * (double)(points[i].x - points[0].x), i};
    return points[median_of(scratch, count).index];
}

static size_t drop_outliers(struct hp_breakpoint *points, size_t count, double slope,
                            struct indexed_value *scratch)
{
    struct hp_breakpoint anchor = typical_point(points, count, slope, scratch);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        double expected = slope * (double)(points[i].x - anchor.x);
        double miss = (double)(points[i].y - anchor.y) - expected;
        if (fabs(miss) <= OUTLIER_NS + MAX_SLEW * fabs(expected))
            points[kept++] = points[i];
    }
    return kept;
}

/* Readings that are close in time would give wild slopes, so each cluster yields one breakpoint. */
size_t hp_readings_smooth(struct hp_breakpoint *points, size_t count)
{
    if (count < 2)
        return count;
    hp_sort(points, count, sizeof *points, by_x);
    struct indexed_value *scratch = hp_alloc(count, sizeof *scratch);
    double slope = typical_slope(points, count, scratch);
    size_t kept = 1;
    if (slope > 0) {
        count = drop_outliers(points, count, slope, scratch);
        double width =
            fmin(BREAKPOINT_SPACING_NS / slope, (double)(points[count - 1].x - points[0].x) / 4);
        kept = 0;
        for (size_t first = 0, end = 0; first < count; first = end) {
            while (end < count && (double)(points[end].x - points[first].x) <= width)
                end++;
            struct hp_breakpoint point = typical_point(points + first, end - first, slope, scratch);
            if (kept > 1 && (double)(point.x - points[kept - 1].x) < width / 4)
                kept--;
            points[kept++] = point;
        }
    }
    free(scratch);
    return hp_breakpoints_make_rising(points, kept);
}

/* A host with a single reading has lived for an instant, and borrows the rate of another. */
static struct hp_row_range add_guessed_map(struct hp_run *run, const struct hp_host_readings *own,
                                           double slope)
{
    struct hp_breakpoint points[2] = {own->ticks.count ? own->ticks.items[0]
                                                       : (struct hp_breakpoint){0}};
    points[1] =
        (struct hp_breakpoint){points[0].x + 1000000000, points[0].y + hp_time_round(slope * 1e9)};
    size_t count = hp_breakpoints_make_rising(points, 2);
    return HP_APPEND(run->breakpoints, points, count);
}

void hp_readings_fit_ticks(struct hp_readings *readings, struct hp_run *run)
{
    struct hp_row_range *maps = hp_alloc(readings->hosts.count, sizeof *maps);
    double slope = 1;
    for (size_t i = 0; i < readings->hosts.count; i++) {
        struct hp_host_readings *own = &readings->hosts.items[i];
        own->ticks.count = hp_readings_smooth(own->ticks.items, own->ticks.count);
        if (own->ticks.count < 2)
            continue;
        maps[i] = HP_APPEND(run->breakpoints, own->ticks.items, own->ticks.count);
        slope = hp_clock_map_slope(hp_run_clock_map(run, maps[i]), -HP_TIME_LIMIT, HP_TIME_LIMIT);
    }
    for (size_t i = 0; i < readings->hosts.count; i++)
        if (readings->hosts.items[i].counts_cycles && !maps[i].count)
            maps[i] = add_guessed_map(run, &readings->hosts.items[i], slope);
    struct hp_rank_set guessed = {0};
    for (size_t i = 0; i < run->ranks.count; i++) {
        struct hp_rank_row *rank = &run->ranks.items[i];
        if (!rank->breakpoints.count)
            continue;
        rank->breakpoints = maps[rank->host];
        if (readings->hosts.items[rank->host].ticks.count < 2 && rank->blocks.count)
            hp_rank_set_add(&guessed, rank->rank, rank->rank);
    }
    hp_run_note_ranks(run, &guessed,
                      "too few clock readings to know the cycle counter's rate, so times are "
                      "not reliable.");
    free(maps);
}
