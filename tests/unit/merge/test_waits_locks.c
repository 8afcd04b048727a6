/* Waits in passive-target epochs, in traces whose waits are known to the nanosecond. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <stdlib.h>

#define STEP(step, target) OP(LOCK, .tag = HP_LOCK_##step, .peer = (target))

/* An epoch in a library that blocks in MPI_Win_lock. */
static void play_epoch(int rank, struct hp_signature lock, int64_t asks_ns, int64_t gets_ns,
                       int64_t unlocks_ns)
{
    play_call(rank, "main;MPI_Win_lock", asks_ns, gets_ns, lock);
    play_work(rank, "main;hold", gets_ns, unlocks_ns);
    play_call(rank, "main;MPI_Win_unlock", unlocks_ns, unlocks_ns, STEP(RELEASE, lock.peer));
}

static void test_each_holder_answers_for_its_own_part(void)
{
    play_begin(3, 0);
    play_work(0, "main;before", 0, 20 * MS);
    play_epoch(0, STEP(EXCLUSIVE, 0), 20 * MS, 20 * MS, 50 * MS);
    play_work(1, "main;hold", 0, 25 * MS); /* the same code, which makes no excess */
    play_epoch(1, STEP(EXCLUSIVE, 0), 25 * MS, 50 * MS, 55 * MS);
    play_epoch(2, STEP(EXCLUSIVE, 0), 30 * MS, 55 * MS, 60 * MS);
    play_end(60 * MS);
    CHECK_EQUAL(play_wait(1, "MPI_Win_lock", HP_WAIT_FOR_LOCK), 25 * MS);
    CHECK_EQUAL(play_wait(2, "MPI_Win_lock", HP_WAIT_FOR_LOCK), 25 * MS);
    CHECK_EQUAL(play_all_waits(-1), 50 * MS);
    CHECK_EQUAL(play_cost(0, "hold"), 45 * MS);
    CHECK_EQUAL(play_cost(1, "hold"), 5 * MS);
    CHECK(play_cell(play_view("efficiency"), 0, "transfer").real > 0.999);
}

/* Rank 1 holds `held` until 30 ms, and rank 2 is slow in asking for `asked` from 10 ms on. */
static int64_t wait_between(struct hp_signature held, struct hp_signature asked)
{
    play_begin(3, 0);
    play_epoch(1, held, 0, US, 30 * MS);
    play_epoch(2, asked, 10 * MS, 31 * MS, 32 * MS);
    play_end(32 * MS);
    return play_wait(-1, NULL, HP_WAIT_FOR_LOCK);
}

static void test_which_locks_conflict(void)
{
    CHECK_EQUAL(wait_between(STEP(EXCLUSIVE, 0), STEP(SHARED, 0)), 20 * MS);
    CHECK_EQUAL(wait_between(STEP(SHARED, 0), STEP(EXCLUSIVE, 0)), 20 * MS);
    CHECK_EQUAL(wait_between(STEP(EXCLUSIVE, 0), STEP(SHARED, HP_PEER_ANY)), 20 * MS);
    CHECK_EQUAL(wait_between(STEP(SHARED, HP_PEER_ANY), STEP(EXCLUSIVE, 0)), 20 * MS);
    CHECK_EQUAL(wait_between(STEP(SHARED, 0), STEP(SHARED, 0)), 0);
    CHECK_EQUAL(wait_between(STEP(SHARED, HP_PEER_ANY), STEP(SHARED, HP_PEER_ANY)), 0);
    CHECK_EQUAL(wait_between(STEP(EXCLUSIVE, 1), STEP(EXCLUSIVE, 0)), 0);
    CHECK_EQUAL(wait_between(STEP(UNCHECKED, 0), STEP(EXCLUSIVE, 0)), 0);
    CHECK_EQUAL(wait_between(STEP(EXCLUSIVE, 0), STEP(UNCHECKED, 0)), 0);
}

static void test_a_lock_that_is_taken_lazily(void)
{
    play_begin(5, 0);
    for (int r = 1; r < 5; r++)
        play_call(r, "main;MPI_Win_lock", r * US, r * US + 1, STEP(EXCLUSIVE, 0));
    play_call(1, "main;MPI_Win_flush", 5 * US, 9 * US, STEP(FLUSH, 0));
    play_work(1, "main;hold", 9 * US, 30 * MS);
    play_call(1, "main;MPI_Win_unlock", 30 * MS, 30 * MS + US, STEP(RELEASE, 0));
    play_call(2, "main;MPI_Win_unlock", 10 * MS, 30 * MS + 2 * US, STEP(RELEASE, 0));
    play_call(3, "main;MPI_Win_unlock", 20 * MS, 30 * MS + 3 * US, STEP(RELEASE, 0));
    play_call(4, "main;MPI_Rget", MS, MS, OP(ONE_SIDED, .peer = 0, .request = 1));
    play_call(4, "main;MPI_Wait", 25 * MS, 30 * MS + 4 * US, OP(DONE, .request = 1));
    play_call(4, "main;MPI_Win_unlock", 31 * MS, 31 * MS, STEP(RELEASE, 0));
    play_end(31 * MS);
    CHECK_EQUAL(play_wait(2, "MPI_Win_unlock", HP_WAIT_FOR_LOCK), 20 * MS);
    CHECK_EQUAL(play_wait(3, "MPI_Win_unlock", HP_WAIT_FOR_LOCK), 10 * MS);
    CHECK_EQUAL(play_wait(4, "MPI_Wait", HP_WAIT_FOR_LOCK), 5 * MS);
    CHECK_EQUAL(play_cost(1, "hold"), 35 * MS);
}

