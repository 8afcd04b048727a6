/* Causes, the critical path, efficiency and the verdict, in traces with a known truth. */
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"
#include "tests/unit/support/synthetic_gpu.h"

#include <math.h>
#include <string.h>

#define CHECK_NEAR(found, expected) CHECK(fabs((double)(found) / (double)(expected)-1) < 1e-6)

static void barrier(int rank, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, "main;MPI_Barrier", begin_ns, end_ns, TOGETHER(BARRIER, -1, ));
}

static const struct hp_table *check_first_finding(const char *kind, const char *name,
                                                  const char *ranks)
{
    const struct hp_table *table = play_view("verdict");
    CHECK_TEXT(play_cell(table, 0, "kind").text, kind);
    CHECK_TEXT(play_cell(table, 0, "name").text, name);
    CHECK_TEXT(play_cell(table, 0, "ranks").text, ranks);
    return table;
}

static void test_only_the_extra_work_is_charged(void)
{
    play_begin(4, 0);
    for (int r = 0; r < 4; r++) {
        play_work(r, "main;common", 0, 100 * MS);
        if (r == 2)
            play_work(r, "main;extra", 100 * MS, 160 * MS);
        barrier(r, r == 2 ? 160 * MS : 100 * MS, 170 * MS);
    }
    play_end(170 * MS);
    CHECK_EQUAL(play_cost(2, "extra"), 180 * MS);
    CHECK_EQUAL(play_cost(-1, NULL), 180 * MS);
    CHECK_EQUAL(play_path(2, "extra"), 60 * MS);
    CHECK_EQUAL(play_path(2, "common"), 100 * MS);
    CHECK_EQUAL(play_path(-1, "MPI_Barrier"), 10 * MS);
    const struct hp_table *table = play_view("critical-path");
    CHECK_EQUAL(play_cell(table, 0, "imbalance_s").integer, 0);
    CHECK_EQUAL(play_cell(table, 1, "imbalance_s").integer, 45 * MS);
    table = play_view("efficiency");
    CHECK_NEAR(play_cell(table, 0, "parallel").real, 115.0 / 170);
    CHECK_NEAR(play_cell(table, 0, "load_balance").real, 115.0 / 160);
    CHECK_NEAR(play_cell(table, 0, "serialisation").real, 1);
    CHECK_NEAR(play_cell(table, 0, "transfer").real, 160.0 / 170);
    CHECK_TEXT(play_cell(check_first_finding("serial section", "extra", "2"), 0, "text").text,
               "Rank 2 alone spends 60.0 ms in extra (called from main). Ranks 0-1,3 wait in "
               "MPI_Barrier (called from main). Balancing this would save 45.0 ms of 170 ms.");
    CHECK(play_says(play_view("periods"), "stays in one place: rank 2"));
}

static void test_two_causes_at_one_call_site_each_name_their_own_waiter(void)
{
    play_begin(4, 0);
    for (int r = 0; r < 4; r += 2) {
        play_work(r, r ? "main;g" : "main;f", 0, 100 * MS);
        play_call(r, "main;MPI_Send", 100 * MS, 100 * MS, OP(SEND, .peer = r + 1));
        play_call(r + 1, "main;MPI_Recv", 0, 100 * MS, OP(RECV, .peer = r));
    }
    play_end(100 * MS);
    const struct hp_table *table = play_view("verdict");
    CHECK_EQUAL(table->row_count, 2);
    CHECK(strstr(play_cell(table, 0, "text").text, "in f (called from main). Rank 1 waits in"));
    CHECK(strstr(play_cell(table, 1, "text").text, "in g (called from main). Rank 3 waits in"));
}

static void test_other_work_of_equal_length_is_no_cause(void)
{
    play_begin(2, 0);
    play_work(0, "main;fluid", 0, 100 * MS);
    barrier(0, 100 * MS, 130 * MS);
    play_work(1, "main;solid", 0, 100 * MS);
    play_sleep(1, 100 * MS, 130 * MS);
    barrier(1, 130 * MS, 130 * MS);
    play_end(130 * MS);
    CHECK_EQUAL(play_cost(1, "<off-cpu>"), 30 * MS);
    check_first_finding("off-cpu", "<off-cpu>", "1");
}

