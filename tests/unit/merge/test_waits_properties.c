/* Random programs, simulated beside an ideal network, against what the analysis finds. */
#include "merge/trace/indexed_table.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/play.h"

#include <stdlib.h>
#include <string.h>

enum {
    SEEDS = 40,
    EVEN_RANKS = 2, /* the number of their communicator */
};

static struct {
    int size;
    bool rendezvous, polls;
    int64_t skew_ns; /* by which calls may seem to return too early, as with a bad clock */
    int64_t now[PLAY_RANKS], ideal[PLAY_RANKS], useful[PLAY_RANKS], waited[PLAY_RANKS];
} sim;

static void compute(int r)
{
    static const char *const functions[] = {"main;a", "main;b", "main;a;c"};
    int64_t ns = 1 + (int64_t)random_below(random_below(4) ? 50 * US : 3 * MS);
    if (random_below(8))
        play_work(r, functions[random_below(3)], sim.now[r], sim.now[r] + ns);
    else
        play_sleep(r, sim.now[r], sim.now[r] + ns);
    sim.now[r] += ns;
    sim.ideal[r] += ns;
    sim.useful[r] += ns;
}

/* A call that cannot return before `needed`, or `ideal` on the ideal network. */
static void block(int r, const char *path, int64_t needed, int64_t ideal,
                  struct hp_signature operation)
{
    /* A member that comes during the transfer of a rooted collective would pass for its cause. */
    bool is_rooted = operation.op == HP_OP_COLLECTIVE && operation.peer != HP_PEER_NONE;
    int64_t end = HP_MAX(sim.now[r], needed - sim.skew_ns) + 1 +
                  (is_rooted ? 0 : (int64_t)random_below(20 * US));
    play_call(r, path, sim.now[r], end, operation);
    sim.waited[r] += HP_MAX(HP_MIN(needed, end) - sim.now[r], 0);
    sim.ideal[r] = HP_MAX(sim.ideal[r], ideal);
    sim.now[r] = end;
}

static void collective(void)
{
    int stride = 1 + (int)random_below(2), class = (int)random_below(HP_COLLECTIVE_SCAN);
    int root = (int)random_below((uint64_t)sim.size) / stride * stride;
    int64_t latest = 0, ideal = 0;
    for (int r = 0; r < sim.size; r += stride) {
        bool needed = class != HP_COLLECTIVE_ONE_TO_ALL || r == root;
        latest = HP_MAX(latest, needed ? sim.now[r] : 0);
        ideal = HP_MAX(ideal, needed ? sim.ideal[r] : 0);
    }
    for (int r = 0; r < sim.size; r += stride) {
        bool waits = class != HP_COLLECTIVE_ALL_TO_ONE || r == root;
        block(r, "main;MPI_Collective", waits ? latest : 0, waits ? ideal : 0,
              OP(COLLECTIVE, .object = stride == 2 ? EVEN_RANKS : 0, .tag = class,
                 .peer = class >= HP_COLLECTIVE_ONE_TO_ALL ? root : HP_PEER_NONE));
    }
}

static void message(void)
{
    int from = (int)random_below((uint64_t)sim.size);
    int to = (from + 1 + (int)random_below((uint64_t)sim.size - 1)) % sim.size;
    int64_t sent = sim.now[from], ideal = sim.ideal[from];
    if (sim.rendezvous) {
        block(from, "main;MPI_Ssend", sim.now[to], sim.ideal[to], OP(SEND, .peer = to));
    } else {
        play_call(from, "main;MPI_Send", sent, sent, OP(SEND, .peer = to));
    }
    block(to, "main;MPI_Recv", sent, ideal, OP(RECV, .peer = from));
}

