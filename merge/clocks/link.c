#include "merge/clocks/link.h"

#include "merge/run/run.h"

#include <math.h>
#include <stdlib.h>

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

struct corridor {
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

static struct corridor corridor_of(const struct hp_link_problem *problem)
{
    struct corridor corridor = {.count = problem->bound_count + 2, .base = problem->prior_offset};
    corridor.points = hp_alloc(corridor.count, sizeof *corridor.points);
    if (problem->bound_count)
        corridor.base = problem->bounds[0].offset;
    for (size_t i = 0; i < corridor.count; i++) {
        struct point *point = &corridor.points[i];
        *point = (struct point){.lower = -INFINITY, .upper = INFINITY};
        if (i < problem->bound_count) {
            const struct hp_bound *bound = &problem->bounds[i];
            point->time = (double)(bound->time - problem->begin);
            *(bound->is_upper ? &point->upper : &point->lower) =
                (double)(bound->offset - corridor.base);
        }
    }
    corridor.points[corridor.count - 1].time = (double)(problem->end - problem->begin);
    hp_sort(corridor.points, corridor.count, sizeof *corridor.points, by_time);
    return corridor;
}

/* The offsets at time 0 with which a line of this slope keeps all bounds. */
static struct interval intercepts(const struct corridor *corridor, double slope)
{
    struct interval room = {-INFINITY, INFINITY};
    for (size_t i = 0; i < corridor->count; i++) {
        const struct point *point = &corridor->points[i];
        room.low = HP_MAX(room.low, point->lower - slope * point->time);
        room.high = HP_MIN(room.high, point->upper - slope * point->time);
    }
    return room;
}

static double width(const struct corridor *corridor, double slope)
{
    struct interval room = intercepts(corridor, slope);
    return room.high - room.low;
}

/* The width is concave in the slope. */
static double widest_slope(const struct corridor *corridor)
{
    struct interval range = {-HP_MAX_DRIFT, HP_MAX_DRIFT};
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double third = (range.high - range.low) / 3;
        if (width(corridor, range.low + third) < width(corridor, range.high - third))
            range.low += third;
        else
            range.high -= third;
    }
    return (range.low + range.high) / 2;
}

/* The last slope on the way from `inside` to `limit` that a line can have. */
static double extreme_slope(const struct corridor *corridor, double inside, double limit)
{
    if (width(corridor, limit) >= 0)
        return limit;
    for (int step = 0; step < SEARCH_STEPS; step++) {
        double middle = (inside + limit) / 2;
        *(width(corridor, middle) >= 0 ? &inside : &limit) = middle;
    }
    return inside;
}

/* Spreads each bound to the other points, for an offset whose slope stays within `slopes`.
 * Returns whether such an offset exists. */
static bool propagate(struct corridor *corridor, struct interval slopes)
{
    struct point *points = corridor->points;
    for (size_t i = 0; i < corridor->count; i++) {
        points[i].low = points[i].lower;
        points[i].high = points[i].upper;
        if (!i)
            continue;
        double step = points[i].time - points[i - 1].time;
        points[i].low = fmax(points[i].low, points[i - 1].low + slopes.low * step);
        points[i].high = fmin(points[i].high, points[i - 1].high + slopes.high * step);
    }
    bool possible = points[corridor->count - 1].low <= points[corridor->count - 1].high;
    for (size_t i = corridor->count - 1; i-- > 0;) {
        double step = points[i + 1].time - points[i].time;
        points[i].low = fmax(points[i].low, points[i + 1].low - slopes.high * step);
        points[i].high = fmin(points[i].high, points[i + 1].high - slopes.low * step);
        possible = possible && points[i].low <= points[i].high;
    }
    return possible;
}

/* How far the true offset can be from the estimates. Between two points it can leave one as
 * steeply as allowed, and turn just in time to reach the next. */
