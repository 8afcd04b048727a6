/* A plug-in for plugin_host.c that uses MPI, a thread, a file and signals. Its constructor and a
 * table of functions call MPI too. With -DPROGRAM it is a program of its own. */
#include "../common_mpi.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum {
    ROUNDS = 7,
    BLOCK_BYTES = 1000
};

int (*barriers[])(MPI_Comm) = {MPI_Barrier};

__attribute__((constructor)) static void ask_version(void)
{
    int major, minor;
    MPI_Get_version(&major, &minor);
}

/* It is sampled only if hprof learns of both the thread and the mask. */
static NOINLINE void *plugin_thread(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    SPIN(0.15);
    return unused;
}

static void write_file(void)
{
    static const char block[BLOCK_BYTES];
    char name[32];
    snprintf(name, sizeof name, "part-%d", rank);
    int fd = open(name, O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < ROUNDS; i++)
        CHECK(write(fd, block, sizeof block) == sizeof block);
    close(fd);
}

void run(void)
{
    int was_started, provided;
    MPI_Initialized(&was_started);
    if (!was_started)
        MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    find_rank_and_neighbours(WORLD);
    struct sigaction action;
    CHECK(sigaction(SIGXCPU, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, plugin_thread, NULL) == 0);
    pthread_join(thread, NULL);
    write_file();
    for (int i = 0; i < ROUNDS; i++)
        MPI_Barrier(WORLD);
    barriers[0](WORLD);
    PMPI_Barrier(WORLD); /* as Fortran's bindings call it */
    if (!was_started)
        MPI_Finalize();
}

#ifdef PROGRAM
int main(void)
{
    run();
}
#endif
