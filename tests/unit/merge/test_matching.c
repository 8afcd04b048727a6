/* Messages and collectives through whole merges. */
#include "runtime/base/memory.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    RANKS = 5,
    BYTES = 8
};

static struct synthetic_rank ranks[RANKS];
static const char *folder;
static int size;

/* Path 0 serves for every call. */
static void begin(int count)
{
    folder = synthetic_folder();
    size = count;
    for (int i = 0; i < size; i++) {
        synthetic_begin(&ranks[i], folder, i, size, &(struct synthetic_host){.cycles = i % 2});
        synthetic_path(&ranks[i], "MPI_Call");
    }
}

static void end(int64_t ns)
{
    for (int i = 0; i < size; i++)
        synthetic_end(&ranks[i], ns);
}

static struct hp_signature op(enum hp_op what, int peer, int tag, uint32_t request)
{
    return (struct hp_signature){.sent = what == HP_OP_SEND ? BYTES : 0,
                                 .received = what == HP_OP_RECV ? BYTES : 0,
                                 .object = SYNTHETIC_WORLD,
                                 .peer = peer,
                                 .tag = tag,
                                 .request = request,
                                 .op = what};
}

static void call(int rank, int64_t us, struct hp_signature signature)
{
    synthetic_add(&ranks[rank], 0, signature, us * US,
                  signature.kind == HP_EVENT_CALL ? US / 2 : 0);
}

static struct hp_signature as(enum hp_event_kind kind, struct hp_signature signature)
{
    signature.kind = kind;
    return signature;
}

static void expect(uint64_t messages, uint64_t matched, uint64_t unmatched, uint64_t reversed)
{
    for (unsigned threads = 1; threads <= 3; threads++) {
        struct hp_query *query = synthetic_merge(folder, threads);
        struct hp_pair sum = synthetic_traffic(query);
        CHECK_EQUAL(sum.messages, messages);
        CHECK_EQUAL(sum.bytes, messages * BYTES);
        CHECK_EQUAL(sum.matched, matched);
        CHECK_EQUAL(sum.unmatched, unmatched);
        CHECK_EQUAL(sum.reversed, reversed);
        hp_query_destroy(query);
    }
}

/* Each step posts receives, sends, and completes all in one call in a random order. */
static void test_random_exchanges(uint64_t seed)
{
    enum {
        STEPS = 3000,
        MOST = 4
    };
    random_seed(seed);
    begin(RANKS);
    uint64_t messages = 0;
    for (int64_t step = 0, us = 0; step < STEPS; step++, us += 100) {
        int count = 1 + (int)random_below(MOST), shift = (int)random_below(RANKS);
        int tag = seed % 2 ? (int)step : 0;
        for (int rank = 0; rank < RANKS; rank++) {
            int from = (rank + RANKS - shift) % RANKS, first = (int)random_below(MOST);
            for (int i = 0; i < count; i++) {
                int asked = random_below(2) ? from : HP_PEER_ANY;
                call(rank, us + i,
                     op(HP_OP_RECV_POST, asked, random_below(2) ? tag : HP_TAG_ANY, i + 1));
            }
            for (int i = 0; i < count; i++)
                call(rank, us + 10 + i, op(HP_OP_SEND, (rank + shift) % RANKS, tag, 0));
            for (int i = 0; i < count; i++)
                call(rank, us + 20,
                     as(i ? HP_EVENT_MORE : HP_EVENT_CALL,
                        op(HP_OP_RECV, from, tag, (first + i) % count + 1)));
            call(rank, us + 30, op(HP_OP_COLLECTIVE, HP_PEER_NONE, HP_COLLECTIVE_BARRIER, 0));
        }
        messages += (uint64_t)count * RANKS;
    }
    end(SECOND);
    expect(messages, messages, 0, 0);
    struct hp_query *query = synthetic_load(folder, 0, INT64_MAX);
    CHECK(hp_summary(query)->collectives_matched == STEPS &&
          !hp_summary(query)->collectives_unmatched);
    hp_query_destroy(query);
}

/* The second receive ends before the second send: only the order of posting shows that. */
static void test_posting_order_decides(void)
{
    begin(2);
    call(1, 0, op(HP_OP_RECV_POST, HP_PEER_ANY, HP_TAG_ANY, 1));
    call(0, 10, op(HP_OP_SEND, 1, 0, 0));
    call(1, 20, op(HP_OP_RECV, 0, 0, 0));
    call(0, 30, op(HP_OP_SEND, 1, 0, 0));
    call(1, 40, op(HP_OP_RECV, 0, 0, 1));
    end(MS);
    expect(2, 2, 0, 1);
}

static void test_cancelled_freed_and_lost(void)
{
    begin(2);
    call(0, 0, op(HP_OP_SEND, 1, 0, 1));
    call(0, 5, op(HP_OP_SEND, 1, 0, 0));
    call(0, 90000, op(HP_OP_CANCELLED, HP_PEER_NONE, 0, 1));
    call(1, 10, op(HP_OP_RECV, 0, 0, 0));

    call(1, 90001, op(HP_OP_RECV_POST, 0, 1, 1));
    call(1, 90002, op(HP_OP_ABANDONED, HP_PEER_NONE, 0, 1));
    call(0, 90003, op(HP_OP_SEND, 1, 1, 0));

    call(1, 90004, op(HP_OP_RECV_POST, HP_PEER_ANY, 2, 1));
    call(1, 90005, op(HP_OP_ABANDONED, HP_PEER_NONE, 0, 1));
    call(0, 90006, op(HP_OP_SEND, 1, 2, 0));

    call(0, 90007, op(HP_OP_SEND, 1, 3, 0));
    call(1, 90008, op(HP_OP_RECV, 0, 4, 0));
    end(SECOND);
    expect(4, 2, 2, 0);
}

