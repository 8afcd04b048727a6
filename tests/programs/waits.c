/* Plants each pattern of waiting once, on 3 ranks of which rank 1 comes late. For each it prints
 * the wait by the program's own clock, which holds however busy the machine is. */
#include "common_mpi.h"

enum {
    LATE = 1,
    ROUNDS = 3
};

static int value, result;
static MPI_Request request;
static MPI_Win window;

static NOINLINE void receive(void)
{
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, LATE, 0, WORLD, MPI_STATUS_IGNORE); /* line: receive */
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void receive_later(void)
{
    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* line: receive_later */
    }
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void test_in_a_loop(void)
{
    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, LATE, 0, WORLD, &request);
    for (int done = rank != 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* line: test_in_a_loop */
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void probe_and_nap(void)
{
    for (int found = rank != 0; !found; sleep_for(0.002))
        MPI_Iprobe(LATE, 0, WORLD, &found, MPI_STATUS_IGNORE); /* line: probe_and_nap */
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, LATE, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void send_in_step(void)
{
    if (rank == 0)
        MPI_Ssend(&value, 1, MPI_INT, LATE, 0, WORLD); /* line: send_in_step */
    if (rank == LATE)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static NOINLINE void barrier(void)
{
    MPI_Barrier(WORLD); /* line: barrier */
}

static NOINLINE void fence(void)
{
    MPI_Win_fence(0, window); /* line: fence */
}

static NOINLINE void sum(void)
{
    MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD); /* line: sum */
}

static NOINLINE void sum_later(void)
{
    MPI_Iallreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* line: sum_later */
}

static NOINLINE void broadcast(void)
{
    MPI_Bcast(&value, 1, MPI_INT, LATE, WORLD); /* line: broadcast */
}

static NOINLINE void reduce(void)
{
    MPI_Reduce(&value, &result, 1, MPI_INT, MPI_SUM, 0, WORLD); /* line: reduce */
}

static const struct scenario cases[] = {
    {"receive", receive},
    {"receive_later", receive_later},
    {"test_in_a_loop", test_in_a_loop},
    {"probe_and_nap", probe_and_nap},
    {"send_in_step", send_in_step},
    {"barrier", barrier},
    {"fence", fence},
    {"sum", sum},
    {"sum_later", sum_later},
    {"broadcast", broadcast},
    {"reduce", reduce},
    {0},
};

int main(void)
{
    start_mpi();
    void *base;
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &base, &window);
    for (const struct scenario *one = cases; one->name; one++) {
        double waited = 0;
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Barrier(WORLD);
            sleep_for(rank == LATE ? 0.12 : 0);
            double entered = wall_time(), late = entered;
            one->run();
            MPI_Bcast(&late, 1, MPI_DOUBLE, LATE, WORLD);
            waited += late > entered ? late - entered : 0;
        }
        if (rank == 0)
            printf("%s %f\n", one->name, waited);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
