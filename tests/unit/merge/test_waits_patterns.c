/* Each pattern of waiting, in traces whose waits are known to the nanosecond. */
#include "analysis/diagnosis/differences.h"
#include "runtime/format/schema.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

static void test_late_sender_and_receiver(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Recv", 100, 720, OP(RECV, .peer = 1));
    play_call(1, "main;MPI_Send", 700, 710, OP(SEND, .peer = 0));
    play_call(0, "main;MPI_Ssend", 1000, 1320, OP(SEND, .peer = 1));
    play_call(1, "main;MPI_Recv", 1300, 1330, OP(RECV, .peer = 0));
    /* An eager send has returned before its receive is posted, so nobody waits. */
    play_call(0, "main;MPI_Send", 2000, 2010, OP(SEND, .peer = 1));
    play_call(1, "main;MPI_Recv", 2500, 2510, OP(RECV, .peer = 0));
    /* Nor does a buffered one, even if it is still copying by then. */
    play_call(0, "main;MPI_Bsend", 2600, 2800, OP(SEND, .peer = 1));
    play_call(1, "main;MPI_Recv", 2700, 2900, OP(RECV, .peer = 0));
    play_end(3000);
    CHECK_EQUAL(play_wait(0, "MPI_Recv", HP_LATE_SENDER), 600);
    CHECK_EQUAL(play_wait(0, "MPI_Ssend", HP_LATE_RECEIVER), 300);
    CHECK_EQUAL(play_all_waits(-1), 900);
    const struct hp_table *table = play_view("waits");
    CHECK_TEXT(play_cell(table, 0, "pattern").text, "late sender");
    CHECK_TEXT(play_cell(table, 0, "caller").text, "main");
    CHECK_EQUAL(play_cell(table, 1, "wait_s").integer, 300);
    CHECK(!play_cell(table, 0, "uncertain").integer);
    play_span(400, 1100);
    CHECK_EQUAL(play_wait(0, "MPI_Recv", HP_LATE_SENDER), 300);
    CHECK_EQUAL(play_wait(0, "MPI_Ssend", HP_LATE_RECEIVER), 100);
}

static void test_only_the_largest_of_many_requests_counts(void)
{
    play_begin(3, 0);
    play_call(0, "main;MPI_Irecv", 10, 20, OP(RECV_POST, .peer = 1, .request = 1));
    play_call(0, "main;MPI_Irecv", 20, 30, OP(RECV_POST, .peer = HP_PEER_ANY, .request = 2));
    play_call(0, "main;MPI_Waitall", 100, 950, OP(RECV, .peer = 1, .request = 1));
    play_more(0, OP(RECV, .peer = 2, .request = 2));
    play_call(1, "main;MPI_Send", 400, 410, OP(SEND, .peer = 0));
    play_call(2, "main;MPI_Send", 900, 910, OP(SEND, .peer = 0));
    /* Whom a wildcard kept waiting shows only when it completes, long after the send did. */
    play_call(1, "main;MPI_Issend", 1000, 1010, OP(SEND, .peer = 2, .request = 1));
    play_call(1, "main;MPI_Wait", 1100, 1600, OP(DONE, .request = 1));
    play_call(2, "main;MPI_Irecv", 1500, 1510, OP(RECV_POST, .peer = HP_PEER_ANY, .request = 1));
    play_call(2, "main;MPI_Wait", 5000, 5010, OP(RECV, .peer = 1, .request = 1));
    play_end(6000);
    CHECK_EQUAL(play_wait(0, "MPI_Waitall", HP_LATE_SENDER), 800);
    CHECK_EQUAL(play_wait(1, "MPI_Wait", HP_LATE_RECEIVER), 400);
    CHECK_EQUAL(play_all_waits(-1), 1200);
    CHECK_EQUAL(play_cost(2, NULL), 1200);
}

