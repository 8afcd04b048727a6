/* Rank 0 waits for rank 1 with persistent requests of MPI 4, and prints for how long by its own
 * clock. */
#include "../common_mpi.h"

enum {
    ROUNDS = 3,
    PARTITIONS = 2,
    OTHERS = 126 /* so that the series of the two requests have the same low bits */
};

static const double DELAY_S = 0.1;
static double waited_s;

static NOINLINE void await(MPI_Request *request)
{
    double begin = wall_time();
    MPI_Wait(request, MPI_STATUS_IGNORE); /* line: await */
    waited_s += wall_time() - begin;
}

static void finish(MPI_Request requests[2])
{
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&requests[i]);
    if (rank == 0)
        printf("waited %f\n", waited_s);
}

static void make_partitioned(int data[PARTITIONS], MPI_Request *request)
{
    if (rank == 0)
        MPI_Precv_init(data, PARTITIONS, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, request);
    else
        MPI_Psend_init(data, PARTITIONS, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, request);
}

/* Two requests with one tag, which the ranks start in different orders. The first is ready late. */
static void late_partition(void)
{
    int data[2][PARTITIONS] = {{0}};
    MPI_Request requests[2];
    make_partitioned(data[0], &requests[0]);
    for (int i = 0; i < OTHERS; i++) {
        make_partitioned(data[1], &requests[1]);
        MPI_Start(&requests[1]);
        if (rank == 1)
            MPI_Pready_range(0, PARTITIONS - 1, requests[1]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        MPI_Request_free(&requests[1]);
    }
    make_partitioned(data[1], &requests[1]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        MPI_Start(&requests[rank]);
        MPI_Start(&requests[!rank]);
        if (rank == 1) {
            MPI_Pready_range(0, PARTITIONS - 1, requests[1]);
            MPI_Pready(0, requests[0]);
            sleep_for(DELAY_S);
            MPI_Pready(1, requests[0]);
        }
        await(&requests[0]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
    finish(requests);
}

/* Rank 1 is late only for the collective that rank 0 starts first. */
static void crossed_collectives(void)
{
    int value = 1, results[2];
    MPI_Request requests[2];
    for (int i = 0; i < OTHERS + 2; i++) {
        if (i > 1)
            MPI_Request_free(&requests[1]);
        MPI_Allreduce_init(&value, &results[i > 0], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL,
                           &requests[i > 0]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        MPI_Start(&requests[rank]);
        sleep_for(rank == 1 ? DELAY_S : 0);
        MPI_Start(&requests[!rank]);
        await(&requests[0]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
    finish(requests);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"late_partition", late_partition}, {"crossed_collectives", crossed_collectives}, {0}};
    return run_mpi_scenario(scenarios, argc, argv);
}
