#include "mpiwrap/transfers.h"

static MPI_Count count_of(const struct hp_parts *parts, int peer)
{
    if (!parts->count_size)
        return parts->count;
    if (parts->count_size == sizeof(int))
        return ((const int *)parts->counts)[peer];
    return ((const MPI_Count *)parts->counts)[peer];
}

static uint64_t part_bytes(const struct hp_parts *parts, int peer)
{
    return hp_bytes(count_of(parts, peer), parts->types ? parts->types[peer] : parts->type);
}

static uint64_t all_bytes(const struct hp_parts *parts, int peers)
{
    if (!parts->count_size)
        return hp_bytes(parts->count * peers, parts->type);
    uint64_t sum = 0;
    for (int peer = 0; peer < peers; peer++)
        sum += parts->types ? part_bytes(parts, peer) : (uint64_t)count_of(parts, peer);
    return parts->types ? sum : hp_bytes((MPI_Count)sum, parts->type);
}

static struct hp_signature collective_with_bytes(const struct hp_mpi_object *comm,
                                                 enum hp_collective class, uint64_t sent,
                                                 uint64_t received)
{
    struct hp_signature operation = hp_collective(comm, class);
    operation.sent = sent;
    operation.received = received;
    return operation;
}

static bool is_root(const struct hp_mpi_object *comm, int root)
{
    return comm->remote ? root == MPI_ROOT : root == comm->rank;
}

/* In an inter-communicator, the root's group has no parts of its own. */
static bool has_part(const struct hp_mpi_object *comm, int root)
{
    return !comm->remote || (root != MPI_ROOT && root != MPI_PROC_NULL);
}

static struct hp_signature rooted(const struct hp_mpi_object *comm, enum hp_collective class,
                                  int root, uint64_t as_root, uint64_t as_member)
{
    struct hp_signature operation = class == HP_COLLECTIVE_ONE_TO_ALL
                                        ? collective_with_bytes(comm, class, as_root, as_member)
                                        : collective_with_bytes(comm, class, as_member, as_root);
    if (is_root(comm, root))
        operation.peer = hp_group_member(comm->local, comm->rank);
    else if (has_part(comm, root))
        operation.peer = hp_group_member(hp_object_peers(comm), root);
    return operation;
}

struct hp_signature hp_bcast(const struct hp_mpi_object *comm, int root, const struct hp_parts *own)
{
    if (!comm)
        return hp_no_operation();
    bool sends = is_root(comm, root);
    uint64_t bytes = sends || has_part(comm, root) ? part_bytes(own, 0) : 0;
    return rooted(comm, HP_COLLECTIVE_ONE_TO_ALL, root, sends ? bytes : 0, sends ? 0 : bytes);
}

struct hp_signature hp_reduce(const struct hp_mpi_object *comm, int root,
                              const struct hp_parts *own)
{
    if (!comm)
        return hp_no_operation();
    return rooted(comm, HP_COLLECTIVE_ALL_TO_ONE, root,
                  is_root(comm, root) ? part_bytes(own, 0) : 0,
                  has_part(comm, root) ? part_bytes(own, 0) : 0);
}

struct hp_signature hp_allreduce(const struct hp_mpi_object *comm, const struct hp_parts *own)
{
    uint64_t bytes = part_bytes(own, 0);
    return comm ? collective_with_bytes(comm, HP_COLLECTIVE_ALL_TO_ALL, bytes, bytes)
                : hp_no_operation();
}

struct hp_signature hp_scan(const struct hp_mpi_object *comm, const struct hp_parts *own,
                            bool inclusive)
{
    uint64_t bytes = part_bytes(own, 0);
    return comm ? collective_with_bytes(comm, HP_COLLECTIVE_SCAN, bytes,
                                        inclusive || comm->rank ? bytes : 0)
                : hp_no_operation();
}

struct hp_signature hp_reduce_scatter(const struct hp_mpi_object *comm, const struct hp_parts *all)
{
    return comm ? collective_with_bytes(comm, HP_COLLECTIVE_ALL_TO_ALL,
                                        all_bytes(all, comm->local->size),
                                        part_bytes(all, comm->rank))
                : hp_no_operation();
}

static uint64_t own_bytes(const struct hp_mpi_object *comm, const void *own_buffer,
                          const struct hp_parts *own, const struct hp_parts *all)
{
    return own_buffer == MPI_IN_PLACE ? part_bytes(all, comm->rank) : part_bytes(own, 0);
}

