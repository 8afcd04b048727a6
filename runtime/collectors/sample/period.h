/* Chooses the periods of a thread's perf event.
 *
 * Only the recorder can change a period, ten times a second. While one lasts that is close to a
 * multiple of a loop's, all samples meet one place of that loop. Over many periods that is fair,
 * but the errors of these samples add up instead of cancelling. */
#ifndef HP_COLLECTORS_SAMPLE_PERIOD_H
#define HP_COLLECTORS_SAMPLE_PERIOD_H

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/memory.h"

enum {
    HP_PERIOD_MAX_DRAWS = 16, /* each fails at most once in four times */
    HP_PERIOD_MIN_SAMPLES = 8,
    HP_PERIOD_MAX_SAMPLES = 512,
};

/* Within a quarter of the mean, and not close to whole milliseconds, by which programs tend to pace
 * themselves. */
static inline int64_t hp_period_draw_ns(int64_t mean_ns, uint64_t seed)
{
    int64_t margin_ns = HP_MIN(mean_ns / 32, HP_MILLISECOND / 8), period_ns = mean_ns;
    for (uint64_t draw = 0; draw < HP_PERIOD_MAX_DRAWS; draw++) {
        period_ns = mean_ns * 3 / 4 + (int64_t)(hp_hash_mix(seed, draw) % (uint64_t)(mean_ns / 2));
        if ((period_ns + margin_ns) % HP_MILLISECOND >= 2 * margin_ns)
            break;
    }
    return period_ns;
}

/* For how many samples a period lasts, after so many in all. A new one costs an interrupt. At half
 * their root, even a period in step with a loop adds no more than the error of sampling itself. */
static inline int64_t hp_period_samples(int64_t samples_so_far)
{
    int64_t samples = HP_PERIOD_MIN_SAMPLES;
    while (samples < HP_PERIOD_MAX_SAMPLES && 16 * samples * samples <= samples_so_far)
        samples *= 2;
    return samples;
}

#endif
