/* Forks again and again while another thread allocates. fork waits for malloc's locks, so a sample
 * that waits for the fork, in a thread that holds one of them, stalls them both. Prints how many
 * times that thread gave up the CPU during a single call, at most. */
#include "../common.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BLOCKS = 4000
};

static atomic_bool is_finished;

static long sleeps_so_far(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* mallinfo2 walks the free blocks under the lock, which makes that most of the thread's time. */
static void *allocate(void *max_sleeps)
{
    static void *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(200 + i % 300);
    for (int i = 0; i < BLOCKS; i += 2)
        free(blocks[i]);
    for (long *max = max_sleeps; !is_finished;) {
        long before = sleeps_so_far();
        CHECK(mallinfo2().ordblks > 0);
        long sleeps = sleeps_so_far() - before;
        *max = sleeps > *max ? sleeps : *max;
    }
    return NULL;
}

int main(void)
{
    pthread_t thread;
    long max_sleeps = 0;
    CHECK(pthread_create(&thread, NULL, allocate, &max_sleeps) == 0);
    for (int i = 0; i < 200; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        CHECK(waitpid(child, NULL, 0) == child);
    }
    is_finished = 1;
    CHECK(pthread_join(thread, NULL) == 0);
    printf("%ld\n", max_sleeps);
    return 0;
}
