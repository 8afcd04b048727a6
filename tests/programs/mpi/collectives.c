/* collectives COMMUNICATOR FORM: every collective once, with rank 1 as the root.
 *   COMMUNICATOR  world, dup, split (even and odd ranks, each in reverse), line or inter
 *   FORM          blocking, in_place, nonblocking or persistent
 * Arguments that MPI ignores are null. Each rank prints a checksum of all that it received. */
#include "../common_mpi.h"

#include <stdbool.h>

enum {
    N = 3,
    ROOT = 1,
    MAX_RANKS = 8,
    CAPACITY = 256
};

static const char *form;
static bool in_place;
static MPI_Comm comm;
static int out[CAPACITY], in[CAPACITY];
static unsigned checksum;

/* Rank i has i + 1 integers in the "v" collectives; ranks i and j exchange i + j + 1. */
static int counts[MAX_RANKS], pair_counts[MAX_RANKS], displs[MAX_RANKS], byte_displs[MAX_RANKS];
static MPI_Datatype types[MAX_RANKS];

#if OMPI_MAJOR_VERSION == 4
#include <mpi-ext.h>
#define PERSISTENT(Name) MPIX_##Name##_init
#else
#define PERSISTENT(Name) MPI_##Name##_init
#endif

#define START_PERSISTENT(function, request, ...)                                                   \
    (function(__VA_ARGS__, MPI_INFO_NULL, request), MPI_Start(request))

#define COLLECTIVE(Name, name, ...)                                                                \
    do {                                                                                           \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        if (form[0] == 'n')                                                                        \
            MPI_I##name(__VA_ARGS__, comm, &request);                                              \
        else if (form[0] == 'p')                                                                   \
            START_PERSISTENT(PERSISTENT(Name), &request, __VA_ARGS__, comm);                       \
        else                                                                                       \
            MPI_##Name(__VA_ARGS__, comm);                                                         \
        finish(&request);                                                                          \
    } while (0)

static void fill_buffers(void)
{
    for (int i = 0; i < CAPACITY; i++)
        in[i] = out[i] = 100 * rank + i;
}

static void finish(MPI_Request *request)
{
    if (*request != MPI_REQUEST_NULL)
        MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*request != MPI_REQUEST_NULL)
        MPI_Request_free(request);
    for (int i = 0; i < CAPACITY; i++)
        checksum = checksum * 31 + (unsigned)in[i];
    fill_buffers();
}

/* One side of a collective: a buffer, or the placeholders for one that MPI ignores. */
struct side {
    void *data;
    int count;
    const int *counts, *displs;
    MPI_Datatype type;
};

static struct side side(bool significant, void *data, void *otherwise)
{
    if (significant)
        return (struct side){data, N, counts, displs, MPI_INT};
    return (struct side){otherwise, 12345, NULL, NULL, MPI_DATATYPE_NULL};
}

static void rooted(void)
{
    bool root = rank == ROOT, own = !(root && in_place);
    struct side from = side(own, out, MPI_IN_PLACE), to = side(root, in, NULL);
    COLLECTIVE(Bcast, bcast, in, N, MPI_INT, ROOT);
    COLLECTIVE(Reduce, reduce, from.data, to.data, N, MPI_INT, MPI_SUM, ROOT);
    COLLECTIVE(Gather, gather, from.data, from.count, from.type, to.data, to.count, to.type, ROOT);
    COLLECTIVE(Gatherv, gatherv, from.data, own ? rank + 1 : 0, from.type, to.data, to.counts,
               to.displs, to.type, ROOT);
    from = side(root, out, NULL);
    to = side(own, in, MPI_IN_PLACE);
    COLLECTIVE(Scatter, scatter, from.data, from.count, from.type, to.data, to.count, to.type,
               ROOT);
    COLLECTIVE(Scatterv, scatterv, from.data, from.counts, from.displs, from.type, to.data,
               own ? rank + 1 : 0, to.type, ROOT);
}