static struct hp_signature gather_or_scatter(const struct hp_mpi_object *comm,
                                             enum hp_collective class, int root,
                                             const void *own_buffer, const struct hp_parts *own,
                                             const struct hp_parts *all)
{
    if (!comm)
        return hp_no_operation();
    bool at_root = is_root(comm, root);
    uint64_t as_member =
        has_part(comm, root) ? own_bytes(comm, at_root ? own_buffer : NULL, own, all) : 0;
    return rooted(comm, class, root, at_root ? all_bytes(all, hp_object_peers(comm)->size) : 0,
                  as_member);
}

struct hp_signature hp_gather(const struct hp_mpi_object *comm, int root, const void *own_buffer,
                              const struct hp_parts *own, const struct hp_parts *all)
{
    return gather_or_scatter(comm, HP_COLLECTIVE_ALL_TO_ONE, root, own_buffer, own, all);
}

struct hp_signature hp_scatter(const struct hp_mpi_object *comm, int root, const void *own_buffer,
                               const struct hp_parts *own, const struct hp_parts *all)
{
    return gather_or_scatter(comm, HP_COLLECTIVE_ONE_TO_ALL, root, own_buffer, own, all);
}

struct hp_signature hp_allgather(const struct hp_mpi_object *comm, const void *own_buffer,
                                 const struct hp_parts *own, const struct hp_parts *all)
{
    return comm ? collective_with_bytes(comm, HP_COLLECTIVE_ALL_TO_ALL,
                                        own_bytes(comm, own_buffer, own, all),
                                        all_bytes(all, hp_object_peers(comm)->size))
                : hp_no_operation();
}

struct hp_signature hp_alltoall(const struct hp_mpi_object *comm, const void *out_buffer,
                                const struct hp_parts *out, const struct hp_parts *in)
{
    if (!comm)
        return hp_no_operation();
    int peers = hp_object_peers(comm)->size;
    uint64_t received = all_bytes(in, peers);
    return collective_with_bytes(comm, HP_COLLECTIVE_ALL_TO_ALL,
                                 out_buffer == MPI_IN_PLACE ? received : all_bytes(out, peers),
                                 received);
}

/* Beyond the edge of a grid that does not wrap, a neighbour is MPI_PROC_NULL and nothing moves. */
static uint64_t grid_bytes(MPI_Comm handle, const struct hp_parts *parts)
{
    int dimensions = 0;
    uint64_t sum = 0;
    HP_REAL(Cartdim_get)(handle, &dimensions);
    for (int dimension = 0; dimension < dimensions; dimension++) {
        int sides[2] = {MPI_PROC_NULL, MPI_PROC_NULL};
        HP_REAL(Cart_shift)(handle, dimension, 1, &sides[0], &sides[1]);
        for (int side = 0; side < 2; side++)
            sum += sides[side] == MPI_PROC_NULL ? 0 : part_bytes(parts, 2 * dimension + side);
    }
    return sum;
}

struct hp_signature hp_neighbour(const struct hp_mpi_object *comm, MPI_Comm handle, bool gathers,
                                 const struct hp_parts *out, const struct hp_parts *in)
{
    int topology = MPI_UNDEFINED, sources = 0, targets = 0, weighted;
    if (!comm || HP_REAL(Topo_test)(handle, &topology) != MPI_SUCCESS)
        return hp_no_operation();
    if (topology == MPI_DIST_GRAPH)
        HP_REAL(Dist_graph_neighbors_count)(handle, &sources, &targets, &weighted);
    if (topology == MPI_GRAPH && HP_REAL(Graph_neighbors_count)(handle, comm->rank, &sources) == 0)
        targets = sources;
    bool grid = topology == MPI_CART;
    uint64_t sent = grid ? grid_bytes(handle, out) : all_bytes(out, targets);
    return collective_with_bytes(comm, HP_COLLECTIVE_NEIGHBOUR,
                                 gathers && sent ? part_bytes(out, 0) : sent,
                                 grid ? grid_bytes(handle, in) : all_bytes(in, sources));
}

struct hp_signature hp_one_sided(struct hp_mpi_call *call, MPI_Win window, int peer,
                                 const struct hp_parts *out, const struct hp_parts *in)
{
    const struct hp_mpi_object *object = peer == MPI_PROC_NULL ? NULL : hp_window_use(call, window);
    if (!object)
        return hp_no_operation();
    return (struct hp_signature){.op = HP_OP_ONE_SIDED,
                                 .object = object->number,
                                 .peer = hp_group_member(object->local, peer),
                                 .sent = part_bytes(out, 0),
                                 .received = part_bytes(in, 0)};
}

struct hp_signature hp_file_access(struct hp_mpi_call *call, MPI_File file, uint64_t written,
                                   uint64_t read)
{
    struct hp_signature operation = hp_object_only(hp_object_use(call, HP_FILES, HP_HANDLE(file)));
    if (operation.object) {
        operation.op = HP_OP_FILE;
        operation.sent = written;
        operation.received = read;
    }
    return operation;
}
