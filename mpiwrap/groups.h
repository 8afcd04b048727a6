/* The members of a group, as ranks of MPI_COMM_WORLD. */
#ifndef HP_MPIWRAP_GROUPS_H
#define HP_MPIWRAP_GROUPS_H

#include "mpiwrap/call.h"

/* Shared by the objects that have the same members. */
struct hp_group {
    _Atomic uint32_t references;
    int size;
    uint64_t hash;         /* the same on every process */
    int32_t first, stride; /* the members, unless they are irregular */
    bool irregular;
    int32_t ranks[]; /* only then */
};

/* `world` is the group to translate to, which the caller keeps alive.
 * `offset` is added to its ranks. */
void hp_groups_start(MPI_Group world, int32_t offset);

/* Frees `handle`. NULL on failure. */
struct hp_group *hp_group_adopt(MPI_Group handle);

/* Both accept NULL. */
struct hp_group *hp_group_share(struct hp_group *group);
void hp_group_release(struct hp_group *group);

/* Appends the members to the object record that follows. */
void hp_group_record(struct hp_mpi_call *call, const struct hp_group *group);

static inline int32_t hp_group_member(const struct hp_group *group, int rank)
{
    if (rank < 0 || rank >= group->size)
        return rank == MPI_ANY_SOURCE ? HP_PEER_ANY : HP_PEER_NONE;
    return group->irregular ? group->ranks[rank] : group->first + rank * group->stride;
}

#endif
