/* Predictions, against a simulation of the same random program with the change really made. */
#include "analysis/diagnosis/what_if.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <stdlib.h>

enum {
    SEEDS = 30,
    STEPS = 12,
    MESSAGE_BYTES = 1 << 20,
};

struct variant {
    bool is_recorded;
    int64_t divisor; /* of the time in `tuned` */
    bool is_balanced;
};

static struct {
    int size;
    struct variant variant;
    int64_t now[PLAY_RANKS];
} sim;

static void work(int r, const char *path, int64_t ns)
{
    if (sim.variant.is_recorded)
        play_work(r, path, sim.now[r], sim.now[r] + ns);
    sim.now[r] += ns;
}

static void call(int r, const char *path, int64_t needed_ns, int64_t transfer_ns,
                 struct hp_signature operation)
{
    int64_t end_ns = HP_MAX(sim.now[r], needed_ns) + transfer_ns + 1; /* no call takes no time */
    if (sim.variant.is_recorded)
        play_call(r, path, sim.now[r], end_ns, operation);
    sim.now[r] = end_ns;
}

static void barrier(const char *path)
{
    int64_t last_ns = 0;
    for (int r = 0; r < sim.size; r++)
        last_ns = HP_MAX(last_ns, sim.now[r]);
    for (int r = 0; r < sim.size; r++)
        call(r, path, last_ns, 0, TOGETHER(BARRIER, -1, ));
}

static void shift(void)
{
    int64_t sent_ns[PLAY_RANKS] = {0};
    for (int r = 0; r < sim.size; r++) {
        sent_ns[r] = sim.now[r];
        call(r, "main;MPI_Send", 0, 0, OP(SEND, .peer = (r + 1) % sim.size));
    }
    for (int r = 0; r < sim.size; r++) {
        int from = (r + sim.size - 1) % sim.size;
        call(r, "main;MPI_Recv", sent_ns[from], 0, OP(RECV, .peer = from));
    }
}

/* In whole milliseconds, so that each has one sample. */
static void run_tuned(void)
{
    int64_t ns[PLAY_RANKS] = {0}, sum_ns = 0;
    for (int r = 0; r < sim.size; r++)
        sum_ns += ns[r] = (int64_t)random_below(20) * MS;
    for (int r = 0; r < sim.size; r++)
        work(r, "main;tuned;leaf",
             (sim.variant.is_balanced ? sum_ns / sim.size : ns[r]) / sim.variant.divisor);
}

/* Returns the elapsed time. Balancing is defined between two synchronisations. */
static int64_t simulate(uint64_t seed, struct variant variant)
{
    random_seed(seed);
    sim = (__typeof__(sim)){.size = 2 + (int)random_below(PLAY_RANKS - 1), .variant = variant};
    if (variant.is_recorded)
        play_begin(sim.size, 0);
    for (int step = 0; step < STEPS; step++) {
        for (int r = 0; r < sim.size; r++) {
            work(r, "main;other", (int64_t)(random_below(20) * MS + random_below(US)));
            call(r, "main;MPI_Wtime", 0, 0, OP(NONE, .peer = -1));
        }
        run_tuned();
        if (seed % 2 && random_below(3))
            shift();
        else
            barrier("main;MPI_Barrier");
    }
    barrier("main;end;MPI_Barrier");
    return sim.now[0];
}

typedef int parser(const char *text, void *value, struct hp_error *err);

static int64_t saving_of(const struct hp_query *query, parser *parse, const char *text)
{
    struct hp_what_if what_if = HP_WHAT_IF_NOTHING;
    struct hp_call_tree tree;
    struct hp_error err;
    hp_call_tree_init(&tree, query);
    CHECK(parse(text, &what_if, &err) == 0);
    CHECK(hp_what_if_predict(&what_if, &tree, &(struct hp_rank_set){0}, &err) == 0);
    hp_call_tree_deinit(&tree);
    hp_what_if_deinit(&what_if);
    return what_if.saving_ns;
}

static void check_close(int64_t found_ns, int64_t expected_ns)
{
    CHECK_EQUAL(llabs(found_ns - expected_ns) < US ? expected_ns : found_ns, expected_ns);
}

