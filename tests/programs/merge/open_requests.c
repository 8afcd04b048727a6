/* open_requests SCENARIO MESSAGES: rank 0 sends about that many messages to rank 1, while:
 *
 *   none    no other request is open
 *   freed   a receive that was freed at the start waits for the very last message
 *   late    rounds of receives each stay open for thousands of other messages */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPEN = 500,
    ROUND = 5000,
    USUAL_TAG = 1,
    LATE_TAG = 2
};

static int rank;

static void pass(int count, int tag)
{
    for (int i = 0; i < count; i++) {
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_INT, 1, tag, MPI_COMM_WORLD);
        else
            MPI_Recv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void post(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, LATE_TAG, MPI_COMM_WORLD, &requests[i]);
}

int main(int argc, char **argv)
{
    static MPI_Request requests[OPEN];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int is_freed = strcmp(argv[1], "freed") == 0, open = strcmp(argv[1], "late") == 0 ? OPEN : 0;
    if (is_freed && rank == 1) {
        post(1, requests);
        MPI_Request_free(requests);
    }
    for (long left = strtol(argv[2], NULL, 10); left > 0; left -= ROUND) {
        if (rank == 1)
            post(open, requests);
        pass(ROUND - open, USUAL_TAG);
        if (rank == 0)
            pass(open, LATE_TAG);
        else
            MPI_Waitall(open, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (is_freed && rank == 0)
        pass(1, LATE_TAG);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
