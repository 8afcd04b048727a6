/* An MPI program with its own malloc, which prints each library of hprof's that has called it. The
 * loader's records of a library are the loader's, so only the direct caller counts. With an
 * argument, it runs close to a limit on its address space. */
#include "../common_mpi.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    MAX_CALLERS = 1 << 16,
    REQUESTS = 20000
};

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *block, size_t bytes);
/* NOLINTEND(bugprone-reserved-identifier) */

static void *_Atomic callers[MAX_CALLERS];

#define NOTE_CALLER()                                                                              \
    (callers[(size_t)__builtin_return_address(0) % MAX_CALLERS] = __builtin_return_address(0))

void *malloc(size_t bytes)
{
    NOTE_CALLER();
    return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    NOTE_CALLER();
    return __libc_calloc(count, bytes);
}

void *realloc(void *block, size_t bytes)
{
    NOTE_CALLER();
    return __libc_realloc(block, bytes);
}

static void exchange_many(void)
{
    static MPI_Request requests[REQUESTS];
    for (int i = 0; i < REQUESTS; i += 2) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i]);
        MPI_Isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[i + 1]);
    }
    MPI_Waitall(REQUESTS, requests, MPI_STATUSES_IGNORE);
}

static void *use_mpi(void *result)
{
    MPI_Comm copy;
    MPI_Comm_split(WORLD, 0, -rank, &copy);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
    exchange_many();
    return result;
}

/* The limit leaves 24 MiB of over 4 GiB: enough for MPI, but less than hprof keeps free. */
static void lower_the_limit(void)
{
    char text[64];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(text, sizeof text, file));
    unsigned long pages = strtoul(text, NULL, 10);
    fclose(file);
    rlim_t bytes = pages * 4096 + (24 << 20);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes}) == 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_t thread;
    start_threaded_mpi();
    if (argc > 1) {
        CHECK(mmap(NULL, (size_t)4 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
              MAP_FAILED);
        lower_the_limit();
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    CHECK(pthread_create(&thread, &attributes, use_mpi, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
    exchange_many();
    MPI_Finalize();
    for (size_t i = 0; i < MAX_CALLERS; i++) {
        Dl_info caller;
        if (callers[i] && dladdr(callers[i], &caller) &&
            strstr(basename(caller.dli_fname), "hprof"))
            puts(caller.dli_fname);
    }
    puts("ok");
    return 0;
}
