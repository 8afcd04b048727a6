/* Takes any message from the moment MPI has started, and uses the highest tag that every MPI
 * allows. It fails if it gets a message that is not its own. Each rank prints what it has received,
 * and exits with 10 more than its rank. Any arguments are libraries to load first. */
#include "../common_mpi.h"

#include <dlfcn.h>

enum {
    TAG = 32767,
    ROUNDS = 3
};

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        CHECK(dlopen(argv[i], RTLD_NOW) != NULL);
    start_mpi();
    int sum = 0, stray = 0;
    for (int round = 0; round < ROUNDS; round++) {
        int sent = 100 * round + rank, received[16] = {0}, count = 0;
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(received, 16, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Send(&sent, 1, MPI_INT, right, TAG, WORLD);
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        CHECK(status.MPI_SOURCE == left && status.MPI_TAG == TAG && count == 1);
        sum += received[0];
    }
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &stray, MPI_STATUS_IGNORE);
    CHECK(!stray);
    printf("rank %d received %d\n", rank, sum);
    MPI_Finalize();
    return 10 + rank;
}
