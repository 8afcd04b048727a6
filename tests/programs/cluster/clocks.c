/* clocks stamp|silent|chatty: for the test bed. It prints its host, the time by the kernel's own
 * clock, which does not drift, and the truth about this node's clocks. Unless that is all, it then
 * runs MPI for some seconds, with no communication or with messages both ways round a ring. */
#include "../common_mpi.h"

#include <sys/syscall.h>
#include <unistd.h>

enum {
    STEPS = 100,
    SECONDS = 5
};

static void print_stamp(const char *label)
{
    char host[64], truth[128];
    struct timespec now;
    CHECK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now) == 0);
    CHECK(gethostname(host, sizeof host) == 0);
    FILE *file = fopen("/run/node/clock", "r");
    CHECK(file && fgets(truth, sizeof truth, file));
    fclose(file);
    printf("%s %s %ld.%09ld %s", label, host, now.tv_sec, now.tv_nsec, truth);
    fflush(stdout);
}

static void pass_token(int to, int from)
{
    int token = rank;
    MPI_Sendrecv_replace(&token, 1, MPI_INT, to, 0, from, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    print_stamp(argv[1]);
    if (strcmp(argv[1], "stamp") == 0)
        return 0;
    start_mpi();
    for (int step = 0; step < STEPS; step++) {
        sleep_for((double)SECONDS / STEPS);
        if (strcmp(argv[1], "chatty") == 0) {
            pass_token(right, left);
            pass_token(left, right);
            MPI_Barrier(WORLD);
        }
    }
    return MPI_Finalize();
}
