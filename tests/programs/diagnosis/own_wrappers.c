/* Two ranks whose MPI calls go through functions of their own. Only `sum` and `sum_doubles` are
 * wrappers. Rank 1 is late in `after_solve`. With an argument, the run ends in a deadlock. */
#include "../common_mpi.h"

static NOINLINE void sum_doubles(double *value)
{
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static NOINLINE void sum(double value)
{
    MPI_Comm_size(WORLD, &size);
    sum_doubles(&value);
}

static NOINLINE void exchange(void)
{
    MPI_Sendrecv(NULL, 0, MPI_INT, left, 0, NULL, 0, MPI_INT, right, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(NULL, 0, MPI_INT, right, 0, NULL, 0, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
}

static NOINLINE void smooth(void)
{
    SPIN(0.05);
    MPI_Barrier(WORLD);
}

static NOINLINE void after_solve(void)
{
    sum(1); /* line: after_solve */
    exchange();
    smooth();
}

static NOINLINE void after_output(void)
{
    sum(2); /* line: after_output */
    exchange();
    smooth();
}

static NOINLINE void solve(void)
{
    SPIN(rank * 0.3);
}

int main(int argc, char **argv)
{
    (void)argv;
    start_mpi();
    solve();
    after_solve();
    after_output();
    if (argc > 1 && rank == 0)
        after_output();
    if (argc > 1)
        MPI_Recv(NULL, 0, MPI_INT, right, 1, WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
