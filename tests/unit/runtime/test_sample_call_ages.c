/* Lock steps in simulated loops that wait in a call and then work. */
/* NOLINTNEXTLINE(bugprone-suspicious-include): only libhprof links it */
#include "runtime/collectors/sample/call_ages.c"
#include "tests/unit/support/check.h"

enum {
    US = 1000,
    TICK_NS = 4000 * US,
    SEEDS = 100,
};

struct loop {
    int64_t period_ns, work_ns;
    int64_t jitter_ns; /* of each wait's end; it does not add up */
    int64_t phase_ns;  /* the first tick's place in the loop */
};

/* Returns how many of the ticks were said to be in lock step. As at 200 Hz, a fifth send no signal.
 */
static int count_in_step(struct hp_call_ages *ages, struct loop loop, int ticks)
{
    int count = 0;
    for (int64_t tick = 0, seen = 0; seen < ticks; tick++) {
        if (random_below(5) == 0)
            continue;
        int64_t jitter_ns = (int64_t)random_below((uint64_t)loop.jitter_ns + 1);
        int64_t age_ns = (loop.phase_ns + tick * TICK_NS + jitter_ns) % loop.period_ns;
        int64_t latency_ns = 30 * US + (int64_t)random_below(5000);
        age_ns = age_ns < loop.work_ns ? age_ns + latency_ns : HP_NO_CALL_AGE;
        count += hp_call_ages_add(ages, age_ns, TICK_NS);
        seen++;
    }
    return count;
}

static int64_t random_between(int64_t low, int64_t high)
{
    return low + (int64_t)random_below((uint64_t)(high - low));
}

static void test_a_loop_in_step_is_found_and_forgotten_when_it_ends(void)
{
    static const int64_t periods_us[] = {1000, 2000, 4000, 8000, 12000};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_seed(seed);
        struct hp_call_ages ages = {0};
        struct loop loop = {.period_ns = periods_us[seed % HP_COUNT_OF(periods_us)] * US,
                            .jitter_ns = random_between(0, 50000)};
        loop.work_ns = loop.period_ns * 9 / 10;
        loop.phase_ns = random_between(400000, HP_MIN(loop.work_ns, TICK_NS) - loop.jitter_ns);
        CHECK(count_in_step(&ages, loop, 500) > (loop.period_ns <= TICK_NS ? 440 : 350));
        loop.period_ns = loop.period_ns * 1372 / 1000 + 13377;
        CHECK(count_in_step(&ages, loop, 500) < 300);
        CHECK_EQUAL(count_in_step(&ages, loop, 500), 0);
    }
}

static void test_a_loop_that_drifts_through_the_tick_is_not_in_step(void)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_seed(seed);
        int64_t drift_ns = random_between(2000, 20000) * (seed % 2 ? 1 : -1);
        struct loop loop = {.period_ns = TICK_NS + drift_ns,
                            .work_ns = TICK_NS * 9 / 10,
                            .jitter_ns = random_between(0, 50000)};
        CHECK_EQUAL(count_in_step(&(struct hp_call_ages){0}, loop, 5000), 0);
    }
}

static void test_loops_that_are_independent_of_the_tick_are_not_in_step(void)
{
    int count = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        random_seed(seed);
        int64_t period_ns = random_between(1000, 2000) << random_below(15);
        struct loop loop = {.period_ns = period_ns, .work_ns = period_ns, .jitter_ns = period_ns};
        count += count_in_step(&(struct hp_call_ages){0}, loop, 10000);
    }
    CHECK(count < SEEDS * 10000 / 1000);
}

int main(void)
{
    test_a_loop_in_step_is_found_and_forgotten_when_it_ends();
    test_a_loop_that_drifts_through_the_tick_is_not_in_step();
    test_loops_that_are_independent_of_the_tick_are_not_in_step();
    return 0;
}
