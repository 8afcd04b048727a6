/* OpenMP with known work. It measures its own waits, and prints lines of "NAME SECONDS". */
#include "../common.h"

#include <omp.h>
#include <pthread.h>

enum {
    THREADS = 3
};

static NOINLINE void heavy(void)
{
    SPIN(0.2);
}

static NOINLINE void light(void)
{
    SPIN(0.04);
}

static NOINLINE void alone(void)
{
    SPIN(0.1);
}

static double tasks_s;

static NOINLINE void short_task(void)
{
    double begin = cpu_time();
    SPIN(0.002);
    double took = cpu_time() - begin;
#pragma omp atomic
    tasks_s += took;
}

static NOINLINE void uneven(void)
{
    double waited = 0, begin = wall_time(), arrived[THREADS];
#pragma omp parallel num_threads(THREADS) /* line: uneven */
    {
        if (omp_get_thread_num() == 1)
            heavy();
        double before = wall_time();
#pragma omp barrier
        double wait = wall_time() - before;
#pragma omp atomic
        waited += wait;
        if (omp_get_thread_num() == 0)
            heavy();
        arrived[omp_get_thread_num()] = wall_time();
    }
    double end = wall_time(), at_end = 0;
    for (int i = 0; i < THREADS; i++)
        at_end += end - arrived[i];
    printf("barrier %.6f\nend %.6f\nregion %.6f\n", waited, at_end, end - begin);
}

static NOINLINE void shared(void)
{
#pragma omp parallel num_threads(THREADS)
    light();
}

static NOINLINE void first_caller(void)
{
    shared();
}

static NOINLINE void second_caller(void)
{
    shared();
    shared();
}

/* Its tasks all run while their threads are in a barrier. */
static NOINLINE void tasks(void)
{
#pragma omp parallel num_threads(THREADS)
#pragma omp single nowait
    for (int i = 0; i < 100; i++) {
#pragma omp task
        short_task();
    }
}

/* The last region's workers are never woken again. */
static void planted(void)
{
    first_caller();
    double begin = wall_time();
    alone();
    printf("serial %.6f\n", wall_time() - begin);
    second_caller();
    tasks();
    printf("tasks %.6f\n", tasks_s);
    uneven();
}

/* These tasks must all be tied. With untied ones among them, LLVM's runtime can reach a state in
 * which every thread is in a taskwait and its task scheduling constraint lets none take a task. */
static long fibonacci(int n)
{
    long a, b;
    if (n < 2)
        return n;
#pragma omp task shared(a)
    a = fibonacci(n - 1);
#pragma omp task shared(b)
    b = fibonacci(n - 2);
#pragma omp taskwait
    return a + b;
}

static NOINLINE void loops(void)
{
    long sum = 0, order = 0;
#pragma omp parallel for schedule(dynamic, 3) reduction(+ : sum)
    for (int i = 0; i < 1000; i++)
        sum += i;
#pragma omp parallel for schedule(guided)
    for (int i = 0; i < 1000; i++) {
#pragma omp critical
        sum += i;
    }
#pragma omp parallel for schedule(runtime)
    for (int i = 0; i < 1000; i++) {
#pragma omp critical(named)
        sum += i;
    }
#pragma omp parallel for ordered schedule(dynamic)
    for (int i = 0; i < 20; i++) {
#pragma omp ordered
        CHECK(order++ == i);
    }
    CHECK(sum == 3 * 499500);
}

static NOINLINE void nested(void)
{
    int count = 0;
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
#pragma omp parallel num_threads(2) /* line: inner */
    {
        light();
#pragma omp atomic
        count++;
    }
    CHECK(count == 4);
}

static NOINLINE void many(void)
{
    long count = 0;
    for (int i = 0; i < 2000; i++) {
#pragma omp parallel reduction(+ : count) /* line: many */
        count++;
    }
    CHECK(count == 2000L * THREADS);
}

/* Every way into the runtime must give the right results. */
static void constructs(void)
{
    long sum = 0, parts[2] = {0};
    omp_set_num_threads(THREADS);
    loops();
#pragma omp parallel sections
    {
#pragma omp section
#pragma omp task untied
        parts[0] = 1;
#pragma omp section
        parts[1] = fibonacci(15);
    }
    CHECK(parts[0] == 1 && parts[1] == 610);
#pragma omp parallel reduction(task, + : sum)
    {
#pragma omp task in_reduction(+ : sum)
        sum++;
    }
#pragma omp parallel
#pragma omp single
#pragma omp taskloop reduction(+ : sum) grainsize(7)
    for (int i = 0; i < 100; i++)
        sum += i;
    CHECK(sum == THREADS + 4950);
#pragma omp parallel
    {
        if (omp_get_thread_num() == 0) {
#pragma omp cancel parallel
        }
#pragma omp barrier
    }
#pragma omp parallel if (0)
    sum = omp_get_num_threads();
    CHECK(sum == 1);
    many();
    nested();
    puts("right");
}

static void *begin_region(void *unused)
{
#pragma omp parallel num_threads(2)
    light();
    return unused;
}

/* Hardly any time is serial, though no thread is in regions for more than a part of it. */
static void in_turn(void)
{
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, begin_region, NULL) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
}

static NOINLINE void guarded(void)
{
    static _Atomic int holders;
    CHECK(holders++ == 0);
    SPIN(0.015);
    holders--;
}

static NOINLINE void unguarded(void)
{
    SPIN(0.002);
}

/* A test that fails must not begin a wait. */
static NOINLINE void simple_lock(void)
{
    double waited = 0;
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel for num_threads(THREADS) reduction(+ : waited)
    for (int i = 0; i < 8 * THREADS; i++) {
        if (omp_test_lock(&lock))
            omp_unset_lock(&lock);
        unguarded();
        waited -= wall_time();
        omp_set_lock(&lock);
        waited += wall_time();
        guarded();
        omp_unset_lock(&lock);
    }
    printf("waited %.6f\n", waited);
}

static NOINLINE void nested_lock(void)
{
    double waited = 0;
    omp_nest_lock_t lock;
    omp_init_nest_lock(&lock);
#pragma omp parallel for num_threads(THREADS) reduction(+ : waited)
    for (int i = 0; i < 8 * THREADS; i++) {
        unguarded();
        waited -= wall_time();
        omp_set_nest_lock(&lock);
        omp_set_nest_lock(&lock);
        waited += wall_time();
        guarded();
        CHECK(omp_test_nest_lock(&lock) == 3);
        for (int depth = 0; depth < 3; depth++)
            omp_unset_nest_lock(&lock);
    }
    printf("waited %.6f\n", waited);
}

static NOINLINE void free_locks(void)
{
#pragma omp parallel num_threads(THREADS)
    {
        omp_lock_t lock;
        omp_init_lock(&lock);
        for (int i = 0; i < 2000000; i++) {
            omp_set_lock(&lock);
            omp_unset_lock(&lock);
        }
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"planted", planted},
                                                {"constructs", constructs},
                                                {"in_turn", in_turn},
                                                {"simple_lock", simple_lock},
                                                {"nested_lock", nested_lock},
                                                {"free_locks", free_locks},
                                                {0}};
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
