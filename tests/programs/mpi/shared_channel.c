/* shared_channel blocking|nonblocking: on each of two ranks, several threads send and several
 * others receive, all with one tag on one communicator. Which thread gets a message is up to MPI,
 * and need not follow the order in which the threads began their calls. */
#include "../common_mpi.h"

#include <pthread.h>
#include <stdbool.h>

enum {
    SENDERS = 2,
    RECEIVERS = 3,
    MESSAGES = 1200, /* from each rank */
    TAG = 5
};

static bool is_blocking;

/* The pauses leave the receivers waiting, so a receive ends soon after its own send and before the
 * next one begins. Paired with that next send, it would end before its message was sent. */
static void *send_messages(void *unused)
{
    for (int i = 0; i < MESSAGES / SENDERS; i++) {
        sleep_for(0.0002);
        MPI_Send(&i, 1, MPI_INT, right, TAG, WORLD);
    }
    return unused;
}

static void *receive_messages(void *unused)
{
    for (int i = 0; i < MESSAGES / RECEIVERS; i++) {
        int value;
        if (is_blocking) {
            MPI_Recv(&value, 1, MPI_INT, left, TAG, WORLD, MPI_STATUS_IGNORE);
        } else {
            MPI_Request request;
            MPI_Irecv(&value, 1, MPI_INT, left, TAG, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    is_blocking = strcmp(argv[1], "blocking") == 0;
    start_threaded_mpi();
    pthread_t threads[SENDERS + RECEIVERS];
    for (int i = 0; i < SENDERS + RECEIVERS; i++)
        CHECK(pthread_create(&threads[i], NULL, i < RECEIVERS ? receive_messages : send_messages,
                             NULL) == 0);
    for (int i = 0; i < SENDERS + RECEIVERS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    return MPI_Finalize();
}
