/* An MPI library with an ABI that hprof has no wrappers for: its world is the number 7. */
int MPI_Init(int *argc, char ***argv)
{
    return argc || argv;
}

int MPI_Comm_size(long comm, int *size)
{
    *size = 1;
    return comm != 7;
}

int MPI_Finalize(void)
{
    return 0;
}
