/* Work between quick polls, and loops that only wait. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

enum {
    POLLS_PER_MS = 1000
};

/* Rank 0 tests once a microsecond, with `gap_ns` between and a sample at `sampled` each
 * millisecond, until rank 1 sends at 100 ms. */
static void play_loop(const char *sampled, int64_t gap_ns)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Irecv", 0, 0, OP(RECV_POST, .peer = 1, .request = 1));
    play_call(0, "main;MPI_Test", 0, 0, OP(POLL, .request = 1));
    uint32_t path = synthetic_path(&play_ranks[0], sampled);
    for (int64_t at = 0; at < 100 * MS; at += MS) {
        synthetic_event(&play_ranks[0], 0, HP_EVENT_SAMPLE, path, at, MS);
        play_call(0, "main;MPI_Test", at + gap_ns * POLLS_PER_MS, at + MS,
                  OP(POLL, .request = POLLS_PER_MS));
    }
    play_call(0, "main;MPI_Test", 100 * MS, 100 * MS, OP(RECV, .peer = 1, .request = 1));
    play_work(1, "main;late", 0, 100 * MS);
    play_call(1, "main;MPI_Send", 100 * MS, 100 * MS, OP(SEND, .peer = 0));
    play_end(100 * MS);
}

static void test_samples_tell_work_from_waiting(void)
{
    play_loop("main;cell", 200);
    CHECK_EQUAL(play_all_waits(0), 0);
    play_loop("main", 900);
    CHECK_EQUAL(play_all_waits(0), 0);
    CHECK(play_cell(play_view("efficiency"), 0, "load_balance").real > 0.949);
    play_loop("main;os:sched_yield", 900);
    CHECK_EQUAL(play_all_waits(0), 100 * MS);
    play_loop("main;now;clock_gettime", 900);
    CHECK_EQUAL(play_all_waits(0), 100 * MS);
    play_loop("main;count_turn", 50);
    CHECK_EQUAL(play_all_waits(0), 100 * MS);
}

/* Unfolded, so that the loop spans many blocks. */
static void test_a_span_knows_what_earlier_samples_showed(void)
{
    play_begin(2, 0);
    for (int64_t at = 0; at < 40 * MS; at += US) {
        if (at == 10 * US || at == 20 * US)
            synthetic_event(&play_ranks[0], 0, HP_EVENT_SAMPLE,
                            synthetic_path(&play_ranks[0], "main;cell"), at, MS);
        play_call(0, "main;MPI_Iprobe", at + 900, at + US, OP(POLL, .request = 1));
    }
    play_call(0, "main;MPI_Barrier", 40 * MS, 40 * MS, TOGETHER(BARRIER, -1, ));
    play_call(1, "main;MPI_Barrier", 0, 40 * MS, TOGETHER(BARRIER, -1, ));
    play_end(40 * MS);
    CHECK(play_cost(0, "cell") > 35 * MS);
    play_span(30 * MS, 40 * MS);
    CHECK_EQUAL(play_cost(0, "MPI_Iprobe"), MS);
}

/* Rank 0 loses its core for 5 ms in the middle of a loop whose samples lie in its own code. */
static int64_t wait_with_preemption(int64_t gap_ns)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Irecv", 0, 0, OP(RECV_POST, .peer = 1, .request = 1));
    play_call(0, "main;MPI_Test", 0, 0, OP(POLL, .request = 1));
    for (int i = 0; i < 2; i++)
        synthetic_event(&play_ranks[0], 0, HP_EVENT_SAMPLE, synthetic_path(&play_ranks[0], "main"),
                        0, MS);
    play_call(0, "main;MPI_Test", gap_ns * POLLS_PER_MS, MS, OP(POLL, .request = POLLS_PER_MS));
    play_sleep(0, MS, 6 * MS);
    play_call(0, "main;MPI_Test", 6 * MS + 5 * US, 6 * MS + 5 * US, OP(POLL, .request = 1));
    play_call(0, "main;MPI_Test", 6 * MS + 5 * US, 7 * MS, OP(RECV, .peer = 1, .request = 1));
    play_call(1, "main;MPI_Send", 7 * MS, 7 * MS, OP(SEND, .peer = 0));
    play_end(7 * MS);
    return play_all_waits(0);
}

static void test_losing_the_core_is_waiting_only_in_a_loop_that_waits(void)
{
    CHECK_EQUAL(wait_with_preemption(20), 7 * MS);
    CHECK_EQUAL(wait_with_preemption(900), MS - 5 * US);
}

int main(void)
{
    test_samples_tell_work_from_waiting();
    test_a_span_knows_what_earlier_samples_showed();
    test_losing_the_core_is_waiting_only_in_a_loop_that_waits();
    return 0;
}
