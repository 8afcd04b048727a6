/* The ranks that a call depends on without naming them: its neighbours in a topology, or the group
 * or target of a one-sided epoch. */
#ifndef HP_MPIWRAP_PARTNERS_H
#define HP_MPIWRAP_PARTNERS_H

#include "mpiwrap/objects.h"

/* hp_comm_use for a neighbourhood collective.
 * The first one on a communicator lists the neighbours. */
struct hp_mpi_object *hp_neighbourhood_use(struct hp_mpi_call *call, MPI_Comm comm);

/* `role` is HP_PARTNER_POST or HP_PARTNER_START. */
void hp_epoch_open(struct hp_mpi_call *call, MPI_Win window, enum hp_partner role, MPI_Group group);

/* A call of a passive-target epoch. `target` is MPI_ANY_SOURCE for all of the window's ranks. */
struct hp_signature hp_epoch_step(struct hp_mpi_call *call, MPI_Win window, int target,
                                  enum hp_lock_step step);

static inline enum hp_lock_step hp_lock_type(int type, int assertion)
{
    if (assertion & MPI_MODE_NOCHECK)
        return HP_LOCK_UNCHECKED;
    return type == MPI_LOCK_EXCLUSIVE ? HP_LOCK_EXCLUSIVE : HP_LOCK_SHARED;
}

static inline struct hp_signature hp_partner(const struct hp_mpi_object *object,
                                             enum hp_partner role, int32_t peer)
{
    struct hp_signature operation = hp_object_only(object);
    if (object) {
        operation.op = HP_OP_PARTNER;
        operation.tag = role;
        operation.peer = peer;
    }
    return operation;
}

/* Marks a file access that all who opened the file make together. */
static inline struct hp_signature hp_collective_access(struct hp_signature access)
{
    if (access.op == HP_OP_FILE)
        access.flags |= HP_FLAG_COLLECTIVE;
    return access;
}

#endif
