/* Reading clocks. All of it is safe in a signal handler. */
#ifndef HP_BASE_CLOCK_H
#define HP_BASE_CLOCK_H

#include "runtime/base/arch.h"

#include <stdbool.h>
#include <time.h>

#define HP_MILLISECOND INT64_C(1000000)
#define HP_SECOND INT64_C(1000000000)

static inline int64_t hp_clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * HP_SECOND + now.tv_nsec;
}

/* The clock that events are stamped with. Its rate is good to about one part in 10,000, which
 * serves for thresholds and short intervals; the merge converts with the recorder's readings. */
struct hp_tick_clock {
    uint64_t ns_per_tick; /* times 2^32 */
    bool counts_cycles;   /* otherwise a tick is a nanosecond of CLOCK_MONOTONIC */
};

static inline uint64_t hp_ticks_now(const struct hp_tick_clock *clock)
{
    if (__builtin_expect(clock->counts_cycles, 1))
        return hp_arch_cycles();
    return (uint64_t)hp_clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t hp_ticks_to_ns(const struct hp_tick_clock *clock, uint64_t ticks)
{
    return (int64_t)(((unsigned __int128)ticks * clock->ns_per_tick) >> 32);
}

static inline uint64_t hp_ticks_from_ns(const struct hp_tick_clock *clock, int64_t ns)
{
    return (uint64_t)(((unsigned __int128)ns << 32) / clock->ns_per_tick);
}

/* Returns CLOCK_MONOTONIC and the ticks at the same instant: the middle of the narrowest of a few
 * brackets, since any one of them may be interrupted. */
static inline int64_t hp_ticks_pair(const struct hp_tick_clock *clock, uint64_t *ticks)
{
    int64_t best = hp_clock_ns(CLOCK_MONOTONIC);
    uint64_t narrowest = UINT64_MAX;
    *ticks = (uint64_t)best;
    for (int i = 0; i < 8 && clock->counts_cycles; i++) {
        uint64_t before = hp_arch_cycles();
        int64_t ns = hp_clock_ns(CLOCK_MONOTONIC);
        uint64_t width = hp_arch_cycles() - before;
        if (width < narrowest) {
            narrowest = width;
            best = ns;
            *ticks = before + width / 2;
        }
    }
    return best;
}

#endif