static void test_a_random_program(uint64_t seed)
{
    int64_t elapsed_ns = simulate(seed, (struct variant){.is_recorded = true, .divisor = 1});
    const struct hp_query *query = play_end(elapsed_ns);
    CHECK_EQUAL(saving_of(query, hp_parse_faster, "tuned=1"), 0);
    check_close(saving_of(query, hp_parse_faster, "tuned=4x"),
                elapsed_ns - simulate(seed, (struct variant){.divisor = 4}));
    if (seed % 2 == 0)
        check_close(saving_of(query, hp_parse_balance, "tuned"),
                    elapsed_ns -
                        simulate(seed, (struct variant){.divisor = 1, .is_balanced = true}));
    CHECK_EQUAL(saving_of(play_span(elapsed_ns / 3, elapsed_ns / 2), hp_parse_faster, "main=1"), 0);
}

static const struct hp_query *play_two_roles(void)
{
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    for (int step = 0; step < 10; step++) {
        work(0, "main;fluid", 30 * MS);
        work(1, "main;solid", 20 * MS);
        barrier("main;MPI_Barrier");
    }
    return play_end(sim.now[0]);
}

static void test_a_saving_ends_where_another_rank_is_the_last(void)
{
    const struct hp_query *query = play_two_roles();
    CHECK_EQUAL(saving_of(query, hp_parse_faster, "solid=inf"), 0);
    check_close(saving_of(query, hp_parse_faster, "fluid=inf"), 100 * MS);
    check_close(saving_of(query, hp_parse_faster, "solid=0.5"), -100 * MS);
    check_close(saving_of(play_span(0, 150 * MS), hp_parse_faster, "fluid=3"), 50 * MS);
}

/* Rank 0 works before and after its send. Rank 1 posts the receive 10 ms before that. */
static int64_t saving_before(const char *name, struct hp_signature send,
                             struct hp_signature receive)
{
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    work(0, "main;prepare", 40 * MS);
    work(1, "main;other", 30 * MS);
    call(1, "main;MPI_Recv", sim.now[0], 0, receive);
    call(0, name, 0, 0, send);
    work(0, "main;finish", 100 * MS);
    barrier("main;MPI_Barrier");
    return saving_of(play_end(sim.now[0]), hp_parse_faster, "prepare=inf");
}

static int64_t saving_before_send(const char *name, uint64_t bytes, uint16_t flags)
{
    return saving_before(name, OP(SEND, .peer = 1, .sent = bytes, .flags = flags),
                         OP(RECV, .peer = 0, .received = bytes));
}

static void test_a_send_that_needs_its_receiver_is_held_back(void)
{
    check_close(saving_before_send("main;MPI_Send", 8, 0), 40 * MS);
    check_close(saving_before_send("main;MPI_Ssend", 8, 0), 10 * MS);
    check_close(saving_before_send("main;MPI_Send", MESSAGE_BYTES, 0), 10 * MS);
    check_close(saving_before_send("main;MPI_Bsend", MESSAGE_BYTES, 0), 40 * MS);
    check_close(saving_before_send("main;MPI_Start", 8, HP_FLAG_SYNCHRONOUS), 10 * MS);
    for (uint64_t bytes = 8; bytes <= MESSAGE_BYTES; bytes *= MESSAGE_BYTES / 8) {
        int64_t expected_ns = bytes == 8 ? 40 * MS : 10 * MS;
        check_close(saving_before("main;MPI_Bcast", TOGETHER(ONE_TO_ALL, 0, .sent = bytes),
                                  TOGETHER(ONE_TO_ALL, 0, .received = bytes)),
                    expected_ns);
        check_close(saving_before("main;MPI_Gather", TOGETHER(ALL_TO_ONE, 1, .sent = bytes),
                                  TOGETHER(ALL_TO_ONE, 1, .received = bytes)),
                    expected_ns);
    }
}

static void test_balancing_a_chain_saves_nothing(const int64_t sweep_ms[4])
{
    sim = (__typeof__(sim)){.size = 4, .variant.is_recorded = true};
    play_begin(4, 0);
    for (int step = 0; step < 5; step++) {
        for (int r = 0; r < 4; r++) {
            if (r)
                call(r, "main;MPI_Recv", sim.now[r - 1] - 1, 0, OP(RECV, .peer = r - 1));
            work(r, "main;sweep", sweep_ms[r] * MS);
            work(r, "main;pack", MS);
            if (r < 3)
                call(r, "main;MPI_Send", 0, 0, OP(SEND, .peer = r + 1));
        }
        barrier("main;MPI_Barrier");
    }
    check_close(saving_of(play_end(sim.now[0]), hp_parse_balance, "sweep"), 0);
    const struct hp_table *verdict = play_view("verdict");
    CHECK_TEXT(play_cell(verdict, 0, "kind").text, "serialisation");
    CHECK_TEXT(play_cell(verdict, 0, "path").text, "main;sweep");
    check_close(play_cell(verdict, 0, "saving_s").integer, 150 * MS);
}

