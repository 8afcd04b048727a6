/* Who holds up an unfinished run. */
#include "analysis/diagnosis/hangs.h"
#include "runtime/format/tables/usage.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/sketch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RANKS = 4096
};

static struct hp_run *run;

static void sketch_running(size_t ranks)
{
    run = &sketch_begin(ranks)->run;
    run->summary.items->complete = false;
    for (size_t r = 0; r < ranks; r++) {
        sketch_rank(r)->complete = false;
        sketch_rank(r)->ending = HP_ENDING_UNKNOWN;
        (void)HP_PUSH(run->open_calls);
    }
}

static struct hp_unfinished_row *stop_in(size_t rank, const char *path, int32_t peer)
{
    struct hp_unfinished_row *call = &run->open_calls.items[rank];
    *call = (struct hp_unfinished_row){.node = sketch_node(path),
                                       .object = HP_NONE,
                                       .peer = peer,
                                       .tag = 7,
                                       .duration_ns = 41000 * MS};
    sketch_rank(rank)->open_calls = (struct hp_row_range){.first = rank, .count = 1};
    sketch_rank(rank)->last_node = call->node;
    return call;
}

static void stop_in_allreduce(size_t rank, const struct hp_member_row *absent)
{
    struct hp_unfinished_row *call = stop_in(rank, "main@88;MPI_Allreduce", HP_PEER_NONE);
    call->op = HP_OP_COLLECTIVE;
    call->absent = HP_APPEND(run->members, absent, 1);
}

static void test_receive_against_collective(void)
{
    static const struct hp_member_row last = {63, 1, 1};
    sketch_running(64);
    for (size_t r = 0; r < 63; r++)
        stop_in_allreduce(r, &last);
    stop_in(63, "main@9;halo@40;MPI_Recv", 5);
    CHECK_TEXT(sketch_text("hangs"),
               "The run has not finished normally. Where its ranks were last recorded:\n"
               "  - rank 63 in MPI_Recv at solver.c:40 (halo) from rank 5, tag 7, for 41.0 s\n"
               "  - ranks 0-62 in MPI_Allreduce at solver.c:88 (main), for 41.0 s; rank 63 has not "
               "entered it\n"
               "This looks like a deadlock: rank 5 waits for rank 63, which waits for rank 5.\n");
    CHECK(strncmp(sketch_overview(), sketch_text("hangs"), strlen(sketch_text("hangs"))) == 0);
    const struct hp_table *table = sketch_table("hangs");
    CHECK_TEXT(cell_at(table, 0, "waits_for").text, "5");
    CHECK_EQUAL(cell_at(table, 0, "tag").integer, 7);
    CHECK_TEXT(cell_at(table, 1, "deadlocked").text, "5");
    CHECK_EQUAL(cell_at(table, 1, "tag").integer, HP_UNKNOWN);

    sketch_rank(0)->ending = HP_ENDING_KILLED;
    CHECK_EQUAL(sketch_table("hangs")->row_count, 2);
    CHECK(!cell_at(sketch_table("hangs"), 1, "ended").text);

    run->open_calls.items[63].duration_ns = 2 * MS;
    CHECK(!strstr(sketch_text("hangs"), "deadlock"));
}

static void test_chain_ends_at_a_rank_outside_mpi(void)
{
    sketch_running(3);
    stop_in(0, "main@5;MPI_Ssend", 1);
    stop_in(1, "main@6;MPI_Recv", 2);
    sketch_rank(2)->last_node = sketch_node("main@4;MPI_Barrier");
    const char *text = sketch_text("hangs");
    CHECK_SAYS(text, "rank 0 in MPI_Ssend at solver.c:5 (main) to rank 1");
    CHECK_SAYS(text, "rank 2 outside MPI, after MPI_Barrier at solver.c:4");
    CHECK_SAYS(text, "Ranks 0-1 wait for rank 2, which is outside MPI.");
    run->open_calls.items[1].peer = 9;
    CHECK_SAYS(sketch_text("hangs"), "wait for rank 9, of which this report has no record.");
    run->open_calls.items[1].peer = HP_PEER_ANY;
    CHECK_SAYS(sketch_text("hangs"), "Rank 0 waits for rank 1, whose own call waits for no known");
}

