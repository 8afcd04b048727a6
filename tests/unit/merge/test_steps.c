/* The main loop, its steps, and those that stand out or drift, in traces with a known truth. */
#include "analysis/diagnosis/slow_steps.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define CHECK_WITHIN(found, expected, share)                                                       \
    CHECK(fabs((double)(found) / (double)(expected)-1) <= (share))

enum {
    ALL = -1
};

static const int64_t CALL_NS = 2 * US;

static int ranks;
static int64_t now[PLAY_RANKS];
static const struct hp_query *query;

/* ---- Programs ------------------------------------------------------------------------------- */

static void work(int rank, const char *path, int64_t ns)
{
    for (int r = 0; r < ranks; r++) {
        if (rank == ALL || rank == r) {
            play_work(r, path, now[r], now[r] + ns);
            now[r] += ns;
        }
    }
}

static void lose_core(int rank, int64_t ns)
{
    play_sleep(rank, now[rank], now[rank] + ns);
    now[rank] += ns;
}

static void together(const char *path, struct hp_signature signature)
{
    int64_t last = 0;
    for (int r = 0; r < ranks; r++)
        last = HP_MAX(last, now[r]);
    for (int r = 0; r < ranks; r++) {
        play_call(r, path, now[r], last + CALL_NS, signature);
        now[r] = last + CALL_NS;
    }
}

static void reduce(const char *path)
{
    together(path, TOGETHER(ALL_TO_ALL, -1, ));
}

static void gather(const char *path)
{
    together(path, TOGETHER(ALL_TO_ONE, 0, ));
}

static void message(int from, int to, const char *send, const char *receive)
{
    play_call(from, send, now[from], now[from] + CALL_NS, OP(SEND, .peer = to));
    now[from] += CALL_NS;
    int64_t end = HP_MAX(now[from], now[to]) + CALL_NS;
    play_call(to, receive, now[to], end, OP(RECV, .peer = from));
    now[to] = end;
}

static void exchange(const char *path)
{
    int64_t last = 0;
    for (int r = 0; r < ranks; r++)
        last = HP_MAX(last, now[r]);
    for (int r = 0; r < ranks; r++) {
        play_call(r, path, now[r], last + CALL_NS, OP(SEND, .peer = (r + 1) % ranks));
        play_more(r, OP(RECV, .peer = (r + ranks - 1) % ranks));
        now[r] = last + CALL_NS;
    }
}

static void begin(int size)
{
    ranks = size;
    memset(now, 0, sizeof now);
    play_begin(size, 0);
    together("main;MPI_Init", TOGETHER(MANAGE, -1, ));
}

static const struct hp_table *end(void)
{
    together("main;MPI_Finalize", TOGETHER(MANAGE, -1, ));
    query = play_end(now[0]);
    return play_view("steps");
}

/* The caller releases it. */
static struct hp_slow_steps slow_steps(bool are_expected)
{
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    struct hp_slow_steps slow;
    CHECK_EQUAL(hp_slow_steps_find(&tree, &slow), are_expected);
    hp_call_tree_deinit(&tree);
    return slow;
}

static void check_culprit(struct hp_slow_steps *slow, const char *function, const char *expected)
{
    CHECK(slow->is_work && slow->function != HP_NONE);
    CHECK_TEXT(hp_function_name(query, slow->function), function);
    char *found = hp_rank_set_format(&slow->ranks, 0);
    CHECK_TEXT(found, expected);
    free(found);
    hp_slow_steps_deinit(slow);
}

/* ---- Finding the loop ----------------------------------------------------------------------- */

