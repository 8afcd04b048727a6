/* A mock of an MPI for musl, which Debian has none of. It counts the calls that reach it. */
static int calls;

int PMPI_Init(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    return ++calls;
}

int PMPI_Finalize(void)
{
    return ++calls;
}

int MPI_Init(int *argc, char ***argv) __attribute__((weak, alias("PMPI_Init")));
int MPI_Finalize(void) __attribute__((weak, alias("PMPI_Finalize")));
