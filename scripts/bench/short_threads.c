/* short_threads COUNT: starts and joins that many threads, four at a time, between barriers. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    AT_ONCE = 4,
    ADDITIONS = 10000
};

static void *work(void *unused)
{
    volatile double sum = 0;
    for (int i = 0; i < ADDITIONS; i++)
        sum = sum + i;
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: short_threads COUNT\n", stderr);
        return 2;
    }
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left -= AT_ONCE) {
        pthread_t threads[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            if (pthread_create(&threads[i], NULL, work, NULL) != 0)
                MPI_Abort(MPI_COMM_WORLD, 1);
        for (int i = 0; i < AT_ONCE; i++)
            pthread_join(threads[i], NULL);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
