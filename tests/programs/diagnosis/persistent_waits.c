/* Rank 0 waits for rank 1 with persistent requests of MPI 4, and prints for how long by its own
 * clock. */
#include "../common_mpi.h"

enum {
    ROUNDS = 3,
    PARTITIONS = 2
};

static const double DELAY_S = 0.1;
static double waited_s;

static NOINLINE void await(MPI_Request *request)
{
    double begin = wall_time();
    MPI_Wait(request, MPI_STATUS_IGNORE); /* line: await */
    waited_s += wall_time() - begin;
}

static void late_partition(void)
{
    int data[PARTITIONS] = {0};
    MPI_Request request;
    if (rank == 0)
        MPI_Precv_init(data, PARTITIONS, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Psend_init(data, PARTITIONS, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        MPI_Start(&request);
        if (rank == 1) {
            MPI_Pready(0, request);
            sleep_for(DELAY_S);
            MPI_Pready_range(1, PARTITIONS - 1, request);
        }
        await(&request);
    }
    MPI_Request_free(&request);
    if (rank == 0)
        printf("waited %f\n", waited_s);
}

/* Rank 1 is late only for the collective that rank 0 starts first. */
static void crossed_collectives(void)
{
    int value = 1, results[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(&value, &results[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL,
                           &requests[i]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(WORLD);
        MPI_Start(&requests[rank]);
        sleep_for(rank == 1 ? DELAY_S : 0);
        MPI_Start(&requests[!rank]);
        await(&requests[0]);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&requests[i]);
    if (rank == 0)
        printf("waited %f\n", waited_s);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"late_partition", late_partition}, {"crossed_collectives", crossed_collectives}, {0}};
    return run_mpi_scenario(scenarios, argc, argv);
}
