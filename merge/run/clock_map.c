#include "merge/run/clock_map.h"

#include <stdlib.h>

static inline struct hp_breakpoint knot_of(struct hp_clock_map curve, size_t i, bool inverse)
{
    struct hp_breakpoint knot = curve.knots[i];
    return inverse ? (struct hp_breakpoint){knot.y, knot.x} : knot;
}

/* Returns the slope at x, and the number of a knot on the line that holds there. Needs two knots.
 */
static inline double line_at(struct hp_clock_map curve, int64_t x, bool inverse, size_t *anchor)
{
    size_t low = 0, high = curve.count - 1;
    bool beyond = x >= knot_of(curve, high, inverse).x;
    if (!beyond && x >= knot_of(curve, low, inverse).x) {
        while (high - low > 1) {
            size_t middle = low + (high - low) / 2;
            if (knot_of(curve, middle, inverse).x <= x)
                low = middle;
            else
                high = middle;
        }
    }
    struct hp_breakpoint from = knot_of(curve, low, inverse), to = knot_of(curve, high, inverse);
    *anchor = beyond ? high : low;
    return (double)(to.y - from.y) / (double)(to.x - from.x);
}

static inline int64_t evaluate(struct hp_clock_map curve, int64_t x, bool inverse)
{
    x = hp_time_clamp(x);
    if (!curve.count)
        return x;
    struct hp_breakpoint anchor = knot_of(curve, 0, inverse);
    if (curve.count == 1)
        return hp_time_clamp(anchor.y + (x - anchor.x));
    size_t number;
    double slope = line_at(curve, x, inverse, &number);
    anchor = knot_of(curve, number, inverse);
    return hp_time_clamp(anchor.y + hp_time_round(slope * (double)(x - anchor.x)));
}

int64_t hp_clock_map_at(struct hp_clock_map curve, int64_t x)
{
    return evaluate(curve, x, false);
}

int64_t hp_clock_map_inverse(struct hp_clock_map curve, int64_t y)
{
    return evaluate(curve, y, true);
}

/* A cursor takes on a line without an end only so far that its arithmetic cannot overflow. */
static void follow_open_line(struct hp_clock_cursor *cursor, struct hp_breakpoint from,
                             double slope)
{
    const int64_t reach = (int64_t)1 << 44;
    if (llabs(from.x) < HP_TIME_LIMIT / 2 && llabs(from.y) < HP_TIME_LIMIT / 2 &&
        slope * (double)reach < (double)HP_TIME_LIMIT / 2)
        *cursor = (struct hp_clock_cursor){cursor->curve, from, from.x + reach, slope};
}

int64_t hp_clock_cursor_seek(struct hp_clock_cursor *cursor, int64_t x)
{
    const int64_t look_back = (int64_t)1 << 32;
    struct hp_clock_map curve = cursor->curve;
    if (curve.count < 2) {
        int64_t from = hp_time_clamp(x) - look_back;
        follow_open_line(cursor, (struct hp_breakpoint){from, evaluate(curve, from, false)}, 1);
    } else if (x >= curve.knots[0].x) {
        size_t anchor;
        double slope = line_at(curve, x, false, &anchor);
        if (anchor + 1 < curve.count)
            *cursor = (struct hp_clock_cursor){curve, curve.knots[anchor],
                                               curve.knots[anchor + 1].x, slope};
        else
            follow_open_line(cursor, curve.knots[anchor], slope);
    }
    return evaluate(curve, x, false);
}

double hp_clock_map_slope(struct hp_clock_map curve, int64_t from, int64_t to)
{
    if (curve.count < 2)
        return 1;
    from = hp_time_clamp(from);
    to = hp_time_clamp(to);
    size_t first_anchor, last_anchor;
    double first_slope = line_at(curve, from, false, &first_anchor);
    double last_slope = line_at(curve, to, false, &last_anchor);
    struct hp_breakpoint first = curve.knots[first_anchor], last = curve.knots[last_anchor];
    if (to <= from)
        return first_slope;
    double rise = (double)(last.y - first.y) + last_slope * (double)(to - last.x) -
                  first_slope * (double)(from - first.x);
    return rise > 0 ? rise / (double)(to - from) : first_slope;
}

static bool is_within_limit(struct hp_breakpoint knot)
{
    return hp_time_clamp(knot.x) == knot.x && hp_time_clamp(knot.y) == knot.y;
}

static bool follows(struct hp_breakpoint knot, struct hp_breakpoint before)
{
    return knot.x > before.x && knot.y > before.y;
}

bool hp_clock_map_is_valid(struct hp_clock_map curve)
{
    for (size_t i = 0; i < curve.count; i++)
        if (!is_within_limit(curve.knots[i]) || (i && !follows(curve.knots[i], curve.knots[i - 1])))
            return false;
    return true;
}

static int by_x(const void *left, const void *right)
{
    const struct hp_breakpoint *a = left, *b = right;
    return (a->x > b->x) - (a->x < b->x);
}

size_t hp_clock_map_tidy(struct hp_breakpoint *knots, size_t count)
{
    if (count > 1)
        qsort(knots, count, sizeof *knots, by_x);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (is_within_limit(knots[i]) && (!kept || follows(knots[i], knots[kept - 1])))
            knots[kept++] = knots[i];
    return kept;
}