/* The send that began first is the one that the first receive can have had. */
static void test_threads_send_in_order_of_entry(void)
{
    begin(2);
    uint32_t other = synthetic_thread(&ranks[0], 0, 0);
    synthetic_add(&ranks[0], 0, op(HP_OP_SEND, 1, 0, 0), 0, 100 * US);
    synthetic_add(&ranks[0], other, op(HP_OP_SEND, 1, 0, 0), 50 * US, US);
    call(1, 10, op(HP_OP_RECV_POST, 0, 0, 1));
    synthetic_add(&ranks[1], synthetic_thread(&ranks[1], 0, 0), op(HP_OP_RECV, 0, 0, 1), 0,
                  20 * US);
    call(1, 60, op(HP_OP_RECV, 0, 0, 0));
    end(MS);
    expect(2, 2, 0, 0);
}

static void test_unseen_ends_count_for_nothing(void)
{
    begin(4);
    call(0, 0, as(HP_EVENT_PAUSED, op(HP_OP_SEND, 1, 0, 0)));
    call(1, 10, op(HP_OP_RECV, 0, 0, 0));
    call(0, 20, op(HP_OP_SEND, 1, 0, 0));
    call(1, 30, op(HP_OP_RECV, 0, 0, 0));

    call(0, 40, op(HP_OP_SEND, 2, 0, 0));
    call(0, 50, op(HP_OP_RECV, 2, 0, 0));
    call(0, 60, op(HP_OP_SEND, HP_PEER_FOREIGN, 0, 0));

    /* Rank 3 loses a send, so its next would be taken for the earlier receive's. */
    call(3, 0, op(HP_OP_NONE, HP_PEER_NONE, 0, 0));
    call(1, 70, op(HP_OP_RECV, 3, 0, 0));
    synthetic_event(&ranks[3], 0, HP_EVENT_RESUME, HP_NONE, 75 * US, 0);
    call(3, 80, op(HP_OP_SEND, 1, 0, 0));
    call(1, 90, op(HP_OP_RECV, 3, 0, 0));
    ranks[3].snapshot.state.events_lost = 1;
    end(MS);
    char *missing = synthetic_file(folder, 2);
    CHECK(unlink(missing) == 0);
    free(missing);
    expect(4, 1, 0, 0);
}

static void test_a_hang_names_the_absent(void)
{
    struct hp_open_call_row open[RANKS];
    begin(RANKS);
    for (int i = 0; i < RANKS; i++) {
        call(i, 0, op(HP_OP_COLLECTIVE, HP_PEER_NONE, HP_COLLECTIVE_BARRIER, 0));
        uint32_t path = synthetic_path(&ranks[i], i < 3 ? "MPI_Allreduce" : "MPI_Wait");
        open[i] = (struct hp_open_call_row){
            synthetic_ticks(&ranks[i], MS), 0, path, SYNTHETIC_WORLD, HP_PEER_NONE, 0};
        ranks[i].snapshot.open_calls = &open[i];
        ranks[i].snapshot.open_call_count = 1;
        ranks[i].snapshot.state.ending = HP_ENDING_KILLED;
    }
    call(3, 10, op(HP_OP_COLLECTIVE, HP_PEER_NONE, HP_COLLECTIVE_ALL_TO_ALL, 1));
    call(4, 10, op(HP_OP_RECV_POST, 2, 7, 1));
    end(SECOND);

    struct hp_query *query = synthetic_merge(folder, 2);
    const struct hp_unfinished_row *waits[] = {hp_open_calls_of(query, &query->run.ranks.items[0]),
                                               hp_pending_of(query, &query->run.ranks.items[3])};
    for (size_t i = 0; i < 2; i++) {
        CHECK(waits[i]->op == HP_OP_COLLECTIVE && waits[i]->absent.count == 1);
        const struct hp_member_row *absent = &query->run.members.items[waits[i]->absent.first];
        CHECK(absent->first == 4 && absent->count == 1);
    }
    const struct hp_unfinished_row *receive = hp_pending_of(query, &query->run.ranks.items[4]);
    CHECK(query->run.ranks.items[4].pending.count == 1 &&
          query->run.ranks.items[0].pending.count == 0);
    CHECK(receive->op == HP_OP_RECV_POST && receive->peer == 2 && receive->tag == 7);
    CHECK_EQUAL(receive->begin_ns, 10 * US);
    CHECK(hp_summary(query)->collectives_matched == 1 &&
          hp_summary(query)->collectives_unmatched == 1);
    hp_query_destroy(query);
}

int main(void)
{
    for (uint64_t seed = 1; seed <= 2; seed++)
        test_random_exchanges(seed);
    test_posting_order_decides();
    test_cancelled_freed_and_lost();
    test_threads_send_in_order_of_entry();
    test_unseen_ends_count_for_nothing();
    test_a_hang_names_the_absent();
    return 0;
}
