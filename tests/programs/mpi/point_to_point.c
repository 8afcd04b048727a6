/* point_to_point SCENARIO: on two ranks, rank 0 sends to rank 1 in every way that MPI has. */
#include "../common_mpi.h"

#include <sys/resource.h>

enum {
    CAPACITY = 1000
};

/* Receives offer more room than their messages need: only what arrives may count. */
static int out[CAPACITY], in[8][CAPACITY];

static void attach_buffer(void)
{
    static char buffer[1 << 16];
    MPI_Buffer_attach(buffer, sizeof buffer);
}

static void post_receives(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(in[i], CAPACITY, MPI_INT, 0, i, WORLD, &requests[i]);
}

static void blocking(void)
{
    MPI_Request ready;
    if (rank == 1)
        post_receives(1, &ready);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        attach_buffer();
        MPI_Rsend(out, 1, MPI_INT, 1, 0, WORLD);
        MPI_Send(out, 2, MPI_INT, 1, 1, WORLD);
        MPI_Ssend(out, 4, MPI_INT, 1, 1, WORLD);
        MPI_Bsend(out, 8, MPI_INT, 1, 1, WORLD);
        MPI_Send(NULL, 0, MPI_INT, 1, 1, WORLD);
        return;
    }
    MPI_Wait(&ready, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4; i++)
        MPI_Recv(in[0], CAPACITY, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

static void nonblocking(void)
{
    MPI_Request requests[4];
    if (rank == 1)
        post_receives(4, requests);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        attach_buffer();
        MPI_Isend(out, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
        MPI_Issend(out, 2, MPI_INT, 1, 1, WORLD, &requests[1]);
        MPI_Ibsend(out, 4, MPI_INT, 1, 2, WORLD, &requests[2]);
        MPI_Irsend(out, 8, MPI_INT, 1, 3, WORLD, &requests[3]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* Message i has 2^i integers, and a function of its own completes it. Rank 1 prints how often it
 * called each of the tests. */
static void completions(void)
{
    if (rank == 0) {
        sleep_for(0.02);
        for (int i = 0; i < 7; i++)
            MPI_Send(out, 1 << i, MPI_INT, 1, i, WORLD);
        return;
    }
    MPI_Request requests[7], pairs[7][2];
    int index, indices[2], done, calls[4] = {0};
    post_receives(7, requests);
    for (int i = 0; i < 7; i++) {
        pairs[i][0] = MPI_REQUEST_NULL;
        pairs[i][1] = requests[i];
    }
    for (done = 0; !done; calls[0]++)
        MPI_Test(&pairs[0][1], &done, MPI_STATUS_IGNORE);
    for (done = 0; !done; calls[1]++)
        MPI_Testany(2, pairs[1], &index, &done, MPI_STATUS_IGNORE);
    for (done = 0; !done; calls[2]++)
        MPI_Testsome(2, pairs[2], &done, indices, MPI_STATUSES_IGNORE);
    for (done = 0; !done; calls[3]++)
        MPI_Testall(2, pairs[3], &done, MPI_STATUSES_IGNORE);
    MPI_Waitany(2, pairs[4], &index, MPI_STATUS_IGNORE);
    CHECK(index == 1);
    MPI_Status statuses[2];
    MPI_Waitsome(2, pairs[5], &done, indices, statuses);
    CHECK(done == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 5);
    MPI_Waitall(2, pairs[6], statuses);
    CHECK(statuses[1].MPI_TAG == 6);
    printf("%d %d %d %d\n", calls[0], calls[1], calls[2], calls[3]);
}

static void persistent(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Send_init(out, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
        MPI_Ssend_init(out, 10, MPI_INT, 1, 1, WORLD, &requests[1]);
    } else {
        MPI_Recv_init(in[0], CAPACITY, MPI_INT, 0, 0, WORLD, &requests[0]);
        MPI_Recv_init(in[1], CAPACITY, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[1]);
    }
    for (int i = 0; i < 3; i++) {
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE); /* inactive, so it completes nothing */
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Rank 1 prints how often it called Iprobe and Improbe. */
static void probes(void)
{
    if (rank == 0) {
        for (int i = 0; i < 4; i++)
            MPI_Send(out, 1 << i, MPI_INT, 1, i, WORLD);
        return;
    }
    MPI_Status status;
    MPI_Message message;
    MPI_Request request;
    int found, calls[2] = {0};
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Recv(in[0], CAPACITY, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
    for (found = 0; !found; calls[0]++)
        MPI_Iprobe(0, 1, WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Recv(in[0], CAPACITY, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Mprobe(MPI_ANY_SOURCE, 2, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[0], CAPACITY, MPI_INT, &message, MPI_STATUS_IGNORE);
    for (found = 0; !found; calls[1]++)
        MPI_Improbe(0, MPI_ANY_TAG, WORLD, &found, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in[0], CAPACITY, MPI_INT, &message, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("%d %d\n", calls[0], calls[1]);
}

static void wildcards(void)
{
    if (rank == 0) {
        for (int i = 0; i < 4; i++)
            MPI_Send(out, 1 << i, MPI_INT, 1, 10 + i, WORLD);
        return;
    }
    MPI_Request first, second;
    MPI_Status status;
    MPI_Irecv(in[0], CAPACITY, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first);
    MPI_Irecv(in[1], CAPACITY, MPI_INT, 0, MPI_ANY_TAG, WORLD, &second);
    MPI_Recv(in[2], CAPACITY, MPI_INT, MPI_ANY_SOURCE, 13, WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in[2], CAPACITY, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 12);
    MPI_Wait(&second, MPI_STATUS_IGNORE);
    MPI_Wait(&first, MPI_STATUS_IGNORE);
}

/* The cancelled receive must not claim the message that comes later with its tag. */
static void cancel(void)
{
    if (rank == 1) {
        MPI_Request request;
        post_receives(1, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_Send(out, 5, MPI_INT, 1, 0, WORLD);
    else
        MPI_Recv(in[0], CAPACITY, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void freed_send(void)
{
    if (rank == 0) {
        MPI_Request request;
        MPI_Isend(out, 5, MPI_INT, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    } else {
        MPI_Recv(in[0], CAPACITY, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
}

/* A shift along a line, whose ends have no neighbour. */
static void shift(void)
{
    int to = rank == 0 ? 1 : MPI_PROC_NULL, from = rank == 1 ? 0 : MPI_PROC_NULL;
    MPI_Sendrecv(out, 3, MPI_INT, to, 0, in[0], CAPACITY, MPI_INT, from, 0, WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(in[0], 5, MPI_INT, to, 0, from, 0, WORLD, MPI_STATUS_IGNORE);
}

static void null_peer(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Message message;
    MPI_Send(out, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in[0], 5, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Isend(out, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
    MPI_Irecv(in[0], 5, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[0], 5, MPI_INT, &message, MPI_STATUS_IGNORE);
}

/* Types with holes, freed while in use. The second is likely to get the first one's handle. */
static void derived_types(void)
{
    for (int blocks = 3; blocks <= 4; blocks++) {
        MPI_Datatype type;
        MPI_Request request;
        MPI_Type_vector(blocks, 2, 10, MPI_INT, &type);
        MPI_Type_commit(&type);
        if (rank == 0)
            MPI_Isend(out, 2, type, 1, 0, WORLD, &request);
        else
            MPI_Irecv(in[0], 5, type, 0, 0, WORLD, &request);
        MPI_Type_free(&type);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

/* Rounds of 1,000 sends so small that they may all get one handle. Each rank prints how many
 * kilobytes its peak memory grew by in the second half. */
static void tiny_sends(void)
{
    enum {
        ROUNDS = 600
    };
    static MPI_Request requests[CAPACITY];
    struct rusage half, end;
    for (int round = 0; round < ROUNDS; round++) {
        if (round == ROUNDS / 2)
            getrusage(RUSAGE_SELF, &half);
        for (int i = 0; i < CAPACITY; i++)
            if (rank == 0)
                MPI_Isend(&out[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
            else
                MPI_Irecv(&in[0][i], 1, MPI_INT, 0, 0, WORLD, &requests[i]);
        MPI_Waitall(CAPACITY, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(WORLD);
    }
    getrusage(RUSAGE_SELF, &end);
    printf("%ld\n", end.ru_maxrss - half.ru_maxrss);
}

static void print_class(int code)
{
    int class;
    MPI_Error_class(code, &class);
    printf("%d\n", class);
}

/* Rank 0 makes calls that fail, and prints their error classes. */
static void errors(void)
{
    if (rank != 0)
        return;
    MPI_Request request;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    print_class(MPI_Send(out, 1, MPI_INT, size, 0, WORLD));
    print_class(MPI_Send(out, -1, MPI_INT, 1, 0, WORLD));
    print_class(MPI_Send(out, 1, MPI_DATATYPE_NULL, 1, 0, WORLD));
    print_class(MPI_Isend(out, 1, MPI_INT, 1, -5, WORLD, &request));
    print_class(MPI_Bcast(out, 1, MPI_INT, size, WORLD));
}

static void local_calls(void)
{
    for (int i = 0; i < 1000; i++)
        MPI_Wtime();
#if MPI_VERSION >= 5
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(WORLD)) == WORLD);
#else
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(WORLD)) == WORLD);
#endif
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"blocking", blocking},
        {"nonblocking", nonblocking},
        {"completions", completions},
        {"persistent", persistent},
        {"probes", probes},
        {"wildcards", wildcards},
        {"cancel", cancel},
        {"freed_send", freed_send},
        {"shift", shift},
        {"null_peer", null_peer},
        {"derived_types", derived_types},
        {"tiny_sends", tiny_sends},
        {"errors", errors},
        {"local_calls", local_calls},
        {0},
    };
    return run_mpi_scenario(scenarios, argc, argv);
}