/* Rank 1 passes on 100 ms from rank 0, and adds 50 ms off the CPU; rank 2 writes for 30 ms. */
static void test_a_chain_leads_back_to_each_source(void)
{
    play_begin(4, 0);
    play_work(0, "main;source", 0, 100 * MS);
    play_call(0, "main;MPI_Send", 100 * MS, 100 * MS, OP(SEND, .peer = 1));
    play_call(1, "main;MPI_Recv", 0, 100 * MS, OP(RECV, .peer = 0));
    play_sleep(1, 100 * MS, 150 * MS);
    play_call(1, "main;MPI_Send", 150 * MS, 150 * MS, OP(SEND, .peer = 2));
    play_call(2, "main;MPI_Recv", 0, 150 * MS, OP(RECV, .peer = 1));
    play_call(2, "main;MPI_File_write", 150 * MS, 180 * MS, OP(FILE, .peer = -1));
    play_call(2, "main;MPI_Send", 180 * MS, 180 * MS, OP(SEND, .peer = 3));
    play_call(3, "main;MPI_Recv", 0, 180 * MS, OP(RECV, .peer = 2));
    play_end(180 * MS);
    CHECK_EQUAL(play_cost(0, "source"), 300 * MS);
    CHECK_EQUAL(play_cost(1, "<off-cpu>"), 100 * MS);
    CHECK_EQUAL(play_cost(2, "MPI_File_write"), 30 * MS);
    CHECK_EQUAL(play_cell(play_view("causes"), 0, "indirect_s").integer, 200 * MS);
}

/* `overlapped` differs more between the ranks' totals, but is over before anyone needs it. */
static void test_a_rotating_hot_spot_is_found(void)
{
    play_begin(4, 0);
    for (int r = 0; r < 4; r++) {
        for (int step = 0; step < 8; step++) {
            int64_t at = step * 50 * MS, done = at + (step % 4 == r ? 50 : 20) * MS;
            play_work(r, r == 0 ? "main;overlapped" : "main;common", at, at + 20 * MS);
            barrier(r, at + 20 * MS, at + 20 * MS);
            play_work(r, "main;hot", at + 20 * MS, done);
            barrier(r, done, at + 50 * MS);
        }
    }
    play_end(400 * MS);
    CHECK_EQUAL(play_cost(-1, "hot"), 720 * MS);
    CHECK_EQUAL(play_cost(3, NULL), 180 * MS);
    check_first_finding("moving imbalance", "hot", "0-3");
    const struct hp_table *table = play_view("efficiency");
    CHECK_NEAR(play_cell(table, 0, "load_balance").real, 1);
    CHECK_NEAR(play_cell(table, 0, "serialisation").real, 220.0 / 400);
    table = play_view("periods");
    CHECK(play_says(table, "moves between ranks"));
    for (size_t step = 0; step < 8; step++) {
        CHECK_EQUAL(play_cell(table, 4 * step + 3, "late_rank").integer, step % 4);
        CHECK_EQUAL(play_cell(table, 4 * step + 3, "wait_s").integer, 37500 * US);
    }
}

/* The totals single out ranks 1-3 by a hair, and those cause three quarters of the waiting. */
static void test_a_rank_that_is_late_as_often_is_named_too(void)
{
    play_begin(4, 0);
    for (int r = 0; r < 4; r++) {
        for (int step = 0; step < 4; step++) {
            int64_t at = step * 50 * MS, done = at + (step != r ? 0 : r ? 50 : 48) * MS;
            play_work(r, "main;hot", at, done);
            barrier(r, done, at + 50 * MS);
        }
    }
    play_end(200 * MS);
    check_first_finding("moving imbalance", "hot", "0-3");
}

static void play_short_steps(int steps)
{
    const int64_t step_ns = 97 * US;
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        for (int64_t at = 0; at < steps * step_ns; at += step_ns) {
            play_work(r, "main;common", at, at + 60 * US);
            if (r == 1)
                play_work(r, "main;extra", at + 60 * US, at + 90 * US);
            barrier(r, at + (r ? 90 : 60) * US, at + step_ns);
        }
    }
    play_end(steps * step_ns);
}

static void test_steps_shorter_than_the_sampling_period(void)
{
    play_short_steps(10000);
    CHECK_EQUAL(play_cost(1, NULL), 300 * MS);
    CHECK(play_cost(1, "extra") > 285 * MS);
    CHECK(!play_says(play_view("causes"), "too few samples"));
    play_short_steps(40);
    CHECK(play_says(play_view("causes"), "too few samples"));
    CHECK(play_cell(play_view("causes"), 0, "uncertain").integer);
}

