/* paced PERCENT: divided work beside work that every rank repeats. On one rank they take PERCENT of
 * 0.4 s of CPU time. With DEADLINE_S the run lasts PERCENT of that, however busy the machine is. */
#include "../common_mpi.h"

#ifndef DEADLINE_S
#define DEADLINE_S 0
#endif

static NOINLINE void divided_work(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void repeated_work(void)
{
    SPIN(0.1);
}

static NOINLINE void note_step(void)
{
    ARITHMETIC(1);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    start_mpi();
    double start = wall_time(), factor = atof(argv[1]) / 100;
    divided_work((0.4 * factor - 0.1) / size);
    repeated_work();
    for (int step = atoi(argv[1]); step > 0; step--)
        note_step();
    sleep_for(start + DEADLINE_S * factor - wall_time());
    return MPI_Finalize();
}
