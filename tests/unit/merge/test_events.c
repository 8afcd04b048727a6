/* The cursors over a merged run's events and messages, against runs whose every event is known. */
#include "merge/trace/cursor.h"
#include "merge/trace/indexed_table.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/synthetic.h"

enum {
    RANKS = 4,
    STEPS = 2500,
    STEP_US = 100,
    MAX_MESSAGES = 4, /* messages from a rank in a step */
    SENDS_AT_US = 10,
    WAIT_AT_US = 20,
    SAMPLE_AT_US = 50
};

static struct synthetic_rank ranks[RANKS];
static const char *folder;

/* Path 0 serves for every call, and path 1 for every sample. */
static void begin(int size)
{
    folder = synthetic_folder();
    for (int i = 0; i < size; i++) {
        synthetic_begin(&ranks[i], folder, i, size, NULL);
        synthetic_path(&ranks[i], "MPI_Call");
        synthetic_path(&ranks[i], "work");
    }
}

static struct hp_trace *end(int size, int64_t ns)
{
    for (int i = 0; i < size; i++)
        synthetic_end(&ranks[i], ns);
    struct hp_query *query = synthetic_merge(folder, 1);
    struct hp_trace *events = hp_trace_open(query->path, &(struct hp_error){{0}});
    CHECK(events);
    hp_query_destroy(query);
    return events;
}

static void add(int rank, int64_t us, enum hp_event_kind kind, enum hp_op op, int peer, int tag,
                uint32_t request, uint64_t bytes)
{
    struct hp_signature signature = {.sent = op == HP_OP_SEND ? bytes : 0,
                                     .received = op == HP_OP_RECV ? bytes : 0,
                                     .object = SYNTHETIC_WORLD,
                                     .peer = peer,
                                     .tag = tag,
                                     .request = request,
                                     .kind = kind,
                                     .op = op};
    synthetic_add(&ranks[rank], 0, signature, us * US, kind == HP_EVENT_CALL ? US / 2 : 0);
}

/* A message's size is the microsecond at which it is sent. Returns the number of messages. */
static size_t add_step(int64_t us)
{
    int count = 1 + (int)random_below(MAX_MESSAGES), shift = (int)random_below(RANKS);
    for (int rank = 0; rank < RANKS; rank++) {
        int from = (rank + RANKS - shift) % RANKS;
        for (int i = 0; i < count; i++)
            add(rank, us + i, HP_EVENT_CALL, HP_OP_RECV_POST, random_below(2) ? from : HP_PEER_ANY,
                0, i + 1, 0);
        for (int i = 0; i < count; i++)
            add(rank, us + SENDS_AT_US + i, HP_EVENT_CALL, HP_OP_SEND, (rank + shift) % RANKS, 0, 0,
                us + SENDS_AT_US + i);
        for (int i = 0; i < count; i++) {
            add(rank, us + WAIT_AT_US, i ? HP_EVENT_MORE : HP_EVENT_CALL, HP_OP_RECV, from, 0,
                count - i, 0);
            if (!random_below(100))
                synthetic_flush(&ranks[rank], (us + WAIT_AT_US + 1) * US);
        }
        synthetic_event(&ranks[rank], 0, HP_EVENT_SAMPLE, 1, (us + SAMPLE_AT_US) * US, 7);
        synthetic_event(&ranks[rank], 0, HP_EVENT_OFF_CPU, HP_NONE, (us + STEP_US - 1) * US, US);
    }
    return (size_t)count * RANKS;
}

/* Of the events of rank 0 that meet `wanted`. */
struct digest {
    uint64_t hash, events, receives;
};

static struct digest read_interval(const struct hp_trace *events, struct hp_interval interval,
                                   struct hp_interval wanted)
{
    struct hp_trace_reader blocks;
    struct hp_rank_trace rank;
    struct hp_event_cursor cursor;
    hp_trace_reader_init(&blocks, events);
    hp_rank_trace_init(&rank, &blocks, 0);
    hp_event_cursor_init(&cursor, &rank, 0, interval);
    struct digest digest = {0};
    for (const struct hp_event *event; (event = hp_event_next(&cursor));) {
        CHECK(hp_interval_overlaps(interval, event->begin_ns, event->end_ns));
        if (!hp_interval_overlaps(wanted, event->begin_ns, event->end_ns))
            continue;
        if (event->kind == HP_EVENT_SAMPLE)
            CHECK_EQUAL(event->begin_ns % (STEP_US * US), SAMPLE_AT_US * US);
        else
            CHECK_EQUAL(event->end_ns - event->begin_ns,
                        event->kind == HP_EVENT_CALL ? US / 2 : US);
        digest.events++;
        digest.hash = hp_hash_mix(digest.hash, (uint64_t)event->begin_ns + event->op_count);
        for (size_t i = 0; i < event->op_count; i++)
            digest.receives += event->ops[i].op == HP_OP_RECV;
    }
    hp_event_cursor_deinit(&cursor);
    hp_rank_trace_deinit(&rank);
    hp_trace_reader_deinit(&blocks);
    return digest;
}