static void test_rows_have_times_waits_and_the_late_rank(void)
{
    begin(3);
    work(ALL, "main;read_input", 300 * MS);
    int64_t first_ns = now[0];
    for (int step = 0; step < 30; step++) {
        work(ALL, "main;solve", 4 * MS);
        work(step % 3, "main;solve", 2 * MS);
        reduce("main;MPI_Allreduce");
    }
    work(ALL, "main;write_output", 100 * MS);
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, 30);
    for (int step = 1; step < 30; step++) {
        CHECK_EQUAL(play_cell(table, step, "step").integer, step);
        CHECK_EQUAL(play_cell(table, step, "from_s").integer, first_ns + step * (6 * MS + CALL_NS));
        CHECK_EQUAL(play_cell(table, step, "length_s").integer, 6 * MS + CALL_NS);
        CHECK_EQUAL(play_cell(table, step, "wait_s").integer, 4 * MS);
        CHECK_EQUAL(play_cell(table, step, "late_rank").integer, step % 3);
    }
    CHECK(play_cell(table, 0, "length_s").integer < 7 * MS);
    CHECK(play_says(table, "is in main, and has 30 steps") && play_says(table, "steady"));
    slow_steps(false);

    query = play_span(first_ns + 57 * MS, first_ns + 123 * MS);
    table = play_view("steps");
    CHECK_EQUAL(table->row_count, 10);
    CHECK_EQUAL(play_cell(table, 0, "step").integer, 10);
    CHECK(play_says(table, "10 steps in this span"));
    query = play_span(MS, 100 * MS);
    CHECK(play_says(play_view("steps"), "No whole step"));
}

static void test_a_late_span_has_the_rows_of_the_whole_run(void)
{
    enum {
        STEPS = 150
    };
    random_seed(1);
    begin(2);
    for (int step = 0; step < STEPS; step++) {
        work(step % 2, "main;solve", (int64_t)(MS + random_below(2 * MS)));
        exchange("main;MPI_Sendrecv");
        if (random_below(2))
            synthetic_flush(&play_ranks[step % 2], now[step % 2]);
        reduce("main;MPI_Allreduce");
        for (int r = 0; r < ranks; r++)
            synthetic_flush(&play_ranks[r], now[r]);
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, STEPS);
    int64_t from_ns[STEPS];
    for (int step = 0; step < STEPS; step++)
        from_ns[step] = play_cell(table, step, "from_s").integer;
    for (int step = 20; step + 2 < STEPS; step += 3) {
        query = play_span(from_ns[step] - US, from_ns[step + 2] + US);
        table = play_view("steps");
        CHECK_EQUAL(table->row_count, 2);
        CHECK_EQUAL(play_cell(table, 0, "step").integer, step);
        CHECK_EQUAL(play_cell(table, 0, "from_s").integer, from_ns[step]);
        CHECK_EQUAL(play_cell(table, 1, "late_rank").integer, (step + 1) % 2);
    }
}

static void test_the_late_rank_is_the_start_of_a_chain(void)
{
    begin(4);
    for (int step = 0; step < 10; step++) {
        reduce("main;MPI_Allreduce");
        work(3, "main;solve", 5 * MS);
        message(3, 2, "main;down;MPI_Send", "main;up;MPI_Recv");
        message(2, 1, "main;down;MPI_Send", "main;up;MPI_Recv");
        message(2, 0, "main;down;MPI_Send", "main;up;MPI_Recv");
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, 10);
    CHECK_EQUAL(play_cell(table, 5, "late_rank").integer, 3);
}

/* A time step of random parts. */
struct shape {
    int steps, neighbours;
    bool has_halo, has_solver, has_reduction, solver_tests_first;
    int output_period, output_phase; /* 0 for no output */
    bool output_comes_first;
};

static void play_solver(const struct shape *shape)
{
    for (uint64_t left = 3 + random_below(12); left > 0; left--) {
        if (shape->solver_tests_first)
            reduce("main;solve;norm;MPI_Allreduce");
        if (shape->solver_tests_first && left == 1)
            break;
        work(ALL, "main;solve;multiply", 100 * US);
        reduce("main;solve;dot;MPI_Allreduce");
    }
}

