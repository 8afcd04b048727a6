/* A program for foreign_mpi.c. */
#include "../common.h"

int MPI_Init(int *argc, char ***argv);
int MPI_Comm_size(long comm, int *size);
int MPI_Finalize(void);

static NOINLINE void solve(void)
{
    SPIN(0.3);
}

int main(void)
{
    int size;
    CHECK(MPI_Init(NULL, NULL) == 0);
    CHECK(MPI_Comm_size(7, &size) == 0);
    solve();
    printf("size %d\n", size);
    return MPI_Finalize();
}
