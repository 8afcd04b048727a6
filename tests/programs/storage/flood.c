/* flood STEP COUNT...: takes these steps in turn, each COUNT times or for COUNT of its unit. */
#include "../common_mpi.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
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

static pthread_barrier_t all_alive;

static void *query_among_others(void *result)
{
    query(NULL);
    pthread_barrier_wait(&all_alive);
    return result;
}

/* Threads that are all alive at once. */
static void live_threads(long count)
{
    pthread_t *members = calloc(count, sizeof *members);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 * 1024);
    pthread_barrier_init(&all_alive, NULL, (unsigned)count);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&members[i], &small, query_among_others, NULL) == 0);
    for (long i = 0; i < count; i++)
        pthread_join(members[i], NULL);
    pthread_barrier_destroy(&all_alive);
    free(members);
}

/* Each has a name of its own, and one query. */
static void communicators(long count)
{
    for (MPI_Comm comm; count--; MPI_Comm_free(&comm)) {
        char name[64];
        snprintf(name, sizeof name, "communicator with the long name %ld", count);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_set_name(comm, name);
        query(NULL);
    }
}

/* Each gets 10 bytes, and is removed again. */
static void files(long count)
{
    while (count--) {
        char name[200];
        snprintf(name, sizeof name, "scratch-%d-%0100ld", rank, count);
        int fd = open(name, O_WRONLY | O_CREAT, 0666);
        CHECK(write(fd, "0123456789", 10) == 10 && close(fd) == 0 && unlink(name) == 0);
    }
}

static void children(long count)
{
    for (int status; count--; CHECK(wait(&status) > 0 && status == 0))
        if (fork() == 0)
            _exit(execlp("true", "true", NULL));
}

/* Works in plugin-1.so, plugin-2.so and so on, which are builds of plugin.c. */
static void libraries(long count)
{
    for (char name[64]; count; count--) {
        snprintf(name, sizeof name, "./plugin-%ld.so", count);
        long (*enter)(double);
        CHECK((*(void **)&enter = dlsym(dlopen(name, RTLD_NOW), "enter_plugin")) != NULL);
        enter(0.015);
    }
}

/* Every 10 ms it appends 100 bytes to the file "log", and makes one query. */
static void appends(long count)
{
    static const char line[100];
    int fd = open("log", O_WRONLY | O_CREAT | O_APPEND, 0666);
    for (; count--; sleep_for(0.01)) {
        CHECK(write(fd, line, sizeof line) == sizeof line);
        query(NULL);
    }
    close(fd);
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
    } steps[] = {
        {"polls", polls},
        {"messages", messages},
        {"queries", queries},
        {"threads", threads},
        {"live_threads", live_threads},
        {"paths", paths},
        {"communicators", communicators},
        {"files", files},
        {"children", children},
        {"libraries", libraries},
        {"appends", appends},
        {"idles", idles},
        {"computes", computes},
        {"writes", writes},
        {"waits", waits},
        {0},
    };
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
