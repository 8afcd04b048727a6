/* The imbalance view, the verdict, and the length of hprof-merge's output. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <string.h>

static const char *verdict(void)
{
    return cell_at(sketch_table("summary"), 0, "verdict").text;
}

static const char *first_name(void)
{
    return cell_at(sketch_table("imbalance"), 0, "name").text;
}

/* Gives every rank a second of common work, and lets each wait for the slowest. */
static void finish_step(size_t ranks)
{
    int64_t slowest = 0;
    for (size_t r = 0; r < ranks; r++)
        slowest = HP_MAX(slowest, sketch_rank(r)->wall_ns);
    for (size_t r = 0; r < ranks; r++) {
        sketch_spend(r, "main@9;step@88;MPI_Allreduce", slowest - sketch_rank(r)->wall_ns + MS);
        sketch_spend(r, "main@9;step@80;common;spin", 1000 * MS);
    }
}

static void sketch_slow_rank(size_t ranks, size_t slow, const char *path)
{
    sketch_begin(ranks);
    sketch_spend(slow, path, 800 * MS);
    finish_step(ranks);
}

static void test_one_rank_of_eight(void)
{
    sketch_slow_rank(8, 5, "main@9;step@81;extra;refine");
    const struct hp_table *table = sketch_table("imbalance");
    CHECK_TEXT(cell_at(table, 0, "name").text, "refine");
    CHECK_EQUAL(cell_at(table, 0, "min_s").integer, 0);
    CHECK_EQUAL(cell_at(table, 0, "mean_s").integer, 100 * MS);
    CHECK_EQUAL(cell_at(table, 0, "max_s").integer, 800 * MS);
    CHECK_EQUAL(cell_at(table, 0, "min_rank").integer, 0);
    CHECK_EQUAL(cell_at(table, 0, "max_rank").integer, 5);
    CHECK(cell_at(table, 0, "max_over_mean").real == 8);
    CHECK_TEXT(cell_at(table, 0, "slow_ranks").text, "5");
    CHECK(!cell_at(table, row_with(table, "name", "main"), "slow_ranks").text);
    CHECK_EQUAL(cell_at(table, row_with(table, "name", "extra"), "own_excess_s").integer, 0);
    CHECK_TEXT(cell_at(table, table->row_count - 1, "name").text, "MPI_Allreduce");
    CHECK_TEXT(cell_at(table, table->row_count - 1, "slow_ranks").text, "0-4,6-7");
    CHECK_TEXT(verdict(),
               "Rank 5 spends 800 ms more than the others in refine, called from extra. "
               "Ranks 0-4,6-7 spend on average 800 ms more than rank 5 in MPI_Allreduce at "
               "solver.c:88 (step).");
}

static void test_the_telling_function_comes_first(void)
{
    sketch_slow_rank(4, 1, "main@9;step@81;planted;spin");
    CHECK_TEXT(first_name(), "planted");
    sketch_slow_rank(4, 1, "main@9;step@81;planted;libc.so.6!clock_gettime;[vdso]!now");
    CHECK_TEXT(first_name(), "planted");
    sketch_slow_rank(4, 1, "main@9;step@81;sort;libc.so.6!qsort;compare");
    CHECK_TEXT(first_name(), "compare");
    sketch_slow_rank(4, 1, "main@9;step@81;even;odd;even;leaf");
    CHECK_TEXT(first_name(), "leaf");
    sketch_slow_rank(4, 1, "main@9;step@80;common;spin");
    CHECK_TEXT(first_name(), "spin");
    sketch_slow_rank(4, 1, "<off-cpu>");
    CHECK_SAYS(verdict(), "Rank 1 spends 800 ms more than the others off the CPU");
}

static void test_shared_cores_do_not_hide_the_function(void)
{
    sketch_begin(4);
    sketch_spend(2, "main@9;step@81;planted", 500 * MS);
    sketch_spend(2, "<off-cpu>", 3000 * MS);
    finish_step(4);
    CHECK_TEXT(first_name(), "planted");
}

static void test_slow_group(void)
{
    static const int64_t ms[] = {1100, 120, 1000, 80, 100, 0, 90, 110};
    sketch_begin(8);
    for (size_t r = 0; r < 8; r++)
        sketch_spend(r, "main@9;step@81;pair", ms[r] * MS);
    finish_step(8);
    CHECK_SAYS(verdict(), "Ranks 0,2 spend on average 967 ms more than the others in pair");
    CHECK_SAYS(verdict(),
               "Ranks 1,3-7 spend on average 967 ms more than ranks 0,2 in MPI_Allreduce");
}

