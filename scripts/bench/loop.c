/* loop ITERATIONS: Irecv, Send and Wait of 8 bytes to self, at the bottom of a deep stack. Prints
 * the nanoseconds that the loop took. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    DEPTH = 12
};

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static __attribute__((noinline)) long long exchange(long iterations)
{
    double out = 1, in;
    long long begin = now();
    for (long i = 0; i < iterations; i++) {
        MPI_Request request;
        MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return now() - begin;
}

static __attribute__((noinline)) long long descend(int depth, long iterations)
{
    /* Volatile, so that the compiler cannot turn the recursion into a loop. */
    volatile long long elapsed = depth > 1 ? descend(depth - 1, iterations) : exchange(iterations);
    return elapsed;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: loop ITERATIONS\n", stderr);
        return 2;
    }
    MPI_Init(&argc, &argv);
    printf("loop_ns %lld\n", descend(DEPTH, strtol(argv[1], NULL, 10)));
    return MPI_Finalize();
}