/* Ranks 2 and 3, on the second host, take `first` and `second` ms where the others take 100. */
static void play_two_hosts(int64_t first, int64_t second, const char *cpus)
{
    play_begin(4, 2);
    for (int r = 0; r < 4; r++) {
        int64_t middle = (r < 2 ? 100 : first) * MS, end = middle + (r < 2 ? 100 : second) * MS;
        hp_writer_metadata(play_ranks[r].writer, "cpus", r < 2 ? "0-1" : cpus);
        play_work(r, "main;first", 0, middle);
        play_work(r, "main;second", middle, end);
        if (r >= 2 && end < 300 * MS)
            play_sleep(r, end, 300 * MS);
        barrier(r, r < 2 ? end : 300 * MS, 300 * MS);
    }
    play_end(300 * MS);
}

static void test_slow_hosts_are_told_from_more_work(void)
{
    play_two_hosts(160, 140, "0-1");
    check_first_finding("slow host", "first", "2-3");
    CHECK_NEAR(play_cell(play_view("hosts"), 0, "cpu_ratio").real, 1.5);
    play_two_hosts(200, 100, "0-1");
    check_first_finding("imbalance", "first", "2-3");
    CHECK_TEXT(play_cell(play_view("hosts"), 0, "diagnosis").text, "more work");
    CHECK_TEXT(play_cell(play_view("hosts"), 1, "diagnosis").text, "normal");
    play_two_hosts(100, 100, "5");
    const struct hp_table *table = check_first_finding("oversubscribed", "<off-cpu>", "2-3");
    CHECK(strstr(play_cell(table, 0, "text").text, "On host node1, 2 ranks share 1 core."));
}

/* Rank 0 is held in each barrier for as long as rank 1 works, so nobody waits. */
static void begin_with_masked_work(int64_t work_ns)
{
    play_begin(2, 0);
    for (int64_t at = 0; at < SECOND; at += 100 * MS) {
        play_work(1, "main;extra", at, at + work_ns);
        barrier(0, at + work_ns, at + 100 * MS + work_ns);
        barrier(1, at + work_ns, at + 100 * MS);
    }
}

static void test_an_imbalance_that_transfer_masks(void)
{
    begin_with_masked_work(40 * MS);
    play_end(1040 * MS);
    const struct hp_table *table = play_view("verdict");
    CHECK_TEXT(play_cell(table, 0, "kind").text, "transfer");
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 600 * MS);
    CHECK_TEXT(play_cell(table, 1, "kind").text, "masked imbalance");
    CHECK_TEXT(play_cell(table, 1, "name").text, "extra");
}

/* Balancing would save 2% of this run, but half of one that has a core for each rank. */
static void test_an_imbalance_that_a_shared_core_masks(void)
{
    begin_with_masked_work(4 * MS);
    for (int r = 0; r < 2; r++)
        hp_writer_metadata(play_ranks[r].writer, "cpus", "0");
    play_end(1004 * MS);
    check_first_finding("serial section", "extra", "1");
}

/* At the end rank 0 does wait, for work that no sample fell in. */
static void test_a_small_guess_does_not_hide_a_masked_imbalance(void)
{
    begin_with_masked_work(90 * MS);
    for (int r = 0; r < 2; r++)
        play_call(r, "main;last;MPI_Barrier", (r ? 1180 : 1090) * MS, 1181 * MS,
                  TOGETHER(BARRIER, -1, ));
    play_end(1181 * MS);
    const struct hp_table *table = check_first_finding("masked imbalance", "extra", "1");
    /* Half of 900 ms, less rank 0's own 90 ms before the first barrier. */
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 360 * MS);
}

/* On rank 1 the kernel takes 60 ms longer. Another one outlasts the call, and delays nobody. */
static void test_a_slow_kernel(void)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        int64_t end = (r ? 100 : 40) * MS;
        synthetic_device(&play_ranks[r], 0, r ? "01" : "00");
        synthetic_kernel(&play_ranks[r], "main;cuda:cudaLaunchKernel;gpu:slow", MS, end - 2 * MS);
        synthetic_kernel(&play_ranks[r], "main;cuda:cudaLaunchKernel;gpu:beside", MS, 104 * MS);
        synthetic_call(&play_ranks[r], "main;cuda:cudaMemcpy", 2 * MS, end - 2 * MS);
        barrier(r, end, 100 * MS);
    }
    play_end(110 * MS);
    CHECK_EQUAL(play_cost(1, "slow"), 60 * MS);
    CHECK_EQUAL(play_path(1, "slow"), 97 * MS);
    CHECK_EQUAL(play_path(1, "cudaMemcpy"), MS);
    CHECK_TEXT(play_cell(check_first_finding("gpu imbalance", "slow", "1"), 0, "view").text,
               "gpu-kernels");
}

