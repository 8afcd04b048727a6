/* sanitized SEED [fault]: threads that allocate, lock, take signals and send messages, correctly.
 * With "fault" it also has a data race and a leak, which the sanitizers must still find. */
#include "../common_mpi.h"

#include <pthread.h>
#include <signal.h>

#ifdef HAS_MSAN
#include <sanitizer/msan_interface.h>
#endif

enum {
    THREADS = 3,
    ROUNDS = 4,
    MESSAGES = 50
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int has_fault;
static volatile long unguarded;
static _Thread_local volatile sig_atomic_t caught;

static void note_signal(int number)
{
    caught = number;
}

static NOINLINE void work(void)
{
    SPIN(0.02);
}

static void *run(void *seed)
{
    unsigned state = (unsigned)(size_t)seed;
    if (has_fault) {
        unguarded++;
        unguarded = (long)malloc(100) % 2; /* NOLINT(clang-analyzer-unix.Malloc) */
    }
    work();
    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = 1 + (size_t)rand_r(&state) % 1000;
        char *data = calloc(2, bytes);
        pthread_mutex_lock(&lock);
        MPI_Sendrecv(data, (int)bytes, MPI_CHAR, 0, 0, data + bytes, (int)bytes, MPI_CHAR, 0, 0,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
        pthread_mutex_unlock(&lock);
        free(data);
    }
    CHECK(raise(SIGUSR1) == 0 && caught == SIGUSR1);
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    CHECK(argc > 1);
    size_t seed = 100 * strtoul(argv[1], NULL, 10);
    has_fault = argc > 2;
#ifdef HAS_MSAN
    /* MPI is built without it, so its start and end on this thread would draw false reports. */
    __msan_scoped_disable_interceptor_checks();
#endif
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_ONSTACK},
              NULL);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_create(&threads[i], NULL, run, (void *)++seed) == 0);
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_join(threads[i], NULL) == 0);
    }
    MPI_Finalize();
    puts("ok");
    return 0;
}