/* The freed receive took one of the messages with tag 1, and nobody knows whose. */
static void test_a_freed_wildcard_leaves_later_senders_unknown(void)
{
    play_begin(3, 0);
    play_call(0, "main;MPI_Irecv", 10, 20,
              OP(RECV_POST, .peer = HP_PEER_ANY, .tag = 1, .request = 1));
    play_call(0, "main;MPI_Request_free", 20, 30, OP(ABANDONED, .request = 1));
    play_call(0, "main;MPI_Recv", 100, 910, OP(RECV, .peer = 1, .tag = 1));
    play_call(0, "main;MPI_Recv", 1000, 1510, OP(RECV, .peer = 2, .tag = 2));
    play_call(1, "main;MPI_Send", 400, 410, OP(SEND, .peer = 0, .tag = 1));
    play_call(1, "main;MPI_Send", 900, 910, OP(SEND, .peer = 0, .tag = 1));
    play_call(2, "main;MPI_Send", 1500, 1510, OP(SEND, .peer = 0, .tag = 2));
    const struct hp_query *query = play_end(2000);
    CHECK_EQUAL(play_all_waits(0), 500);
    CHECK_EQUAL(query->run.wait_results.scope.items->unmeasured, 1);
}

/* Ranks enter at 100, 400, 900 and 200, and leave 50 after their waits. */
static void check_collective(struct hp_signature operation, enum hp_pattern pattern,
                             const int64_t *waits)
{
    static const int64_t entries[] = {100, 400, 900, 200};
    for (uint32_t request = 0; request < 2; request++) {
        play_begin(4, 0);
        operation.request = request;
        for (int r = 0; r < 4; r++) {
            int64_t end_ns = entries[r] + waits[r] + 50;
            play_call(r, "main;MPI_Any", entries[r], request ? entries[r] : end_ns, operation);
            if (request)
                play_call(r, "main;MPI_Wait", entries[r], end_ns, OP(DONE, .request = 1));
        }
        play_end(1000);
        for (int r = 0; r < 4; r++) {
            CHECK_EQUAL(play_wait(r, request ? "MPI_Wait" : "MPI_Any", pattern), waits[r]);
            CHECK_EQUAL(play_all_waits(r), waits[r]);
        }
    }
}

static void test_collectives(void)
{
    const int64_t for_last[] = {800, 500, 0, 700};
    check_collective(TOGETHER(BARRIER, -1, ), HP_WAIT_AT_BARRIER, for_last);
    check_collective(TOGETHER(ALL_TO_ALL, -1, ), HP_WAIT_AT_ALL_TO_ALL, for_last);
    check_collective(TOGETHER(MANAGE, -1, ), HP_WAIT_AT_MANAGEMENT, for_last);
    check_collective(TOGETHER(ONE_TO_ALL, 1, ), HP_LATE_BROADCAST, (int64_t[]){300, 0, 0, 200});
    check_collective(TOGETHER(ALL_TO_ONE, 1, ), HP_EARLY_REDUCE, (int64_t[]){0, 500, 0, 0});
    check_collective(TOGETHER(SCAN, -1, ), HP_EARLY_SCAN, (int64_t[]){0, 0, 0, 700});
    check_collective(OP(FILE, .peer = -1, .flags = HP_FLAG_COLLECTIVE), HP_WAIT_AT_FILE, for_last);
    /* Old rank files list no neighbours. */
    check_collective(TOGETHER(NEIGHBOUR, -1, ), HP_WAIT_AT_BARRIER, (int64_t[]){0, 0, 0, 0});
    CHECK(play_says(play_view("waits"), "For 4 operations the other end was not recorded"));
}

/* Each rank has one call, from its first time to its second, in microseconds. */
static void play_rooted(struct hp_signature operation, const int64_t (*times)[2])
{
    play_begin(4, 0);
    for (int r = 0; r < 4; r++)
        play_call(r, "main;MPI_Any", times[r][0] * US, times[r][1] * US, operation);
    play_end(5 * MS);
}