static void play_step(const struct shape *shape, int step)
{
    bool has_output = shape->output_period && step % shape->output_period == shape->output_phase;
    if (has_output && shape->output_comes_first)
        gather("main;output;MPI_Gather");
    work(ALL, "main;update", 300 * US);
    for (int i = 0; shape->has_halo && i < shape->neighbours; i++)
        exchange("main;halo;MPI_Sendrecv");
    if (shape->has_solver)
        play_solver(shape);
    if (shape->has_reduction)
        reduce("main;time_step;MPI_Allreduce");
    if (has_output && !shape->output_comes_first)
        gather("main;output;MPI_Gather");
}

static void test_steps_of_random_programs_are_counted(void)
{
    for (uint64_t seed = 1; seed <= 40; seed++) {
        random_seed(seed);
        static const int periods[] = {0, 10, 20, 25, 50};
        struct shape shape = {.steps = 50 * (2 + (int)random_below(4))};
        shape.steps += random_below(2) ? (int)random_below(50) : 0;
        shape.neighbours = 1 + (int)random_below(6);
        shape.has_halo = random_below(2);
        shape.has_solver = random_below(2);
        shape.has_reduction = !shape.has_halo || !shape.has_solver || random_below(2);
        shape.solver_tests_first = random_below(2);
        shape.output_period = periods[random_below(HP_COUNT_OF(periods))];
        shape.output_phase = random_below(2) ? 0 : shape.output_period - 1;
        shape.output_comes_first = random_below(2);

        begin(1 + (int)random_below(3));
        for (uint64_t left = random_below(500); left > 0; left--)
            together("main;read_input;MPI_Bcast", TOGETHER(ONE_TO_ALL, 0, ));
        work(ALL, "main;set_up", (int64_t)random_below(50) * MS);
        for (int step = 0; step < shape.steps; step++)
            play_step(&shape, step);
        for (uint64_t left = random_below(20); left > 0; left--)
            gather("main;statistics;MPI_Reduce");
        CHECK_EQUAL(end()->row_count, shape.steps);
    }
}

static void test_fixed_inner_loops_are_not_steps(void)
{
    static const int turns[] = {2, 4, 8, 20};
    for (size_t i = 0; i < HP_COUNT_OF(turns); i++) {
        begin(2);
        for (int step = 0; step < 12; step++) {
            exchange("main;MPI_Sendrecv");
            for (int turn = 0; turn < turns[i]; turn++) {
                work(ALL, "main;stage", MS);
                reduce("main;MPI_Allreduce");
            }
        }
        CHECK_EQUAL(end()->row_count, 12);
    }
}

static void test_a_loop_that_only_starts_requests_is_not_the_main_one(void)
{
    enum {
        BLOCKS = 30
    };
    begin(1);
    for (int step = 0; step < 12; step++) {
        for (uint32_t block = 1; block <= BLOCKS; block++) {
            work(0, "main;update_block", MS);
            together("main;MPI_Iallreduce", TOGETHER(ALL_TO_ALL, -1, .request = block));
        }
        together("main;MPI_Waitall", OP(DONE, .request = 1));
        for (uint32_t block = 2; block <= BLOCKS; block++)
            play_more(0, OP(DONE, .request = block));
    }
    CHECK_EQUAL(end()->row_count, 12);
}

static void test_a_call_that_replaces_the_first_now_and_then(void)
{
    for (int first = 0; first <= 1; first++) {
        begin(2);
        for (int step = first; step <= 103; step++) {
            bool rebuilds = step % 10 == 0 || (step == 103 && first == 0);
            exchange(rebuilds ? "main;rebuild;MPI_Sendrecv" : "main;forward;MPI_Sendrecv");
            work(ALL, "main;force", MS);
            exchange("main;reverse;MPI_Sendrecv");
        }
        CHECK_EQUAL(end()->row_count, 104 - first);
    }
}

static void test_a_script_that_runs_the_loop_twice(void)
{
    begin(2);
    for (int line = 0; line < 40; line++) {
        together("main;read_line;MPI_Bcast", TOGETHER(ONE_TO_ALL, 0, ));
        work(ALL, "main;command", MS);
        for (int step = 0; (line == 20 || line == 30) && step < 5 * line; step++) {
            work(ALL, "main;command;run;force", MS);
            exchange("main;command;run;MPI_Sendrecv");
        }
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, 250);
    CHECK(play_says(table, "is in run"));
    slow_steps(false);
}

