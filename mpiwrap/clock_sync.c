#include "mpiwrap/clock_sync.h"

#include "mpiwrap/handshake.h"
#include "mpiwrap/objects.h"
#include "runtime/base/memory.h"

#include <errno.h>

enum {
    /* An edge is measured until its round trip is good, or stops improving, or time is up. */
    LEAST_ROUNDS = 32,
    GOOD_ROUND_TRIP_NS = 25000,
    STAGNANT_ROUNDS = 256,
    BUDGET_MS = 10,
    PATIENT_BUDGET_MS = 200, /* at the start and the end, which may be the only two exchanges */
    NAP_NS = 100000,
    FIRST_COUNTDOWN = 4, /* collectives, while their rate is unknown */
    MOST_GROWTH = 32,    /* of the countdown, since that rate may be a burst's */
    LEAST_INTERVAL_S = 1,
    MOST_INTERVAL_S = 10,
};

/* A parent's answer. */
enum {
    PONG_TIME,
    PONG_RANK,
    PONG_COUNTDOWN,
    PONG_WORDS
};

static struct {
    bool offered, leads, between_calls, only_on_world;
    MPI_Comm leaders;
    struct hp_thread *finalizing; /* NULL if MPI_Finalize was called inside another call */
    int rank, count;              /* among them */
    uint32_t exchanges;
    int64_t countdown, planned; /* collectives until the next exchange, now and at the last */
    int64_t first_ns, last_ns;
} sync_state;