/* Rank 0, the target, computes until 50 ms. Rank 1's flush returns at `flushed_ns`. */
static void play_absent_target(int64_t flushed_ns)
{
    play_begin(3, 0);
    play_call(0, "main;MPI_Iprobe", 0, 2 * US, OP(POLL, .request = 1));
    play_work(0, "main;compute", 2 * US, 50 * MS);
    play_call(0, "main;MPI_Iprobe", 50 * MS, 50 * MS + US, OP(POLL, .request = 1));
    play_call(1, "main;MPI_Win_lock", 0, US, STEP(SHARED, 0));
    play_call(1, "main;MPI_Win_flush", 10 * MS, flushed_ns, STEP(FLUSH, 0));
    play_call(1, "main;MPI_Win_unlock", flushed_ns, flushed_ns, STEP(RELEASE, 0));
}

static void test_a_target_outside_mpi(void)
{
    play_absent_target(50 * MS + US);
    play_call(2, "main;MPI_Win_lock", 20 * MS, 50 * MS + 2 * US, STEP(EXCLUSIVE, 0));
    play_end(60 * MS);
    CHECK_EQUAL(play_wait(1, "MPI_Win_flush", HP_WAIT_FOR_TARGET), 40 * MS);
    CHECK_EQUAL(play_wait(2, "MPI_Win_lock", HP_WAIT_FOR_TARGET), 30 * MS);
    CHECK(play_wait(-1, NULL, HP_WAIT_FOR_LOCK) <= US);
    CHECK(play_cost(0, "compute") >= 69 * MS);
    /* A long transfer does not end when the target happens to call MPI. */
    play_absent_target(80 * MS);
    play_end(80 * MS);
    CHECK_EQUAL(play_all_waits(-1), 0);
}

/* The clocks are good to about 100 us, and the lock seems to be granted before it is released. */
static void test_a_holder_on_another_host(void)
{
    play_begin(2, 1);
    for (int r = 0; r < 2; r++) {
        play_call(r, "main;MPI_Send", r * MS, r * MS, OP(SEND, .peer = 1 - r));
        play_call(1 - r, "main;MPI_Recv", r * MS, r * MS + 100 * US, OP(RECV, .peer = r));
    }
    play_epoch(0, STEP(EXCLUSIVE, 0), 5 * MS, 5 * MS, 30 * MS);
    play_epoch(1, STEP(EXCLUSIVE, 0), 10 * MS, 30 * MS - 20 * US, 31 * MS);
    play_end(31 * MS);
    CHECK(llabs(play_wait(1, "MPI_Win_lock", HP_WAIT_FOR_LOCK) - (20 * MS - 20 * US)) < US);
}

/* Ranks take one lock in the order of asking, and rank 3 alone holds it for long. */
static void test_a_queue(uint64_t seed)
{
    int64_t asks_ns[PLAY_RANKS] = {0}, free_ns = 0, waited_ns = 0;
    random_seed(seed);
    int size = 4 + (int)random_below(PLAY_RANKS - 3);
    play_begin(size, 0);
    for (int turn = 0; turn < 200; turn++) {
        int rank = 0;
        for (int r = 1; r < size; r++)
            rank = asks_ns[r] < asks_ns[rank] ? r : rank;
        int64_t gets_ns = HP_MAX(asks_ns[rank], free_ns);
        waited_ns += gets_ns - asks_ns[rank];
        free_ns = gets_ns + (rank == 3 ? 40 * MS : MS);
        play_epoch(rank, STEP(EXCLUSIVE, 0), asks_ns[rank], gets_ns, free_ns);
        asks_ns[rank] = free_ns + (int64_t)(1 + random_below(20)) * MS;
        play_work(rank, "main;elsewhere", free_ns, asks_ns[rank]);
    }
    play_end(free_ns + 20 * MS);
    CHECK_EQUAL(play_wait(-1, "MPI_Win_lock", HP_WAIT_FOR_LOCK), waited_ns);
    CHECK_EQUAL(play_cost(-1, "hold"), waited_ns);
    CHECK(play_cost(3, "hold") > waited_ns / 4 * 3);
}

int main(void)
{
    test_each_holder_answers_for_its_own_part();
    test_which_locks_conflict();
    test_a_lock_that_is_taken_lazily();
    test_a_target_outside_mpi();
    test_a_holder_on_another_host();
    for (uint64_t seed = 1; seed <= 5; seed++)
        test_a_queue(seed);
    return 0;
}