static void test_ranks_with_different_roles(void)
{
    begin(3);
    for (int step = 0; step < 60; step++) {
        work(1, "main;produce", 2 * MS);
        message(1, 2, "main;produce;MPI_Send", "main;consume;MPI_Recv");
        work(2, "main;consume", MS);
        if (step % 10 == 9)
            message(2, 0, "main;report;MPI_Send", "main;serve;MPI_Recv");
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, 60);
    CHECK(play_says(table, "The loop of rank 0 has another number of steps"));
}

static void test_a_region_around_each_step_decides(void)
{
    begin(1);
    for (int step = 0; step < 12; step++) {
        play_enter(0, "region:step", now[0]);
        for (int turn = 0; turn < 50; turn++) {
            work(0, "main;smooth", 100 * US);
            reduce("main;MPI_Allreduce");
        }
        play_leave(0, "region:step", now[0]);
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, 12);
    CHECK(play_says(table, "the region step"));
    query = play_region("step", 0, INT64_MAX);
    CHECK_EQUAL(play_view("steps")->row_count, 12);
}

static void test_steps_without_calls_of_their_own_are_found_from_samples(void)
{
    for (int has_solver = 0; has_solver <= 1; has_solver++) {
        begin(1);
        for (int step = 0; step < 20; step++) {
            work(0, "main;assemble", 5 * MS);
            for (int turn = 0; turn < 5 + step * 7 % 4; turn++) {
                work(0, "main;solve;multiply", MS);
                if (has_solver)
                    reduce("main;solve;MPI_Allreduce");
            }
        }
        const struct hp_table *table = end();
        CHECK_EQUAL(table->row_count, 20);
        CHECK(play_says(table, "samples of assemble"));
    }
}

static void test_turns_with_next_to_no_work_are_an_inner_loop(void)
{
    for (uint64_t seed = 1; seed <= 24; seed++) {
        random_seed(seed);
        int steps = 20 + (int)random_below(60), sides = 2 + (int)random_below(25);
        bool varies = random_below(2), works_first = random_below(2), checks = random_below(2);
        int64_t pack_ns = random_below(2) ? 20 * US : 0;
        int64_t update_ns = (int64_t)(5 + random_below(10)) * MS;
        begin(2);
        for (int step = 0; step < steps; step++) {
            work(ALL, "main;update", works_first ? update_ns : 0);
            for (uint64_t left = sides + (varies ? random_below(4) : 0); left > 0; left--) {
                work(ALL, "main;pack", pack_ns);
                if (!random_below(50))
                    lose_core(0, 8 * MS);
                exchange("main;MPI_Sendrecv");
            }
            work(ALL, "main;update", works_first ? 0 : update_ns);
            if (checks && !varies && step % 10 == 4)
                reduce("main;MPI_Allreduce");
        }
        const struct hp_table *table = end();
        CHECK_EQUAL(table->row_count, steps);
        CHECK(play_says(table, "An inner loop passes MPI_Sendrecv"));
        CHECK(!play_says(table, "The extra work"));
    }
}

static void test_a_spin_is_an_inner_loop_in_any_span(void)
{
    enum {
        STEPS = 60
    };
    random_seed(1);
    begin(1);
    for (int step = 0; step < STEPS; step++) {
        for (uint64_t left = 1 + random_below(300); left > 0; left--) {
            reduce("main;MPI_Allreduce");
            if (!random_below(50))
                synthetic_flush(&play_ranks[0], now[0]);
        }
        work(0, "main;insert", 3 * MS);
    }
    const struct hp_table *table = end();
    CHECK_EQUAL(table->row_count, STEPS);
    slow_steps(false);
    int64_t from_ns = play_cell(table, 50, "from_s").integer;
    query = play_span(from_ns - US, now[0]);
    CHECK_EQUAL(play_cell(play_view("steps"), 0, "step").integer, 50);
}

