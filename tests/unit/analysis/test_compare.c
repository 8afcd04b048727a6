/* diff's judgement of noise, scaling's figures, and the spread of regions over ranks. */
#include "analysis/diagnosis/diff.h"
#include "analysis/diagnosis/scaling.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <math.h>
#include <string.h>

#define CHECK_NEAR(found, expected) CHECK(fabs((double)(found) / (double)(expected)-1) < 1e-6)

/* Each rank spends its `first_ms` in `first`, then `second_ms` in `second`, and 2 ms in a barrier
 * once all have come. */
static const struct hp_query *play_run(int ranks, const int *first_ms, int second_ms)
{
    int64_t last_ns = 0;
    for (int r = 0; r < ranks; r++)
        last_ns = HP_MAX(last_ns, (first_ms[r] + second_ms) * MS);
    play_begin(ranks, 0);
    for (int r = 0; r < ranks; r++) {
        int64_t done_ns = (first_ms[r] + second_ms) * MS;
        play_work(r, "main;first", 0, first_ms[r] * MS);
        play_work(r, "main;second", first_ms[r] * MS, done_ns);
        play_call(r, "main;MPI_Barrier", done_ns, last_ns + 2 * MS, TOGETHER(BARRIER, -1, ));
    }
    return play_end(last_ns + 2 * MS);
}

static union hp_cell cell_of(const struct hp_table *table, const char *name, const char *column)
{
    size_t row = 0;
    while (strcmp(play_cell(table, row, "name").text, name) != 0)
        row++;
    return play_cell(table, row, column);
}

/* Valid until the next. */
static const struct hp_table *diff_of(const int *before_ms, const int *after_ms)
{
    static struct hp_table table;
    if (table.columns)
        hp_table_deinit(&table);
    struct hp_error err;
    struct hp_selection all = {.to_ns = INT64_MAX};
    struct hp_query *before = hp_query_load(play_run(8, before_ms, 1000)->path, &all, &err);
    CHECK(before);
    struct hp_call_tree trees[2];
    hp_call_tree_init(&trees[0], before);
    hp_call_tree_init(&trees[1], play_run(8, after_ms, 1000));
    hp_diff_tabulate(trees, &table);
    hp_call_tree_deinit(&trees[0]);
    hp_call_tree_deinit(&trees[1]);
    hp_query_destroy(before);
    return &table;
}

/* 200 of 1,200 samples vary by 13, so the sum over 8 ranks may change by 100 through chance. */
static void test_a_change_on_one_rank_is_no_noise(void)
{
    static const int even[] = {200, 200, 200, 200, 200, 200, 200, 200};
    const struct hp_table *table = diff_of(even, (int[]){210, 185, 200, 225, 190, 205, 195, 200});
    CHECK_EQUAL(cell_of(table, "first", "noise").integer, true);

    table = diff_of(even, (int[]){200, 200, 200, 200, 200, 290, 200, 200});
    CHECK_EQUAL(cell_of(table, "first", "noise").integer, false);
    CHECK_EQUAL(cell_of(table, "first", "rank").integer, 5);
    CHECK_EQUAL(cell_of(table, "first", "rank_change_s").integer, 90 * MS);
    CHECK_EQUAL(cell_of(table, "second", "noise").integer, true);
    CHECK_TEXT(play_cell(table, 2, "name").text, "first");

    /* Neither the mean nor the slowest rank shows this one. */
    table = diff_of((int[]){500, 200, 200, 200, 200, 200, 200, 200},
                    (int[]){500, 180, 180, 320, 180, 180, 180, 180});
    CHECK_EQUAL(cell_of(table, "first", "change_s").integer, 0);
    CHECK_EQUAL(cell_of(table, "first", "noise").integer, false);
    CHECK_EQUAL(cell_of(table, "first", "rank").integer, 3);
}

static void add_run(struct hp_scaling *scaling, const char *name, const struct hp_query *query)
{
    struct hp_call_tree tree;
    hp_call_tree_init(&tree, query);
    hp_scaling_add(scaling, name, &tree);
    hp_call_tree_deinit(&tree);
}

/* `first` scales to 4 ranks, and is unbalanced on 8. */
static void test_strong_scaling(void)
{
    struct hp_scaling *scaling = hp_scaling_create(3);
    add_run(scaling, "c", play_run(8, (int[]){200, 200, 200, 600, 200, 200, 200, 200}, 100));
    add_run(scaling, "a", play_run(2, (int[]){800, 800}, 400));
    add_run(scaling, "b", play_run(4, (int[]){400, 400, 400, 400}, 200));
    struct hp_table table;
    hp_scaling_tabulate(scaling, HP_SCALING_GUESS, SIZE_MAX, &table);
    CHECK_EQUAL(play_cell(&table, 0, "ranks").integer, 2);
    CHECK_NEAR(play_cell(&table, 1, "speedup").real, 1202.0 / 602);
    CHECK_NEAR(play_cell(&table, 2, "speedup").real, 1202.0 / 702);
    CHECK_NEAR(play_cell(&table, 2, "efficiency").real, 1202.0 / 702 / 4);
    CHECK_NEAR(play_cell(&table, 2, "parallel").real, 350.0 / 702);
    CHECK_NEAR(play_cell(&table, 2, "load_balance").real, 0.5);
    CHECK_NEAR(play_cell(&table, 2, "computation_scaling").real, 300.0 / 350);
    CHECK_EQUAL(table.row_count, 9);
    CHECK_TEXT(play_cell(&table, 5, "name").text, "first");
    CHECK_EQUAL(play_cell(&table, 5, "lost_s").integer, 400 * MS);
    CHECK_EQUAL(play_cell(&table, 5, "max_rank").integer, 3);
    CHECK_EQUAL(play_cell(&table, 5, "stops_at").integer, 8);
    CHECK_TEXT(play_cell(&table, 8, "name").text, "MPI_Barrier");
    hp_table_deinit(&table);
    hp_scaling_destroy(scaling);
}

