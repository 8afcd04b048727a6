/* unseen_mpi SCENARIO: rank 0 computes, and the others wait for it in a barrier, which in some
 * scenarios no wrapper can see. */
#include "../common_mpi.h"

#include <dlfcn.h>

static const double WORK_S = 0.2;

/* A function of the MPI library itself, whatever else defines that name. */
static void *find_in_library(const char *name)
{
    void *library = dlopen(getenv("MPI_LIBRARY"), RTLD_LAZY | RTLD_NOLOAD);
    CHECK(library != NULL);
    return dlsym(library, name);
}

NOINLINE static void wait_for_rank_0(int (*barrier)(MPI_Comm))
{
    if (rank == 0)
        SPIN(WORK_S);
    CHECK(barrier(WORLD) == MPI_SUCCESS);
}

static void direct(void)
{
    wait_for_rank_0(MPI_Barrier);
}

static void handle(void)
{
    MPI_Barrier(WORLD);
    wait_for_rank_0((int (*)(MPI_Comm))find_in_library("MPI_Barrier"));
    MPI_Barrier(WORLD);
}

static int branch_right(int depth, unsigned bits);

/* Each value of `bits` makes an MPI call on another call path. */
NOINLINE static int branch_left(int depth, unsigned bits)
{
    volatile int result = depth ? (bits & 1 ? branch_left : branch_right)(depth - 1, bits >> 1)
                                : MPI_Comm_rank(WORLD, &rank);
    return result;
}

NOINLINE static int branch_right(int depth, unsigned bits)
{
    volatile int result = depth ? (bits & 1 ? branch_left : branch_right)(depth - 1, bits >> 1) : 0;
    return result + 1;
}

static void flood_paths(void)
{
    for (unsigned bits = 0; bits < 1 << 16; bits++)
        branch_left(16, bits);
}

static void flooded_direct(void)
{
    flood_paths();
    direct();
}

static void flooded_handle(void)
{
    flood_paths();
    handle();
}

static void paused(void)
{
    MPI_Pcontrol(0);
    handle();
    MPI_Pcontrol(1);
    direct();
}

static void conversions(void)
{
    for (double end = cpu_time() + WORK_S; cpu_time() < end;)
        for (int i = 0; i < 10000; i++)
            CHECK(MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
    direct();
}

int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"direct", direct},
                                            {"handle", handle},
                                            {"flooded_direct", flooded_direct},
                                            {"flooded_handle", flooded_handle},
                                            {"paused", paused},
                                            {"conversions", conversions},
                                            {0}};
    return run_mpi_scenario(table, argc, argv);
}
