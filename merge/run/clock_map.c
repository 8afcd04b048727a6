#include "merge/run/clock_map.h"

#include "runtime/base/memory.h"

#include <math.h>
#include <stdlib.h>

/* With `inverse`, x and y change places. */
static inline struct hp_breakpoint breakpoint_of(struct hp_clock_map map, size_t i, bool inverse)
{
    struct hp_breakpoint breakpoint = map.breakpoints[i];
    return inverse ? (struct hp_breakpoint){breakpoint.y, breakpoint.x} : breakpoint;
}

/* Returns the slope at x, and the number of a breakpoint on the line that holds there.
 * The map must have at least two. */
static inline double line_at(struct hp_clock_map map, int64_t x, bool inverse, size_t *anchor)
{
    size_t low = 0, high = map.count - 1;
    bool beyond = x >= breakpoint_of(map, high, inverse).x;
    if (!beyond && x >= breakpoint_of(map, low, inverse).x) {
        while (high - low > 1) {
            size_t middle = low + (high - low) / 2;
            if (breakpoint_of(map, middle, inverse).x <= x)
                low = middle;
            else
                high = middle;
        }
    }
    struct hp_breakpoint from = breakpoint_of(map, low, inverse),
                         to = breakpoint_of(map, high, inverse);
    *anchor = beyond ? high : low;
    return (double)(to.y - from.y) / (double)(to.x - from.x);
}

static const double MAX_FIXED_SLOPE = 127;

static int64_t to_fixed_point(double slope)
{
    return (int64_t)(slope * (double)((int64_t)1 << HP_SLOPE_FRACTION_BITS));
}

/* Rounds to the nearest, exactly as hp_clock_cursor_at does. */
static int64_t scale_by_slope(int64_t distance, int64_t fixed_slope)
{
    const __int128 half = (__int128)1 << (HP_SLOPE_FRACTION_BITS - 1);
    return (int64_t)(((__int128)distance * fixed_slope + half) >> HP_SLOPE_FRACTION_BITS);
}

static inline int64_t evaluate(struct hp_clock_map map, int64_t x, bool inverse)
{
    x = hp_time_clamp(x);
    if (!map.count)
        return x;
    struct hp_breakpoint anchor = breakpoint_of(map, 0, inverse);
    if (map.count == 1)
        return hp_time_clamp(anchor.y + (x - anchor.x));
    size_t number;
    double slope = line_at(map, x, inverse, &number);
    anchor = breakpoint_of(map, number, inverse);
    double rise = slope * (double)(x - anchor.x);
    if (slope <= MAX_FIXED_SLOPE && fabs(rise) < (double)HP_TIME_LIMIT)
        return hp_time_clamp(anchor.y + scale_by_slope(x - anchor.x, to_fixed_point(slope)));
    return hp_time_clamp(anchor.y + hp_time_round(rise));
}

int64_t hp_clock_map_at(struct hp_clock_map map, int64_t x)
{
    return evaluate(map, x, false);
}

int64_t hp_clock_map_inverse(struct hp_clock_map map, int64_t y)
{
    return evaluate(map, y, true);
}

/* Sets the cursor to a line that has no last breakpoint, but only for as far as its arithmetic
 * cannot overflow. */
static void follow_open_line(struct hp_clock_cursor *cursor, struct hp_breakpoint from,
                             double slope)
{
    const int64_t reach = (int64_t)1 << 44;
    if (llabs(from.x) < HP_TIME_LIMIT / 2 && llabs(from.y) < HP_TIME_LIMIT / 2)
        *cursor =
            (struct hp_clock_cursor){cursor->map, from, from.x + reach, to_fixed_point(slope)};
}

int64_t hp_clock_cursor_seek(struct hp_clock_cursor *cursor, int64_t x)
{
    const int64_t look_back = (int64_t)1 << 32;
    struct hp_clock_map map = cursor->map;
    if (map.count < 2) {
        int64_t from = hp_time_clamp(x) - look_back;
        follow_open_line(cursor, (struct hp_breakpoint){from, evaluate(map, from, false)}, 1);
    } else if (x >= map.breakpoints[0].x) {
        size_t anchor;
        double slope = line_at(map, x, false, &anchor);
        if (slope > MAX_FIXED_SLOPE)
            return evaluate(map, x, false);
        if (anchor + 1 < map.count)
            *cursor = (struct hp_clock_cursor){
                map, map.breakpoints[anchor], map.breakpoints[anchor + 1].x, to_fixed_point(slope)};
        else
            follow_open_line(cursor, map.breakpoints[anchor], slope);
        cursor->to =
            HP_MIN(cursor->to, cursor->from.x + ((int64_t)1 << HP_SLOPE_FRACTION_BITS) - 1);
    }
    return evaluate(map, x, false);
}

double hp_clock_map_slope(struct hp_clock_map map, int64_t from, int64_t to)
{
    if (map.count < 2)
        return 1;
    from = hp_time_clamp(from);
    to = hp_time_clamp(to);
    size_t first_anchor, last_anchor;
    double first_slope = line_at(map, from, false, &first_anchor);
    double last_slope = line_at(map, to, false, &last_anchor);
    struct hp_breakpoint first = map.breakpoints[first_anchor], last = map.breakpoints[last_anchor];
    if (to <= from)
        return first_slope;
    double rise = (double)(last.y - first.y) + last_slope * (double)(to - last.x) -
                  first_slope * (double)(from - first.x);
    return rise > 0 ? rise / (double)(to - from) : first_slope;
}

static bool is_within_limit(struct hp_breakpoint breakpoint)
{
    return hp_time_clamp(breakpoint.x) == breakpoint.x &&
           hp_time_clamp(breakpoint.y) == breakpoint.y;
}

static bool follows(struct hp_breakpoint breakpoint, struct hp_breakpoint before)
{
    return breakpoint.x > before.x && breakpoint.y > before.y;
}

bool hp_clock_map_is_valid(struct hp_clock_map map)
{
    for (size_t i = 0; i < map.count; i++)
        if (!is_within_limit(map.breakpoints[i]) ||
            (i && !follows(map.breakpoints[i], map.breakpoints[i - 1])))
            return false;
    return true;
}

static int by_x(const void *left, const void *right)
{
    const struct hp_breakpoint *a = left, *b = right;
    return (a->x > b->x) - (a->x < b->x);
}

size_t hp_breakpoints_make_rising(struct hp_breakpoint *breakpoints, size_t count)
{
    if (count > 1)
        qsort(breakpoints, count, sizeof *breakpoints, by_x);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (is_within_limit(breakpoints[i]) &&
            (!kept || follows(breakpoints[i], breakpoints[kept - 1])))
            breakpoints[kept++] = breakpoints[i];
    return kept;
}