static void test_ranks_that_work_in_turn_have_every_step(void)
{
    begin(3);
    for (int step = 0; step < 60; step++) {
        work(step % 3, "main;solve", 5 * MS);
        reduce("main;MPI_Allreduce");
    }
    CHECK_EQUAL(end()->row_count, 60);
}

static void test_a_step_may_have_no_messages(void)
{
    for (uint64_t seed = 1; seed <= 12; seed++) {
        random_seed(seed);
        begin(2);
        for (int step = 0; step < 80; step++) {
            work(ALL, "main;move", 2 * MS);
            for (uint64_t left = random_below(3 + seed % 4); left > 0; left--)
                message(1, 0, "main;MPI_Send", "main;MPI_Recv");
            reduce("main;MPI_Allreduce");
        }
        CHECK_EQUAL(end()->row_count, 80);
        slow_steps(false);
    }
}

static void test_a_recursion_that_ends_with_its_first_call(void)
{
    begin(2);
    for (int step = 0; step < 30; step++) {
        exchange("main;cycle;MPI_Sendrecv");
        work(ALL, "main;cycle;smooth", MS);
        exchange("main;cycle;cycle;MPI_Sendrecv");
        work(ALL, "main;cycle;cycle;smooth", MS);
        exchange("main;cycle;cycle;MPI_Sendrecv");
        exchange("main;cycle;MPI_Sendrecv");
        reduce("main;MPI_Allreduce");
    }
    CHECK_EQUAL(end()->row_count, 30);
}

static void test_steps_that_make_further_calls_from_some_time_on(void)
{
    for (int from = 10; from <= 70; from += 30) {
        begin(2);
        for (int step = 0; step < 100; step++) {
            exchange("main;MPI_Sendrecv");
            work(ALL, "main;force", 2 * MS);
            reduce("main;MPI_Allreduce");
            if (step >= from)
                gather("main;measure;MPI_Reduce");
        }
        CHECK_EQUAL(end()->row_count, 100);
    }
}

static void test_numbered_regions_are_steps_unless_they_repeat(void)
{
    static const char *const names[] = {"region:pass 8",  "region:pass 9",  "region:pass 10",
                                        "region:pass 11", "region:pass 12", "region:pass 13"};
    for (size_t rounds = 1; rounds <= 9; rounds += 8) {
        begin(1);
        for (size_t i = 0; i < rounds * HP_COUNT_OF(names); i++) {
            play_enter(0, names[i % HP_COUNT_OF(names)], now[0]);
            for (size_t turn = 0; turn < 2 + i % 3 && rounds == 1; turn++)
                reduce("main;MPI_Allreduce");
            work(0, "main;solve", MS);
            play_leave(0, names[i % HP_COUNT_OF(names)], now[0]);
        }
        CHECK_EQUAL(end()->row_count, rounds == 1 ? HP_COUNT_OF(names) : rounds);
    }
}

static void test_there_may_be_no_loop(void)
{
    begin(2);
    for (int i = 0; i < 10; i++)
        together("main;read_input;MPI_Bcast", TOGETHER(ONE_TO_ALL, 0, ));
    work(ALL, "main;solve", 200 * MS);
    gather("main;MPI_Reduce");
    const struct hp_table *table = end();
    CHECK(table->row_count == 0 && play_says(table, "No main loop was found"));

    /* Steps far shorter than the sampling period leave samples in random order. */
    random_seed(1);
    begin(1);
    for (int sample = 0; sample < 1000; sample++)
        work(0, random_below(4) ? "main;a" : "main;b", MS);
    CHECK_EQUAL(end()->row_count, 0);
}

/* ---- Slow steps ----------------------------------------------------------------------------- */

