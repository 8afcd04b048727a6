/* scales strong|weak|skewed: planted CPU time, and then a barrier.
 *
 * `divided` takes 0.6 s, shared among the ranks if strong, and 0.3 s on each otherwise. `serial`
 * takes 0.2 s on rank 0. `skewed` is weak, but has the last rank spend 0.3 s in `extra` too. */
#include "../common_mpi.h"

static NOINLINE void divided(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void serial(void)
{
    SPIN(0.2);
}

static NOINLINE void extra(void)
{
    SPIN(0.3);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    start_mpi();
    divided(strcmp(argv[1], "strong") == 0 ? 0.6 / size : 0.3);
    if (rank == 0)
        serial();
    if (rank == size - 1 && strcmp(argv[1], "skewed") == 0)
        extra();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
