/* Steps far shorter than the sampling period, between MPI calls that yield the processor. Each rank
 * prints the CPU time of its two kinds of step. */
#include "../common_mpi.h"

static NOINLINE double light_step(void)
{
    double begin = cpu_time();
    ARITHMETIC(20000);
    return cpu_time() - begin;
}

static NOINLINE double heavy_step(void)
{
    double begin = cpu_time();
    ARITHMETIC(60000);
    return cpu_time() - begin;
}

int main(void)
{
    double light = 0, heavy = 0;
    start_mpi();
    for (int more = 1; more;) {
        light += light_step();
        MPI_Barrier(WORLD);
        heavy += heavy_step();
        more = light + heavy < 0.75;
        MPI_Allreduce(MPI_IN_PLACE, &more, 1, MPI_INT, MPI_LAND, WORLD);
    }
    printf("%f %f\n", light, heavy);
    return MPI_Finalize();
}
