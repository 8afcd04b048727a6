/* Rank 1 sends rank 0 three messages of four partitions, and an ordinary one with the same tag. */
#include "../common_mpi.h"

int main(void)
{
    static int data[4][5];
    MPI_Request request;
    start_mpi();
    if (rank == 1)
        MPI_Psend_init(data, 4, 5, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, 4, 5, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < 3; round++) {
        MPI_Start(&request);
        for (int part = 0; rank == 1 && part < 4; part++)
            MPI_Pready(part, request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    if (rank == 1)
        MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    else
        MPI_Recv(data, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
