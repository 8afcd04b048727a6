/* ring [STEPS]: the program that ring.F90 and ring.py repeat. It also compiles as C++, and as a
 * library that is entered through ring(). */
#include "../common_mpi.h"

enum {
    N = 16
};

int ring(int steps)
{
    double out[N] = {0}, in[N], sum = 0;
    start_mpi();
    for (int step = 0; step < steps; step++) {
        MPI_Request requests[2];
        out[0] = rank;
        MPI_Irecv(in, N, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
        MPI_Send(out, N, MPI_DOUBLE, right, 0, WORLD);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Irecv(in, N, MPI_DOUBLE, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
        MPI_Isend(out, N / 2, MPI_DOUBLE, left, 1, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        sum = in[0];
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    }
    MPI_Bcast(out, N, MPI_DOUBLE, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0)
        printf("sum %d\n", (int)sum);
    fflush(stdout);
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    return ring(argc > 1 ? atoi(argv[1]) : 10);
}
