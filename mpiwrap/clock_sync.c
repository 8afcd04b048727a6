#include "mpiwrap/clock_sync.h"

#include "mpiwrap/handshake.h"
#include "mpiwrap/objects.h"
#include "runtime/base/memory.h"

#include <errno.h>

enum {
    MOST_ROUNDS = 64,
    LEAST_ROUNDS = 4,
    BUDGET_MS = 10,      /* for one edge, once the least rounds are done */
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
    int rank, count; /* among them */
    uint32_t exchanges;
    int64_t countdown, planned; /* collectives until the next exchange, now and at the last */
    int64_t first_ns, last_ns;
} sync_state;

static void serve(int child)
{
    int64_t pong[PONG_WORDS] = {
        [PONG_RANK] = hp_api->setup->rank, [PONG_COUNTDOWN] = sync_state.planned};
    for (char last = 0; !last;) {
        HP_REAL(Recv)(&last, 1, MPI_CHAR, child, 0, sync_state.leaders, MPI_STATUS_IGNORE);
        pong[PONG_TIME] = hp_clock_ns(CLOCK_MONOTONIC);
        HP_REAL(Send)(pong, PONG_WORDS, MPI_INT64_T, child, 0, sync_state.leaders);
    }
}

/* The fastest way out and the fastest way back each bound the offset from one side. */
static void measure(struct hp_thread *thread, int parent)
{
    struct hp_sync_row best[2], *out = &best[0], *back = &best[1];
    int64_t pong[PONG_WORDS], deadline = 0;
    char last = 0;
    for (int round = 1; !last; round++) {
        struct hp_sync_row row = {.exchange = sync_state.exchanges};
        row.sent_ns = hp_clock_ns(CLOCK_MONOTONIC);
        last = (char)(round == MOST_ROUNDS || (round > LEAST_ROUNDS && row.sent_ns > deadline));
        HP_REAL(Send)(&last, 1, MPI_CHAR, parent, 0, sync_state.leaders);
        HP_REAL(Recv)
        (pong, PONG_WORDS, MPI_INT64_T, parent, 0, sync_state.leaders, MPI_STATUS_IGNORE);
        row.received_ns = hp_clock_ns(CLOCK_MONOTONIC);
        row.peer_ns = pong[PONG_TIME];
        row.peer = (int32_t)pong[PONG_RANK];
        if (round == 1) /* which also waited for the parent to come */
            deadline = row.received_ns + BUDGET_MS * HP_MILLISECOND;
        if (round == 1 || row.peer_ns - row.sent_ns < out->peer_ns - out->sent_ns)
            *out = row;
        if (round == 1 || row.received_ns - row.peer_ns < back->received_ns - back->peer_ns)
            *back = row;
    }
    sync_state.planned = pong[PONG_COUNTDOWN];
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

static void exchange(struct hp_thread *thread)
{
    int rank = sync_state.rank;
    if (rank == 0)
        plan_next();
    for (int64_t span = 1; span < sync_state.count; span *= 2) {
        if (rank < span && rank + span < sync_state.count)
            serve((int)(rank + span));
        else if (rank >= span && rank < 2 * span)
            measure(thread, (int)(rank - span));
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
        exchange(call->thread);
    }
    HP_REAL(Barrier)(host); /* so that the leader does not start as the slow rank */
    HP_REAL(Comm_free)(&host);
}

void hp_sync_finish(struct hp_call *call)
{
    if (!sync_state.leads)
        return;
    exchange(call->thread);
    HP_REAL(Comm_free)(&sync_state.leaders);
    sync_state.leads = sync_state.between_calls = false;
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
    exchange(thread);
    hp_api->leave(thread);
}