/* Requests stay pending until MPI_Waitall returns, so 0 and 1 seem to wait for each other. */
static void test_cycle_with_a_way_out_is_no_deadlock(void)
{

    static const int32_t peers[] = {1, 0, 2};
    sketch_running(3);
    for (size_t i = 0; i < 3; i++)
        *HP_PUSH(run->pending) = (struct hp_unfinished_row){.node = sketch_node("main@3;MPI_Irecv"),
                                                            .object = HP_NONE,
                                                            .peer = peers[i],
                                                            .op = HP_OP_RECV_POST};
    for (size_t r = 0; r < 2; r++) {
        stop_in(r, "main@5;MPI_Waitall", HP_PEER_NONE);
        sketch_rank(r)->pending = (struct hp_row_range){.first = r, .count = r + 1};
    }
    const char *text = sketch_text("hangs");
    CHECK_SAYS(text,
               "MPI_Waitall at solver.c:5 (main), with pending MPI_Irecv from ranks 0-2, tag 0");
    CHECK_SAYS(text, "Ranks 0-1 wait for rank 2");
    CHECK(!strstr(text, "deadlock"));
}

static void test_crash_shows_its_stack(void)
{
    static const struct hp_member_row second = {1, 1, 1};
    sketch_running(2);
    stop_in_allreduce(0, &second);
    stop_in(1, "main@9;step@30;poke@12", HP_PEER_NONE);
    sketch_rank(1)->ending = HP_ENDING_SIGNAL;
    sketch_rank(1)->code = SIGSEGV;
    CHECK_SAYS(sketch_text("hangs"),
               "Rank 0 waits for rank 1, which crashed. "
               "Stack of rank 1 at signal 11 (SIGSEGV): #0 poke at solver.c:12 "
               "#1 step at solver.c:30 #2 main at solver.c:9");
    CHECK_TEXT(cell_at(sketch_table("hangs"), 0, "stack").text,
               "main at solver.c:9;step at solver.c:30;poke at solver.c:12");
}

static void test_large_runs_stay_short(void)
{
    static const struct hp_member_row even = {0, 2, MAX_RANKS / 2}, odd = {1, 2, MAX_RANKS / 2};
    sketch_running(MAX_RANKS);
    for (size_t r = 0; r < MAX_RANKS; r++)
        stop_in(r, "main@5;MPI_Ssend", (int32_t)(r + 1) % MAX_RANKS);
    CHECK_SAYS(sketch_text("hangs"), "and so on round 4096 ranks, back to rank 0.");
    for (size_t r = 0; r < MAX_RANKS; r++)
        stop_in_allreduce(r, r % 2 ? &even : &odd);
    CHECK_SAYS(sketch_text("hangs"), "In all, ranks 0-4095 are in such cycles.");
    for (size_t r = 0; r < MAX_RANKS; r++)
        stop_in(r, hp_format_short("main@%zu;MPI_Recv", r + 1).text, 0);
    CHECK_SAYS(sketch_overview(), "rank 0 waits for itself.");
    CHECK(count_lines(sketch_overview()) < 30);
}

/* Ranks that all ended by SIGTERM after `ms`. */
static void sketch_stopped(size_t ranks, int64_t ms)
{
    sketch_running(ranks);
    for (size_t r = 0; r < ranks; r++) {
        sketch_spend(r, "main@2;MPI_Barrier", MS)->calls = 1000;
        struct hp_rank_row *rank = sketch_rank(r);
        rank->ending = HP_ENDING_SIGNAL;
        rank->code = SIGTERM;
        rank->mpi_phase = HP_MPI_STARTED;
        rank->end_ns = rank->wall_ns = ms * MS;
        rank->since_call_ns = HP_UNKNOWN;
    }
}

