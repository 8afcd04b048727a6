// Listens for any message at all while it runs collectives, and ends MPI in a static destructor.
// It sends nothing, so whatever arrives is the profiler's.
#include "../common_mpi.h"

static MPI_Request listener;

static struct Finalizer {
    ~Finalizer()
    {
        int cancelled;
        MPI_Status status;
        MPI_Cancel(&listener);
        MPI_Wait(&listener, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
        MPI_Finalize();
        if (rank == 0)
            puts("heard nothing");
    }
} finalizer;

int main()
{
    static char room[4096];
    start_mpi();
    MPI_Irecv(room, sizeof room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &listener);
    for (int step = 0; step < 100; step++) {
        sleep_for(0.01);
        MPI_Barrier(WORLD);
    }
}
