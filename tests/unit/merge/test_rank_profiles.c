/* The profile of runs whose every nanosecond is known. A sample period is 1 ms. */
#include "runtime/base/memory.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <stdlib.h>

static int64_t self_of(const struct hp_query *query, const char *path)
{
    return synthetic_profile_row(query, 0, path).self_ns;
}

static void call(struct synthetic_rank *rank, const char *path, int64_t begin, int64_t length)
{
    synthetic_event(rank, 0, HP_EVENT_CALL, synthetic_path(rank, path), begin, length);
}

static void sample(struct synthetic_rank *rank, uint32_t thread, const char *path, int64_t at,
                   int64_t weight)
{
    synthetic_event(rank, thread, HP_EVENT_SAMPLE, synthetic_path(rank, path), at, weight);
}

/* Sampling alone would split the time 1:3. */
static void test_classes_keep_their_own_time(bool cycles)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = cycles});
    uint32_t first = synthetic_path(&rank, "main;MPI_A"),
             second = synthetic_path(&rank, "main;MPI_B");
    for (int64_t step = 0, at = 0; step < 10000; step++, at += 100 * US) {
        synthetic_event(&rank, 0, HP_EVENT_CALL, first, at, 10 * US);
        if (step == 7)
            sample(&rank, 0, "main;long", at + 20 * US, MS);
        synthetic_event(&rank, 0, HP_EVENT_CALL, second, at + 70 * US, 10 * US);
        if (step >= 20 && step < 23)
            sample(&rank, 0, step == 20 ? "main;short" : "main;other", at + 90 * US, MS);
    }
    call(&rank, "main;" HP_LABEL_CLOCK_SYNC, SECOND - 20 * US, 20 * US);
    synthetic_end(&rank, SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(self_of(query, "main;long"), 600 * MS);
    CHECK_EQUAL(self_of(query, "main;short"), 9999 * 20 * US / 3);
    CHECK_EQUAL(self_of(query, "main;other"), 9999 * 40 * US / 3);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "main;other").samples, 2);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "main;MPI_A").calls, 10000);
    CHECK_EQUAL(self_of(query, "main;" HP_LABEL_CLOCK_SYNC), 20 * US);
    CHECK_EQUAL(query->run.ranks.items[0].mpi_ns, 200 * MS);
    CHECK_EQUAL(query->run.ranks.items[0].wall_ns, SECOND);
    CHECK_EQUAL(query->run.ranks.items[0].last_node,
                synthetic_profile_row(query, 0, "main;MPI_B").node);
    CHECK(hp_summary(query)->complete && !query->run.notes.count);
    hp_query_destroy(query);
}

static void test_small_classes_pool_and_threads_count_by_role(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    sample(&rank, 0, "main;a", MS / 2, MS);
    call(&rank, "main;MPI_A", MS, MS);
    sample(&rank, 0, "main;b", 3 * MS, 2 * MS);
    call(&rank, "main;MPI_B", 5 * MS, MS);
    synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, 15 * MS, 5 * MS);

    uint32_t helper = synthetic_thread(&rank, 0, 0), child = synthetic_thread(&rank, 1, 0);
    synthetic_event(&rank, helper, HP_EVENT_OFF_CPU, HP_NONE, 16 * MS, 14 * MS);
    sample(&rank, child, "child", SECOND, MS);
    synthetic_end(&rank, 16 * MS);

    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(self_of(query, "main;a"), 3 * MS);
    CHECK_EQUAL(self_of(query, "main;b"), 6 * MS);
    CHECK_EQUAL(self_of(query, HP_LABEL_OFF_CPU), 5 * MS);
    CHECK_EQUAL(self_of(query, HP_LABEL_UNSAMPLED), 2 * MS);
    CHECK_EQUAL(self_of(query, "child"), 0);
    CHECK_EQUAL(query->run.ranks.items[0].thread_count, 2);
    CHECK_EQUAL(query->run.ranks.items[0].compute_ns, 11 * MS);
    CHECK_EQUAL(query->wall_ns, 16 * MS);
    CHECK(synthetic_has_note(query, "used 1.00 s of CPU time"));
    hp_query_destroy(query);
}

