/* Calls MPI but never MPI_Init, as does a program for which OpenSHMEM has started MPI. */
#include <mpi.h>

int main(void)
{
    int is_initialised;
    return MPI_Initialized(&is_initialised);
}
