/* What the MPI test programs share. */
#ifndef TESTS_PROGRAMS_COMMON_MPI_H
#define TESTS_PROGRAMS_COMMON_MPI_H

#include "common.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static int left, right; /* this rank's neighbours in a ring */

static inline void find_rank_and_neighbours(MPI_Comm comm)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline void start_mpi(void)
{
    MPI_Init(NULL, NULL);
    find_rank_and_neighbours(WORLD);
}

static inline void start_threaded_mpi(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK(provided == MPI_THREAD_MULTIPLE);
    find_rank_and_neighbours(WORLD);
}

static inline int run_mpi_scenario(const struct scenario *table, int argc, char **argv)
{
    start_mpi();
    find_scenario(table, argc, argv)->run();
    return MPI_Finalize();
}

/* Makes a call for which rank 1 comes late. Rank 0 prints how long it took, by its own clock. */
#define AWAITED(function, ...)                                                                     \
    do {                                                                                           \
        sleep_for(rank == 1 ? 0.1 : 0);                                                            \
        double begin_ = wall_time();                                                               \
        function(__VA_ARGS__);                                                                     \
        if (rank == 0)                                                                             \
            printf("%s %f\n", #function, wall_time() - begin_);                                    \
    } while (0)

#endif
