/* Rank 0 polls, with or without work in between. */
#include "../common_mpi.h"

#include <sched.h>

static const double WORK_S = 0.2;
static volatile double sink;
static MPI_Request request;
static int message;

static NOINLINE double piece(double x, long rounds)
{
    for (long i = 0; i < rounds; i++)
        x = x * 0.999 + 1;
    return x;
}

static long rounds_in(double seconds)
{
    const long rounds = 4000000;
    double begin = cpu_time();
    sink = piece(sink, rounds);
    return (long)(seconds / (cpu_time() - begin) * (double)rounds) + 1;
}

enum poll {
    IPROBE,
    TESTANY,
    TESTALL
};

static int poll_with(enum poll call)
{
    int done, index;
    if (call == IPROBE)
        MPI_Iprobe(1, 1, WORLD, &done, MPI_STATUS_IGNORE);
    else if (call == TESTANY)
        MPI_Testany(1, &request, &index, &done, MPI_STATUS_IGNORE);
    else
        MPI_Testall(1, &request, &done, MPI_STATUSES_IGNORE);
    return done;
}

/* Rank 1 waits in a barrier for rank 0's pieces of work. */
static void work(enum poll call, double piece_s)
{
    long rounds = rounds_in(piece_s);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        double x = 1;
        for (long i = (long)(WORK_S / piece_s); i > 0; i--) {
            x = piece(x, rounds);
            poll_with(call);
        }
        sink = x;
    }
    MPI_Barrier(WORLD);
}

static NOINLINE void late(void)
{
    SPIN(WORK_S);
}

/* Rank 0 only waits, and prints for how long. */
static void await(const char *between)
{
    if (rank == 1) {
        late();
        return;
    }
    double begin = wall_time();
    while (!poll_with(TESTALL)) {
        if (between[0] == 'w')
            sink = MPI_Wtime();
        else if (between[0] == 'c')
            sink = cpu_time();
        else
            sched_yield();
    }
    printf("waited %f\n", wall_time() - begin);
}

/* Takes "work iprobe|testany|testall SECONDS" or "wait wtime|clock|yield". */
int main(int argc, char **argv)
{
    CHECK(argc > 2);
    start_mpi();
    if (rank == 0)
        MPI_Irecv(&message, 1, MPI_INT, 1, 0, WORLD, &request);
    const char *how = argv[2];
    if (argc > 3)
        work(how[0] == 'i'                 ? IPROBE
             : strcmp(how, "testany") == 0 ? TESTANY
                                           : TESTALL,
             strtod(argv[3], NULL));
    else
        await(how);
    if (rank == 1)
        MPI_Send(&message, 1, MPI_INT, 0, 0, WORLD);
    else
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
