/* Passive-target epochs on rank 0's window. Each rank prints how long it spent in them outside
 * update(). */
#include "../common_mpi.h"

enum {
    ROUNDS = 10
};

static MPI_Win window;

static NOINLINE void update(void)
{
    SPIN(0.02);
}

static NOINLINE void compute(void)
{
    SPIN(0.03);
}

/* With a `type` of 0, locks all ranks. */
static void run_epochs(int type)
{
    double blocked = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int value;
        double begin = wall_time();
        if (type)
            MPI_Win_lock(type, 0, 0, window);
        else
            MPI_Win_lock_all(0, window);
        MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
        blocked += wall_time() - begin;
        update();
        if (type)
            MPI_Win_unlock(0, window);
        else
            MPI_Win_unlock_all(window);
    }
    printf("blocked%d %f\n", rank, blocked);
}

static void exclusive(void)
{
    run_epochs(MPI_LOCK_EXCLUSIVE);
}

static void mixed(void)
{
    run_epochs(rank ? 0 : MPI_LOCK_EXCLUSIVE);
}

static void shared(void)
{
    run_epochs(MPI_LOCK_SHARED);
}

static void busy_target(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) {
            compute();
        } else {
            sleep_for(0.005);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
            MPI_Put(&round, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
            MPI_Win_unlock(0, window);
        }
        MPI_Barrier(WORLD);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"exclusive", exclusive},
                                                {"mixed", mixed},
                                                {"shared", shared},
                                                {"busy_target", busy_target},
                                                {0}};
    int *cell;
    start_mpi();
    MPI_Win_allocate(sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Barrier(WORLD);
    find_scenario(scenarios, argc, argv)->run();
    MPI_Win_free(&window);
    return MPI_Finalize();
}
