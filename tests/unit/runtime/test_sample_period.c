/* Samples a simulated loop of four equal parts with the periods that a thread would ask for. */
#include "runtime/collectors/sample/period.h"
#include "tests/unit/support/check.h"

#include <math.h>

enum {
    PARTS = 4,
    RUNS = 1000,
    MEAN_NS = 5000000,
    RECORDER_WAKE_NS = 100000000,
};

/* The largest error of a part's share, in standard deviations of independent samples. */
static double worst_error(int64_t loop_ns, int64_t run_ns)
{
    double part_ns[PARTS] = {0}, total_ns = 0;
    int64_t phase_ns = (int64_t)random_below((uint64_t)loop_ns);
    for (int64_t now_ns = 0; now_ns < run_ns;) {
        int64_t period_ns = hp_period_draw_ns(MEAN_NS, random_below(UINT64_MAX));
        int64_t end_ns = now_ns + hp_period_samples(now_ns / MEAN_NS) * MEAN_NS;
        end_ns += RECORDER_WAKE_NS - end_ns % RECORDER_WAKE_NS;
        for (; now_ns < end_ns; now_ns += period_ns) {
            part_ns[(now_ns + phase_ns) % loop_ns * PARTS / loop_ns] += (double)period_ns;
            total_ns += (double)period_ns;
        }
    }
    double share = 1.0 / PARTS, worst = 0;
    for (int part = 0; part < PARTS; part++)
        worst = fmax(worst, fabs(part_ns[part] / total_ns - share));
    return worst / sqrt(share * (1 - share) * MEAN_NS / total_ns);
}

static int count_runs_beyond(double deviations, int64_t loop_ns, int64_t run_ns)
{
    int count = 0;
    for (int run = 0; run < RUNS; run++)
        count += worst_error(loop_ns, run_ns) > deviations;
    return count;
}

/* Independent samples would be beyond 3 deviations in 11 runs. */
static void test_loops_of_whole_milliseconds_are_divided_at_least_as_well_as_by_chance(void)
{
    static const int64_t loops_ms[] = {1, 2, 4, 5, 10};
    for (size_t i = 0; i < HP_COUNT_OF(loops_ms); i++) {
        random_seed(i);
        CHECK(count_runs_beyond(3, loops_ms[i] * HP_MILLISECOND, 2500 * HP_MILLISECOND) <= 11);
    }
}

static void test_no_period_decides_a_long_run(void)
{
    random_seed(1);
    CHECK(count_runs_beyond(5, 4567891, 20 * HP_SECOND) <= RUNS / 100);
}

static void test_periods_keep_their_mean_at_any_rate(void)
{
    static const int64_t rates[] = {1, 10, 200, 250, 1000, 10000};
    for (size_t i = 0; i < HP_COUNT_OF(rates); i++) {
        int64_t mean_ns = HP_SECOND / rates[i], sum_ns = 0;
        for (uint64_t seed = 0; seed < RUNS; seed++) {
            int64_t period_ns = hp_period_draw_ns(mean_ns, hp_hash_mix(i, seed));
            CHECK(4 * period_ns >= 3 * mean_ns && 4 * period_ns <= 5 * mean_ns);
            sum_ns += period_ns;
        }
        CHECK(fabs((double)sum_ns / RUNS / (double)mean_ns - 1) < 0.02);
    }
}

int main(void)
{
    test_loops_of_whole_milliseconds_are_divided_at_least_as_well_as_by_chance();
    test_no_period_decides_a_long_run();
    test_periods_keep_their_mean_at_any_rate();
    return 0;
}
