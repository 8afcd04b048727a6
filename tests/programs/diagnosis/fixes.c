/* Programs for two ranks, each with a fault and its fix. Usage: fixes SCENARIO [fixed]
 * Rank 0 prints the elapsed time. tests/support/predictions.py says what each fix is. */
#include "../common_mpi.h"

#include <pthread.h>

enum {
    STEPS = 20,
    TASKS = 100
};

static int is_fixed;

NOINLINE static void common(double seconds)
{
    SPIN(seconds);
}
NOINLINE static void culprit(double seconds)
{
    SPIN(seconds);
}
NOINLINE static void second(double seconds)
{
    SPIN(seconds);
}

static void sum(void)
{
    int value = 0;
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
}

static void swap_halos(void)
{
    int out = 0, in;
    MPI_Sendrecv(&out, 1, MPI_INT, right, 0, &in, 1, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
}

static void imbalance(void)
{
    for (int step = 0; step < STEPS; step++) {
        common(0.01);
        culprit(is_fixed ? 0.025 : rank ? 0.04 : 0.01);
        sum();
    }
}

static void serial(void)
{
    for (int step = 0; step < STEPS; step++) {
        int value = 0;
        if (is_fixed || rank == 0)
            culprit(is_fixed ? 0.015 : 0.03);
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        common(0.015);
        sum();
    }
}

static void moving(void)
{
    for (int step = 0; step < STEPS; step++) {
        common(0.01);
        if (is_fixed || step % 2 == rank)
            culprit(is_fixed ? 0.02 : 0.04);
        sum();
    }
}

static void halo(void)
{
    for (int step = 0; step < 50 * STEPS; step++) {
        culprit(is_fixed ? 0.0005 : rank ? 0.0002 : 0.0008);
        swap_halos();
    }
}

static void chain(void)
{
    for (int step = 0; step < STEPS; step++) {
        int value = 0;
        if (rank)
            MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        culprit(is_fixed ? 0.005 : 0.02);
        if (!rank)
            MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        common(0.005);
        sum();
    }
}

/* Rank 1's other work limits what a faster `culprit` gains. */
static void roles(void)
{
    for (int step = 0; step < STEPS; step++) {
        if (rank)
            second(0.03);
        else
            culprit(is_fixed ? 0.005 : 0.05);
        sum();
    }
}

static void off_path(void)
{
    for (int step = 0; step < STEPS; step++) {
        if (rank)
            second(0.04);
        else
            culprit(is_fixed ? 0.003 : 0.03);
        sum();
    }
}

static void polling(void)
{
    for (int step = 0; step < STEPS; step++) {
        MPI_Request request;
        culprit(is_fixed ? 0.02 : rank ? 0.035 : 0.005);
        MPI_Ibarrier(WORLD, &request);
        for (int done = 0; !done;)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        common(0.01);
    }
}

static void farm(void)
{
    int task = 0;
    for (int i = 0; i < TASKS; i++) {
        if (rank == 0) {
            MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
            common(0.002);
            MPI_Send(&task, 1, MPI_INT, 1, 1, WORLD);
        } else {
            MPI_Send(&task, 1, MPI_INT, 0, 0, WORLD);
            MPI_Recv(&task, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
            culprit(is_fixed ? 0.004 : 0.008);
        }
    }
}

static void *take_turns(void *mutex)
{
    for (int step = 0; step < STEPS; step++) {
        common(is_fixed ? 0.001 : 0.01);
        pthread_mutex_lock(mutex);
        culprit(0.02);
        pthread_mutex_unlock(mutex);
    }
    return NULL;
}

/* The lock is always held, so the work outside it does not matter. */
static void thread_lock(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if (rank != 0) {
        sleep_for(0.4);
        return;
    }
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, take_turns, &mutex) == 0);
    take_turns(&mutex);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"imbalance", imbalance},
                                                {"serial", serial},
                                                {"moving", moving},
                                                {"halo", halo},
                                                {"chain", chain},
                                                {"roles", roles},
                                                {"off_path", off_path},
                                                {"polling", polling},
                                                {"farm", farm},
                                                {"thread_lock", thread_lock},
                                                {0}};
    is_fixed = argc > 2;
    start_mpi();
    double begin = wall_time();
    find_scenario(scenarios, argc, argv)->run();
    MPI_Barrier(WORLD);
    if (rank == 0)
        printf("elapsed %f\n", wall_time() - begin);
    return MPI_Finalize();
}
