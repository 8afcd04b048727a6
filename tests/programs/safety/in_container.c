/* Uses what libhprof intercepts, for a build against another C library: threads, signals,
 * a fork, files and dlopen. Each of two threads spends 0.2 s of CPU time in inner(), below outer().
 * It opens the libraries that its arguments name, and ends with status 7. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int MPI_Init(int *argc, char ***argv);
int MPI_Finalize(void);

static volatile sig_atomic_t was_signalled;

static void check(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void on_signal(int number)
{
    was_signalled = number;
}

__attribute__((noinline)) static void inner(void)
{
    struct timespec used = {0};
    while (used.tv_sec == 0 && used.tv_nsec < 200000000) {
        for (volatile int i = 0; i < 200000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

__attribute__((noinline)) static void *outer(void *result)
{
    inner();
    return result;
}

int main(int argc, char **argv)
{
#ifdef CALLS_MPI /* that of musl_mpi.c */
    check(MPI_Init(&argc, &argv) == 1 && MPI_Finalize() == 2, "MPI");
#endif
    pthread_t thread;
    check(pthread_create(&thread, NULL, outer, NULL) == 0, "pthread_create");
    outer(NULL);
    check(pthread_join(thread, NULL) == 0, "pthread_join");

    check(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL) == 0, "sigaction");
    check(raise(SIGUSR1) == 0 && was_signalled, "raise");

    pid_t child = fork();
    if (child == 0)
        _exit(3);
    int status;
    check(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 3, "fork");

    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        check(library != NULL, library ? "" : dlerror());
        check(dlclose(library) == 0, "dlclose");
    }
    check(write(STDOUT_FILENO, "ok\n", 3) == 3, "write");
    return 7;
}
