/* Two threads that wait for each other, or only seem to. Each scenario runs for about 0.6 s. */
#include "../common.h"

#include <pthread.h>
#include <semaphore.h>

enum {
    ROUNDS = 20
};

static pthread_barrier_t barrier;
static sem_t semaphore;

static NOINLINE void shared(double seconds)
{
    SPIN(seconds);
}

static NOINLINE void culprit(double seconds)
{
    SPIN(seconds);
}

static void single(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        shared(0.015);
#pragma omp single
        culprit(0.015);
    }
}

static void master(void)
{
#pragma omp parallel num_threads(2)
    for (int round = 0; round < ROUNDS; round++) {
        shared(0.015);
#pragma omp master
        culprit(0.015);
#pragma omp barrier
    }
}

/* Runs `body` on two new threads, with arguments that are NULL and not, and `own` on this one. */
static void run_threads(void *(*body)(void *), void (*own)(void))
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, body, i ? threads : NULL) == 0);
    if (own)
        own();
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void *work_unevenly(void *is_slow)
{
    for (int round = 0; round < ROUNDS; round++) {
        shared(0.01);
        culprit(is_slow ? 0.02 : 0.003);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

static void uneven(void)
{
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    CHECK(pthread_create(&thread, NULL, work_unevenly, &thread) == 0);
    work_unevenly(NULL);
    pthread_join(thread, NULL);
}

static void *work_evenly(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        shared(0.03);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void direct(void)
{
    for (int round = 0; round < ROUNDS; round++)
        pthread_barrier_wait(&barrier);
}

static void directed(void)
{
    pthread_barrier_init(&barrier, NULL, 3);
    run_threads(work_evenly, direct);
}

static void *take_turns(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        shared(0.002);
        sem_wait(&semaphore);
        culprit(0.015);
        sem_post(&semaphore);
    }
    return unused;
}

static void semaphore_lock(void)
{
    sem_init(&semaphore, 0, 1);
    run_threads(take_turns, NULL);
}

static void *consume(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        sem_wait(&semaphore);
        shared(0.015);
    }
    return unused;
}

static void produce(void)
{
    for (int item = 0; item < 2 * ROUNDS; item++) {
        sleep_for(0.015);
        sem_post(&semaphore);
    }
}

static void queue(void)
{
    sem_init(&semaphore, 0, 0);
    run_threads(consume, produce);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"single", single},
                                                {"master", master},
                                                {"uneven", uneven},
                                                {"directed", directed},
                                                {"semaphore_lock", semaphore_lock},
                                                {"queue", queue},
                                                {0}};
    find_scenario(scenarios, argc, argv)->run();
    return 0;
}
