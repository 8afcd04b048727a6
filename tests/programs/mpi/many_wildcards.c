/* many_wildcards STEPS: in each step, rank r sends r + 1 integers to every other rank. All receives
 * are wildcards, and each step begins with one that is cancelled. */
#include "../common_mpi.h"

enum {
    MAX_RANKS = 32
};

static int out[MAX_RANKS], in[MAX_RANKS][MAX_RANKS];

static void step(int tag)
{
    MPI_Request requests[MAX_RANKS];
    MPI_Irecv(in[0], size, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    for (int i = 1; i < size; i++)
        MPI_Irecv(in[i], size, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &requests[i]);
    for (int i = 1; i < size; i++)
        MPI_Send(out, rank + 1, MPI_INT, (rank + i) % size, tag, WORLD);
    for (int i = size - 1; i > 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    start_mpi();
    CHECK(argc == 2 && size <= MAX_RANKS);
    for (int tag = 0; tag < atoi(argv[1]); tag++)
        step(tag);
    return MPI_Finalize();
}
