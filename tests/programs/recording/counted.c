/* Calls whose numbers are known, for building with -pg or -finstrument-functions. */
#include "../common.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef WITH_MPI
#include <mpi.h>
#endif

static volatile long sink;
static char **arguments;

NOINLINE void leaf(void)
{
    sink++;
}

NOINLINE void leaves(long count)
{
    for (long i = 0; i < count; i++)
        leaf();
}

NOINLINE long fibonacci(int n)
{
    long value = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    sink++;
    return value;
}

void odd(int n);

NOINLINE void even(int n)
{
    if (n > 0)
        odd(n - 1);
    leaf();
}

NOINLINE void odd(int n)
{
    if (n > 0)
        even(n - 1);
    if (n == 3)
        odd(0);
    sink++;
}

/* It calls nothing that is counted, since the number of those calls would differ between runs. */
NOINLINE void work(double seconds)
{
    for (clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;)
        ARITHMETIC(100000);
}

/* gprof would give this one nearly all the time of `work`, for making nearly all the calls. */
NOINLINE void often(void)
{
    for (int i = 0; i < 99; i++)
        work(0);
}

NOINLINE void once(void)
{
    work(0.1);
    sink++;
}

/* Arguments in every register that can hold one, on an arc's first call and on later ones. */
NOINLINE double many(long a, long b, long c, long d, long e, long f, double g, double h, double i,
                     double j, double k, double l, double m, double n)
{
    return (double)(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f) + g + 2 * h + 3 * i + 4 * j + 5 * k +
           6 * l + 7 * m + 8 * n;
}

#ifdef __x86_64__
typedef double quad __attribute__((vector_size(32)));

NOINLINE __attribute__((target("avx"))) double wide(quad a, quad b)
{
    return a[3] + 2 * b[2];
}

static __attribute__((target("avx"))) void pass_vectors(void)
{
    volatile double one = 1;
    CHECK(wide((quad){0, 0, 0, one}, (quad){0, 0, one, 0}) == 3);
}
#endif

static void graph(void)
{
    for (long i = 0; i < 3; i++) {
        volatile double one = 1;
        long n = (long)one;
        CHECK(many(n, n, n, n, n, n, one, one, one, one, one, one, one, one) == 21 + 36);
    }
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        pass_vectors();
#endif
    sink += fibonacci(15);
    for (int i = 0; i < 7; i++)
        even(10);
    odd(5);
    leaves(1000);
    often();
    once();
    sink++;
}

static void *in_thread(void *count)
{
    leaves((long)count);
    return NULL;
}

static void *lingering(void *barrier)
{
    leaves(5);
    pthread_barrier_wait(barrier);
    for (;;)
        pause();
}

/* 4 x 500,000 calls at once, 300 x 10 by short threads, and 5 by one that outlives main. */
static void threads(void)
{
    pthread_t team[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&team[i], NULL, in_thread, (void *)500000) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(team[i], NULL);
    for (int i = 0; i < 300; i++) {
        CHECK(pthread_create(team, NULL, in_thread, (void *)10) == 0);
        pthread_join(team[0], NULL);
    }
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(team, NULL, lingering, &barrier) == 0);
    pthread_barrier_wait(&barrier);
}

static volatile long handled;

static void on_alarm(int number)
{
    (void)number;
    leaves(1);
    handled++;
}

/* The handler uses the very arc that it interrupts. Prints the calls of `leaf`. */
static void signals(void)
{
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    leaves(20000000);
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", 20000000 + handled);
}

static void forks(void)
{
    leaves(100);
    if (fork() == 0) {
        leaves(20);
        _exit(0);
    }
    wait(NULL);
    leaves(3);
}

/* Opens each library in turn, likely at one address, and makes 10, 20, ... calls in it. */
static void libraries(void)
{
    for (int i = 2; arguments[i]; i++) {
        void *library = dlopen(arguments[i], RTLD_NOW);
        CHECK(library != NULL);
        void (*repeat)(int) = (void (*)(int))dlsym(library, "repeat");
        repeat(10 * (i - 1));
        dlclose(library);
    }
}

static void dies(void)
{
    leaves(42);
    work(0.05);
    raise((int)strtol(arguments[2], NULL, 10));
}

#ifdef WITH_MPI
/* Rank r makes 100 x (r + 1) calls, and 7 more while paused. An argument makes it abort. */
static void ranks(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    leaves(100L * (rank + 1));
    MPI_Pcontrol(0);
    leaves(7);
    MPI_Pcontrol(1);
    if (arguments[2])
        MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Finalize();
}
#endif

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"graph", graph},
        {"threads", threads},
        {"signals", signals},
        {"forks", forks},
        {"libraries", libraries},
        {"dies", dies},
#ifdef WITH_MPI
        {"ranks", ranks},
#endif
        {0},
    };
    arguments = argv;
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
