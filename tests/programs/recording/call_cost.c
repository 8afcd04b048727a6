/* Prints the mean CPU seconds of an MPI call, in a loop of messages to itself. */
#include "../common_mpi.h"

enum {
    MESSAGES = 200000,
    CALLS_PER_MESSAGE = 3
};

int main(void)
{
    start_mpi();
    double out = 1, in, begin = cpu_time();
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_DOUBLE, rank, 0, WORLD, &request);
        MPI_Send(&out, 1, MPI_DOUBLE, rank, 0, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    printf("%g\n", (cpu_time() - begin) / (MESSAGES * CALLS_PER_MESSAGE));
    return MPI_Finalize();
}
