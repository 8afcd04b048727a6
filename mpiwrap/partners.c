#include "mpiwrap/partners.h"

#include <stdlib.h>

static void list(struct hp_mpi_call *call, enum hp_partner role, const int *ranks, int count)
{
    for (int i = 0; i < count; i++) {
        if (ranks[i] == MPI_PROC_NULL)
            continue;
        int32_t peer = hp_group_member(call->object->local, ranks[i]);
        hp_call_emit(call, hp_partner(call->object, role, peer));
    }
}

static void list_grid(struct hp_mpi_call *call, MPI_Comm comm)
{
    int dimensions = 0;
    HP_REAL(Cartdim_get)(comm, &dimensions);
    for (int dimension = 0; dimension < dimensions; dimension++) {
        int sides[2] = {MPI_PROC_NULL, MPI_PROC_NULL};
        HP_REAL(Cart_shift)(comm, dimension, 1, &sides[0], &sides[1]);
        list(call, HP_PARTNER_SOURCE, sides, 2);
        list(call, HP_PARTNER_TARGET, sides, 2);
    }
}

static void list_graph(struct hp_mpi_call *call, MPI_Comm comm)
{
    int count = 0, own = call->object->rank;
    HP_REAL(Graph_neighbors_count)(comm, own, &count);
    int *ranks = count > 0 ? calloc((size_t)count, sizeof *ranks) : NULL;
    if (ranks && HP_REAL(Graph_neighbors)(comm, own, count, ranks) == MPI_SUCCESS) {
        list(call, HP_PARTNER_SOURCE, ranks, count);
        list(call, HP_PARTNER_TARGET, ranks, count);
    }
    free(ranks);
}

static void list_distributed_graph(struct hp_mpi_call *call, MPI_Comm comm)
{
    int sources = 0, targets = 0, weighted;
    HP_REAL(Dist_graph_neighbors_count)(comm, &sources, &targets, &weighted);
    size_t count = (size_t)sources + (size_t)targets;
    int *ranks = count ? calloc(2 * count, sizeof *ranks) : NULL;
    if (!ranks)
        return;
    int *weights = ranks + count;
    if (HP_REAL(Dist_graph_neighbors)(comm, sources, ranks, weights, targets, ranks + sources,
                                      weights + sources) == MPI_SUCCESS) {
        list(call, HP_PARTNER_SOURCE, ranks, sources);
        list(call, HP_PARTNER_TARGET, ranks + sources, targets);
    }
    free(ranks);
}

/* The flag needs no lock, since MPI forbids two collectives on one communicator at once. */
struct hp_mpi_object *hp_neighbourhood_use(struct hp_mpi_call *call, MPI_Comm comm)
{
    struct hp_mpi_object *object = hp_comm_use(call, comm);
    int topology = MPI_UNDEFINED;
    if (!object || object->neighbours_listed || HP_REAL(Topo_test)(comm, &topology) != MPI_SUCCESS)
        return object;
    object->neighbours_listed = true;
    hp_call_emit(call, hp_partner(object, HP_PARTNER_SOURCE, HP_PEER_NONE));
    if (topology == MPI_CART)
        list_grid(call, comm);
    else if (topology == MPI_GRAPH)
        list_graph(call, comm);
    else if (topology == MPI_DIST_GRAPH)
        list_distributed_graph(call, comm);
    return object;
}

void hp_epoch_open(struct hp_mpi_call *call, MPI_Win window, enum hp_partner role, MPI_Group group)
{
    const struct hp_mpi_object *object = hp_window_use(call, window);
    if (!object)
        return;
    hp_call_emit(call, hp_partner(object, role, HP_PEER_NONE));
    int size = 0;
    MPI_Group copy;
    HP_REAL(Group_size)(group, &size);
    if (size <= 0 || HP_REAL(Group_union)(group, MPI_GROUP_EMPTY, &copy) != MPI_SUCCESS)
        return;
    struct hp_group *members = hp_group_adopt(copy);
    for (int i = 0; members && i < members->size; i++)
        hp_call_emit(call, hp_partner(object, role, hp_group_member(members, i)));
    hp_group_release(members);
}

struct hp_signature hp_epoch_step(struct hp_mpi_call *call, MPI_Win window, int target,
                                  enum hp_lock_step step)
{
    const struct hp_mpi_object *object = hp_window_use(call, window);
    struct hp_signature operation = hp_object_only(object);
    if (object && target != MPI_PROC_NULL) {
        operation.op = HP_OP_LOCK;
        operation.peer = hp_group_member(object->local, target);
        operation.tag = step;
    }
    return operation;
}