static void test_members_that_the_algorithm_holds_back(void)
{
    /* A late root holds ranks 1 and 2, but rank 3 has sent its part and gone. */
    play_rooted(TOGETHER(ALL_TO_ONE, 0, ),
                (const int64_t[][2]){{900, 2000}, {100, 910}, {200, 2000}, {100, 120}});
    CHECK_EQUAL(play_wait(1, NULL, HP_LATE_RECEIVER), 800 * US);
    CHECK_EQUAL(play_wait(2, NULL, HP_LATE_RECEIVER), 700 * US);
    CHECK_EQUAL(play_all_waits(-1), 1500 * US);
    CHECK_EQUAL(play_cost(0, NULL), 1500 * US);

    /* In a tree, rank 2 waits for its child, which is not the last member. */
    play_rooted(TOGETHER(ALL_TO_ONE, 0, ),
                (const int64_t[][2]){{100, 3020}, {3000, 3010}, {100, 1020}, {1000, 1010}});
    CHECK_EQUAL(play_wait(2, NULL, HP_EARLY_REDUCE), 900 * US);
    CHECK_EQUAL(play_all_waits(-1), (900 + 2900) * US);

    /* The root of a broadcast waits for rank 2, and so does its child, rank 3. */
    play_rooted(TOGETHER(ONE_TO_ALL, 0, ),
                (const int64_t[][2]){{200, 1100}, {100, 300}, {1000, 1200}, {100, 1200}});
    CHECK_EQUAL(play_wait(0, NULL, HP_LATE_RECEIVER), 800 * US);
    CHECK_EQUAL(play_wait(1, NULL, HP_LATE_BROADCAST), 100 * US);
    CHECK_EQUAL(play_wait(3, NULL, HP_LATE_BROADCAST), 900 * US);

    /* Rank 1's transfer of 1,000 is nearly over when rank 3 comes, whose own then takes as long. */
    play_rooted(TOGETHER(ONE_TO_ALL, 0, ),
                (const int64_t[][2]){{100, 2000}, {100, 1100}, {100, 1100}, {1000, 2000}});
    CHECK_EQUAL(play_all_waits(-1), 900 * US);

    /* Recursive doubling makes the lower ranks of a scan wait for higher ones. */
    play_rooted(TOGETHER(SCAN, -1, ),
                (const int64_t[][2]){{100, 1020}, {100, 1020}, {100, 1020}, {1000, 1020}});
    CHECK_EQUAL(play_wait(-1, NULL, HP_EARLY_SCAN), 3 * 900 * US);
}

static void test_polls_and_probes(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Irecv", 0, US, OP(RECV_POST, .peer = 1, .request = 1));
    play_call(0, "main;MPI_Test", 10 * US, 11 * US, OP(POLL, .request = 1));
    play_call(0, "main;MPI_Test", 400 * US, 900 * US, OP(POLL, .request = 5000));
    play_call(0, "main;MPI_Test", 900 * US, 901 * US, OP(RECV, .peer = 1, .request = 1));
    play_call(1, "main;MPI_Send", 890 * US, 891 * US, OP(SEND, .peer = 0));
    /* Work between polls is not waiting. */
    play_call(0, "main;MPI_Iprobe", 1000 * US, 1001 * US, OP(POLL, .request = 1));
    play_call(0, "main;MPI_Iprobe", 1500 * US, 1504 * US, OP(POLL, .request = 4));
    play_call(0, "main;MPI_Probe", 1600 * US, 1910 * US, OP(PROBE, .peer = 1));
    play_call(0, "main;MPI_Recv", 1920 * US, 1930 * US, OP(RECV, .peer = 1));
    play_call(1, "main;MPI_Send", 1900 * US, 1901 * US, OP(SEND, .peer = 0));
    play_call(0, "main;MPI_Mprobe", 2000 * US, 2210 * US, OP(RECV_POST, .peer = 1, .request = 1));
    play_call(0, "main;MPI_Mrecv", 2220 * US, 2230 * US, OP(RECV, .peer = 1, .request = 1));
    play_call(1, "main;MPI_Send", 2200 * US, 2201 * US, OP(SEND, .peer = 0));
    play_end(3 * MS);
    CHECK_EQUAL(play_wait(0, "MPI_Test", HP_LATE_SENDER), 880 * US);
    CHECK_EQUAL(play_wait(0, "MPI_Iprobe", HP_LATE_SENDER), 5 * US);
    CHECK_EQUAL(play_wait(0, "MPI_Probe", HP_LATE_SENDER), 300 * US);
    CHECK_EQUAL(play_wait(0, "MPI_Mprobe", HP_LATE_SENDER), 200 * US);
    CHECK_EQUAL(play_cost(1, NULL), 1385 * US);
}