static void unrooted(void)
{
    struct side from = side(!in_place, out, MPI_IN_PLACE);
    const int *sent = in_place ? NULL : pair_counts;
    COLLECTIVE(Allreduce, allreduce, from.data, in, N, MPI_INT, MPI_SUM);
    COLLECTIVE(Scan, scan, from.data, in, N, MPI_INT, MPI_SUM);
    COLLECTIVE(Exscan, exscan, from.data, in, N, MPI_INT, MPI_SUM);
    COLLECTIVE(Reduce_scatter, reduce_scatter, from.data, in, counts, MPI_INT, MPI_SUM);
    COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, from.data, in, N, MPI_INT, MPI_SUM);
    COLLECTIVE(Allgather, allgather, from.data, from.count, from.type, in, N, MPI_INT);
    COLLECTIVE(Allgatherv, allgatherv, from.data, in_place ? 0 : rank + 1, from.type, in, counts,
               displs, MPI_INT);
    COLLECTIVE(Alltoall, alltoall, from.data, from.count, from.type, in, N, MPI_INT);
    COLLECTIVE(Alltoallv, alltoallv, from.data, sent, from.displs, from.type, in, pair_counts,
               displs, MPI_INT);
    COLLECTIVE(Alltoallw, alltoallw, from.data, sent, in_place ? NULL : byte_displs,
               in_place ? NULL : types, in, pair_counts, byte_displs, types);
}

/* The ends of the line have MPI_PROC_NULL for one of their two neighbours. */
static void neighbourhood(void)
{
    const int both[2] = {N, N};
    const MPI_Aint bytes[2] = {0, N * sizeof(int)};
    COLLECTIVE(Neighbor_allgather, neighbor_allgather, out, N, MPI_INT, in, N, MPI_INT);
    COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, out, N, MPI_INT, in, both, displs,
               MPI_INT);
    COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, out, N, MPI_INT, in, N, MPI_INT);
    COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, out, both, displs, MPI_INT, in, both, displs,
               MPI_INT);
    COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, out, both, bytes, types, in, both, bytes,
               types);
}

/* Between the even and the odd ranks. The root is among the even ones. */
static void between_groups(bool even)
{
    int root = !even ? ROOT : rank == ROOT ? MPI_ROOT : MPI_PROC_NULL;
    COLLECTIVE(Bcast, bcast, in, N, MPI_INT, root);
    COLLECTIVE(Reduce, reduce, out, in, N, MPI_INT, MPI_SUM, root);
    COLLECTIVE(Gather, gather, out, N, MPI_INT, in, N, MPI_INT, root);
    COLLECTIVE(Scatter, scatter, out, N, MPI_INT, in, N, MPI_INT, root);
    COLLECTIVE(Allreduce, allreduce, out, in, N, MPI_INT, MPI_SUM);
    COLLECTIVE(Allgather, allgather, out, N, MPI_INT, in, N, MPI_INT);
    COLLECTIVE(Alltoall, alltoall, out, N, MPI_INT, in, N, MPI_INT);
}

static MPI_Comm make_communicator(const char *kind)
{
    MPI_Comm made = WORLD, half;
    if (strcmp(kind, "dup") == 0) {
        MPI_Comm_dup(WORLD, &made);
    } else if (strcmp(kind, "split") == 0) {
        MPI_Comm_split(WORLD, rank % 2, -rank, &made);
    } else if (strcmp(kind, "line") == 0) {
        MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &made);
    } else if (strcmp(kind, "inter") == 0) {
        MPI_Comm_split(WORLD, rank % 2, rank, &half);
        MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &made);
    }
    return made;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    form = argv[2];
    in_place = strcmp(form, "in_place") == 0;
    start_mpi();
    CHECK(size <= MAX_RANKS);
    int world_rank = rank;
    comm = make_communicator(argv[1]);
    find_rank_and_neighbours(comm);
    for (int i = 0; i < MAX_RANKS; i++) {
        counts[i] = i + 1;
        pair_counts[i] = rank + i + 1;
        displs[i] = i * 2 * MAX_RANKS;
        byte_displs[i] = displs[i] * (int)sizeof(int);
        types[i] = MPI_INT;
    }
    fill_buffers();

    if (strcmp(argv[1], "line") == 0) {
        neighbourhood();
    } else if (strcmp(argv[1], "inter") == 0) {
        between_groups(world_rank % 2 == 0);
    } else {
        rooted();
        unrooted();
    }
    MPI_Request request;
    MPI_Barrier(comm);
    MPI_Ibarrier(comm, &request);
    finish(&request);
    printf("%d %u\n", world_rank, checksum);
    return MPI_Finalize();
}