static void test_weak_scaling(void)
{
    struct hp_scaling *scaling = hp_scaling_create(2);
    add_run(scaling, "a", play_run(1, (int[]){400}, 100));
    add_run(scaling, "b", play_run(4, (int[]){400, 400, 400, 400}, 300));
    struct hp_table table;
    hp_scaling_tabulate(scaling, HP_SCALING_GUESS, SIZE_MAX, &table);
    CHECK_TEXT(play_cell(&table, 1, "assumes").text, "weak");
    CHECK_NEAR(play_cell(&table, 1, "speedup").real, 4 * 502.0 / 702);
    CHECK_NEAR(play_cell(&table, 1, "computation_scaling").real, 500.0 / 700);
    CHECK_EQUAL(table.row_count, 4);
    CHECK_TEXT(play_cell(&table, 3, "name").text, "second");
    CHECK_EQUAL(play_cell(&table, 3, "lost_s").integer, 200 * MS);
    hp_table_deinit(&table);
    hp_scaling_destroy(scaling);
}

/* The first rank has nearly all of the work, so only the mean rank's falls. */
static void test_imbalance_is_not_taken_for_weak_scaling(void)
{
    struct hp_scaling *scaling = hp_scaling_create(2);
    add_run(scaling, "a", play_run(1, (int[]){1000}, 0));
    add_run(scaling, "b", play_run(2, (int[]){950, 50}, 0));
    struct hp_table table;
    hp_scaling_tabulate(scaling, HP_SCALING_GUESS, SIZE_MAX, &table);
    CHECK_TEXT(play_cell(&table, 1, "assumes").text, "strong");
    hp_table_deinit(&table);
    hp_scaling_destroy(scaling);
}

/* Every rank repeats `setup`, whose leaves are each too short to stand out. */
static void test_a_phase_of_many_leaves_is_named(void)
{
    static const char *const leaves[] = {
        "main;step;setup;a", "main;step;setup;b", "main;step;setup;c", "main;step;setup;d",
        "main;step;setup;e", "main;step;setup;f", "main;step;setup;g", "main;step;setup;h"};
    struct hp_scaling *scaling = hp_scaling_create(2);
    for (int ranks = 1; ranks <= 4; ranks += 3) {
        int64_t end_ns = (80 + 800 / ranks) * MS;
        play_begin(ranks, 0);
        for (int r = 0; r < ranks; r++) {
            for (int64_t i = 0; i < 8; i++)
                play_work(r, leaves[i], i * 10 * MS, (i + 1) * 10 * MS);
            play_work(r, "main;step;solve", 80 * MS, end_ns);
        }
        add_run(scaling, "run", play_end(end_ns));
    }
    struct hp_table table;
    hp_scaling_tabulate(scaling, HP_SCALING_GUESS, SIZE_MAX, &table);
    CHECK_EQUAL(table.row_count, 4);
    CHECK_TEXT(play_cell(&table, 3, "name").text, "setup");
    CHECK_EQUAL(play_cell(&table, 3, "with_callees").integer, true);
    CHECK_EQUAL(play_cell(&table, 3, "lost_s").integer, 60 * MS);
    hp_table_deinit(&table);
    hp_scaling_destroy(scaling);
}

/* Rank 1 has no "halo", and one inside another adds nothing. */
static void test_regions_show_their_spread(void)
{
    play_begin(3, 0);
    for (int r = 0; r < 3; r += 2) {
        play_enter(r, "region:halo", 0);
        play_enter(r, "region:halo;region:halo", MS);
        play_leave(r, "region:halo;region:halo", 2 * MS);
        play_leave(r, "region:halo", (10 + 15 * r) * MS);
        play_enter(r, "region:halo", 50 * MS);
        play_leave(r, "region:halo", 55 * MS);
    }
    play_end(60 * MS);
    const struct hp_table *table = play_view("regions");
    CHECK_EQUAL(cell_of(table, "halo", "rank_min_s").integer, 0);
    CHECK_EQUAL(cell_of(table, "halo", "rank_mean_s").integer, 20 * MS);
    CHECK_EQUAL(cell_of(table, "halo", "rank_max_s").integer, 45 * MS);
    CHECK_EQUAL(cell_of(table, "halo", "min_rank").integer, 1);
    CHECK_EQUAL(cell_of(table, "halo", "max_rank").integer, 2);
}

int main(void)
{
    test_a_change_on_one_rank_is_no_noise();
    test_strong_scaling();
    test_weak_scaling();
    test_imbalance_is_not_taken_for_weak_scaling();
    test_a_phase_of_many_leaves_is_named();
    test_regions_show_their_spread();
    return 0;
}