static void test_the_call_where_most_wait_comes_first(void)
{
    sketch_begin(8);
    sketch_spend(0, "main;planted", 800 * MS);
    for (size_t r = 1; r < 8; r++)
        sketch_spend(r, r == 1 ? "main;MPI_Wait" : "main;MPI_Barrier", 800 * MS);
    const struct hp_table *table = sketch_table("imbalance");
    CHECK(row_with(table, "name", "MPI_Barrier") < row_with(table, "name", "MPI_Wait"));
    CHECK_SAYS(verdict(), "Ranks 2-7 spend on average 800 ms more than rank 0 in MPI_Barrier");
}

/* Equal ranks, whose samples fall at random among four functions. */
static void test_noise_is_no_finding(uint64_t seed)
{
    static const char *const paths[] = {"main;a", "main;a", "main;a;b", "main;c", "main;c;d"};
    random_seed(seed);
    size_t ranks = 2 + random_below(63), samples = 4 + random_below(200);
    sketch_begin(ranks);
    for (size_t r = 0; r < ranks; r++)
        for (size_t i = 0; i < samples; i++)
            sketch_spend(r, paths[random_below(HP_COUNT_OF(paths))], SKETCH_SAMPLE_NS);
    CHECK_SAYS(verdict(), "The load is balanced");
    const struct hp_table *table = sketch_table("imbalance");
    for (size_t row = 0; row < table->row_count; row++)
        CHECK(!cell_at(table, row, "significant").integer);
}

static void test_few_samples_name_no_function(void)
{
    sketch_begin(4);
    sketch_spend(3, "main;rare", 600 * MS)->samples = 3;
    CHECK_SAYS(verdict(), "Rank 3 spends 600 ms more than the others outside MPI, but no one");
    CHECK(!strstr(verdict(), "rare"));
}

static void test_different_work_is_not_imbalance(void)
{
    sketch_begin(4);
    for (size_t r = 0; r < 4; r++)
        sketch_spend(r, r ? "main;ocean" : "main;air", 2000 * MS);
    CHECK_SAYS(verdict(), "The load is balanced");
}

static void test_length_does_not_follow_the_ranks(void)
{
    static const size_t sizes[] = {4, 64, 4096};
    size_t lines[3];
    for (size_t i = 0; i < 3; i++) {
        sketch_begin(sizes[i]);
        for (size_t r = 0; r < sizes[i]; r += 2)
            sketch_spend(r, "main@9;step@81;planted", 800 * MS);
        finish_step(sizes[i]);
        lines[i] = count_lines(sketch_overview());
        CHECK(widest_line(sketch_overview()) <= 100);
        CHECK(count_lines(sketch_text("ranks")) <= 6);
    }
    CHECK(lines[1] <= lines[0] + 1 && lines[2] <= lines[0] + 1);
    CHECK_SAYS(sketch_overview(), "Ranks 0,2,4,6,8,10 and 2042 more spend on average 800 ms more");
    CHECK_SAYS(sketch_text("ranks"), "more 2048 node0 1.801 1.800 0.001 0.000 exit 0");
    CHECK_EQUAL(sketch_table("ranks")->row_count, 4096);
}

static void test_ranks_that_the_timer_missed_are_named(void)
{
    sketch_begin(4);
    for (size_t r = 0; r < 3; r++)
        sketch_spend(r, "main;work", 1000 * MS)->samples = r ? 19 : 80;
    sketch_spend(3, "main;work", 200 * MS)->samples = 1;
    CHECK_SAYS(sketch_overview(), "Warning: Ranks 1-2 took 38 samples in 2.00 s of computing, "
                                  "where about 400 were due");
    CHECK_EQUAL(sketch_table("summary")->notes.count, 1);
    sketch_begin(1);
    sketch_spend(0, "main;work", 1000 * MS);
    CHECK_EQUAL(sketch_table("summary")->notes.count, 0);
}

int main(void)
{
    test_one_rank_of_eight();
    test_the_telling_function_comes_first();
    test_shared_cores_do_not_hide_the_function();
    test_slow_group();
    test_the_call_where_most_wait_comes_first();
    for (uint64_t seed = 1; seed <= 100; seed++)
        test_noise_is_no_finding(seed);
    test_few_samples_name_no_function();
    test_different_work_is_not_imbalance();
    test_length_does_not_follow_the_ranks();
    test_ranks_that_the_timer_missed_are_named();
    return 0;
}