/* Each main thread is idle while another works, for 60 ms longer on rank 1. */
static void play_workers(bool workers_meet)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        int64_t end = (r ? 100 : 40) * MS;
        play_thread = 0;
        barrier(r, 0, 0);
        play_sleep(r, 0, workers_meet ? 100 * MS : end);
        barrier(r, workers_meet ? 100 * MS + 1 : end, 100 * MS + 1);
        play_thread = synthetic_thread(&play_ranks[r], 0, 0);
        play_work(r, "worker;common", 0, 40 * MS);
        play_work(r, "worker;extra", 40 * MS, end);
        if (workers_meet)
            barrier(r, end, 100 * MS);
    }
    play_end(100 * MS + 1);
}

static void test_an_idle_main_thread_stands_for_its_workers(void)
{
    for (int workers_meet = 0; workers_meet < 2; workers_meet++) {
        play_workers(workers_meet);
        CHECK_NEAR(play_cost(1, "extra"), 60 * MS);
        CHECK_NEAR(play_cell(play_view("efficiency"), 0, "parallel").real, 0.7);
        check_first_finding("serial section", "extra", "1");
    }
}

static void call(int rank, const char *path, int64_t begin_ns, int64_t end_ns)
{
    play_call(rank, path, begin_ns, end_ns, OP(NONE, .peer = -1));
}

/* Rank 1 is 100 ms late, for which it is in `wait`. Leaves its second thread the current one. */
static void play_wait_for_a_thread(const char *wait)
{
    play_begin(2, 0);
    barrier(0, 100 * MS, 200 * MS);
    call(1, wait, 100 * MS, 200 * MS);
    barrier(1, 200 * MS, 200 * MS);
    play_thread = synthetic_thread(&play_ranks[1], 0, 0);
}

static void test_a_wait_for_a_thread_without_a_core_counts_for_its_work(void)
{
    static const char *const waits[] = {"main;omp:<omp end barrier>", "main;os:pthread_join",
                                        "main;os:thrd_join", "main;os:cnd_wait",
                                        "main;os:pthread_mutex_lock"};
    for (size_t i = 0; i < HP_COUNT_OF(waits); i++) {
        play_wait_for_a_thread(waits[i]);
        play_work(1, "worker;extra", 180 * MS, 200 * MS);
        play_end(200 * MS);
        CHECK_EQUAL(play_cost(1, "extra"), 20 * MS);
        CHECK(play_says(play_view("causes"), "80% of the cost is idle time"));
        const struct hp_table *table = check_first_finding("serial section", "extra", "1");
        CHECK_EQUAL(table->row_count, 1);
        CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 10 * MS);
    }
}

static void test_an_openmp_wait_without_work_behind_it_is_time_off_the_cpu(void)
{
    play_wait_for_a_thread("main;omp:<omp barrier>");
    play_sleep(1, 0, 196 * MS);
    play_work(1, "worker;stray", 196 * MS, 200 * MS);
    play_end(200 * MS);
    check_first_finding("off-cpu", "<omp barrier>", "1");
}

/* A third thread listens throughout, and is not what the main thread waits for. */
static void test_a_wait_for_a_thread_that_writes_counts_for_the_file_call(void)
{
    play_wait_for_a_thread("main;os:pthread_join");
    call(1, "writer;os:fsync", 50 * MS, 200 * MS);
    play_thread = synthetic_thread(&play_ranks[1], 0, 0);
    call(1, "listener;os:read", 0, 210 * MS);
    play_end(210 * MS);
    CHECK_EQUAL(play_cost(1, "fsync"), 100 * MS);
    check_first_finding("file I/O", "fsync", "1");
}

static void test_the_file_calls_of_a_rank_are_one_finding(void)
{
    play_begin(2, 0);
    barrier(0, 0, 100 * MS);
    call(1, "main;save;os:fwrite", 0, 30 * MS);
    call(1, "main;save;os:fsync", 30 * MS, 100 * MS);
    barrier(1, 100 * MS, 100 * MS);
    play_end(100 * MS);
    const struct hp_table *table = check_first_finding("file I/O", "save", "1");
    CHECK_EQUAL(table->row_count, 1);
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 50 * MS);
    CHECK_TEXT(play_cell(table, 0, "view").text, "io");
}