static void test_slow_steps_get_their_function_and_rank_despite_noise(void)
{
    random_seed(1);
    begin(3);
    for (int step = 0; step < 200; step++) {
        work(ALL, "main;advance;kernel", 4 * MS);
        if (step % 50 == 25) {
            work(1, "main;refine;split;kernel", 20 * MS);
            work(1, "main;refine;merge", 20 * MS);
        }
        if (step % 13 == 0)
            lose_core((int)random_below(3), 60 * MS);
        reduce("main;MPI_Allreduce");
    }
    CHECK(play_says(end(), "4 of 200 steps stand out (one in every 50: steps 25, 75, 125, 175)"));
    struct hp_slow_steps slow = slow_steps(true);
    CHECK(slow.pattern == HP_STEPS_STAND_OUT && slow.steps == 200 && slow.slow_steps == 4);
    CHECK_WITHIN(slow.typical_ns, 4 * MS, 0.01);
    CHECK_WITHIN(slow.slow_ns, 44 * MS, 0.01);
    CHECK_WITHIN(slow.extra_ns, 160 * MS, 0.01);
    CHECK_WITHIN(slow.function_ns, 160 * MS, 0.03);
    check_culprit(&slow, "refine", "1");

    query = play_span(100 * MS, 1000 * MS);
    slow = slow_steps(true);
    check_culprit(&slow, "refine", "1");
}

static void test_output_belongs_to_the_step_that_it_begins(void)
{
    begin(2);
    for (int step = 0; step < 100; step++) {
        if (step % 25 == 0) {
            work(1, "main;output;format", 30 * MS);
            gather("main;output;MPI_Gather");
        }
        work(ALL, "main;advance", 2 * MS);
        reduce("main;MPI_Allreduce");
    }
    const struct hp_table *table = end();
    CHECK(play_says(table, "steps 25, 50, 75)"));
    CHECK_EQUAL(play_cell(table, 50, "wait_s").integer, 30 * MS);
}

static void test_each_rank_may_have_its_own_slow_steps(void)
{
    begin(2);
    for (int step = 0; step < 2000; step++) {
        work(ALL, "main;advance;kernel", MS);
        if (step % 10 == 5)
            work(step / 10 % 2, "main;collect_garbage;kernel", 5 * MS);
        reduce("main;MPI_Allreduce");
    }
    end();
    struct hp_slow_steps slow = slow_steps(true);
    CHECK_WITHIN(slow.slow_steps, 200, 0.02);
    CHECK_WITHIN(slow.extra_ns, SECOND, 0.02);
    check_culprit(&slow, "collect_garbage", "0-1");
}

static void test_noise_is_blamed_on_no_function(void)
{
    for (int drifts = 0; drifts <= 1; drifts++) {
        begin(2);
        for (int step = 0; step < 100; step++) {
            work(ALL, "main;advance", 4 * MS);
            if (drifts || step % 17 == 3)
                lose_core(1, drifts ? step * 100 * US : 50 * MS);
            reduce("main;MPI_Allreduce");
        }
        CHECK(play_says(end(), "off the CPU"));
        struct hp_slow_steps slow = slow_steps(true);
        CHECK_EQUAL(slow.pattern, drifts ? HP_STEPS_SLOW_DOWN : HP_STEPS_STAND_OUT);
        CHECK(!slow.is_work && slow.function == HP_NONE && !slow.ranks.count);
        hp_slow_steps_deinit(&slow);
    }
}

static void test_extra_work_of_a_rank_with_time_to_spare_slows_no_step(void)
{
    begin(2);
    for (int step = 0; step < 100; step++) {
        work(0, "main;advance", 20 * MS);
        work(1, "main;analyse", step % 20 == 7 ? 18 * MS : MS + step * 50 * US);
        reduce("main;MPI_Allreduce");
    }
    end();
    slow_steps(false);
}

static void test_work_before_an_occasional_call_is_not_counted_twice(void)
{
    begin(2);
    for (int step = 0; step < 100; step++) {
        exchange("main;MPI_Sendrecv");
        work(ALL, "main;update", 5 * MS);
        if (step % 10 == 4)
            reduce("main;MPI_Allreduce");
    }
    CHECK_EQUAL(end()->row_count, 100);
    slow_steps(false);
}

