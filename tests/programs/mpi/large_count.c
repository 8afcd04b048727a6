/* Two ranks use the "_c" functions of MPI 4. One buffer has more bytes than an int can count. */
#include "../common_mpi.h"

#include <sys/mman.h>

int main(void)
{
    static int out[8], in[8];
    start_mpi();
    if (rank == 0)
        AWAITED(MPI_Recv_c, in, 8, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
    else
        AWAITED(MPI_Send_c, out, 5, MPI_INT, 0, 0, WORLD);
    AWAITED(MPI_Allgatherv_c, out, rank + 1, MPI_INT, in, (MPI_Count[]){1, 2}, (MPI_Aint[]){0, 4},
            MPI_INT, WORLD);

    /* A broadcast to nobody never touches its buffer. */
    MPI_Count huge = 5LL << 30;
    void *untouched =
        mmap(NULL, huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(untouched != MAP_FAILED);
    MPI_Bcast_c(untouched, huge, MPI_BYTE, 0, MPI_COMM_SELF);
    return MPI_Finalize();
}