struct messages {
    size_t count;
    struct hp_message_row last;
};

/* Asks the time index for `read`, and counts the messages that are under way in `wanted`. */
static struct messages read_messages(const struct hp_trace *trace, struct hp_interval read,
                                     struct hp_interval wanted)
{
    struct messages messages = {0};
    struct hp_trace_reader reader;
    hp_trace_reader_init(&reader, trace);
    for (uint32_t thread = 0; thread < trace->run->threads.count; thread++) {
        struct hp_row_cursor cursor;
        hp_row_cursor_init(&cursor, &reader, HP_MESSAGES, thread, read, NULL);
        for (const struct hp_message_row *row; (row = hp_row_next(&cursor));) {
            int64_t sent_ns = row->end_ns - row->transit_ns;
            CHECK_EQUAL(sent_ns, row->bytes * US);
            CHECK_EQUAL(sent_ns / (STEP_US * US), row->end_ns / (STEP_US * US));
            messages.count += hp_interval_overlaps(wanted, sent_ns, row->end_ns);
            messages.last = *row;
        }
        hp_row_cursor_deinit(&cursor);
    }
    hp_trace_reader_deinit(&reader);
    return messages;
}

static void test_intervals_are_parts_of_the_whole(void)
{
    random_seed(1);
    begin(RANKS);
    size_t messages = 0;
    for (int64_t step = 0; step < STEPS; step++)
        messages += add_step(step * STEP_US);
    struct hp_trace *events = end(RANKS, SECOND);
    CHECK_EQUAL(read_messages(events, HP_WHOLE_RUN, HP_WHOLE_RUN).count, messages);
    struct digest whole = read_interval(events, HP_WHOLE_RUN, HP_WHOLE_RUN);
    CHECK_EQUAL(whole.receives, messages / RANKS);
    CHECK_EQUAL(whole.events, 2 * messages / RANKS + 3 * (size_t)STEPS);

    for (int i = 0; i < 20; i++) {
        struct hp_interval interval = {(int64_t)random_below(STEPS * (STEP_US * US)), 0};
        interval.to_ns = interval.from_ns + 1 + (int64_t)random_below(i % 2 ? MS : 50 * MS);
        CHECK_EQUAL(read_interval(events, interval, HP_WHOLE_RUN).hash,
                    read_interval(events, HP_WHOLE_RUN, interval).hash);
        CHECK_EQUAL(read_messages(events, interval, interval).count,
                    read_messages(events, HP_WHOLE_RUN, interval).count);
    }
    hp_trace_close(events);
}

/* Of the four sends, only the third has a partner that is known. */
static void test_cancelled_paused_and_lost(void)
{
    begin(2);
    add(0, 0, HP_EVENT_CALL, HP_OP_SEND, 1, 0, 1, 0);
    add(0, 5, HP_EVENT_PAUSED, HP_OP_SEND, 1, 0, 0, 5);
    add(0, 10, HP_EVENT_CALL, HP_OP_SEND, 1, 0, 0, 10);
    add(0, 40, HP_EVENT_CALL, HP_OP_CANCELLED, HP_PEER_NONE, 0, 1, 0);
    synthetic_event(&ranks[0], 0, HP_EVENT_RESUME, HP_NONE, 60 * US, 0);
    ranks[0].snapshot.state.events_lost = 1;
    add(0, 70, HP_EVENT_CALL, HP_OP_SEND, 1, 0, 0, 70);
    const int receives_us[] = {20, 30, 55, 80};
    for (size_t i = 0; i < HP_COUNT_OF(receives_us); i++)
        add(1, receives_us[i], HP_EVENT_CALL, HP_OP_RECV, 0, 0, 0, 0);
    struct hp_trace *events = end(2, MS);
    struct messages messages = read_messages(events, HP_WHOLE_RUN, HP_WHOLE_RUN);
    CHECK_EQUAL(messages.count, 1);
    CHECK_EQUAL(messages.last.bytes, 10);
    CHECK_EQUAL(messages.last.end_ns - messages.last.receive_length_ns, 30 * US);
    hp_trace_close(events);
}

int main(void)
{
    test_intervals_are_parts_of_the_whole();
    test_cancelled_paused_and_lost();
    return 0;
}