static void test_recurring_work_that_is_most_of_the_run_is_no_finding(void)
{
    for (int recurs = 0; recurs <= 1; recurs++) {
        begin(2);
        for (int step = 0; step < 60; step++) {
            work(ALL, "main;pack", MS);
            if (recurs ? step % 8 == 7 : step == 7 || step == 19 || step == 52)
                work(ALL, "main;update", 200 * MS);
            reduce("main;MPI_Allreduce");
        }
        CHECK_EQUAL(end()->row_count, 60);
        struct hp_slow_steps slow = slow_steps(!recurs);
        if (!recurs)
            check_culprit(&slow, "update", "0-1");
    }
}

static void test_steps_that_get_slower_at_once(void)
{
    for (int from = 20; from <= 90; from += 7) {
        begin(2);
        for (int step = 0; step < 100; step++) {
            work(ALL, "main;advance", 3 * MS);
            work(ALL, "main;particles", step < from ? MS : 50 * MS);
            reduce("main;MPI_Allreduce");
        }
        end();
        struct hp_slow_steps slow = slow_steps(true);
        CHECK_WITHIN(slow.extra_ns, 49 * MS * (100 - from), 0.05);
        check_culprit(&slow, "particles", "0-1");
    }
}

static void test_steps_drift(void)
{
    for (int grows = 0; grows <= 1; grows++) {
        begin(3);
        for (int step = 0; step < 300; step++) {
            work(ALL, "main;advance", 5 * MS);
            work(2, "main;particles;sort", (grows ? step : 299 - step) * 20 * US);
            reduce("main;MPI_Allreduce");
        }
        CHECK(play_says(end(), "The steps drift"));
        struct hp_slow_steps slow = slow_steps(true);
        CHECK_EQUAL(slow.pattern, grows ? HP_STEPS_SLOW_DOWN : HP_STEPS_SPEED_UP);
        CHECK_WITHIN(slow.typical_ns, 5 * MS, 0.1);
        CHECK_WITHIN(slow.slow_ns, 11 * MS, 0.1);
        CHECK_WITHIN(slow.extra_ns, 900 * MS, 0.2);
        check_culprit(&slow, "sort", "2");
    }
}

int main(void)
{
    test_rows_have_times_waits_and_the_late_rank();
    test_a_late_span_has_the_rows_of_the_whole_run();
    test_the_late_rank_is_the_start_of_a_chain();
    test_fixed_inner_loops_are_not_steps();
    test_a_loop_that_only_starts_requests_is_not_the_main_one();
    test_a_call_that_replaces_the_first_now_and_then();
    test_a_script_that_runs_the_loop_twice();
    test_ranks_with_different_roles();
    test_a_region_around_each_step_decides();
    test_steps_without_calls_of_their_own_are_found_from_samples();
    test_turns_with_next_to_no_work_are_an_inner_loop();
    test_a_spin_is_an_inner_loop_in_any_span();
    test_ranks_that_work_in_turn_have_every_step();
    test_a_step_may_have_no_messages();
    test_a_recursion_that_ends_with_its_first_call();
    test_steps_that_make_further_calls_from_some_time_on();
    test_numbered_regions_are_steps_unless_they_repeat();
    test_there_may_be_no_loop();
    test_slow_steps_get_their_function_and_rank_despite_noise();
    test_output_belongs_to_the_step_that_it_begins();
    test_noise_is_blamed_on_no_function();
    test_extra_work_of_a_rank_with_time_to_spare_slows_no_step();
    test_work_before_an_occasional_call_is_not_counted_twice();
    test_recurring_work_that_is_most_of_the_run_is_no_finding();
    test_steps_that_get_slower_at_once();
    test_steps_drift();
    test_steps_of_random_programs_are_counted();
    test_each_rank_may_have_its_own_slow_steps();
    return 0;
}
