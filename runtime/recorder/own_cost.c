#include "runtime/recorder/own_cost.h"

#include "runtime/base/memory.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    TRIALS = 4, /* of which the quickest counts, since any one may be interrupted */
    REPEATS = 32,
    /* So many comparisons take as long as a wrapper does, apart from its readings of the clock.
     * scripts/bench.sh prints the estimate beside the measured overhead, to check this. */
    COMPARISONS_PER_WRAPPER = 96,
};

static void read_ticks(const struct hp_tick_clock *clock)
{
    volatile uint64_t reading = hp_ticks_now(clock);
    (void)reading;
}

static void read_cpu_clock(const struct hp_tick_clock *clock)
{
    (void)clock;
    hp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* The recorder cannot call a wrapper. But a wrapper's work is mostly loads and branches, as in
 * checking a call path against the stack, and processors differ severalfold in their speed. */
static void imitate_wrapper(const struct hp_tick_clock *clock)
{
    (void)clock;
    static volatile uint64_t stack[COMPARISONS_PER_WRAPPER], remembered[COMPARISONS_PER_WRAPPER];
#pragma GCC unroll 4
    for (size_t i = 0; i < COMPARISONS_PER_WRAPPER; i++)
        if (stack[i] != remembered[i])
            return;
}

static inline int64_t nanoseconds_of(void (*step)(const struct hp_tick_clock *),
                                     const struct hp_tick_clock *clock)
{
    int64_t quickest = INT64_MAX;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t begin = hp_clock_ns(CLOCK_MONOTONIC);
        for (int i = 0; i < REPEATS; i++)
            step(clock);
        int64_t elapsed = hp_clock_ns(CLOCK_MONOTONIC) - begin;
        quickest = HP_MIN(quickest, elapsed);
    }
    return quickest / REPEATS;
}

static void write_number(struct hp_writer *writer, const char *key, int64_t number)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRId64, number);
    hp_writer_metadata(writer, key, text);
}

void hp_write_own_cost(struct hp_writer *writer, const struct hp_tick_clock *clock)
{
    write_number(writer, "tick_read_ns", nanoseconds_of(read_ticks, clock));
    write_number(writer, "cpu_clock_read_ns", nanoseconds_of(read_cpu_clock, clock));
    write_number(writer, "wrapper_ns", nanoseconds_of(imitate_wrapper, clock));
    write_number(writer, "recorder_cpu_ns", hp_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
}