/* 100 messages, of which each waits for the one before. */
static const struct hp_query *play_ping_pong(uint64_t bytes, int64_t transfer_ns)
{
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    for (int i = 0; i < 100; i++) {
        int from = i % 2;
        work(from, "main;reply", US);
        call(from, "main;MPI_Send", 0, 0, OP(SEND, .peer = !from, .sent = bytes));
        call(!from, "main;MPI_Recv", sim.now[from], transfer_ns,
             OP(RECV, .peer = from, .received = bytes));
    }
    barrier("main;MPI_Barrier");
    return play_end(sim.now[0]);
}

static void test_another_network(void)
{
    /* The run's latency is known to an eighth of itself. */
    const struct hp_query *query = play_ping_pong(8, 100 * US);
    CHECK(llabs(saving_of(query, hp_parse_latency, "1ms") + 90 * MS) < 10 * MS / 8);
    CHECK(llabs(saving_of(query, hp_parse_latency, "50us") - 5 * MS) < 10 * MS / 8);
    CHECK(saving_of(query, hp_parse_bandwidth, "1M") <= 0);
    query = play_ping_pong(MESSAGE_BYTES, MS);
    check_close(saving_of(query, hp_parse_bandwidth, "2000MB/s"), 50 * MS);
    check_close(saving_of(query, hp_parse_bandwidth, "250M"), -300 * MS);
    check_close(saving_of(query, hp_parse_bandwidth, "inf"), 100 * MS);
}

/* Rank 1 runs `common` and `pack` for equally long, and both end at the same barrier. */
static void test_phases_that_share_a_call_are_told_apart(int64_t phase_ns)
{
    enum {
        TURNS = 200
    };
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    for (int step = 0; step < TURNS; step++) {
        work(0, "main;common", phase_ns);
        work(1, "main;common", phase_ns);
        for (int r = 0; r < 2; r++) {
            work(r, "main;pack", phase_ns);
            barrier("main;MPI_Barrier");
        }
    }
    const struct hp_query *query = play_end(sim.now[0]);
    int64_t total_ns = TURNS * phase_ns;
    CHECK(llabs(saving_of(query, hp_parse_balance, "pack") - total_ns) < total_ns / 10);
    CHECK(llabs(saving_of(query, hp_parse_balance, "common")) < total_ns / 10);
}

/* Rank 0 is always the last, by `first` or by `second`, and only `first` has room to gain. */
static void test_a_long_gap_is_divided_by_its_own_samples(void)
{
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    for (int step = 0; step < 20; step++) {
        work(0, step % 2 ? "main;second" : "main;first", 20 * MS);
        work(1, "main;other", step % 2 ? 19 * MS : 0);
        barrier("main;MPI_Barrier");
    }
    const struct hp_query *query = play_end(sim.now[0]);
    check_close(saving_of(query, hp_parse_faster, "first=2"), 100 * MS);
    check_close(saving_of(query, hp_parse_faster, "second=2"), 10 * MS);
}

static void test_a_region_does_not_limit_the_network(void)
{
    sim = (__typeof__(sim)){.size = 2, .variant.is_recorded = true};
    play_begin(2, 0);
    for (int i = 0; i < 100; i++) {
        int from = i % 2;
        for (int r = 0; r < 2 && (i == 0 || i == 20); r++)
            (i ? play_leave : play_enter)(r, "region:start", sim.now[r]);
        work(from, "main;reply", US);
        call(from, "main;MPI_Send", 0, 0, OP(SEND, .peer = !from, .sent = MESSAGE_BYTES));
        call(!from, "main;MPI_Recv", sim.now[from], MS,
             OP(RECV, .peer = from, .received = MESSAGE_BYTES));
    }
    barrier("main;MPI_Barrier");
    play_end(sim.now[0]);
    check_close(saving_of(play_region("start", 0, INT64_MAX), hp_parse_bandwidth, "inf"), 100 * MS);
}

