/* Rising, piecewise-linear maps from one clock to another. */
#ifndef HP_MERGE_RUN_CLOCK_MAP_H
#define HP_MERGE_RUN_CLOCK_MAP_H

#include "runtime/format/row_macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No reading or result lies further from 0, so a few of them can be added without overflow. It
 * is 36 years of nanoseconds, or 7 of cycles at 5 GHz. */
#define HP_TIME_LIMIT ((int64_t)1 << 60)

/* Rules for fields that hold times; see runtime/format/row_macros.h. */
#define HP_IS_INSTANT HP_IS_BETWEEN(-HP_TIME_LIMIT, HP_TIME_LIMIT) /* ns on any clock */
#define HP_IS_RUN_TIME HP_IS_BETWEEN(0, HP_TIME_LIMIT)             /* ns since the run began */
#define HP_IS_DURATION HP_IS_BETWEEN(0, HP_TIME_LIMIT)             /* ns */
#define HP_IS_TICKS HP_IS_BETWEEN(0, HP_TIME_LIMIT)                /* of a rank's own clock */

#define HP_BREAKPOINT_FIELDS(FIELD, row)                                                           \
    FIELD(row, int64_t, x, HP_IS_INSTANT)                                                          \
    FIELD(row, int64_t, y, HP_IS_INSTANT)
HP_DECLARE_ROW(hp_breakpoint, HP_BREAKPOINT_FIELDS);

/* Both coordinates rise strictly. Beyond its ends a map keeps its mean slope; with one breakpoint
 * it is a shift, and with none the identity. */
struct hp_clock_map {
    const struct hp_breakpoint *breakpoints;
    size_t count;
};

bool hp_clock_map_is_valid(struct hp_clock_map map);
int64_t hp_clock_map_at(struct hp_clock_map map, int64_t x);
int64_t hp_clock_map_inverse(struct hp_clock_map map, int64_t y);

/* The mean slope between two values of x, or the slope there if they are close. */
double hp_clock_map_slope(struct hp_clock_map map, int64_t from, int64_t to);

/* Sorts breakpoints and drops those that would keep them from rising. Returns how many are left. */
size_t hp_breakpoints_make_rising(struct hp_breakpoint *breakpoints, size_t count);

static inline int64_t hp_time_clamp(int64_t time)
{
    return time > HP_TIME_LIMIT ? HP_TIME_LIMIT : time < -HP_TIME_LIMIT ? -HP_TIME_LIMIT : time;
}

/* The nearest time within the limit; NaN gives the lowest. */
static inline int64_t hp_time_round(double time)
{
    if (!(time > (double)-HP_TIME_LIMIT))
        return -HP_TIME_LIMIT;
    if (time > (double)HP_TIME_LIMIT)
        return HP_TIME_LIMIT;
    return (int64_t)(time < 0 ? time - 0.5 : time + 0.5);
}

enum {
    HP_SLOPE_FRACTION_BITS = 56 /* all of a double's, for any clock of up to 8 GHz */
};

/* Remembers the segment of a map that was last used, for readings that come roughly in order.
 * Start it with nothing but `map` set. */
struct hp_clock_cursor {
    struct hp_clock_map map;
    struct hp_breakpoint from;
    int64_t to;    /* less than 2 to the power of HP_SLOPE_FRACTION_BITS after `from.x` */
    int64_t slope; /* in fixed point */
};

int64_t hp_clock_cursor_seek(struct hp_clock_cursor *cursor, int64_t x);

/* The same as hp_clock_map_at. */
static inline int64_t hp_clock_cursor_at(struct hp_clock_cursor *cursor, int64_t x)
{
    if (x < cursor->from.x || x >= cursor->to)
        return hp_clock_cursor_seek(cursor, x);
    uint64_t distance = (uint64_t)(x - cursor->from.x);
    if (cursor->slope == (int64_t)1 << HP_SLOPE_FRACTION_BITS)
        return cursor->from.y + (int64_t)distance;
    /* The upper half is the whole part, and the highest bit of the lower half rounds it. */
    unsigned __int128 rise =
        (unsigned __int128)(distance << (64 - HP_SLOPE_FRACTION_BITS)) * (uint64_t)cursor->slope;
    return cursor->from.y + (int64_t)((uint64_t)rise >> 63) + (int64_t)(rise >> 64);
}

#endif
