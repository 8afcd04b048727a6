/* phases SCENARIO: an early, a middle and a late phase, each with a function and a collective of
 * its own, for choosing what to record. */
#include "../common_mpi.h"

static double began;
static int value, result;

static NOINLINE void early(void)
{
    SPIN(0.1);
    MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
}

static NOINLINE void middle(void)
{
    SPIN(0.1);
    MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD);
}

static NOINLINE void late(void)
{
    SPIN(0.1);
    MPI_Scan(&value, &result, 1, MPI_INT, MPI_SUM, WORLD);
}

static void by_the_clock(void)
{
    early();
    sleep_for(began + 2.25 - wall_time());
    middle();
    sleep_for(began + 3.75 - wall_time());
    late();
}

/* The communicator is made while recording is off, and used after it is back on. */
static void by_pcontrol(void)
{
    MPI_Comm reversed;
    early();
    MPI_Pcontrol(0);
    middle();
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Pcontrol(1);
    late();
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 0, 0, reversed);
    else if (rank == size - 1)
        MPI_Recv(&value, 1, MPI_INT, size - 1, 0, reversed, MPI_STATUS_IGNORE);
}

/* Most of the pauses hold neither a call nor a sample. Prints the CPU time outside them. */
static void short_pauses(void)
{
    double recorded_s = 0;
    while (recorded_s < 0.3) {
        MPI_Pcontrol(0);
        ARITHMETIC(400000);
        MPI_Pcontrol(1);
        double begin = cpu_time();
        ARITHMETIC(200000);
        recorded_s += cpu_time() - begin;
    }
    printf("recorded %f\n", recorded_s);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"by_the_clock", by_the_clock},
        {"by_pcontrol", by_pcontrol},
        {"short_pauses", short_pauses},
        {0},
    };
    began = wall_time();
    return run_mpi_scenario(scenarios, argc, argv);
}
