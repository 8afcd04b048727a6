/* What the programs of support/random_program.py are made of. A thread posts a round's operations,
 * then completes them all in one of several ways. */
#ifndef TESTS_PROGRAMS_RANDOM_SUPPORT_H
#define TESTS_PROGRAMS_RANDOM_SUPPORT_H

#include "../common_mpi.h"

#include <pthread.h>
#include <sched.h>

enum {
    MAX_REQUESTS = 32,
    MAX_COUNT = 5000
};

static double out[MAX_COUNT];
static _Thread_local double (*in)[MAX_COUNT];
static _Thread_local MPI_Request requests[MAX_REQUESTS];
static _Thread_local int posted;

#define POLL_UNTIL(call, done)                                                                     \
    while ((call), !(done))                                                                        \
    sched_yield()

/* Ways to send: (count, type, destination, tag, communicator). */
#define SEND(...) MPI_Send(out, __VA_ARGS__)
#define SSEND(...) MPI_Ssend(out, __VA_ARGS__)
#define ISEND(...) MPI_Isend(out, __VA_ARGS__, &requests[posted++])
#define ISSEND(...) MPI_Issend(out, __VA_ARGS__, &requests[posted++])
#define START_SEND(...)                                                                            \
    (MPI_Send_init(out, __VA_ARGS__, &requests[posted]), MPI_Start(&requests[posted++]))

/* Ways to receive. */
#define RECEIVER(name) static void name(MPI_Datatype type, int source, int tag, MPI_Comm comm)

RECEIVER(irecv)
{
    MPI_Irecv(in[posted], MAX_COUNT, type, source, tag, comm, &requests[posted]);
    posted++;
}

RECEIVER(start_recv)
{
    MPI_Recv_init(in[posted], MAX_COUNT, type, source, tag, comm, &requests[posted]);
    MPI_Start(&requests[posted++]);
}

RECEIVER(blocking_recv)
{
    MPI_Recv(in[posted], MAX_COUNT, type, source, tag, comm, MPI_STATUS_IGNORE);
}

RECEIVER(probe_recv)
{
    int found;
    MPI_Status status;
    POLL_UNTIL(MPI_Iprobe(source, tag, comm, &found, &status), found);
    blocking_recv(type, status.MPI_SOURCE, status.MPI_TAG, comm);
}

RECEIVER(mprobe_recv)
{
    MPI_Message message;
    MPI_Mprobe(source, tag, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[posted], MAX_COUNT, type, &message, MPI_STATUS_IGNORE);
}

RECEIVER(improbe_recv)
{
    int found;
    MPI_Message message;
    POLL_UNTIL(MPI_Improbe(source, tag, comm, &found, &message, MPI_STATUS_IGNORE), found);
    MPI_Imrecv(in[posted], MAX_COUNT, type, &message, &requests[posted]);
    posted++;
}

enum completion {
    WAIT,
    WAITALL,
    WAITANY,
    WAITSOME,
    TEST,
    TESTALL,
    TESTANY,
    TESTSOME
};

/* Completes one or more of the `open` requests, and returns how many. */
static int complete_some(enum completion way, int open)
{
    int done = 0, index, indices[MAX_REQUESTS];
    switch (way) {
    case WAIT:
        MPI_Wait(&requests[open - 1], MPI_STATUS_IGNORE);
        return 1;
    case WAITALL:
        MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
        return open;
    case WAITANY:
        MPI_Waitany(posted, requests, &index, MPI_STATUS_IGNORE);
        return 1;
    case WAITSOME:
        MPI_Waitsome(posted, requests, &done, indices, MPI_STATUSES_IGNORE);
        return done;
    case TEST:
        POLL_UNTIL(MPI_Test(&requests[open - 1], &done, MPI_STATUS_IGNORE), done);
        return 1;
    case TESTALL:
        POLL_UNTIL(MPI_Testall(posted, requests, &done, MPI_STATUSES_IGNORE), done);
        return open;
    case TESTANY:
        POLL_UNTIL(MPI_Testany(posted, requests, &index, &done, MPI_STATUS_IGNORE), done);
        return 1;
    default:
        POLL_UNTIL(MPI_Testsome(posted, requests, &done, indices, MPI_STATUSES_IGNORE), done);
        return done;
    }
}

static void complete(enum completion way)
{
    for (int open = posted; open > 0;) {
        int done = complete_some(way, open);
        CHECK(done > 0);
        open -= done;
    }
    for (; posted > 0; posted--)
        if (requests[posted - 1] != MPI_REQUEST_NULL) /* persistent */
            MPI_Request_free(&requests[posted - 1]);
}

/* Ways to make a communicator out of `parent`, which has the ranks of the world. */
static MPI_Comm split(MPI_Comm parent, const int *colours, const int *keys)
{
    MPI_Comm comm;
    MPI_Comm_split(parent, colours[rank], keys[rank], &comm);
    return comm;
}

static MPI_Comm create(MPI_Comm parent, int count, const int *members)
{
    MPI_Comm comm;
    MPI_Group all, some;
    MPI_Comm_group(parent, &all);
    MPI_Group_incl(all, count, members, &some);
    MPI_Comm_create(parent, some, &comm);
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return comm;
}

/* Joins the two colours. `leaders` are the world ranks that come first in each. Threads need
 * different tags here: hprof has nothing else by which to tell their joins apart. */
static MPI_Comm make_intercomm(MPI_Comm parent, const int *colours, const int *keys,
                               const int *leaders, int tag)
{
    MPI_Comm half = split(parent, colours, keys), comm;
    MPI_Intercomm_create(half, 0, parent, leaders[!colours[rank]], tag, &comm);
    MPI_Comm_free(&half);
    return comm;
}

/* MPICH 4 may give two merges at once the same temporary context, and then hangs even without a
 * profiler. Its threads therefore take turns, in the same order on all ranks. */
static MPI_Comm merge(MPI_Comm inter, const int *colours, int turn)
{
    static _Atomic int merges;
    MPI_Comm comm;
#ifdef MPICH
    while (merges < turn)
        sleep_for(0.001);
#endif
    MPI_Intercomm_merge(inter, colours[rank], &comm);
    merges = turn + 1;
    return comm;
}

static MPI_Comm duplicate(MPI_Comm parent)
{
    MPI_Comm comm = MPI_COMM_NULL;
    if (parent != MPI_COMM_NULL)
        MPI_Comm_dup(parent, &comm);
    return comm;
}

static void release(MPI_Comm comm)
{
    if (comm != MPI_COMM_NULL)
        MPI_Comm_free(&comm);
}

struct thread {
    void (*body)(MPI_Comm own);
    MPI_Comm own;
    pthread_t id;
};

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    in = malloc(MAX_REQUESTS * sizeof *in);
    CHECK(in != NULL);
    thread->body(thread->own);
    free(in);
    return NULL;
}

static int run_threads(struct thread *threads, int count)
{
    start_threaded_mpi();
    for (int i = 0; i < count; i++)
        threads[i].own = duplicate(WORLD);
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i].id, NULL, run_thread, &threads[i]) == 0);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i].id, NULL);
    return MPI_Finalize();
}

#endif
