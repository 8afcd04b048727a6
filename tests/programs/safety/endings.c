/* endings HOW BARRIERS: every rank finishes that many barriers. Then the last rank ends as HOW
 * says, while the others wait for it in a receive. */
#include "../common_mpi.h"

#include <signal.h>
#include <unistd.h>

static int *volatile nowhere;

static NOINLINE void write_to_null(void)
{
    *nowhere = 1; /* line: crash */
}

static NOINLINE int overflow(int depth)
{
    volatile int frame[256] = {depth};
    return depth < 0 ? 0 : overflow(depth + 1) + frame[0];
}

static NOINLINE void end_badly(const char *how)
{
    if (strcmp(how, "crash") == 0)
        write_to_null();
    if (strcmp(how, "overflow") == 0) {
        signal(SIGSEGV, SIG_DFL); /* MPI's own handler has no stack to run on */
        overflow(0);
    }
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "MPI_Abort") == 0)
        MPI_Abort(WORLD, 3);
    if (strcmp(how, "exit") == 0)
        exit(5);
    CHECK(strcmp(how, "SIGKILL") == 0 || strcmp(how, "SIGTERM") == 0);
    kill(getpid(), strcmp(how, "SIGKILL") == 0 ? SIGKILL : SIGTERM);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    start_mpi();
    for (int i = atoi(argv[2]); i > 0; i--)
        MPI_Barrier(WORLD);
    if (rank < size - 1) {
        MPI_Send(NULL, 0, MPI_INT, size - 1, 0, WORLD);
        MPI_Recv(NULL, 0, MPI_INT, size - 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    for (int other = 0; other < size - 1; other++)
        MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
    end_badly(argv[1]);
    return 1;
}
