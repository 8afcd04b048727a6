/* A PMPI tool that counts sends, and talks among its ranks at the end, as real ones do. */
#include <mpi.h>
#include <stdio.h>

static int sends;

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Finalize(void)
{
    int rank, total;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Allreduce(&sends, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("the other tool saw %d sends\n", total);
    return PMPI_Finalize();
}
