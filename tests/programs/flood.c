/* flood STEP COUNT...: takes these steps in turn, each COUNT times or for COUNT of its unit. */
#include "common_mpi.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static void polls(long count)
{
    MPI_Request request;
    int done = 0;
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    while (count--)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Messages of 8 bytes round the ring, with tags that do not compress. */
static void messages(long count)
{
    for (double out = 0, in; count--;) {
        int tag = (int)(random() % 32768);
        MPI_Sendrecv(&out, 1, MPI_DOUBLE, right, tag, &in, 1, MPI_DOUBLE, left, MPI_ANY_TAG, WORLD,
                     MPI_STATUS_IGNORE);
    }
}

/* A call that cannot itself change errno. */
static void *query(void *result)
{
    int count;
    errno = EDOM;
    MPI_Type_size(MPI_INT, &count);
    CHECK(errno == EDOM);
    return result;
}

static void queries(long count)
{
    while (count--)
        query(NULL);
}

static void threads(long count)
{
    for (pthread_t thread; count--;)
        CHECK(pthread_create(&thread, NULL, query, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* Each query has a call path of its own. */
static NOINLINE void paths(long count)
{
    if (count == 1) {
        query(NULL);
        return;
    }
    paths(count / 2);
    paths(count - count / 2);
}

/* Tenths of a second, each asleep and with one barrier. */
static void idles(long count)
{
    for (; count--; sleep_for(0.1))
        MPI_Barrier(WORLD);
}

/* Tenths of a CPU second. */
static NOINLINE void computes(long count)
{
    SPIN(0.1 * (double)count);
}

/* Writes that many KiB to the file "output"; with 0, as many as fit. */
static void writes(long count)
{
    static const char kibibyte[1024];
    int fd = open("output", O_WRONLY | O_CREAT | O_APPEND, 0666);
    long written = 0;
    while ((!count || written < count) && write(fd, kibibyte, sizeof kibibyte) == sizeof kibibyte)
        written++;
    CHECK(fd >= 0 && (count ? written == count : errno == ENOSPC) && close(fd) == 0);
}

/* Prints the count, and waits for a line of input or its end. */
static void waits(long count)
{
    printf("%ld\n", count);
    fflush(stdout);
    for (int c = 0; c != '\n' && c != EOF;)
        c = getchar();
}

int main(int argc, char **argv)
{
    static const struct step {
        const char *name;
        void (*take)(long count);
    } steps[] = {{"polls", polls},       {"messages", messages},
                 {"queries", queries},   {"threads", threads},
                 {"paths", paths},       {"idles", idles},
                 {"computes", computes}, {"writes", writes},
                 {"waits", waits},       {0}};
    start_threaded_mpi();
    for (int i = 1; i + 1 < argc; i += 2) {
        const struct step *step = steps;
        while (step->name && strcmp(step->name, argv[i]) != 0)
            step++;
        CHECK(step->name != NULL);
        step->take(atol(argv[i + 1]));
    }
    if (rank == 0)
        puts("done");
    return MPI_Finalize();
}
