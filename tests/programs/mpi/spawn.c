/* Two ranks spawn two children. Rank 0 sends child 0 a number and prints its answer. */
#include "../common_mpi.h"

int main(int argc, char **argv)
{
    CHECK(argc == 1);
    MPI_Comm others;
    int number = 21;
    start_mpi();
    MPI_Comm_get_parent(&others);
    if (others == MPI_COMM_NULL) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &others,
                       MPI_ERRCODES_IGNORE);
        if (rank == 0) {
            MPI_Sendrecv_replace(&number, 1, MPI_INT, 0, 0, 0, 0, others, MPI_STATUS_IGNORE);
            printf("answer %d\n", number);
        }
    } else if (rank == 0) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, others, MPI_STATUS_IGNORE);
        number *= 2;
        MPI_Send(&number, 1, MPI_INT, 0, 0, others);
    }
    MPI_Barrier(others);
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