/* `place` is the name of the outcome's node, or NULL. */
static void check_outcome(enum hp_outcome_kind kind, const char *ranks, const char *place,
                          const char *words)
{
    struct hp_outcome outcome;
    const struct hp_call_tree *tree = sketch_context()->tree;
    hp_outcome_init(&outcome, tree);
    CHECK_SAYS(outcome.text ? outcome.text : "", words);
    CHECK_EQUAL(outcome.kind, kind);
    char *list = hp_rank_set_format(&outcome.ranks, 0);
    CHECK_TEXT(list, ranks);
    CHECK_TEXT(outcome.node == HP_NONE ? "" : hp_node_name(tree->query, outcome.node),
               place ? place : "");
    free(list);
    hp_outcome_deinit(&outcome);
}

static void test_a_wait_is_a_hang_only_if_it_is_long_for_the_run(void)
{
    sketch_stopped(2, 60000);
    struct hp_unfinished_row *call = stop_in(0, "main@5;MPI_Recv", 1);
    stop_in(1, "main@9;converge@12", HP_PEER_NONE);
    check_outcome(HP_OUTCOME_HANG, "1", "converge", "hung for its last 41.0 s: rank 0 waits in");

    sketch_rank(1)->since_call_ns = MS; /* it still talks to others */
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    sketch_rank(1)->since_call_ns = HP_UNKNOWN;

    call->thread = sketch_rank(0)->main_thread + 1; /* a helper waits, and the main thread works */
    sketch_rank(0)->compute_ns = 59000 * MS;
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    call->thread = sketch_rank(0)->main_thread;
    check_outcome(HP_OUTCOME_HANG, "1", "converge", "for rank 1.");

    sketch_rank(0)->end_ns = sketch_rank(1)->end_ns = 3600000 * MS;
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    sketch_rank(0)->end_ns = sketch_rank(1)->end_ns = 60000 * MS;

    *HP_PUSH(run->wait_results.wait_sums) = (struct hp_wait_sum_row){.longest_ns = 15000 * MS};
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    stop_in(1, "main@7;MPI_Recv", 0);
    check_outcome(HP_OUTCOME_HANG, "0-1", "MPI_Recv", "wait for each other in a deadlock");
    stop_in(0, "main@5;MPI_Recv", HP_PEER_ANY);
    stop_in(1, "main@5;MPI_Recv", HP_PEER_ANY);
    run->wait_results.wait_sums.count = 0;
    check_outcome(HP_OUTCOME_HANG, "0-1", "MPI_Recv", "no rank is left");

    sketch_stopped(3, 60000);
    stop_in(0, "main@5;MPI_Sendrecv", 1);
    stop_in(1, "main@6;MPI_Recv", 0);
    check_outcome(HP_OUTCOME_HANG, "2", NULL, "which rank 2 no longer calls");
}

/* The kernel's reading of the rank's main thread, until the end of a run of 60 s. */
static struct hp_thread_use_row *use_core(size_t rank, int64_t from_ms, int64_t running_ms,
                                          int64_t runnable_ms)
{
    struct hp_rows *table = &run->collector_rows[HP_THREAD_USE_TABLE];
    table->items =
        hp_grow(table->items, &table->capacity, table->count + 1, sizeof(struct hp_thread_use_row));
    struct hp_thread_use_row *row = (struct hp_thread_use_row *)table->items + table->count++;
    *row = (struct hp_thread_use_row){.head = {.rank = (int32_t)rank,
                                               .thread = sketch_rank(rank)->main_thread,
                                               .begin = from_ms * MS,
                                               .end = 60000 * MS},
                                      .core = -1,
                                      .role = HP_THREAD_MAIN,
                                      .user_ns = running_ms * MS,
                                      .runnable_ns = runnable_ms * MS};
    return row;
}

