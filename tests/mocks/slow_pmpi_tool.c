/* A PMPI tool that does work of its own, in frames that have MPI's names. */
#include "../programs/common.h"

#include <mpi.h>

int MPI_Barrier(MPI_Comm comm)
{
    SPIN(0.1);
    int result = PMPI_Barrier(comm);
    SPIN(0.1);
    return result;
}
