/* An MPI library with an ABI that hprof has no wrappers for: its world is the number 7. */
int PMPI_Init(int *argc, char ***argv)
{
    return argc || argv;
}

int PMPI_Comm_size(long comm, int *size)
{
    *size = 1;
    return comm != 7;
}

int PMPI_Finalize(void)
{
    return 0;
}

#pragma weak MPI_Init = PMPI_Init
#pragma weak MPI_Comm_size = PMPI_Comm_size
#pragma weak MPI_Finalize = PMPI_Finalize
