/* Main loops whose steps are known. Each scenario sets up first, and writes its result last. */
#include "shapes.h"

enum {
    STEPS = 100
};

static int value, sum;

static NOINLINE void advance(double seconds)
{
    COMPUTE(seconds);
}

static NOINLINE void refine(void)
{
    COMPUTE(0.06);
}

static NOINLINE void sort_particles(int step)
{
    COMPUTE(1e-4 * step);
}

static NOINLINE void exchange_halo(void)
{
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++)
        MPI_Irecv(&incoming[side], 1, MPI_INT, side ? left : right, 0, WORLD, &requests[side]);
    for (int side = 0; side < 2; side++)
        MPI_Isend(outgoing, 1, MPI_INT, side ? right : left, 0, WORLD, &requests[2 + side]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static NOINLINE void solve(int iterations)
{
    for (int i = 0; i < iterations; i++) {
        advance(2e-4);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    }
}

static NOINLINE void set_up(void)
{
    for (int i = 0; i < 300; i++)
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
    advance(0.05);
}

static NOINLINE void write_output(void)
{
    MPI_Gather(&value, 1, MPI_INT, incoming, 1, MPI_INT, 0, WORLD);
}

static void solver_and_output(void)
{
    set_up();
    for (int step = 0; step < STEPS; step++) {
        if (step % 25 == 0)
            write_output();
        exchange_halo();
        solve(2 + step * step % 7);
    }
    write_output();
}

/* The last rank refines at the end of steps 10, 40 and 70. */
static void slow_steps(void)
{
    set_up();
    for (int step = 0; step < STEPS; step++) {
        advance(2e-3);
        exchange_halo();
        MPI_Barrier(WORLD);
        if (step % 30 == 10 && rank == size - 1)
            refine();
    }
    write_output();
}

/* The last rank's work grows from 2 ms to 12 ms. */
static void drift(void)
{
    set_up();
    for (int step = 0; step < STEPS; step++) {
        advance(2e-3);
        if (rank == size - 1)
            sort_particles(step);
        MPI_Barrier(WORLD);
    }
    write_output();
}

/* The loop of steps makes no call of its own. */
static void halo_sides(void)
{
    for (int step = 0; step < STEPS; step++) {
        for (int side = 0; side < 6; side++)
            exchange_halo();
        advance(3e-3);
    }
}

static NOINLINE void move_particles(void)
{
    COMPUTE(4e-3);
}

/* Its calls are on the one line that uses it. */
#define RUN_TWO_PHASES()                                                                           \
    do {                                                                                           \
        advance(4e-3);                                                                             \
        MPI_Barrier(WORLD);                                                                        \
        move_particles();                                                                          \
        MPI_Barrier(WORLD);                                                                        \
    } while (0)

static void two_phases(void)
{
    for (int step = 0; step < STEPS; step++)
        RUN_TWO_PHASES();
}

static void no_loop(void)
{
    advance(0.1);
    write_output();
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"solver_and_output", solver_and_output},
                                                {"slow_steps", slow_steps},
                                                {"drift", drift},
                                                {"halo_sides", halo_sides},
                                                {"two_phases", two_phases},
                                                {"no_loop", no_loop},
                                                {0}};
    return run_mpi_scenario(scenarios, argc, argv);
}
