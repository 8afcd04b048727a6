/* Makes bursts of barriers until it is killed, and ignores SIGTERM, as a program does that means to
 * write a checkpoint. After each burst it adds its count and the wall time to ticks-RANK. */
#include "../common_mpi.h"

#include <signal.h>

enum {
    BURST = 100
};

int main(void)
{
    signal(SIGTERM, SIG_IGN);
    start_mpi();
    char name[32];
    snprintf(name, sizeof name, "ticks-%d", rank);
    FILE *log = fopen(name, "w");
    CHECK(log != NULL);
    for (long count = BURST;; count += BURST) {
        for (int i = 0; i < BURST; i++)
            MPI_Barrier(MPI_COMM_SELF);
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
        ARITHMETIC(50000);
#endif
        fprintf(log, "%ld %.6f\n", count, read_clock(CLOCK_REALTIME));
        fflush(log);
        sleep_for(0.01);
    }
}