static double worst_error(const struct corridor *corridor, struct interval slopes)
{
    double worst = 0, spread = slopes.high - slopes.low;
    for (size_t i = 0; i < corridor->count; i++) {
        const struct point *to = &corridor->points[i], *from = i ? to - 1 : to;
        worst = fmax(worst, fmax(to->high - to->estimate, to->estimate - to->low));
        double step = to->time - from->time;
        if (step <= 0 || isinf(worst))
            continue;
        double slope = (to->estimate - from->estimate) / step;
        double peak = (to->high - from->high - slopes.low * step) / spread;
        double dip = (from->low - to->low + slopes.high * step) / spread;
        worst = fmax(worst, from->high - from->estimate + (slopes.high - slope) * peak);
        worst = fmax(worst, from->estimate - from->low + (slope - slopes.low) * dip);
    }
    return worst;
}

static void fit_line(struct corridor *corridor, const struct hp_link_problem *problem,
                     double widest, struct hp_link_fit *fit)
{
    struct interval slopes = {extreme_slope(corridor, widest, -HP_MAX_DRIFT),
                              extreme_slope(corridor, widest, HP_MAX_DRIFT)};
    bool measured = slopes.low > -HP_MAX_DRIFT && slopes.high < HP_MAX_DRIFT;
    /* The middle of a wide range is set by how unevenly a slow exchange was delayed. A prior that
     * agrees with the bounds is then the better guess. */
    bool precise = slopes.high - slopes.low <= 2 * HP_MAX_WANDER;
    fit->drift = fmin(fmax(problem->prior_drift, slopes.low), slopes.high);
    if (measured && (precise || fit->drift != problem->prior_drift))
        fit->drift = (slopes.low + slopes.high) / 2;
    fit->drift_error = measured ? fmax(slopes.high - fit->drift, fit->drift - slopes.low) : NAN;

    struct interval room = intercepts(corridor, fit->drift);
    double intercept = (room.low + room.high) / 2;
    /* The margin keeps rounding from reversing the message that set the bound. */
    if (!isfinite(intercept))
        intercept = fmin(fmax((double)(problem->prior_offset - corridor->base), room.low + 2),
                         room.high - 2);
    for (size_t i = 0; i < corridor->count; i++)
        corridor->points[i].estimate = intercept + fit->drift * corridor->points[i].time;
    slopes = (struct interval){slopes.low - HP_MAX_WANDER, slopes.high + HP_MAX_WANDER};
    propagate(corridor, slopes);
    fit->error_ns = worst_error(corridor, slopes);
    corridor->points[1] = corridor->points[corridor->count - 1];
    corridor->count = 2;
}

/* No line fits, so the rate has changed. It is taken to stray twice as far as it must have. */
static bool fit_bends(struct corridor *corridor, double widest, struct hp_link_fit *fit)
{
    double stray = HP_MAX_WANDER;
    while (!propagate(corridor, (struct interval){widest - stray, widest + stray})) {
        stray *= 2;
        if (stray > 2 * HP_MAX_DRIFT)
            return false;
    }
    for (size_t i = 0; i < corridor->count; i++)
        corridor->points[i].estimate = (corridor->points[i].low + corridor->points[i].high) / 2;
    struct interval slopes = {widest - 2 * stray, widest + 2 * stray};
    propagate(corridor, slopes);
    fit->drift = widest;
    fit->drift_error = 2 * stray;
    fit->error_ns = worst_error(corridor, slopes);
    return true;
}

bool hp_link_solve(const struct hp_link_problem *problem, struct hp_link_fit *fit)
{
    struct corridor corridor = corridor_of(problem);
    double widest = isinf(width(&corridor, 0)) ? 0 : widest_slope(&corridor);
    bool solved = true;
    if (width(&corridor, widest) >= 0)
        fit_line(&corridor, problem, widest, fit);
    else
        solved = fit_bends(&corridor, widest, fit);
    if (solved) {
        fit->knots = hp_alloc(corridor.count, sizeof *fit->knots);
        for (size_t i = 0; i < corridor.count; i++) {
            int64_t time = problem->begin + hp_time_round(corridor.points[i].time);
            int64_t offset = corridor.base + hp_time_round(corridor.points[i].estimate);
            fit->knots[i] = (struct hp_breakpoint){time, time + offset};
        }
        fit->knot_count = hp_clock_map_tidy(fit->knots, corridor.count);
    }
    free(corridor.points);
    return solved;
}
