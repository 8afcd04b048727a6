/* deadlock SCENARIO: four ranks that never finish. */
#include "../common_mpi.h"

#include <pthread.h>
#include <unistd.h>

static NOINLINE void halo(void)
{
    MPI_Recv(NULL, 0, MPI_INT, 1, 7, WORLD, MPI_STATUS_IGNORE); /* line: receive */
}

/* Rank 3 waits for a message that rank 1 sends only after a reduction that needs rank 3. */
static void cycle(void)
{
    int sum = rank;
    if (rank == 3)
        halo();
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD); /* line: reduce */
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 3, 7, WORLD);
}

static void *receive_in_thread(void *result)
{
    MPI_Recv(NULL, 0, MPI_INT, 2, 9, WORLD, MPI_STATUS_IGNORE);
    return result;
}

/* Rank 2 is stuck outside MPI. Rank 0 waits for it in a second thread, rank 1 polls for rank 0,
 * and rank 3 waits for rank 1. */
static void chain(void)
{
    MPI_Request request;
    if (rank == 0) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, receive_in_thread, NULL) == 0);
    } else if (rank == 1) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 4, WORLD, &request);
        for (int done = 0; !done; sleep_for(0.001))
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    } else if (rank == 3) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 5, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (;;)
        pause();
}

/* Rank 0 has its message from rank 1, but its long send to rank 2, which is stuck, blocks. */
static void blocked_send(void)
{
    static char large[1 << 22];
    if (rank == 0)
        MPI_Sendrecv(large, sizeof large, MPI_CHAR, 2, 0, NULL, 0, MPI_INT, 1, 0, WORLD,
                     MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank != 2)
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    pause();
}

/* Rank 0 tests once and is then stuck. Rank 3 probes for ever. */
static void tested_once(void)
{
    MPI_Request request;
    int done = 0;
    if (rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        pause();
    }
    for (; rank == 3; sleep_for(0.001))
        MPI_Iprobe(0, 0, WORLD, &done, MPI_STATUS_IGNORE);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* Ranks 1 and 2 probe for each other, one with pauses, and the rest wait for them. */
static void probes(void)
{
    for (int found = rank != 1 && rank != 2; !found;) {
        MPI_Iprobe(3 - rank, 0, WORLD, &found, MPI_STATUS_IGNORE);
        if (rank == 2)
            sleep_for(0.001);
    }
    MPI_Barrier(WORLD);
}

/* All ranks test for a message that never comes, but between pieces of work. */
static void tests_amid_work(void)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, left, 0, WORLD, &request);
    for (int done = 0; !done; MPI_Test(&request, &done, MPI_STATUS_IGNORE))
        for (double end = cpu_time() + 0.005; cpu_time() < end;)
            continue;
}

static void *serve_messages(void *result)
{
    for (int found = 0; !found; sleep_for(0.001))
        MPI_Iprobe(MPI_ANY_SOURCE, 1, WORLD, &found, MPI_STATUS_IGNORE);
    return result;
}

static void *work_for_ever(void *result)
{
    while (cpu_time() >= 0)
        continue;
    return result;
}

/* A cycle in which two ranks block beside a progress thread, and two test with a time limit. */
static void mixed_cycle(void)
{
    pthread_t thread;
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, left, 0, WORLD, &request);
    if (rank < 2) {
        CHECK(pthread_create(&thread, NULL, serve_messages, NULL) == 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int done = 0; !done && MPI_Wtime() >= 0;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
}

/* Each main thread only serves messages, but another computes. */
static void serves_beside_work(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_for_ever, NULL) == 0);
    serve_messages(NULL);
}

static void mismatch(void)
{
    if (rank == 0)
        MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"cycle", cycle},
                                                {"chain", chain},
                                                {"blocked_send", blocked_send},
                                                {"tested_once", tested_once},
                                                {"probes", probes},
                                                {"tests_amid_work", tests_amid_work},
                                                {"mixed_cycle", mixed_cycle},
                                                {"serves_beside_work", serves_beside_work},
                                                {"mismatch", mismatch},
                                                {0}};
    start_threaded_mpi();
    CHECK(size == 4);
    MPI_Barrier(WORLD);
    find_scenario(scenarios, argc, argv)->run();
    return MPI_Finalize();
}