static void test_a_script_yields_to_its_program(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    rank.snapshot.state.rank_process = HP_NONE;
    rank.snapshot.state.mpi_phase = HP_MPI_UNUSED;
    uint32_t program = synthetic_thread(&rank, 1, SECOND);
    sample(&rank, program, "work", 2 * SECOND, MS);
    synthetic_event(&rank, program, HP_EVENT_OFF_CPU, HP_NONE, 3 * SECOND, SECOND);
    synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, 4 * SECOND, 4 * SECOND - MS);
    synthetic_end(&rank, 4 * SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(query->run.ranks.items[0].wall_ns, 2 * SECOND);
    CHECK_EQUAL(query->run.ranks.items[0].off_cpu_ns, SECOND);
    CHECK_EQUAL(query->run.ranks.items[0].compute_ns, SECOND + MS);
    hp_query_destroy(query);

    query = synthetic_load(folder, 1500 * MS, 2250 * MS);
    CHECK_EQUAL(self_of(query, "work"), 500 * MS);
    CHECK_EQUAL(self_of(query, HP_LABEL_OFF_CPU), 250 * MS);
    hp_query_destroy(query);
}

static void test_polls_long_calls_and_pauses(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, NULL);
    uint32_t test = synthetic_path(&rank, "MPI_Test");
    synthetic_add(&rank, 0, (struct hp_signature){.path = test, .op = HP_OP_POLL, .request = 500},
                  0, SECOND);
    call(&rank, "MPI_Recv", SECOND, 20 * SECOND);
    synthetic_event(&rank, 0, HP_EVENT_RESUME, HP_NONE, 30 * SECOND, 0);
    synthetic_end(&rank, 40 * SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "MPI_Test").calls, 500);
    CHECK_EQUAL(self_of(query, "MPI_Recv"), 20 * SECOND);
    CHECK_EQUAL(self_of(query, HP_LABEL_UNSAMPLED), 10 * SECOND);
    CHECK_EQUAL(query->run.ranks.items[0].wall_ns, 31 * SECOND);
    hp_query_destroy(query);
}

static void test_totals_and_an_open_call(void)
{
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 2, NULL);
    struct hp_signature send = {.sent = 1024,
                                .path = synthetic_path(&rank, "main;MPI_Send"),
                                .object = SYNTHETIC_WORLD,
                                .peer = 1,
                                .op = HP_OP_SEND};
    synthetic_add(&rank, 0, send, 0, SECOND);
    send.sent = 7000;
    const struct hp_total_row totals[] = {
        {send, 70, 2 * SECOND, 0, 0},
        {{.kind = HP_EVENT_SAMPLE, .path = synthetic_path(&rank, "main;work")}, 9, 9 * MS, 0, 0},
        {{.kind = HP_EVENT_OFF_CPU}, 1, SECOND, 0, 0},
        {{.kind = HP_EVENT_THREAD_END}, 0, 7 * SECOND, 0, 0},
    };
    struct hp_open_call_row open = {synthetic_ticks(&rank, 8 * SECOND),
                                    0,
                                    synthetic_path(&rank, "main;MPI_Recv"),
                                    SYNTHETIC_WORLD,
                                    1,
                                    7};
    rank.snapshot = (struct hp_snapshot){.state = rank.snapshot.state,
                                         .open_calls = &open,
                                         .totals = totals,
                                         .open_call_count = 1,
                                         .total_count = HP_COUNT_OF(totals)};
    rank.snapshot.state.profile_since = synthetic_ticks(&rank, SECOND);
    rank.snapshot.state.ending = HP_ENDING_KILLED;
    synthetic_end(&rank, 10 * SECOND);

    struct hp_query *query = synthetic_merge(folder, 0);
    const struct hp_rank_row *own = &query->run.ranks.items[0];
    CHECK_EQUAL(synthetic_profile_row(query, 0, "main;MPI_Send").calls, 71);
    CHECK_EQUAL(synthetic_traffic(query).bytes, 8024);
    CHECK_EQUAL(self_of(query, "main;work"), 4 * SECOND);
    CHECK_EQUAL(self_of(query, "main;MPI_Recv"), 2 * SECOND);
    CHECK_EQUAL(own->wall_ns, 10 * SECOND);
    CHECK_EQUAL(own->last_node, synthetic_profile_row(query, 0, "main;MPI_Recv").node);
    CHECK(own->open_calls.count == 1 && hp_open_calls_of(query, own)->peer == 1 &&
          hp_open_calls_of(query, own)->tag == 7);
    CHECK_EQUAL(hp_open_calls_of(query, own)->duration_ns, 2 * SECOND);
    CHECK(own->object_profile.count == 1 && hp_object_profile_rows_of(query, own)->calls == 72);
    CHECK_TEXT(
        hp_query_text(query,
                      query->run.objects.items[hp_object_profile_rows_of(query, own)->object].name),
        "MPI_COMM_WORLD");
    CHECK(own->sizes.count == 1 && hp_sizes_of(query, own)->bin == 11 &&
          hp_sizes_of(query, own)->count == 1);
    CHECK(synthetic_has_note(query, "only totals were kept from 1.000 s") &&
          !hp_summary(query)->complete);
    hp_query_destroy(query);

    query = synthetic_load(folder, 0, 5 * SECOND);
    CHECK_EQUAL(synthetic_profile_row(query, 0, "main;MPI_Send").calls, 1);
    CHECK(synthetic_has_note(query, "totals cannot be cut"));
    hp_query_destroy(query);
}

