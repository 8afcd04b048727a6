/* MPI with OpenMP and files of its own. Rank 1 sleeps while rank 0 waits for it in MPI. */
#include "../common.h"

#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

static NOINLINE void compute(void)
{
#pragma omp parallel num_threads(2)
    SPIN(0.1);
}

int main(int argc, char **argv)
{
    int rank, provided;
    char data[4096] = "";
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    compute();

    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "by-mpi.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &file);
    MPI_File_write_at(file, rank * 4096, data, 4096, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    int fd = open("own.dat", O_WRONLY | O_CREAT, 0600);
    CHECK(pwrite(fd, data, 1000, rank * 1000) == 1000 && close(fd) == 0);

    if (rank == 1)
        sleep_for(0.3);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