static void test_several_probes_before_their_receives(void)
{
    play_begin(3, 0);
    play_call(0, "main;MPI_Probe", 100, 310, OP(PROBE, .peer = 1));
    play_call(0, "main;MPI_Probe", 400, 910, OP(PROBE, .peer = 2));
    play_call(0, "main;MPI_Recv", 920, 930, OP(RECV, .peer = 1));
    play_call(0, "main;MPI_Recv", 940, 950, OP(RECV, .peer = 2));
    play_call(1, "main;MPI_Send", 300, 305, OP(SEND, .peer = 0));
    play_call(2, "main;MPI_Send", 900, 905, OP(SEND, .peer = 0));
    play_end(1000);
    CHECK_EQUAL(play_wait(0, "MPI_Probe", HP_LATE_SENDER), 700);
    CHECK_EQUAL(play_cost(2, NULL), 500);
}

static void test_requests_whose_status_is_polled(void)
{
    static const char *const paths[] = {"a;MPI_Request_get_status", "b;MPI_Request_get_status"};
    play_begin(3, 0);
    for (int from = 1; from <= 2; from++)
        play_call(0, "main;MPI_Irecv", 0, 0, OP(RECV_POST, .peer = from, .request = from));
    for (int from = 1; from <= 2; from++) {
        int64_t at = (from - 1) * MS;
        play_call(0, paths[from - 1], at, at + 999 * US, OP(POLL, .request = 5000));
        play_call(0, paths[from - 1], at + 999 * US, at + MS, OP(NONE, .peer = -1));
        play_call(from, "main;MPI_Send", at + 990 * US, at + MS, OP(SEND, .peer = 0));
    }
    for (int from = 1; from <= 2; from++)
        play_call(0, "main;MPI_Wait", 3 * MS, 3 * MS, OP(RECV, .peer = from, .request = from));
    play_end(3 * MS);
    CHECK_EQUAL(play_wait(0, "MPI_Request_get_status", HP_LATE_SENDER), 1990 * US);
}

static void test_other_calls_in_a_polling_loop(void)
{
    play_begin(3, 0);
    play_call(0, "main;MPI_Irecv", 0, 0, OP(RECV_POST, .peer = 1, .request = 1));
    for (int64_t at = 0; at < 100 * US; at += 10 * US) {
        play_call(0, "main;MPI_Test", at, at + 7 * US, OP(POLL, .request = 1));
        play_call(0, "main;MPI_Wtime", at + 7 * US, at + 8 * US, OP(NONE, .peer = -1));
        play_call(0, "main;MPI_Send", at + 8 * US, at + 9 * US, OP(SEND, .peer = 2));
    }
    play_call(0, "main;MPI_Test", 100 * US, 101 * US, OP(RECV, .peer = 1, .request = 1));
    play_call(1, "main;MPI_Send", 100 * US, 101 * US, OP(SEND, .peer = 0));
    play_end(101 * US);
    CHECK_EQUAL(play_wait(0, "MPI_Test", HP_LATE_SENDER), 90 * US);
    CHECK_EQUAL(play_cell(play_view("waits"), 0, "waits").integer, 1);
}

/* Rank 0 tests every 10 ms from 0 to 40 ms, and the message is sent at 33 ms. */
static void play_tests_with(void (*between)(int rank, int64_t begin_ns, int64_t end_ns),
                            const char *last_call)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Irecv", 0, 0, OP(RECV_POST, .peer = 1, .request = 1));
    for (int64_t at = 0; at < 40 * MS; at += 10 * MS) {
        play_call(0, "main;MPI_Test", at, at + US, OP(POLL, .request = 1));
        between(0, at + US, at + 10 * MS);
    }
    play_call(0, last_call, 40 * MS, 40 * MS, OP(RECV, .peer = 1, .request = 1));
    play_work(1, "main;late", 0, 33 * MS);
    play_call(1, "main;MPI_Send", 33 * MS, 33 * MS, OP(SEND, .peer = 0));
    play_end(40 * MS);
}

static void work_in_chunks(int rank, int64_t begin_ns, int64_t end_ns)
{
    play_work(rank, "main;chunk", begin_ns, end_ns);
}

static void sleep_in_select(int rank, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, "main;os:select", begin_ns, end_ns, OP(NONE, .peer = -1));
}