/* Whatever the cuts, the pieces add up to the whole and each piece to its length. */
static void test_intervals_add_up(uint64_t seed)
{
    random_seed(seed);
    struct synthetic_rank rank;
    const char *folder = synthetic_folder();
    synthetic_begin(&rank, folder, 0, 1, &(struct synthetic_host){.cycles = seed % 2});
    uint32_t paths[] = {synthetic_path(&rank, "MPI_A"), synthetic_path(&rank, "work")};
    int64_t at = 0, calls = 0, call_ns = 0, idle_ns = 0;
    for (int i = 0; i < 3000; i++) {
        int64_t gap = 1 + (int64_t)random_below(MS), length = (int64_t)random_below(gap);
        at += gap;
        switch (random_below(4)) {
        case 0:
            synthetic_event(&rank, 0, HP_EVENT_SAMPLE, paths[1], at, MS);
            break;
        case 1:
            synthetic_event(&rank, 0, HP_EVENT_OFF_CPU, HP_NONE, at, length);
            idle_ns += length;
            break;
        default:
            synthetic_event(&rank, 0, HP_EVENT_CALL, paths[0], at, length);
            at += length, call_ns += length, calls++;
        }
        if (random_below(300) == 0)
            synthetic_flush(&rank, at);
    }
    synthetic_end(&rank, ++at);

    int64_t pieces = 0;
    for (int64_t from = 0, to; from < at; from = to, pieces++) {
        to = from + 1 + (int64_t)random_below(at / 3);
        to = HP_MIN(to, at);
        struct hp_query *query = synthetic_load(folder, from, to);
        const struct hp_rank_row *own = &query->run.ranks.items[0];
        CHECK(llabs(own->wall_ns - (to - from)) <= 1 && query->wall_ns == to - from);
        CHECK(llabs(own->compute_ns + own->mpi_ns + own->off_cpu_ns - own->wall_ns) <= 2);
        calls -= (int64_t)synthetic_profile_row(query, 0, "MPI_A").calls;
        call_ns -= own->mpi_ns;
        idle_ns -= own->off_cpu_ns;
        hp_query_destroy(query);
    }
    CHECK(calls == 0 && llabs(call_ns) <= pieces && llabs(idle_ns) <= pieces);
}

int main(void)
{
    test_classes_keep_their_own_time(false);
    test_classes_keep_their_own_time(true);
    test_small_classes_pool_and_threads_count_by_role();
    test_a_script_yields_to_its_program();
    test_polls_long_calls_and_pauses();
    test_totals_and_an_open_call();
    for (uint64_t seed = 1; seed <= 6; seed++)
        test_intervals_add_up(seed);
    return 0;
}
