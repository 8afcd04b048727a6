/* even_steps FILE: ranks do equal steps, until the file exists. */
#include "../common_mpi.h"

#include <unistd.h>

static NOINLINE void step(void)
{
    SPIN(0.01);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    start_mpi();
    for (int done = 0; !done;) {
        step();
        done = access(argv[1], F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, WORLD);
    }
    return MPI_Finalize();
}
