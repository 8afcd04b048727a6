/* threads SCENARIO: two ranks whose threads share MPI. */
#include "../common_mpi.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    MESSAGES = 200
};

static int out[4], in[4][4];

/* Polling with a yield keeps the test quick where there are more threads than cores. */
static void complete(MPI_Request *request)
{
    for (int done = 0; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;)
        sched_yield();
}

static void start(int tag, MPI_Request *request)
{
    if (rank == 0)
        MPI_Isend(out, tag + 1, MPI_INT, 1, tag, WORLD, request);
    else
        MPI_Irecv(in[tag], 4, MPI_INT, 0, tag, WORLD, request);
}

/* Thread i moves MESSAGES + i messages of i + 1 integers, so no two threads look alike. */
#define THREAD(i)                                                                                  \
    static void *thread_##i(void *unused)                                                          \
    {                                                                                              \
        for (int message = 0; message < MESSAGES + (i); message++) {                               \
            MPI_Request request;                                                                   \
            start(i, &request);                                                                    \
            complete(&request);                                                                    \
        }                                                                                          \
        return unused;                                                                             \
    }

THREAD(0)
THREAD(1)
THREAD(2)
THREAD(3)

static void side_by_side(void)
{
    void *(*bodies[])(void *) = {thread_0, thread_1, thread_2, thread_3};
    pthread_t team[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&team[i], NULL, bodies[i], NULL) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(team[i], NULL);
}

static MPI_Request handed[MESSAGES];
static atomic_int started;

static void *finisher(void *unused)
{
    for (int i = 0; i < MESSAGES; i++) {
        while (atomic_load(&started) <= i)
            sched_yield();
        complete(&handed[i]);
    }
    return unused;
}

/* One thread starts requests and another ends them, which frees their handles for the first. */
static void hand_over(void)
{
    static int room[MESSAGES];
    pthread_t other;
    CHECK(pthread_create(&other, NULL, finisher, NULL) == 0);
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0)
            MPI_Issend(out, 1, MPI_INT, 1, 0, WORLD, &handed[i]);
        else
            MPI_Irecv(&room[i], 1, MPI_INT, 0, 0, WORLD, &handed[i]);
        atomic_store(&started, i + 1);
        sched_yield();
    }
    pthread_join(other, NULL);
}

static void *use_copies(void *parent)
{
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Comm copy;
        int got = -1;
        MPI_Comm_dup(*(MPI_Comm *)parent, &copy);
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, copy, MPI_STATUS_IGNORE);
        CHECK(got == i);
        MPI_Comm_free(&copy);
    }
    return NULL;
}

/* A handle that one thread frees is soon given to another. */
static void own_communicators(void)
{
    MPI_Comm parents[4];
    pthread_t team[4];
    for (int i = 0; i < 4; i++)
        MPI_Comm_dup(MPI_COMM_SELF, &parents[i]);
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&team[i], NULL, use_copies, &parents[i]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(team[i], NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"side_by_side", side_by_side},
        {"hand_over", hand_over},
        {"own_communicators", own_communicators},
        {0},
    };
    start_threaded_mpi();
    find_scenario(scenarios, argc, argv)->run();
    return MPI_Finalize();
}
