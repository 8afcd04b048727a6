/* A main loop in which rank 1 is late, and much later in two steps. Beside it, each rank has a
 * thread that waits for a last message, and a child process that computes. */
#include "shapes.h"

#include <sys/wait.h>

enum {
    STEPS = 40,
    LAST_TAG = 1
};

static NOINLINE void advance(double seconds)
{
    COMPUTE(seconds);
}

static NOINLINE void refine(void)
{
    COMPUTE(0.08);
}

static void *listen_until_the_end(void *unused)
{
    advance(0.02);
    MPI_Recv(incoming, 1, MPI_INT, left, LAST_TAG, WORLD, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        advance(0.2);
        return 0;
    }
    pid_t child = fork();
    if (child == 0)
        _exit(execl(argv[0], argv[0], "child", NULL));
    CHECK(waitpid(child, NULL, 0) == child);
    start_threaded_mpi();
    pthread_t listener;
    CHECK(pthread_create(&listener, NULL, listen_until_the_end, NULL) == 0);
    for (int step = 0; step < STEPS; step++) {
        advance(rank == 1 ? 6e-3 : 2e-3);
        if (rank == 1 && step % 20 == 10)
            refine();
        MPI_Barrier(WORLD);
    }
    MPI_Send(outgoing, 1, MPI_INT, right, LAST_TAG, WORLD);
    CHECK(pthread_join(listener, NULL) == 0);
    return MPI_Finalize();
}