static void test_a_wait_for_a_rank_that_computes_is_no_hang(void)
{
    static const int32_t peers[] = {1, HP_PEER_ANY};
    for (size_t i = 0; i < HP_COUNT_OF(peers); i++) {
        sketch_stopped(2, 60000);
        stop_in(0, "main@5;MPI_Recv", peers[i]);
        stop_in(1, "main@9;converge@12", HP_PEER_NONE);
        struct hp_thread_use_row *use = use_core(1, 19000, 1000, 40000);
        check_outcome(HP_OUTCOME_STOPPED, "", NULL,
                      "time limit. For the last 41.0 s, rank 0 waited while rank 1 computed, last "
                      "seen in converge");
        use->role = HP_THREAD_LIBRARY;
        check_outcome(HP_OUTCOME_HANG, "1", "converge", "hung");
        use->role = HP_THREAD_MAIN;
        use->head.begin = 0; /* it worked only at first */
        use->head.end = 25000 * MS;
        *HP_PUSH(run->other_processes) =
            (struct hp_other_processes_row){.rank = 1, .cpu_ns = 30000 * MS, .function = HP_NONE};
        check_outcome(HP_OUTCOME_HANG, "1", "converge", "hung");
        stop_in(1, "main@9;libc.so.6!wait4", HP_PEER_NONE);
        check_outcome(HP_OUTCOME_STOPPED, "", NULL, "while rank 1 computed");
    }
}

static void test_work_between_polls_on_a_shared_core_is_no_deadlock(void)
{
    sketch_stopped(2, 60000);
    for (size_t r = 0; r < 2; r++) {
        stop_in(r, "main@5;MPI_Test", HP_PEER_NONE);
        *HP_PUSH(run->pending) = (struct hp_unfinished_row){.node = sketch_node("main@3;MPI_Irecv"),
                                                            .object = HP_NONE,
                                                            .peer = 1 - (int32_t)r,
                                                            .duration_ns = 59000 * MS,
                                                            .op = HP_OP_RECV_POST};
        sketch_rank(r)->pending = (struct hp_row_range){.first = r, .count = 1};
        sketch_rank(r)->compute_ns = 1000 * MS;
        use_core(r, 0, 1100, 40000); /* it sleeps between its polls */
    }
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    for (int32_t r = 0; r < 2; r++)
        *HP_PUSH(run->final_polls) =
            (struct hp_final_polls_row){.length_ns = 59000 * MS,
                                        .quiet_ns = 59000 * MS,
                                        .node = sketch_node("main@5;MPI_Test"),
                                        .rank = r,
                                        .thread = sketch_rank((size_t)r)->main_thread};
    check_outcome(HP_OUTCOME_HANG, "0-1", "MPI_Test", "deadlock");

    run->final_polls.count = 0;
    sketch_rank(0)->profile_since = sketch_rank(1)->profile_since = 1;
    check_outcome(HP_OUTCOME_HANG, "0-1", "MPI_Test", "deadlock");
    CHECK_SAYS(sketch_text("hangs"), "This looks like a deadlock");
    sketch_rank(0)->compute_ns = sketch_rank(1)->compute_ns = 19000 * MS;
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
}

static void test_threads_that_all_wait_are_a_hang(void)
{
    sketch_stopped(1, 60000);
    stop_in(0, "main@9;stage@12;libc.so.6!pthread_cond_wait", HP_PEER_NONE);
    struct hp_thread_use_row *use = use_core(0, 0, 5000, 0);
    use->head.end = 5000 * MS;
    check_outcome(HP_OUTCOME_HANG, "0", "stage", "last 55.0 s: no thread runs");
    stop_in(0, "main@9;stage@12;libc.so.6!nanosleep", HP_PEER_NONE);
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
    stop_in(0, "main@9;stage@12;libc.so.6!pthread_cond_wait", HP_PEER_NONE);
    use_core(0, 5000, 50000, 0)->head.thread++;
    check_outcome(HP_OUTCOME_STOPPED, "", NULL, "stopped from outside");
}