static void exchange(void)
{
    int64_t sent[PLAY_RANKS] = {0}, ideal[PLAY_RANKS] = {0};
    for (int r = 0; r < sim.size; r++) {
        for (int side = 0; side < 2; side++) {
            int peer = (r + (side ? 1 : sim.size - 1)) % sim.size;
            play_call(r, "main;MPI_Irecv", sim.now[r], sim.now[r],
                      OP(RECV_POST, .peer = HP_PEER_ANY, .tag = 1 + side, .request = 1 + side));
            play_call(r, "main;MPI_Send", sim.now[r], sim.now[r],
                      OP(SEND, .peer = peer, .tag = 2 - side));
        }
        sent[r] = sim.now[r];
        ideal[r] = sim.ideal[r];
        compute(r);
    }
    for (int r = 0; r < sim.size; r++) {
        int left = (r + sim.size - 1) % sim.size, right = (r + 1) % sim.size;
        block(r, "main;MPI_Waitall", HP_MAX(sent[left], sent[right]),
              HP_MAX(ideal[left], ideal[right]), OP(RECV, .peer = left, .tag = 1, .request = 1));
        play_more(r, OP(RECV, .peer = right, .tag = 2, .request = 2));
    }
}

/* One of a halo exchange's four operations: a receive from either side, and a send to either. */
struct halo_operation {
    int peer, tag;
    bool sends;
    int other_end; /* the peer's operation that matches it */
};

static struct halo_operation halo_operation(int r, int number)
{
    int side = number % 2;
    bool sends = number >= 2;
    return (struct halo_operation){.peer = (r + (side ? 1 : sim.size - 1)) % sim.size,
                                   .tag = 10 + (side ^ sends),
                                   .sends = sends,
                                   .other_end = 3 - number};
}

