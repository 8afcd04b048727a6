/* Prints how many bytes of a thread's stack the process's first MPI call takes, and then how many
 * the first call of another function takes. Link it with -z now, so that the loader takes none. */
#include "../common_mpi.h"

#include <pthread.h>

enum {
    STACK_BYTES = 256 * 1024,
    FILL_BYTE = 0xa5
};

static _Alignas(4096) unsigned char stack[STACK_BYTES];

static void ask_whether_started(void)
{
    MPI_Initialized(&(int){0});
}

static void ask_rank(void)
{
    MPI_Comm_rank(WORLD, &rank);
}

static void *measure(void *call)
{
    volatile unsigned char *top = (unsigned char *)__builtin_frame_address(0) - 256, *at;
    for (at = stack; at < top; at++)
        *at = FILL_BYTE;
    ((void (*)(void))call)();
    for (at = stack; at < top && *at == FILL_BYTE;)
        at++;
    printf("%td\n", top + 256 - at);
    return NULL;
}

static void on_thread(void (*call)(void))
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    CHECK(pthread_create(&thread, &attributes, measure, (void *)call) == 0);
    pthread_join(thread, NULL);
}

int main(void)
{
    on_thread(ask_whether_started);
    start_threaded_mpi();
    on_thread(ask_rank);
    return MPI_Finalize();
}
