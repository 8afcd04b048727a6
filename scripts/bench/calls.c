/* A loop of nothing but calls, from 64 call sites to 8 functions. It prints the CPU nanoseconds
 * that one call takes. Usage: calls ROUNDS THREADS */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    CALLS_IN_ROUND = 64,
    MAX_THREADS = 256
};

#define EIGHT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define DEFINE(n)                                                                                  \
    __attribute__((noinline)) long step##n(long value)                                             \
    {                                                                                              \
        __asm__ volatile("" : "+r"(value));                                                        \
        return value + (n);                                                                        \
    }
#define CALL(n) value = step##n(value);
#define EIGHT_CALLS CALL(0) CALL(1) CALL(2) CALL(3) CALL(4) CALL(5) CALL(6) CALL(7)
#define ROW(n) EIGHT_CALLS

EIGHT(DEFINE)

static void *loop(void *rounds)
{
    long value = 0;
    for (long round = 0; round < *(long *)rounds; round++) {
        EIGHT(ROW)
    }
    return NULL;
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    long rounds = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (rounds < 1 || count < 1 || count > MAX_THREADS) {
        fprintf(stderr, "usage: calls ROUNDS THREADS, with 1 to %d threads\n", MAX_THREADS);
        return 2;
    }
    pthread_t threads[MAX_THREADS];
    double begin = cpu_ns();
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, loop, &rounds) != 0)
            return 1;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%f\n", (cpu_ns() - begin) / ((double)rounds * (double)count * CALLS_IN_ROUND));
    return 0;
}
