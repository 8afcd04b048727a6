/* Valid uses of MPI that are easy to record wrongly. Two ranks. */
#include "../common.h"

#include <mpi.h>
#include <pthread.h>

static int rank;

static void join_and_send(void)
{
    MPI_Comm joined;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 5, &joined);
    MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, 0, 0, 0, 0, joined, MPI_STATUS_IGNORE);
}

static void *ask_the_time(void *unused)
{
    MPI_Wtime();
    sleep_for(1);
    return unused;
}

static void idle_threads(void)
{
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        CHECK(pthread_create(&threads[i], NULL, ask_the_time, NULL) == 0);
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
}

/* After a message of another size and tag, whose status the library might give out again. */
static void exchange_with(int tag)
{
#if MPI_VERSION >= 4
    int out[100] = {0}, in[100], peer = 1 - rank;
    MPI_Request request;
    MPI_Sendrecv(out, 7, MPI_INT, peer, 9, in, 7, MPI_INT, peer, 9, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Isendrecv(out, 100, MPI_INT, peer, 5, in, 100, MPI_INT, peer, tag, MPI_COMM_WORLD,
                  &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
#else
    (void)tag;
    abort();
#endif
}

static void exchange(void)
{
    exchange_with(5);
}

static void exchange_any_tag(void)
{
    exchange_with(MPI_ANY_TAG);
}

static void many_communicators(void)
{
    for (int i = 0; i < 20000; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(MPI_COMM_SELF, &copy);
        MPI_Barrier(copy);
        MPI_Comm_free(&copy);
    }
}

/* A second argument asks for MPI_THREAD_MULTIPLE. */
int main(int argc, char **argv)
{
    static const struct scenario table[] = {{"join", join_and_send},
                                            {"idle_threads", idle_threads},
                                            {"exchange", exchange},
                                            {"exchange_any_tag", exchange_any_tag},
                                            {"many_communicators", many_communicators},
                                            {0}};
    MPI_Init_thread(&argc, &argv, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    find_scenario(table, argc, argv)->run();
    return MPI_Finalize();
}