static void test_what_lies_between_polls(void)
{
    play_tests_with(sleep_in_select, "main;MPI_Test");
    CHECK_EQUAL(play_wait(0, "MPI_Test", HP_LATE_SENDER), 33 * MS);
    play_tests_with(play_sleep, "main;MPI_Test");
    CHECK_EQUAL(play_wait(0, "MPI_Test", HP_LATE_SENDER), 33 * MS);
    CHECK_EQUAL(play_path(1, "late"), 33 * MS);
    CHECK_EQUAL(play_path(0, "<off-cpu>"), 7 * MS);
    CHECK(play_cell(play_view("efficiency"), 0, "transfer").real > 0.999);
    /* Without a test that succeeds, the loop did not wait for the message. */
    play_tests_with(play_sleep, "main;MPI_Wait");
    CHECK_EQUAL(play_all_waits(0), 4 * US);
    CHECK_EQUAL(play_path(0, "<off-cpu>"), 40 * MS - 4 * US);
    play_tests_with(work_in_chunks, "main;MPI_Test");
    CHECK_EQUAL(play_all_waits(0), 4 * US);
    CHECK_EQUAL(play_path(0, "chunk"), 40 * MS - 4 * US);
}

#define PARTNER(role, rank) OP(PARTNER, .tag = HP_PARTNER_##role, .peer = (rank))

/* The ranks stand in a row, and enter at 100, 400 and 900. */
static void test_neighbours(void)
{
    static const int64_t entries[] = {100, 400, 900};
    play_begin(3, 0);
    for (int r = 0; r < 3; r++) {
        play_call(r, "main;MPI_Neighbor_alltoall", entries[r], 1000, PARTNER(SOURCE, -1));
        for (int peer = r - 1; peer <= r + 1; peer += 2) {
            if (peer < 0 || peer > 2)
                continue;
            play_more(r, PARTNER(SOURCE, peer));
            play_more(r, PARTNER(TARGET, peer));
        }
        play_more(r, TOGETHER(NEIGHBOUR, -1, ));
    }
    CHECK_EQUAL(play_end(1000)->run.wait_results.scope.items->unmeasured, 0);
    CHECK_EQUAL(play_wait(0, NULL, HP_WAIT_FOR_NEIGHBOURS), 300);
    CHECK_EQUAL(play_wait(1, NULL, HP_WAIT_FOR_NEIGHBOURS), 500);
    CHECK_EQUAL(play_all_waits(-1), 800);
}

static void test_one_sided_epochs(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Win_start", 100, 110, PARTNER(START, -1));
    play_more(0, PARTNER(START, 1));
    play_call(0, "main;MPI_Win_complete", 200, 520, PARTNER(COMPLETE, -1));
    play_call(0, "main;MPI_Win_start", 600, 710, PARTNER(START, -1));
    play_more(0, PARTNER(START, 1));
    play_call(0, "main;MPI_Win_complete", 1500, 1510, PARTNER(COMPLETE, -1));
    for (int64_t at = 500; at <= 700; at += 200) {
        play_call(1, "main;MPI_Win_post", at, at + 10, PARTNER(POST, -1));
        play_more(1, PARTNER(POST, 0));
        play_call(1, "main;MPI_Win_wait", at + 50, at == 500 ? 560 : 1520, PARTNER(WAIT, -1));
    }
    play_end(2000);
    CHECK_EQUAL(play_wait(0, "MPI_Win_complete", HP_LATE_POST), 300);
    CHECK_EQUAL(play_wait(0, "MPI_Win_start", HP_LATE_POST), 100);
    CHECK_EQUAL(play_wait(1, "MPI_Win_wait", HP_EARLY_WAIT), 750);
    CHECK_EQUAL(play_all_waits(-1), 1150);
}

static void test_an_epoch_whose_end_is_polled_for(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Win_start", 20 * US, 21 * US, PARTNER(START, -1));
    play_more(0, PARTNER(START, 1));
    play_call(0, "main;MPI_Win_complete", 890 * US, 891 * US, PARTNER(COMPLETE, -1));
    play_call(1, "main;MPI_Win_post", 0, US, PARTNER(POST, -1));
    play_more(1, PARTNER(POST, 0));
    play_call(1, "main;MPI_Win_test", 100 * US, 900 * US, OP(POLL, .request = 5000));
    play_call(1, "main;MPI_Win_test", 900 * US, 901 * US, PARTNER(WAIT, -1));
    play_end(MS);
    CHECK_EQUAL(play_wait(1, "MPI_Win_test", HP_EARLY_WAIT), 790 * US);
}

