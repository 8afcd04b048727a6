/* Each pattern of waiting, in traces whose waits are known to the nanosecond. */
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

/* Ranks enter at 100, 400, 900 and 200, and leave at 1000. */
static void check_collective(struct hp_signature operation, enum hp_pattern pattern,
                             const int64_t *waits)
{
    static const int64_t entries[] = {100, 400, 900, 200};
    for (uint32_t request = 0; request < 2; request++) {
        play_begin(4, 0);
        operation.request = request;
        for (int r = 0; r < 4; r++) {
            play_call(r, "main;MPI_Any", entries[r], request ? entries[r] : 1000, operation);
            if (request)
                play_call(r, "main;MPI_Wait", entries[r], 1000, OP(DONE, .request = 1));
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
    check_collective(TOGETHER(NEIGHBOUR, -1, ), HP_WAIT_AT_BARRIER, (int64_t[]){0, 0, 0, 0});
    CHECK(play_says(play_view("waits"), "For 4 operations the other end was not recorded"));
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

/* The receive gets the second message, and time in which nothing was recorded counts for nothing.
 */
static void test_cancelled_sends_and_pauses(void)
{
    play_begin(2, 0);
    play_call(1, "main;MPI_Isend", 10, 20, OP(SEND, .peer = 0, .request = 1));
    play_call(1, "main;MPI_Wait", 30, 40, OP(CANCELLED, .request = 1));
    play_call(1, "main;MPI_Send", 400, 410, OP(SEND, .peer = 0));
    play_call(0, "main;MPI_Recv", 100, 410, OP(RECV, .peer = 1));
    struct hp_signature muted = {
        .kind = HP_EVENT_MUTED, .op = HP_OP_SEND, .path = HP_NONE, .object = SYNTHETIC_WORLD};
    synthetic_add(&play_ranks[1], 0, muted, 500, 0);
    for (int r = 0; r < 2; r++)
        synthetic_event(&play_ranks[r], 0, HP_EVENT_RESUME, HP_NONE, 1410, 0);
    play_call(0, "main;MPI_Recv", 1500, 1510, OP(RECV, .peer = 1));
    play_call(0, "main;MPI_Recv", 1600, 1810, OP(RECV, .peer = 1));
    play_call(1, "main;MPI_Send", 1800, 1810, OP(SEND, .peer = 0));
    const struct hp_profile *profile = play_end(2000);
    CHECK_EQUAL(play_all_waits(-1), 500);
    CHECK_EQUAL(profile->waiting.scope.items->elapsed_ns, 1000);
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
    const struct hp_profile *profile = play_end(1000);
    CHECK_EQUAL(play_all_waits(-1), 400);
    CHECK_EQUAL(profile->waiting.scope.items->unmeasured, 2);
    CHECK_EQUAL(profile->waiting.scope.items->elapsed_ns, 510);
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

static void test_a_file_without_the_tables_opens(void)
{
    static const char *const tables[] = {"wait_scope", "wait_states",  "wait_causes",
                                         "wait_path",  "wait_replays", "wait_periods"};
    play_begin(2, 0);
    play_call(0, "main;MPI_Recv", 100, 720, OP(RECV, .peer = 1));
    play_call(1, "main;MPI_Send", 700, 710, OP(SEND, .peer = 0));
    hid_t file = H5Fopen(play_end(1000)->path, H5F_ACC_RDWR, H5P_DEFAULT);
    for (size_t i = 0; i < HP_COUNT_OF(tables); i++)
        CHECK(H5Ldelete(file, tables[i], H5P_DEFAULT) >= 0);
    H5Fclose(file);
    play_span(0, INT64_MAX);
    CHECK(play_says(play_view("waits"), "gets it from hprof-merge"));
    CHECK_EQUAL(play_view("mpi")->row_count, 2);
}

int main(void)
{
    test_late_sender_and_receiver();
    test_only_the_largest_of_many_requests_counts();
    test_collectives();
    test_polls_and_probes();
    test_threads();
    test_cancelled_sends_and_pauses();
    test_a_run_that_ends_early_keeps_what_is_known();
    test_waits_within_the_clock_error_are_uncertain();
    test_a_file_without_the_tables_opens();
    return 0;
}