static void test_a_sleep_beside_file_calls_is_a_finding_of_its_own(void)
{
    play_begin(2, 0);
    barrier(0, 0, 100 * MS);
    call(1, "main;os:pwrite", 0, 30 * MS);
    play_work(1, "main;pack", 30 * MS, 40 * MS);
    play_sleep(1, 40 * MS, 100 * MS);
    barrier(1, 100 * MS, 100 * MS);
    play_end(100 * MS);
    const struct hp_table *table = check_first_finding("off-cpu", "<off-cpu>", "1");
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 60 * MS);
    CHECK_TEXT(play_cell(table, 1, "name").text, "pwrite");
    CHECK_EQUAL(play_cell(table, 1, "saving_s").integer, 15 * MS);
}

static void play_all_in(const char *path)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        play_work(r, "main;solve", 0, 20 * MS);
        call(r, path, 20 * MS, 100 * MS);
        barrier(r, 100 * MS, 100 * MS);
    }
    play_end(100 * MS);
}

static void test_os_calls_that_all_ranks_make_are_named(void)
{
    play_all_in("main;os:pread");
    const struct hp_table *table = play_view("verdict");
    CHECK_TEXT(play_cell(table, 0, "kind").text, "file I/O");
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 80 * MS);
    play_all_in("main;os:usleep");
    CHECK(play_says(play_view("verdict"), "start with usleep, which takes 80.0 ms"));
}

static void test_many_small_functions_are_one_finding(void)
{
    static const char *const pieces[] = {"main;a", "main;b", "main;c", "main;d", "main;e"};
    play_begin(2, 0);
    int64_t at = 0;
    for (size_t i = 0; i < HP_COUNT_OF(pieces); i++) {
        int64_t length = (60 - 10 * (int64_t)i) * MS;
        play_work(1, pieces[i], at, at + length);
        at += length;
    }
    barrier(0, 0, at);
    barrier(1, at, at);
    play_end(at);
    const struct hp_table *table = check_first_finding("serial section", "main", "1");
    CHECK_EQUAL(table->row_count, 1);
    CHECK_EQUAL(play_cell(table, 0, "saving_s").integer, 100 * MS);
    CHECK(strstr(play_cell(table, 0, "text").text, "Of that, 30% is in a, 25% in b, 20% in c."));
}

static void test_a_healthy_run_is_told_so(void)
{
    play_begin(2, 0);
    for (int r = 0; r < 2; r++) {
        play_call(r, "main;MPI_Init", 0, 500 * MS, OP(NONE, .peer = -1));
        play_work(r, "main;solve", 500 * MS, (700 + r) * MS);
        play_call(r, "main;MPI_Finalize", (700 + r) * MS, 900 * MS, TOGETHER(MANAGE, -1, ));
    }
    play_end(SECOND);
    CHECK_EQUAL(play_wait(0, "MPI_Finalize", HP_WAIT_AT_MANAGEMENT), MS);
    CHECK_EQUAL(play_path(1, "solve"), 201 * MS);
    CHECK_EQUAL(play_cell(play_view("efficiency"), 0, "elapsed_s").integer, 201 * MS);
    CHECK_EQUAL(play_view("verdict")->row_count, 0);
    CHECK(play_says(play_view("verdict"), "The run is healthy"));
}

int main(void)
{
    test_only_the_extra_work_is_charged();
    test_two_causes_at_one_call_site_each_name_their_own_waiter();
    test_other_work_of_equal_length_is_no_cause();
    test_a_chain_leads_back_to_each_source();
    test_a_rotating_hot_spot_is_found();
    test_a_rank_that_is_late_as_often_is_named_too();
    test_steps_shorter_than_the_sampling_period();
    test_slow_hosts_are_told_from_more_work();
    test_an_imbalance_that_transfer_masks();
    test_an_imbalance_that_a_shared_core_masks();
    test_a_small_guess_does_not_hide_a_masked_imbalance();
    test_a_slow_kernel();
    test_an_idle_main_thread_stands_for_its_workers();
    test_a_wait_for_a_thread_without_a_core_counts_for_its_work();
    test_an_openmp_wait_without_work_behind_it_is_time_off_the_cpu();
    test_a_wait_for_a_thread_that_writes_counts_for_the_file_call();
    test_the_file_calls_of_a_rank_are_one_finding();
    test_a_sleep_beside_file_calls_is_a_finding_of_its_own();
    test_os_calls_that_all_ranks_make_are_named();
    test_many_small_functions_are_one_finding();
    test_a_healthy_run_is_told_so();
    return 0;
}