static void test_a_collective_that_a_pause_cuts(void)
{
    struct hp_signature paused_operation = TOGETHER(BARRIER, -1, .object = SYNTHETIC_WORLD);
    paused_operation.kind = HP_EVENT_PAUSED;
    paused_operation.path = HP_NONE;
    play_begin(2, 0);
    play_call(0, "main;MPI_Barrier", 10 * MS, 100 * MS, TOGETHER(BARRIER, -1, ));
    play_work(1, "main;late", 0, 20 * MS);
    synthetic_add(&play_ranks[1], 0, paused_operation, 100 * MS, 0);
    play_end(100 * MS);
    CHECK_EQUAL(play_wait(0, "MPI_Barrier", HP_WAIT_AT_BARRIER), 90 * MS);
    CHECK(play_cell(play_view("waits"), 0, "uncertain").integer);
    CHECK(play_cell(play_view("efficiency"), 0, "transfer").real == 1);
    CHECK_TEXT(play_cell(play_view("causes"), 0, "name").text, "late");
}

/* Recording stops at 20 ms, but rank 0's barrier is on record until it ends. */
static void test_a_call_that_outlasts_the_recording_adds_no_elapsed_time(void)
{
    struct hp_signature paused_operation = TOGETHER(BARRIER, -1, .object = SYNTHETIC_WORLD);
    paused_operation.kind = HP_EVENT_PAUSED;
    paused_operation.path = HP_NONE;
    play_begin(2, 0);
    play_call(0, "main;MPI_Barrier", 10 * MS, 100 * MS, TOGETHER(BARRIER, -1, ));
    play_call(1, "main;MPI_Wtime", 20 * MS, 20 * MS, OP(NONE, .peer = -1));
    synthetic_add(&play_ranks[1], 0, paused_operation, 100 * MS, 0);
    for (int r = 0; r < 2; r++)
        synthetic_add(&play_ranks[r], 0, paused_operation, 200 * MS, 0);
    play_end(200 * MS);
    CHECK_EQUAL(play_cell(play_view("efficiency"), 0, "elapsed_s").integer, 20 * MS);
    CHECK(play_cell(play_view("efficiency"), 0, "parallel").real == 0.75);
    CHECK(play_says(play_view("verdict"), "only the time in which recording was on"));
}

static void test_a_thread_that_outlives_the_main_one_is_no_pause(void)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++)
        play_call(r, "main;MPI_Barrier", 10 * MS, 11 * MS, TOGETHER(BARRIER, -1, ));
    play_thread = synthetic_thread(&play_ranks[1], 0, 0);
    play_work(1, "helper", 0, 50 * MS);
    CHECK(!hp_query_has_pauses(play_end(20 * MS)));
}

static void test_threads(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Irecv", 10, 20, OP(RECV_POST, .peer = 1, .tag = 1, .request = 1));
    play_call(0, "main;MPI_Recv", 100, 510, OP(RECV, .peer = 1, .tag = 2));
    play_thread = synthetic_thread(&play_ranks[0], 0, 50);
    play_call(0, "helper;MPI_Wait", 200, 910, OP(RECV, .peer = 1, .tag = 1, .request = 1));
    play_thread = 0;
    play_call(1, "main;MPI_Send", 500, 505, OP(SEND, .peer = 0, .tag = 2));
    play_call(1, "main;MPI_Send", 900, 905, OP(SEND, .peer = 0, .tag = 1));
    play_end(1000);
    CHECK_EQUAL(play_wait(0, "MPI_Recv", HP_LATE_SENDER), 400);
    CHECK_EQUAL(play_wait(0, "MPI_Wait", HP_LATE_SENDER), 700);
    CHECK_EQUAL(play_path(-1, NULL), 1000);
}

/* The receive gets the second message, and time in which nothing was recorded
 * counts for nothing. */