static void test_the_first_failure_is_the_crash(void)
{
    sketch_stopped(3, 60000);
    stop_in(0, "main@5;MPI_Recv", 1);
    struct hp_rank_row *second = sketch_rank(1);
    second->ending = HP_ENDING_KILLED;
    check_outcome(HP_OUTCOME_HANG, "1", NULL, "hung"); /* by the launcher, with the rest */
    second->end_ns = 19000 * MS;
    check_outcome(HP_OUTCOME_CRASH, "1", NULL, "Rank 1 was killed");
    second->ending = HP_ENDING_EXIT;
    second->code = 0;
    check_outcome(HP_OUTCOME_CRASH, "1", NULL, "status 0 and without MPI_Finalize");
    sketch_rank(2)->ending = HP_ENDING_ABORT;
    check_outcome(HP_OUTCOME_CRASH, "1", NULL, "Rank 1 exited");
    stop_in(1, "main@9;poke@12", HP_PEER_NONE);
    second->ending = HP_ENDING_SIGNAL;
    second->code = SIGFPE;
    check_outcome(HP_OUTCOME_CRASH, "1", "poke", "signal 8 (SIGFPE) in poke at solver.c:12");

    stop_in(1, "main@9;check@20;libc.so.6!abort;libc.so.6!raise", HP_PEER_NONE);
    check_outcome(HP_OUTCOME_CRASH, "1", "check", "in check at solver.c:20");

    sketch_stopped(2, 60000); /* deadlocked until their library found the launcher gone */
    for (size_t r = 0; r < 2; r++) {
        stop_in(r, "main@5;MPI_Recv", 1 - (int32_t)r);
        sketch_rank(r)->ending = HP_ENDING_EXIT;
        sketch_rank(r)->code = 1;
    }
    check_outcome(HP_OUTCOME_HANG, "0-1", "MPI_Recv", "deadlock");

    sketch_stopped(2, 1000);
    for (size_t r = 0; r < 2; r++) {
        sketch_rank(r)->ending = HP_ENDING_EXIT;
        sketch_rank(r)->code = 0;
    }
    check_outcome(HP_OUTCOME_FINISHED, "", NULL, "");
}

static void test_a_dead_recorder_is_no_running_job(void)
{
    sketch_stopped(2, 6000);
    sketch_rank(0)->ending = HP_ENDING_EXIT;
    sketch_rank(0)->mpi_phase = HP_MPI_FINALIZED;
    sketch_rank(1)->ending = HP_ENDING_UNKNOWN;
    sketch_rank(1)->code = 0;
    sketch_rank(1)->end_ns = 3000 * MS;
    stop_in(1, "main@5;MPI_Recv", 0)->duration_ns = 2900 * MS;
    check_outcome(HP_OUTCOME_UNKNOWN, "1", NULL, "breaks off after 3.0");
    sketch_rank(0)->ending = HP_ENDING_UNKNOWN;
    sketch_rank(0)->code = HP_CODE_RUNNING;
    check_outcome(HP_OUTCOME_RUNNING, "", NULL, "The job is running");
}

int main(void)
{
    test_a_wait_is_a_hang_only_if_it_is_long_for_the_run();
    test_a_wait_for_a_rank_that_computes_is_no_hang();
    test_work_between_polls_on_a_shared_core_is_no_deadlock();
    test_threads_that_all_wait_are_a_hang();
    test_the_first_failure_is_the_crash();
    test_a_dead_recorder_is_no_running_job();
    test_receive_against_collective();
    test_chain_ends_at_a_rank_outside_mpi();
    test_cycle_with_a_way_out_is_no_deadlock();
    test_crash_shows_its_stack();
    test_large_runs_stay_short();
    return 0;
}
