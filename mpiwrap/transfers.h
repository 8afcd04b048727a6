/* Collective, one-sided and file operations, and their bytes.
 *
 * A rank's bytes are those of its own send and receive buffers, as far as the standard calls them
 * significant: the others may be NULL or invalid, and are never looked at. MPI_IN_PLACE counts as
 * if the data had been passed in the ordinary way. */
#ifndef HP_MPIWRAP_TRANSFERS_H
#define HP_MPIWRAP_TRANSFERS_H

#include "mpiwrap/objects.h"

/* A buffer's part for each peer. */
struct hp_parts {
    MPI_Count count;
    const void *counts; /* instead of `count`: int or MPI_Count, by `count_size` */
    size_t count_size;
    MPI_Datatype type;
    const MPI_Datatype *types; /* instead of `type` */
};

#define HP_EACH(n, datatype) (&(struct hp_parts){.count = (n), .type = (datatype)})
#define HP_COUNTS(list, datatype)                                                                  \
    (&(struct hp_parts){.counts = (list), .count_size = sizeof *(list), .type = (datatype)})
#define HP_TYPES(list, datatypes)                                                                  \
    (&(struct hp_parts){.counts = (list), .count_size = sizeof *(list), .types = (datatypes)})
#define HP_NOTHING (&(struct hp_parts){0})

static inline void hp_collective_blocks_on(struct hp_mpi_call *call, MPI_Comm comm)
{
    hp_call_blocks_on(call, hp_object_use(call, HP_COMMS, HP_HANDLE(comm)), HP_PEER_NONE, 0);
}

/* `comm` may be NULL in all of these. `own` is this rank's one part, `all` has a part for each. */
struct hp_signature hp_bcast(const struct hp_mpi_object *comm, int root,
                             const struct hp_parts *own);
struct hp_signature hp_reduce(const struct hp_mpi_object *comm, int root,
                              const struct hp_parts *own);
struct hp_signature hp_allreduce(const struct hp_mpi_object *comm, const struct hp_parts *own);
struct hp_signature hp_scan(const struct hp_mpi_object *comm, const struct hp_parts *own,
                            bool inclusive);
struct hp_signature hp_reduce_scatter(const struct hp_mpi_object *comm, const struct hp_parts *all);
struct hp_signature hp_gather(const struct hp_mpi_object *comm, int root, const void *own_buffer,
                              const struct hp_parts *own, const struct hp_parts *all);
struct hp_signature hp_scatter(const struct hp_mpi_object *comm, int root, const void *own_buffer,
                               const struct hp_parts *own, const struct hp_parts *all);
struct hp_signature hp_allgather(const struct hp_mpi_object *comm, const void *own_buffer,
                                 const struct hp_parts *own, const struct hp_parts *all);
struct hp_signature hp_alltoall(const struct hp_mpi_object *comm, const void *out_buffer,
                                const struct hp_parts *out, const struct hp_parts *in);
/* With `gathers`, one part goes to all neighbours. */
struct hp_signature hp_neighbour(const struct hp_mpi_object *comm, MPI_Comm handle, bool gathers,
                                 const struct hp_parts *out, const struct hp_parts *in);

struct hp_signature hp_one_sided(struct hp_mpi_call *call, MPI_Win window, int peer,
                                 const struct hp_parts *out, const struct hp_parts *in);
struct hp_signature hp_file_access(struct hp_mpi_call *call, MPI_File file, uint64_t written,
                                   uint64_t read);

#endif
