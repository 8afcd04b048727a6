/* planted SLOW_RANK SECONDS: ten steps of a solver in which one rank has SECONDS of extra work. */
#include "../common_mpi.h"

enum {
    STEPS = 10,
    HALO = 125
};

static NOINLINE void everyday_work(void)
{
    SPIN(0.002);
}

static NOINLINE void slow_function(double seconds)
{
    SPIN(seconds); /* line: slow */
}

static NOINLINE void exchange_halo(void)
{
    static double out[HALO], in[HALO];
    MPI_Request request;
    MPI_Irecv(in, HALO, MPI_DOUBLE, left, 0, WORLD, &request);
    MPI_Send(out, HALO, MPI_DOUBLE, right, 0, WORLD); /* line: send */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static NOINLINE int count_ranks(void)
{
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    return sum;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    start_mpi();
    int total = 0;
    for (int step = 0; step < STEPS; step++) {
        everyday_work();
        if (rank == atoi(argv[1]))
            slow_function(atof(argv[2]) / STEPS);
        exchange_halo();
        total += count_ranks();
    }
    if (rank == 0)
        printf("total %d\n", total);
    return MPI_Finalize();
}
