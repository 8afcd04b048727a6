/* Communicators, windows and files.
 *
 * An object's id must be the same on all its members, yet hprof adds no communication of its own.
 * So the id is a hash of the parent's id, the members, and how many such children the parent has
 * had: all of which the members agree on, because they make collective calls in the same order. */
#ifndef HP_MPIWRAP_OBJECTS_H
#define HP_MPIWRAP_OBJECTS_H

#include "mpiwrap/groups.h"
#include "runtime/base/map.h"

enum hp_handle_kind {
    HP_COMMS,
    HP_WINDOWS,
    HP_FILES,
    HP_HANDLE_KINDS
};

struct hp_mpi_object {
    _Atomic uint32_t references;
    uint32_t number; /* by which this process's signatures refer to it */
    uint64_t id;     /* the same on all its members */
    enum hp_object_kind kind;
    const char *creator;
    bool neighbours_listed;          /* by a neighbourhood collective */
    int rank;                        /* in `local` */
    struct hp_group *local, *remote; /* `remote` only in an inter-communicator */
    struct hp_map children;          /* what a child's id is made of, to how many there were */
    struct hp_map series;            /* how many persistent requests of each sort were made on it */
};

/* The group that peers and roots are ranks of. */
static inline struct hp_group *hp_object_peers(const struct hp_mpi_object *object)
{
    return object->remote ? object->remote : object->local;
}

/* Looks the handle up without calling MPI, and holds the object for the call. NULL if unknown. */
struct hp_mpi_object *hp_object_find(struct hp_mpi_call *call, enum hp_handle_kind handle_kind,
                                     uint64_t handle);
void hp_object_release(struct hp_mpi_object *object);

/* Without threads, a count needs no locked instruction. */
HP_INLINE void hp_object_add_references_unlocked(struct hp_mpi_object *object, int change)
{
    uint32_t references = atomic_load_explicit(&object->references, memory_order_relaxed);
    atomic_store_explicit(&object->references, references + change, memory_order_relaxed);
}

/* The communicator last looked up, unless there are threads. */
extern struct hp_recent_comm {
    uint64_t handle;
    struct hp_mpi_object *object;
} hp_recent_comm;

/* hp_object_find, with that communicator as a cache. */
HP_INLINE struct hp_mpi_object *hp_object_use(struct hp_mpi_call *call,
                                              enum hp_handle_kind handle_kind, uint64_t handle)
{
    if (handle_kind != HP_COMMS || call->object || hp_threaded || !hp_recent_comm.object ||
        hp_recent_comm.handle != handle)
        return hp_object_find(call, handle_kind, handle);
    hp_object_add_references_unlocked(hp_recent_comm.object, 1);
    return call->object = hp_recent_comm.object;
}

/* Finds and holds a communicator that MPI has accepted, which is examined if it is new. */
struct hp_mpi_object *hp_comm_discover(struct hp_mpi_call *call, MPI_Comm comm);

HP_INLINE struct hp_mpi_object *hp_comm_use(struct hp_mpi_call *call, MPI_Comm comm)
{
    return call->object || hp_object_use(call, HP_COMMS, HP_HANDLE(comm))
               ? call->object
               : hp_comm_discover(call, comm);
}

static inline struct hp_mpi_object *hp_window_use(struct hp_mpi_call *call, MPI_Win window)
{
    return hp_object_use(call, HP_WINDOWS, HP_HANDLE(window));
}

/* Before a handle is freed, since another thread may be given the same one at once. */
void hp_object_detach(struct hp_mpi_call *call, enum hp_handle_kind handle_kind, uint64_t handle);
void hp_object_restore(struct hp_mpi_call *call, enum hp_handle_kind handle_kind, uint64_t handle);

void hp_object_record(struct hp_mpi_call *call, const struct hp_mpi_object *object,
                      const char *name);

/* These register what a call made, and return the collective operation that the call was. */
struct hp_signature hp_comm_predefined(struct hp_mpi_call *call, MPI_Comm comm, const char *name);
struct hp_signature hp_comm_copied(struct hp_mpi_call *call, MPI_Comm parent, MPI_Comm made);
struct hp_signature hp_comm_derived(struct hp_mpi_call *call, MPI_Comm parent, MPI_Comm made);
/* For one whose members share no parent that all of them called on. They agree on `salt`. */
struct hp_signature hp_comm_joined(struct hp_mpi_call *call, MPI_Comm made, uint64_t salt);
struct hp_signature hp_object_opened(struct hp_mpi_call *call, MPI_Comm parent,
                                     enum hp_handle_kind handle_kind, uint64_t handle,
                                     const char *name);

/* After MPICH has made a communicator whose ranks are threads. They call MPI at once, whatever the
 * thread level, and are no ranks of the world, so no unknown handle is examined from then on. */
void hp_comm_of_threads(struct hp_mpi_call *call, MPI_Comm parent);

static inline struct hp_signature hp_object_only(const struct hp_mpi_object *object)
{
    return (struct hp_signature){.object = object ? object->number : 0, .peer = HP_PEER_NONE};
}

static inline struct hp_signature hp_collective(const struct hp_mpi_object *object,
                                                enum hp_collective class)
{
    struct hp_signature operation = hp_object_only(object);
    if (object) {
        operation.op = HP_OP_COLLECTIVE;
        operation.tag = class;
    }
    return operation;
}

static inline void hp_call_blocks_on(struct hp_mpi_call *call, const struct hp_mpi_object *object,
                                     int32_t peer, int32_t tag)
{
    if (object)
        hp_api->blocks_on(call->thread, object->number, peer, tag);
}

static inline void hp_call_end(struct hp_mpi_call *call)
{
    if (call->object && !hp_threaded && call->object->references > 1)
        hp_object_add_references_unlocked(call->object, -1);
    else if (call->object)
        hp_object_release(call->object);
    hp_api->leave(call->thread);
}

#endif
