/* Shapes of program that look alike in their totals, in traces whose savings are known. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <stdlib.h>
#include <string.h>

#define STEP(step) OP(LOCK, .tag = HP_LOCK_##step, .peer = 0)

static bool has_finding(const char *kind)
{
    const struct hp_table *table = play_view("verdict");
    for (size_t row = 0; row < table->row_count; row++)
        if (strcmp(play_cell(table, row, "kind").text, kind) == 0)
            return true;
    return false;
}

static void check_first(const char *kind, const char *name, const char *ranks, int64_t saving_ns)
{
    const struct hp_table *table = play_view("verdict");
    CHECK_TEXT(play_cell(table, 0, "kind").text, kind);
    CHECK_TEXT(play_cell(table, 0, "name").text, name);
    CHECK_TEXT(play_cell(table, 0, "ranks").text, ranks);
    CHECK(llabs(play_cell(table, 0, "saving_s").integer - saving_ns) < saving_ns / 10);
}

/* ---- A hub that calls MPI where the others do ----------------------------------------------- */

static void play_message(int from, int to, int64_t posted_ns, int64_t sent_ns)
{
    play_call(from, "main;MPI_Send", sent_ns, sent_ns, OP(SEND, .peer = to));
    play_call(to, "main;MPI_Recv", posted_ns, sent_ns, OP(RECV, .peer = from));
}

/* In each of 30 rounds the hub works and sends, and the others work and answer. */
static void play_hub(int size, const char *own, int64_t own_ns, const char *first,
                     const char *others, int64_t task_ns)
{
    play_begin(size, 0);
    int64_t now_ns = 0;
    for (int round = 0; round < 30; round++) {
        int64_t sent_ns = now_ns + own_ns, done_ns = sent_ns + task_ns;
        if (own_ns)
            play_work(0, own, now_ns, sent_ns);
        for (int r = 1; r < size; r++)
            play_message(0, r, now_ns, sent_ns);
        for (int r = 1; r < size; r++) {
            play_work(r, r == 1 ? first : others, sent_ns, done_ns);
            play_message(r, 0, r == 1 ? sent_ns : done_ns, done_ns);
        }
        now_ns = done_ns;
    }
    play_end(now_ns);
}

static void test_a_farm_needs_no_call_sites_of_its_own(void)
{
    for (int size = 3; size <= 6; size++) {
        play_hub(size, NULL, 0, "main;task", "main;task", 20 * MS);
        check_first("dispatcher", "task", "0", 600 * MS / size);
        CHECK(!has_finding("serialisation"));
    }
    play_hub(3, "main;merge", 20 * MS, "main;task", "main;task", 2 * MS);
    check_first("dispatcher", "merge", "0", 400 * MS);
}

static void test_the_middle_of_three_ranks_is_no_dispatcher(void)
{
    play_hub(3, "main;solve", MS, "main;solve", "main;solve", 20 * MS);
    CHECK(!has_finding("dispatcher"));
    play_hub(3, "main;coupler", 10 * MS, "main;ocean", "main;air", 20 * MS);
    CHECK(!has_finding("dispatcher"));
}

/* ---- Windows -------------------------------------------------------------------------------- */

static void play_barrier(int rank, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, "main;MPI_Barrier", begin_ns, end_ns, TOGETHER(BARRIER, 0));
}

/* Rank 0 writes for 6 ms under the lock. Rank 1 waits for that, and then works for `after_ns`.
 * After a barrier, it works alone for `alone_ns`. */
static void play_writer(int64_t after_ns, int64_t alone_ns)
{
    play_begin(2, 0);
    int64_t now_ns = 0;
    for (int round = 0; round < 30; round++) {
        int64_t free_ns = now_ns + 6 * MS, done_ns = free_ns + after_ns;
        play_call(0, "main;write;MPI_Win_lock", now_ns, now_ns, STEP(EXCLUSIVE));
        play_work(0, "main;update", now_ns, free_ns);
        play_call(0, "main;MPI_Win_unlock", free_ns, free_ns, STEP(RELEASE));
        play_call(1, "main;read;MPI_Win_lock", now_ns + US, free_ns, STEP(SHARED));
        play_call(1, "main;MPI_Win_unlock", free_ns, free_ns, STEP(RELEASE));
        play_work(1, "main;common", free_ns, done_ns);
        play_barrier(0, free_ns, done_ns);
        play_barrier(1, done_ns, done_ns);
        now_ns = done_ns + alone_ns;
        play_work(1, "main;alone", done_ns, now_ns);
        play_barrier(0, done_ns, now_ns);
        play_barrier(1, now_ns, now_ns);
    }
    play_end(now_ns);
}

static void test_a_writer_that_keeps_a_reader_from_the_lock(void)
{
    play_writer(6 * MS, 0);
    check_first("lock contention", "update", "0-1", 180 * MS);
    /* The reader would only wait at the barrier instead. */
    play_writer(0, 6 * MS);
    CHECK(!has_finding("lock contention"));
}

static void play_fetch(int rank, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, "main;MPI_Win_lock", begin_ns, begin_ns, STEP(SHARED));
    play_call(rank, "main;MPI_Win_unlock", begin_ns, end_ns, STEP(RELEASE));
}

/* Rank 0 runs 60 tasks of 10 ms. Rank 1 runs 30 of `task_ns`, and then waits for rank 0's next
 * call, which is `period` tasks after the one before. */
static void play_counter(int64_t task_ns, int period)
{
    play_begin(2, 0);
    for (int task = 0; task < 60; task++) {
        int64_t begin_ns = task * 10 * MS, end_ns = begin_ns + 10 * MS;
        play_work(0, "main;task", begin_ns + (task % period ? 0 : 2 * US), end_ns);
        if ((task + 1) % period == 0)
            play_fetch(0, end_ns, end_ns + US);
        if (task % 2 == 0) {
            play_work(1, "main;task", begin_ns + 2 * US, begin_ns + task_ns);
            play_fetch(1, begin_ns + task_ns, begin_ns + 20 * MS + US);
        }
    }
    play_end(600 * MS + 2 * US);
}

static void test_a_counter_on_a_target_that_computes(void)
{
    /* 930 ms of tasks would take two ranks 465 ms. */
    play_counter(11 * MS, 1);
    check_first("busy target", "task", "0", 135 * MS);
    /* Here both have 30 turns, and the target's are longer. */
    play_counter(11 * MS, 2);
    check_first("imbalance", "task", "0", 135 * MS);
}

int main(void)
{
    test_a_farm_needs_no_call_sites_of_its_own();
    test_the_middle_of_three_ranks_is_no_dispatcher();
    test_a_writer_that_keeps_a_reader_from_the_lock();
    test_a_counter_on_a_target_that_computes();
    return 0;
}