/* In each of 20 steps the main thread runs `prepare` for 3 ms and wakes two workers. It then runs
 * `consume` for 4 ms, while they run `decode` for 10 and `parse` for 6, and waits for both. Between
 * steps they are in the call `idle`, or in none if it is empty. If it is NULL they end, and are
 * joined one by one. A logger that nobody waits for may run throughout. */
static const struct hp_query *play_team(const char *const paths[4], const char *idle,
                                        bool has_logger)
{
    const struct hp_signature none = OP(NONE, .peer = -1);
    const int64_t step_ns = 13 * MS, end_ns = 20 * step_ns;
    play_begin(1, 0);
    for (int64_t ns = 0; ns < end_ns; ns += step_ns) {
        play_work(0, "main;prepare", ns, ns + 3 * MS);
        play_work(0, paths[0], ns + 3 * MS, ns + 7 * MS);
        if (!idle)
            play_call(0, "main;first;os:pthread_join", ns + 7 * MS, ns + 9 * MS, none);
        play_call(0, paths[1], ns + (idle ? 7 : 9) * MS, ns + step_ns, none);
    }
    for (int worker = 0; worker < 2; worker++) {
        int64_t work_ns = worker ? 6 * MS : 10 * MS;
        for (int64_t ns = 3 * MS; ns < end_ns; ns += step_ns) {
            if (!idle || ns < step_ns)
                play_thread = synthetic_thread(&play_ranks[0], 0, ns);
            else if (*idle)
                play_call(0, idle, ns - step_ns + work_ns, ns, none);
            play_work(0, paths[2 + worker], ns, ns + work_ns);
        }
    }
    play_thread = synthetic_thread(&play_ranks[0], 0, 0);
    play_work(0, "logger", 0, has_logger ? end_ns + MS : 0);
    play_thread = 0;
    play_call(0, "main;MPI_Barrier", end_ns, end_ns + MS, TOGETHER(BARRIER, -1, ));
    return play_end(end_ns + MS);
}

static void check_team(const struct hp_query *query)
{
    static const struct {
        const char *change;
        int64_t saving_ms;
    } cases[] = {{"prepare=3", 40},   {"consume=2", 0},  {"consume=0.25", -120}, {"parse=2", 0},
                 {"decode=1.25", 40}, {"decode=10", 80}, {"parse=0.5", -40}};
    for (size_t i = 0; i < HP_COUNT_OF(cases); i++) {
        int64_t ns = saving_of(query, hp_parse_faster, cases[i].change),
                expected_ns = cases[i].saving_ms * MS;
        CHECK_EQUAL(llabs(ns - expected_ns) < 5 * MS ? expected_ns : ns, expected_ns);
    }
    CHECK(play_path(0, "decode") > 190 * MS);
    CHECK(play_path(0, "consume") < 10 * MS);
    CHECK(play_path(0, "prepare") > 55 * MS);
}

static void test_a_wait_for_threads_follows_the_busiest(void)
{
    const char *const pool[] = {"main;consume", "main;os:pthread_cond_wait", "pool;decode",
                                "pool;parse"};
    check_team(play_team(pool, "pool;os:pthread_cond_wait", false));
    const char *const joined[] = {"main;consume", "main;os:pthread_join", "task;decode",
                                  "task;parse"};
    check_team(play_team(joined, NULL, true));
    const char *const team[] = {"main;region;consume", "main;region;omp:<omp end barrier>",
                                "main;region;decode", "main;region;parse"};
    check_team(play_team(team, "", true));
}

int main(void)
{
    test_phases_that_share_a_call_are_told_apart(8 * MS);
    test_phases_that_share_a_call_are_told_apart(310 * US);
    test_a_long_gap_is_divided_by_its_own_samples();
    test_a_region_does_not_limit_the_network();
    test_a_wait_for_threads_follows_the_busiest();
    test_a_saving_ends_where_another_rank_is_the_last();
    test_a_send_that_needs_its_receiver_is_held_back();
    test_balancing_a_chain_saves_nothing((int64_t[]){10, 10, 10, 10});
    test_balancing_a_chain_saves_nothing((int64_t[]){10, 20, 0, 10});
    test_another_network();
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        test_a_random_program(seed);
    return 0;
}
