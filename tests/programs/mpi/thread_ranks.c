/* Two ranks make two threads each into the four ranks of one of MPICH's thread communicators,
 * without MPI_THREAD_MULTIPLE. Afterwards they exchange one ordinary message. */
#include "../common_mpi.h"

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40100000
#define HAS_THREAD_RANKS

static void pass_round(MPI_Comm threads)
{
    int me, got, sum;
    MPIX_Threadcomm_start(threads);
    MPI_Comm_rank(threads, &me);
    for (int i = 0; i < 100; i++) {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(&got, 1, MPI_INT, (me + 3) % 4, 0, threads, &requests[0]);
        MPI_Isend(&me, 1, MPI_INT, (me + 1) % 4, 0, threads, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        CHECK(got == (me + 3) % 4);
    }
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, threads);
    CHECK(sum == 0 + 1 + 2 + 3);
    MPIX_Threadcomm_finish(threads);
}
#endif

int main(void)
{
    start_mpi();
#ifdef HAS_THREAD_RANKS
    MPI_Comm threads;
    MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, &threads);
#pragma omp parallel num_threads(2)
    pass_round(threads);
    MPIX_Threadcomm_free(&threads);
#endif
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
