/* Plants each pattern of waiting once, on 3 ranks of which rank 1 comes late. For each it prints
 * the wait by the program's own clock, which holds however busy the machine is. */
#include "../common_mpi.h"

enum {
    LATE = 1,
    ROUNDS = 2
};

static int value, result;
static MPI_Request request;
static MPI_Win window;
static MPI_Comm ring, star;
static MPI_Group partner; /* of ranks 0 and LATE: the other */
static MPI_File file;

static NOINLINE void receive(void)
{
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, LATE, 0, WORLD, MPI_STATUS_IGNORE); /* line: receive */
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void post_receive(void)
{
    if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE); /* line: post_receive */
    }
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void test_in_a_loop(void)
{
    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, LATE, 0, WORLD, &request);
    for (int done = rank != 0; !done;)
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* line: test_in_a_loop */
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void probe_and_sleep(void)
{
    for (int found = rank != 0; !found; sleep_for(0.002))
        MPI_Iprobe(LATE, 0, WORLD, &found, MPI_STATUS_IGNORE); /* line: probe_and_sleep */
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, LATE, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void probe_twice(void)
{
    if (rank == 0) {
        MPI_Probe(LATE, 1, WORLD, MPI_STATUS_IGNORE); /* line: probe_twice */
        MPI_Probe(LATE, 2, WORLD, MPI_STATUS_IGNORE);
    }
    for (int tag = 1; tag <= 2; tag++) {
        if (rank == 0)
            MPI_Recv(&value, 1, MPI_INT, LATE, tag, WORLD, MPI_STATUS_IGNORE);
        if (rank == LATE)
            MPI_Send(&value, 1, MPI_INT, 0, tag, WORLD);
    }
}

static NOINLINE void get_status(void)
{
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    if (rank != 0)
        return;
    MPI_Irecv(&value, 1, MPI_INT, LATE, 0, WORLD, &request);
    for (int done = 0; !done;)
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE); /* line: get_status */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static NOINLINE void test_among_calls(void)
{
    if (rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, LATE, 0, WORLD, &request);
    for (int done = rank != 0; !done; MPI_Comm_size(WORLD, &result))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); /* line: test_among_calls */
    if (rank == LATE)
        MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
}

static NOINLINE void synchronous_send(void)
{
    if (rank == 0)
        MPI_Ssend(&value, 1, MPI_INT, LATE, 0, WORLD); /* line: synchronous_send */
    if (rank == LATE)
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static NOINLINE void barrier(void)
{
    MPI_Barrier(WORLD); /* line: barrier */
}

static NOINLINE void fence(void)
{
    MPI_Win_fence(0, window); /* line: fence */
}

static NOINLINE void sum(void)
{
    MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD); /* line: sum */
}

static NOINLINE void post_sum(void)
{
    MPI_Iallreduce(&value, &result, 1, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* line: post_sum */
}

static NOINLINE void broadcast(void)
{
    MPI_Bcast(&value, 1, MPI_INT, LATE, WORLD); /* line: broadcast */
}

static NOINLINE void reduce(void)
{
    MPI_Reduce(&value, &result, 1, MPI_INT, MPI_SUM, 0, WORLD); /* line: reduce */
}

static NOINLINE void neighbours(void)
{
    int sides[2];
    MPI_Neighbor_allgather(&value, 1, MPI_INT, sides, 1, MPI_INT, ring); /* line: neighbours */
}

static NOINLINE void post_neighbours(void)
{
    MPI_Ineighbor_allgather(&value, 1, MPI_INT, &result, 1, MPI_INT, star, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* line: post_neighbours */
}

static NOINLINE void write_in_order(void)
{
    MPI_File_write_ordered(file, &value, 1, MPI_INT, MPI_STATUS_IGNORE); /* line: write_in_order */
}

static NOINLINE void expose_window(void)
{
    if (rank == 0) {
        MPI_Win_post(partner, 0, window);
        MPI_Win_wait(window); /* line: expose_window */
    } else if (rank == LATE) {
        MPI_Win_start(partner, 0, window);
        MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
}

static NOINLINE void access_window(void)
{
    if (rank == 0) {
        MPI_Win_start(partner, 0, window); /* line: access_window */
        MPI_Put(&value, 1, MPI_INT, LATE, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
    } else if (rank == LATE) {
        MPI_Win_post(partner, 0, window);
        MPI_Win_wait(window);
    }
}

/* In the star, the late rank sends to both others. */
static void set_up(void)
{
    void *base;
    MPI_Group world;
    const int late = LATE, others[] = {0, 2}, weights[] = {1, 1};
    MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Dist_graph_create_adjacent(WORLD, rank != LATE, &late, weights, rank == LATE ? 2 : 0,
                                   others, weights, MPI_INFO_NULL, 0, &star);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){rank == LATE ? 0 : LATE}, &partner);
    MPI_File_open(WORLD, "ordered", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
}

static const struct scenario cases[] = {
    {"receive", receive},
    {"post_receive", post_receive},
    {"test_in_a_loop", test_in_a_loop},
    {"probe_and_sleep", probe_and_sleep},
    {"synchronous_send", synchronous_send},
    {"barrier", barrier},
    {"fence", fence},
    {"sum", sum},
    {"post_sum", post_sum},
    {"broadcast", broadcast},
    {"reduce", reduce},
    {"probe_twice", probe_twice},
    {"get_status", get_status},
    {"test_among_calls", test_among_calls},
    {"neighbours", neighbours},
    {"post_neighbours", post_neighbours},
    {"write_in_order", write_in_order},
    {"expose_window", expose_window},
    {"access_window", access_window},
    {0},
};

int main(void)
{
    start_mpi();
    set_up();
    for (const struct scenario *one = cases; one->name; one++) {
        double waited = 0;
        for (int round = 0; round < ROUNDS; round++) {
            MPI_Barrier(WORLD);
            sleep_for(rank == LATE ? 0.12 : 0);
            double entered = wall_time(), late = entered;
            one->run();
            MPI_Bcast(&late, 1, MPI_DOUBLE, LATE, WORLD);
            waited += late > entered ? late - entered : 0;
        }
        if (rank == 0)
            printf("%s %f\n", one->name, waited);
    }
    MPI_File_close(&file);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