static void shuffle_four(int order[4])
{
    for (int i = 0; i < 4; i++) {
        int other = (int)random_below((uint64_t)i + 1);
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

/* Each rank starts the operations in some order, and completes them in another, in one call or two.
 * A late receiver is sometimes hidden by a later message from the same rank. */
static void halo_exchange(void)
{
    int64_t started[PLAY_RANKS][4] = {{0}}, ideal[PLAY_RANKS][4] = {{0}};
    int order[4] = {0};
    for (int r = 0; r < sim.size; r++) {
        shuffle_four(order);
        for (int i = 0; i < 4; i++) {
            struct halo_operation op = halo_operation(r, order[i]);
            struct hp_signature start =
                OP(RECV_POST, .peer = op.peer, .tag = op.tag, .request = 1 + order[i]);
            start.op = op.sends ? HP_OP_SEND : HP_OP_RECV_POST;
            play_call(r, op.sends ? "main;MPI_Issend" : "main;MPI_Irecv", sim.now[r], sim.now[r],
                      start);
            started[r][order[i]] = sim.now[r];
            ideal[r][order[i]] = sim.ideal[r];
            compute(r);
        }
    }
    for (int r = 0; r < sim.size; r++) {
        shuffle_four(order);
        for (int first = 0, end = 1 + (int)random_below(4); first < 4; first = end, end = 4) {
            struct hp_signature ends[4];
            int64_t needed = 0, needed_ideal = 0;
            for (int i = first; i < end; i++) {
                struct halo_operation op = halo_operation(r, order[i]);
                ends[i] = op.sends
                              ? OP(DONE, .request = 1 + order[i])
                              : OP(RECV, .peer = op.peer, .tag = op.tag, .request = 1 + order[i]);
                needed = HP_MAX(needed, started[op.peer][op.other_end]);
                needed_ideal = HP_MAX(needed_ideal, ideal[op.peer][op.other_end]);
            }
            block(r, "main;MPI_Waitall", needed, needed_ideal, ends[first]);
            for (int i = first + 1; i < end; i++)
                play_more(r, ends[i]);
        }
    }
}

/* A receiver tests for its message, with work, sleep or nothing between the tests. */
static void polled_message(void)
{
    int from = (int)random_below((uint64_t)sim.size), to = (from + 1) % sim.size;
    int64_t *now = &sim.now[to], sent = sim.now[from];
    play_call(from, "main;MPI_Send", sent, sent, OP(SEND, .peer = to));
    play_call(to, "main;MPI_Irecv", *now, *now, OP(RECV_POST, .peer = from, .request = 100));
    for (bool spins = random_below(2); *now < sent - sim.skew_ns;) {
        play_call(to, "main;MPI_Test", *now, *now + 500 * US, OP(POLL, .request = 9));
        *now += 500 * US;
        if (!spins)
            compute(to);
    }
    block(to, "main;MPI_Test", sent, 0, OP(RECV, .peer = from, .request = 100));
}

/* Returns when the last rank enters MPI_Finalize. */
static int64_t simulate(int rounds)
{
    play_begin(sim.size, 0);
    for (int r = 0; r < sim.size; r += 2)
        synthetic_object(&play_ranks[r], EVEN_RANKS, 2,
                         (struct hp_member_row){0, 2, (sim.size + 1) / 2});
    for (int round = 0; round < rounds; round++) {
        for (int r = 0; r < sim.size; r++)
            compute(r);
        void (*const steps[])(void) = {collective, message, message, exchange, polled_message};
        steps[random_below(HP_COUNT_OF(steps) - !sim.polls)]();
        if (sim.rendezvous && !random_below(4))
            halo_exchange();
    }
    int64_t end = 0;
    for (int r = 0; r < sim.size; r++)
        end = HP_MAX(end, sim.now[r]);
    for (int r = 0; r < sim.size; r++) {
        play_call(r, "main;MPI_Finalize", sim.now[r], end + MS, TOGETHER(MANAGE, -1, ));
        sim.waited[r] += end - sim.now[r];
    }
    return end;
}

static void check_invariants(const struct hp_query *query, int64_t length_ns)
{
    const struct hp_wait_results *all = &query->run.wait_results;
    int64_t waits = 0, costs = 0;
    for (size_t i = 0; i < all->periods.count; i++) {
        waits += all->periods.items[i].wait_ns;
        costs += all->periods.items[i].cost_ns;
    }
    CHECK_EQUAL(play_cost(-1, NULL), play_all_waits(-1));
    CHECK_EQUAL(waits, play_all_waits(-1));
    CHECK_EQUAL(costs, waits);
    CHECK_EQUAL(play_path(-1, NULL), length_ns);
    for (size_t i = 0; i < all->wait_sums.count; i++) {
        const struct hp_rank_row *rank = &query->run.ranks.items[all->wait_sums.items[i].rank];
        int64_t call_ns = 0;
        for (size_t j = 0; j < rank->profile.count; j++)
            call_ns += hp_profile_rows_of(query, rank)[j].node == all->wait_sums.items[i].node
                           ? hp_profile_rows_of(query, rank)[j].self_ns
                           : 0;
        /* A polling loop's wait includes its sleeps. */
        CHECK(all->wait_sums.items[i].wait_ns <= call_ns + (sim.polls ? rank->off_cpu_ns : 0));
    }
    const struct hp_table *table = play_view("efficiency");
    for (size_t c = 0; c <= hp_table_column(table, "transfer"); c++)
        CHECK(hp_table_row(table, 0)[c].real > 0 && hp_table_row(table, 0)[c].real <= 1);
    CHECK(play_view("verdict")->row_count <= 5);
}

static void check_truth(const struct hp_query *query)
{
    int64_t ideal = 0;
    for (int r = 0; r < sim.size; r++) {
        CHECK_EQUAL(play_all_waits(r), sim.waited[r]);
        CHECK_EQUAL(query->run.wait_results.replays.items[r].useful_ns, sim.useful[r]);
        ideal = HP_MAX(ideal, sim.ideal[r]);
    }
    CHECK_EQUAL(play_cell(play_view("efficiency"), 0, "ideal_s").integer, ideal);
}

static int by_end(const void *left, const void *right)
{
    const struct hp_path_segment_row *a = left, *b = right;
    return HP_COMPARE(a->end_ns, b->end_ns);
}

/* The stored critical path has no gap and no overlap, and the stored wait states are all waits. */
static void check_stored_rows(const struct hp_query *query, int64_t end)
{
    struct hp_trace *trace = hp_trace_open(query->path, &(struct hp_error){{0}});
    CHECK(trace);
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, trace);
    HP_ARRAY(struct hp_path_segment_row) path = {0};
    int64_t at = 0, waited = 0;
    for (uint32_t thread = 0; thread < trace->run->threads.count; thread++) {
        struct hp_row_cursor cursor;
        hp_row_cursor_init(&cursor, &reader, HP_CRITICAL_PATH, thread, HP_WHOLE_RUN, NULL);
        for (const struct hp_path_segment_row *row; (row = hp_row_next(&cursor));)
            *HP_PUSH(path) = *row;
        hp_row_cursor_deinit(&cursor);
        hp_row_cursor_init(&cursor, &reader, HP_WAIT_STATES, thread, HP_WHOLE_RUN, NULL);
        for (const struct hp_wait_state_row *row; (row = hp_row_next(&cursor));)
            waited += row->length_ns;
        hp_row_cursor_deinit(&cursor);
    }
    hp_sort(path.items, path.count, sizeof *path.items, by_end);
    for (size_t i = 0; i < path.count; at = path.items[i++].end_ns)
        CHECK_EQUAL(path.items[i].end_ns - path.items[i].length_ns, at);
    CHECK_EQUAL(at, end);
    CHECK_EQUAL(waited, play_all_waits(-1));
    free(path.items);
    hp_trace_reader_deinit(&reader);
    hp_trace_close(trace);
}

#define CHECK_SAME(a, b, table)                                                                    \
    CHECK(                                                                                         \
        (a)->table.count == (b)->table.count &&                                                    \
        !memcmp((a)->table.items, (b)->table.items, (a)->table.count * sizeof *(a)->table.items))

static void check_other_workers_agree(const struct hp_wait_results *one)
{
    struct hp_query *query = synthetic_merge(play_folder(), 2 + (unsigned)random_below(4));
    const struct hp_wait_results *many = &query->run.wait_results;
    CHECK_SAME(one, many, scope);
    CHECK_SAME(one, many, wait_sums);
    CHECK_SAME(one, many, causes);
    CHECK_SAME(one, many, critical);
    CHECK_SAME(one, many, replays);
    CHECK_SAME(one, many, periods);
    hp_query_destroy(query);
}

/* Rank 0 waits for rank 1 in every round, far more often than the replay remembers one by one. Its
 * message to rank 2 leaves after a tenth of them, and is received after the last. */
static void test_a_message_that_is_long_under_way_keeps_its_senders_lag(void)
{
    enum {
        ROUNDS = 80000,
        SENT_AFTER = ROUNDS / 10
    };
    const int64_t round_ns = 10 * US, end_ns = ROUNDS * round_ns, work_ns = 2 * end_ns;
    play_begin(3, 0);
    for (int64_t ns = 0; ns < end_ns; ns += round_ns) {
        if (ns == SENT_AFTER * round_ns)
            play_call(0, "main;MPI_Send", ns, ns, OP(SEND, .peer = 2));
        play_call(1, "main;MPI_Send", ns + round_ns, ns + round_ns, OP(SEND, .peer = 0));
        play_call(0, "main;MPI_Recv", ns, ns + round_ns, OP(RECV, .peer = 1));
    }
    play_call(2, "main;MPI_Recv", 0, end_ns + US, OP(RECV, .peer = 0));
    play_work(2, "main;a", end_ns + US, end_ns + US + work_ns);
    int64_t last_ns = end_ns + US + work_ns;
    for (int r = 0; r < 3; r++)
        play_call(r, "main;MPI_Finalize", r == 2 ? last_ns : end_ns, last_ns + MS,
                  TOGETHER(MANAGE, -1, ));
    play_end(last_ns + MS);
    int64_t ideal_ns = play_cell(play_view("efficiency"), 0, "ideal_s").integer;
    int64_t error_ns = SENT_AFTER * round_ns + work_ns - ideal_ns;
    CHECK(error_ns >= 0 && error_ns < end_ns / 1000);
}

int main(void)
{
    test_a_message_that_is_long_under_way_keeps_its_senders_lag();
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        random_seed(seed);
        sim = (__typeof__(sim)){.size = 2 + (int)random_below(PLAY_RANKS - 1),
                                .rendezvous = seed % 2,
                                .polls = seed % 3 == 0,
                                .skew_ns = seed % 5 == 0 ? 200 * US : 0};
        /* The long runs have more rows than a chunk holds. */
        int64_t end = simulate(seed <= 4 ? 6000 : 150);
        const struct hp_query *query = play_end(end + MS);
        check_invariants(query, end);
        check_stored_rows(query, end);
        check_other_workers_agree(&query->run.wait_results);
        if (!sim.skew_ns && !sim.polls)
            check_truth(query);
        check_invariants(play_span(end / 4, end / 2), end / 2 - end / 4);
    }
    return 0;
}
