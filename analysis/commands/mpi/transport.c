/* A failed MPI call ends the job, by MPI's default. */
#include "analysis/commands/mpi/transport.h"

#include "analysis/commands/mpi/library.h"
#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 1 << 30, /* MPI counts in ints */
    SPIN_NS = 2 * 1000 * 1000,
    POLL_SLEEP_NS = 200 * 1000,
};

struct requests {
    MPI_Request *items;
    size_t count, capacity;
};

static struct hp_transport transport;
static bool busy;

/* MPI's own waits spin. While the root process works alone,
 * that would take the cores that it needs. */
static void await(MPI_Request *request)
{
    int64_t begin = hp_clock_ns(CLOCK_MONOTONIC);
    int done = 0;
    while (HP_MPI(Test)(request, &done, MPI_STATUS_IGNORE), !done) {
        if (hp_clock_ns(CLOCK_MONOTONIC) - begin < SPIN_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = POLL_SLEEP_NS}, NULL);
    }
}

static int piece_at(size_t done, size_t size, size_t max_count)
{
    return (int)HP_MIN(size - done, max_count);
}

static MPI_Request *add_request(struct requests *requests)
{
    requests->items =
        hp_grow(requests->items, &requests->capacity, requests->count + 1, sizeof(MPI_Request));
    return &requests->items[requests->count++];
}

/* Tells each process how much is coming, and makes room for what is. */
static void exchange_sizes(const struct hp_bytes *out, struct hp_bytes *in)
{
    uint64_t *sent = hp_alloc(2 * (size_t)transport.count, sizeof *sent);
    uint64_t *received = sent + transport.count;
    for (unsigned i = 0; i < transport.count; i++)
        sent[i] = i == transport.index ? 0 : out[i].count;
    MPI_Request request;
    HP_MPI(Ialltoall)(sent, 1, MPI_UINT64_T, received, 1, MPI_UINT64_T, MPI_COMM_WORLD, &request);
    await(&request);
    for (unsigned i = 0; i < transport.count; i++) {
        in[i].count = received[i];
        if (received[i])
            in[i].items = hp_grow(in[i].items, &in[i].capacity, received[i], 1);
    }
    free(sent);
}

static void exchange(const struct hp_bytes *out, struct hp_bytes *in)
{
    busy = true;
    exchange_sizes(out, in);
    struct requests requests = {0};
    for (unsigned from = 0; from < transport.count; from++)
        for (size_t done = 0; done < in[from].count; done += PIECE_BYTES)
            HP_MPI(Irecv)
    (in[from].items + done, piece_at(done, in[from].count, PIECE_BYTES), MPI_BYTE, (int)from, 0,
     MPI_COMM_WORLD, add_request(&requests));
    for (unsigned step = 1; step < transport.count; step++) {
        unsigned to = (transport.index + step) % transport.count;
        for (size_t done = 0; done < out[to].count; done += PIECE_BYTES)
            HP_MPI(Isend)
        (out[to].items + done, piece_at(done, out[to].count, PIECE_BYTES), MPI_BYTE, (int)to, 0,
         MPI_COMM_WORLD, add_request(&requests));
    }
    for (size_t i = 0; i < requests.count; i++)
        await(&requests.items[i]);
    free(requests.items);
}

static void reduce(int64_t *values, size_t count, enum hp_reduction how)
{
    const size_t max_count = PIECE_BYTES / sizeof *values;
    busy = true;
    for (size_t done = 0; done < count; done += max_count) {
        MPI_Request request;
        HP_MPI(Iallreduce)
        (MPI_IN_PLACE, values + done, piece_at(done, count, max_count), MPI_INT64_T,
         how == HP_REDUCE_SUM ? MPI_SUM : MPI_MIN, MPI_COMM_WORLD, &request);
        await(&request);
    }
}

static void broadcast(void *bytes, size_t size, unsigned from)
{
    busy = true;
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        MPI_Request request;
        HP_MPI(Ibcast)
        ((char *)bytes + done, piece_at(done, size, PIECE_BYTES), MPI_BYTE, (int)from,
         MPI_COMM_WORLD, &request);
        await(&request);
    }
}

static void leave(void)
{
    HP_MPI(Finalize)();
    busy = false;
}

/* Processes that the launcher has not bound share their cores. */
static unsigned share_of_cores(void)
{
    cpu_set_t own, all;
    CPU_ZERO(&own);
    sched_getaffinity(0, sizeof own, &own);
    MPI_Comm node;
    int neighbours = 1;
    HP_MPI(Comm_split_type)(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    HP_MPI(Comm_size)(node, &neighbours);
    HP_MPI(Allreduce)(&own, &all, sizeof own, MPI_BYTE, MPI_BOR, node);
    HP_MPI(Comm_free)(&node);
    return (unsigned)HP_MAX(HP_MIN(CPU_COUNT(&own), CPU_COUNT(&all) / neighbours), 1);
}

const struct hp_transport *hp_transport_start(int *argc, char ***argv)
{
    int provided, rank, size;
    HP_MPI(Init_thread)(argc, argv, MPI_THREAD_FUNNELED, &provided);
    HP_MPI(Comm_rank)(MPI_COMM_WORLD, &rank);
    HP_MPI(Comm_size)(MPI_COMM_WORLD, &size);
    transport = (struct hp_transport){.index = (unsigned)rank,
                                      .count = (unsigned)size,
                                      .cores = share_of_cores(),
                                      .exchange = exchange,
                                      .reduce = reduce,
                                      .broadcast = broadcast,
                                      .leave = leave};
    return &transport;
}

bool hp_transport_is_busy(void)
{
    return busy;
}

void hp_transport_abort(void)
{
    HP_MPI(Abort)(MPI_COMM_WORLD, HP_EXIT_FAILURE);
    _exit(HP_EXIT_FAILURE);
}