/* Ranks that spin while they wait take the cores from those that are measuring. */
static void wait_asleep(MPI_Request *request)
{
    int saved_errno = errno, done = 0;
    while (HP_REAL(Test)(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        nanosleep(&(struct timespec){0, NAP_NS}, NULL);
    errno = saved_errno;
}

/* Returns when the other end of an edge has come too. */
static void meet(int other)
{
    MPI_Request request;
    HP_REAL(Irecv)(NULL, 0, MPI_CHAR, other, 1, sync_state.leaders, &request);
    HP_REAL(Send)(NULL, 0, MPI_CHAR, other, 1, sync_state.leaders);
    wait_asleep(&request);
}

static void serve(int child)
{
    meet(child);
    int64_t pong[PONG_WORDS] = {
        [PONG_RANK] = hp_api->setup->rank, [PONG_COUNTDOWN] = sync_state.planned};
    for (char last = 0; !last;) {
        HP_REAL(Recv)(&last, 1, MPI_CHAR, child, 0, sync_state.leaders, MPI_STATUS_IGNORE);
        pong[PONG_TIME] = hp_clock_ns(CLOCK_MONOTONIC);
        HP_REAL(Send)(pong, PONG_WORDS, MPI_INT64_T, child, 0, sync_state.leaders);
    }
}

/* The fastest way out and the fastest way back each bound the offset from one side. */
static void measure(struct hp_thread *thread, int parent, int64_t budget_ms)
{
    meet(parent);
    struct hp_sync_row best[2], *out = &best[0], *back = &best[1];
    int64_t pong[PONG_WORDS], width = INT64_MAX, notable_width = INT64_MAX;
    int64_t deadline = hp_clock_ns(CLOCK_MONOTONIC) + budget_ms * HP_MILLISECOND;
    char last = 0;
    for (int round = 1, improved = 1; !last; round++) {
        struct hp_sync_row row = {.exchange = sync_state.exchanges};
        row.sent_ns = hp_clock_ns(CLOCK_MONOTONIC);
        last = (char)((round >= LEAST_ROUNDS && width < GOOD_ROUND_TRIP_NS) ||
                      round - improved > STAGNANT_ROUNDS || (round > 2 && row.sent_ns > deadline));
        HP_REAL(Send)(&last, 1, MPI_CHAR, parent, 0, sync_state.leaders);
        HP_REAL(Recv)
        (pong, PONG_WORDS, MPI_INT64_T, parent, 0, sync_state.leaders, MPI_STATUS_IGNORE);
        row.received_ns = hp_clock_ns(CLOCK_MONOTONIC);
        row.peer_ns = pong[PONG_TIME];
        row.peer = (int32_t)pong[PONG_RANK];
        if (round == 1 || row.peer_ns - row.sent_ns < out->peer_ns - out->sent_ns)
            *out = row;
        if (round == 1 || row.received_ns - row.peer_ns < back->received_ns - back->peer_ns)
            *back = row;
        width = (out->peer_ns - out->sent_ns) + (back->received_ns - back->peer_ns);
        if (width < notable_width) {
            notable_width = width - width / 10;
            improved = round;
        }
    }
    sync_state.planned = pong[PONG_COUNTDOWN];
    if (thread)
        hp_api->append(thread, HP_RECORD_SYNC, &(struct iovec){best, sizeof best}, 1);
}

/* The root aims at an interval as long as the run so far, within limits. */
static void plan_next(void)
{
    int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
    if (!sync_state.exchanges) {
        sync_state.first_ns = now;
        sync_state.planned = FIRST_COUNTDOWN;
    } else {
        int64_t interval = HP_MIN(HP_MAX(now - sync_state.first_ns, LEAST_INTERVAL_S * HP_SECOND),
                                  MOST_INTERVAL_S * HP_SECOND);
        double growth = (double)interval / (double)HP_MAX(now - sync_state.last_ns, 1);
        sync_state.planned =
            (int64_t)((double)sync_state.planned * HP_MIN(growth, MOST_GROWTH)) + 1;
    }
    sync_state.last_ns = now;
}

static void exchange(struct hp_thread *thread, int64_t budget_ms)
{
    int rank = sync_state.rank;
    if (rank == 0)
        plan_next();
    for (int64_t span = 1; span < sync_state.count; span *= 2) {
        if (rank < span && rank + span < sync_state.count)
            serve((int)(rank + span));
        else if (rank >= span && rank < 2 * span)
            measure(thread, (int)(rank - span), budget_ms);
    }
    sync_state.countdown = sync_state.planned;
    sync_state.exchanges++;
}

void hp_sync_prepare(void)
{
    int saved_errno = errno;
    sync_state.offered = hp_api->setup->flags & HP_SETUP_SYNCS;
    if (sync_state.offered)
        hp_handshake_offer();
    errno = saved_errno;
}

/* A host's leader is its first rank that records; a host with none takes no part. */
static void choose_leaders(MPI_Comm *host)
{
    bool records = hp_api->setup->flags & HP_SETUP_RECORDS;
    int place = 0;
    HP_REAL(Comm_split_type)(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, !records, MPI_INFO_NULL, host);
    HP_REAL(Comm_rank)(*host, &place);
    sync_state.leads = records && place == 0;
    HP_REAL(Comm_split)
    (MPI_COMM_WORLD, sync_state.leads ? 0 : MPI_UNDEFINED, 0, &sync_state.leaders);
    if (sync_state.leads) {
        HP_REAL(Comm_rank)(sync_state.leaders, &sync_state.rank);
        HP_REAL(Comm_size)(sync_state.leaders, &sync_state.count);
    }
}

static int finish(MPI_Comm self, int key, void *value, void *extra)
{
    (void)self, (void)key, (void)value, (void)extra;
    sync_state.between_calls = false;
    exchange(sync_state.finalizing, PATIENT_BUDGET_MS);
    return HP_REAL(Comm_free)(&sync_state.leaders);
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the oldest last. So the final
 * exchange comes after whatever the program's own callbacks still send. */
static void finish_in_finalize(void)
{
    int key;
    HP_REAL(Comm_create_keyval)(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    HP_REAL(Comm_set_attr)(MPI_COMM_SELF, key, NULL);
    HP_REAL(Comm_free_keyval)(&key);
}

void hp_sync_start(struct hp_call *call)
{
    /* Counting collectives needs their wrappers, and the same rule for which of them count. */
    uint32_t flags = hp_api->setup->flags;
    bool can_count = (flags & HP_SETUP_TRACES_MPI) && !(flags & HP_SETUP_PROFILE);
    int saved_errno = errno;
    bool all_here = sync_state.offered && hp_handshake_conclude(&can_count);
    errno = saved_errno;
    if (!all_here)
        return;
    MPI_Comm host;
    choose_leaders(&host);
    if (sync_state.leads) {
        int any_threaded = hp_threaded;
        HP_REAL(Allreduce)(MPI_IN_PLACE, &any_threaded, 1, MPI_INT, MPI_LOR, sync_state.leaders);
        sync_state.only_on_world = any_threaded;
        sync_state.between_calls = can_count && sync_state.count > 1;
        exchange(call->thread, PATIENT_BUDGET_MS);
        finish_in_finalize();
    }
    MPI_Request barrier; /* so that the leader does not start as the slow rank */
    HP_REAL(Ibarrier)(host, &barrier);
    wait_asleep(&barrier);
    HP_REAL(Comm_free)(&host);
}

void hp_sync_before_finalize(struct hp_call *call)
{
    sync_state.finalizing = call->thread;
}

/* Threads may use different communicators in a different order on each rank. */
static bool spans_all_ranks(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD || sync_state.only_on_world)
        return comm == MPI_COMM_WORLD;
    struct hp_call lookup = {0};
    struct hp_object *object = hp_object_use(&lookup, HP_COMMS, HP_HANDLE(comm));
    if (!object)
        return false;
    bool all = object->spans_world;
    hp_object_release(object);
    return all;
}

void hp_sync_after_collective(MPI_Comm comm, struct hp_call_site site)
{
    static const struct hp_callee callee = {HP_LABEL_CLOCK_SYNC, HP_FRAME_HPROF};
    if (!sync_state.between_calls || !spans_all_ranks(comm) || --sync_state.countdown > 0)
        return;
    struct hp_thread *thread = hp_api->enter(&callee, site);
    exchange(thread, BUDGET_MS);
    hp_api->leave(thread);
}
