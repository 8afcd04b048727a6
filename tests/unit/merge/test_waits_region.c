/* Waits, causes, the critical path and efficiency under --region. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <math.h>

#define CHECK_NEAR(found, expected) CHECK(fabs((double)(found) / (double)(expected)-1) < 1e-4)

enum {
    STEPS = 5
};

static void barrier(int rank, const char *path, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, path, begin_ns, end_ns, TOGETHER(BARRIER, -1, ));
}

/* In each step rank 0 is 20 ms late in `fluid`, and then rank 1 is 40 ms late in `solid`. The
 * region "solid work" leaves out the barrier of "solid", and "solid sync" has only that. */
static void play_two_phases(void)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        for (int64_t at = 0; at < STEPS * (90 * MS); at += 90 * MS) {
            int64_t done = at + (r == 0 ? 30 : 10) * MS;
            play_enter(r, "region:fluid", at);
            play_work(r, "main;fluid", at, done);
            barrier(r, "main;fluid;MPI_Barrier", done, at + 32 * MS);
            play_leave(r, "region:fluid", at + 32 * MS);

            done = at + (r == 1 ? 82 : 42) * MS;
            play_enter(r, "region:solid", at + 32 * MS);
            play_enter(r, "region:solid;region:solid work", at + 32 * MS);
            play_work(r, "main;solid", at + 32 * MS, done);
            play_leave(r, "region:solid;region:solid work", done);
            play_enter(r, "region:solid;region:solid sync", done);
            barrier(r, "main;solid;MPI_Barrier", done, at + 90 * MS);
            play_leave(r, "region:solid;region:solid sync", at + 90 * MS);
            play_leave(r, "region:solid", at + 90 * MS);
        }
    }
    play_end(STEPS * (90 * MS));
}

static void test_each_phase_has_its_own_waits_and_causes(void)
{
    play_two_phases();
    play_region("fluid", 0, INT64_MAX);
    CHECK_EQUAL(play_all_waits(0), 0);
    CHECK_EQUAL(play_all_waits(1), STEPS * (20 * MS));
    CHECK_EQUAL(play_cost(0, "fluid"), STEPS * (20 * MS));
    CHECK_EQUAL(play_cost(-1, NULL), STEPS * (20 * MS));
    CHECK_EQUAL(play_path(0, "fluid"), STEPS * (30 * MS));
    CHECK_EQUAL(play_path(-1, NULL), STEPS * (32 * MS));
    const struct hp_table *table = play_view("efficiency");
    CHECK_EQUAL(play_cell(table, 0, "elapsed_s").integer, STEPS * (32 * MS));
    CHECK_NEAR(play_cell(table, 0, "parallel").real, 20.0 / 32);
    CHECK_NEAR(play_cell(table, 0, "load_balance").real, 20.0 / 30);
    CHECK_NEAR(play_cell(table, 0, "communication").real, 30.0 / 32);
    CHECK_TEXT(play_cell(play_view("verdict"), 0, "name").text, "fluid");

    play_region("solid", 0, INT64_MAX);
    CHECK_EQUAL(play_all_waits(-1), STEPS * (40 * MS));
    CHECK_EQUAL(play_cost(1, "solid"), STEPS * (40 * MS));
    CHECK_EQUAL(play_path(-1, "fluid"), 0);
    CHECK_TEXT(play_cell(play_view("verdict"), 0, "name").text, "solid");

    /* The second and third steps, and 10 ms of the fourth's wait. */
    play_region("fluid", 90 * MS, 290 * MS);
    CHECK_EQUAL(play_all_waits(-1), 50 * MS);
    CHECK_EQUAL(play_cost(-1, NULL), 50 * MS);
    CHECK_EQUAL(play_cell(play_view("efficiency"), 0, "elapsed_s").integer, 84 * MS);
}

static void test_a_cause_may_lie_outside_the_region(void)
{
    play_two_phases();
    play_region("solid sync", 0, INT64_MAX);
    CHECK_EQUAL(play_all_waits(0), STEPS * (40 * MS));
    CHECK_EQUAL(play_cost(1, "solid"), STEPS * (40 * MS));
    CHECK_EQUAL(play_path(-1, "solid"), 0);
}

static void test_a_region_without_calls_has_a_load_balance(void)
{
    play_two_phases();
    play_region("solid work", 0, INT64_MAX);
    CHECK_EQUAL(play_all_waits(-1), 0);
    CHECK_EQUAL(play_cost(-1, NULL), 0);
    const struct hp_table *table = play_view("efficiency");
    CHECK_NEAR(play_cell(table, 0, "load_balance").real, 30.0 / 50);
    CHECK_NEAR(play_cell(table, 0, "transfer").real, 1);
    CHECK(play_says(play_view("causes"), "outside the region"));
    CHECK_TEXT(play_cell(play_view("verdict"), 0, "name").text, "solid");
}

/* Rank 2 waits for rank 1, which waited for rank 0. Only rank 2 is in the region, and only from the
 * middle of its wait, since another thread opens it. */
static void test_part_of_a_wait_is_followed_along_a_chain(void)
{
    play_begin(3, 0);
    play_work(0, "main;origin", 0, 80 * MS);
    play_call(0, "main;MPI_Send", 80 * MS, 80 * MS, OP(SEND, .peer = 1));
    play_call(1, "main;MPI_Recv", 0, 80 * MS, OP(RECV, .peer = 0));
    play_work(1, "main;relay", 80 * MS, 100 * MS);
    play_call(1, "main;MPI_Send", 100 * MS, 100 * MS, OP(SEND, .peer = 2));
    play_call(2, "main;MPI_Recv", 0, 100 * MS, OP(RECV, .peer = 1));
    play_thread = synthetic_thread(&play_ranks[2], 0, 0);
    play_enter(2, "region:late", 50 * MS);
    play_leave(2, "region:late", 100 * MS);
    play_end(100 * MS);
    play_region("late", 0, INT64_MAX);
    CHECK_EQUAL(play_all_waits(-1), 50 * MS);
    CHECK_NEAR(play_cost(0, "origin"), 40 * MS);
    CHECK_NEAR(play_cost(1, "relay"), 10 * MS);
}

int main(void)
{
    test_each_phase_has_its_own_waits_and_causes();
    test_a_cause_may_lie_outside_the_region();
    test_a_region_without_calls_has_a_load_balance();
    test_part_of_a_wait_is_followed_along_a_chain();
    return 0;
}