static void test_cancelled_sends_and_pauses(void)
{
    play_begin(2, 0);
    play_call(1, "main;MPI_Isend", 10, 20, OP(SEND, .peer = 0, .request = 1));
    play_call(1, "main;MPI_Wait", 30, 40, OP(CANCELLED, .request = 1));
    play_call(1, "main;MPI_Send", 400, 410, OP(SEND, .peer = 0));
    play_call(0, "main;MPI_Recv", 100, 410, OP(RECV, .peer = 1));
    struct hp_signature paused_operation = {
        .kind = HP_EVENT_PAUSED, .op = HP_OP_SEND, .path = HP_NONE, .object = SYNTHETIC_WORLD};
    synthetic_add(&play_ranks[1], 0, paused_operation, 500, 0);
    for (int r = 0; r < 2; r++)
        synthetic_event(&play_ranks[r], 0, HP_EVENT_RESUME, HP_NONE, 1410, 0);
    play_call(0, "main;MPI_Recv", 1500, 1510, OP(RECV, .peer = 1));
    play_call(0, "main;MPI_Recv", 1600, 1810, OP(RECV, .peer = 1));
    play_call(1, "main;MPI_Send", 1800, 1810, OP(SEND, .peer = 0));
    const struct hp_query *query = play_end(2000);
    CHECK_EQUAL(play_all_waits(-1), 500);
    CHECK_EQUAL(query->run.wait_results.scope.items->elapsed_ns, 1000);
    CHECK_EQUAL(play_path(-1, NULL), 1000);
}

static void test_a_run_that_ends_early_keeps_what_is_known(void)
{
    play_begin(2, 0);
    play_call(0, "main;MPI_Barrier", 100, 510, TOGETHER(BARRIER, -1, ));
    play_call(1, "main;MPI_Barrier", 500, 510, TOGETHER(BARRIER, -1, ));
    play_call(0, "main;MPI_Barrier", 600, 900, TOGETHER(BARRIER, -1, ));
    play_call(0, "main;MPI_Recv", 900, 990, OP(RECV, .peer = 1));
    play_ranks[1].snapshot.state.ending = HP_ENDING_UNKNOWN;
    play_ranks[1].snapshot.state.closed = 0;
    const struct hp_query *query = play_end(1000);
    CHECK_EQUAL(play_all_waits(-1), 400);
    CHECK_EQUAL(query->run.wait_results.scope.items->unmeasured, 2);
    CHECK_EQUAL(query->run.wait_results.scope.items->elapsed_ns, 510);
    CHECK(play_says(play_view("waits"), "The events of 1 rank end early"));
}

static void test_waits_within_the_clock_error_are_uncertain(void)
{
    play_begin(2, 1);
    for (int64_t at = 0; at < 100 * MS; at += 10 * MS) {
        for (int r = 0; r < 2; r++) { /* each way takes 100 us, which bounds the error */
            int64_t sent = at + r * MS;
            play_call(r, "main;MPI_Send", sent, sent + US, OP(SEND, .peer = 1 - r));
            play_call(1 - r, "brief;MPI_Recv", HP_MAX(sent - 20 * US, 0), sent + 100 * US,
                      OP(RECV, .peer = r));
        }
        play_call(0, "long;MPI_Recv", at + 2 * MS, at + 8 * MS, OP(RECV, .peer = 1));
        play_call(1, "main;MPI_Send", at + 7 * MS, at + 7 * MS + US, OP(SEND, .peer = 0));
    }
    play_end(100 * MS);
    const struct hp_table *table = play_view("waits");
    CHECK_TEXT(play_cell(table, 0, "caller").text, "long");
    CHECK_EQUAL(play_cell(table, 0, "uncertain_s").integer, 0);
    CHECK_TEXT(play_cell(table, 1, "caller").text, "brief");
    CHECK_EQUAL(play_cell(table, 1, "uncertain_s").integer, play_cell(table, 1, "wait_s").integer);
}

int main(void)
{
    test_late_sender_and_receiver();
    test_only_the_largest_of_many_requests_counts();
    test_a_freed_wildcard_leaves_later_senders_unknown();
    test_collectives();
    test_members_that_the_algorithm_holds_back();
    test_polls_and_probes();
    test_several_probes_before_their_receives();
    test_requests_whose_status_is_polled();
    test_other_calls_in_a_polling_loop();
    test_what_lies_between_polls();
    test_neighbours();
    test_one_sided_epochs();
    test_an_epoch_whose_end_is_polled_for();
    test_a_collective_that_a_pause_cuts();
    test_a_call_that_outlasts_the_recording_adds_no_elapsed_time();
    test_a_thread_that_outlives_the_main_one_is_no_pause();
    test_threads();
    test_cancelled_sends_and_pauses();
    test_a_run_that_ends_early_keeps_what_is_known();
    test_waits_within_the_clock_error_are_uncertain();
    return 0;
}
