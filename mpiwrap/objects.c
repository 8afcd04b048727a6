#include "mpiwrap/objects.h"

#include <stdlib.h>

enum {
    LONGEST_NAME = 4096,
    STRIPES = 64,
};

struct hp_recent_comm hp_recent_comm;

/* Nearly every call looks up a handle. They are spread over stripes with a lock each, so that
 * threads on different communicators seldom meet here. No other lock is taken inside one. */
static struct stripe {
    _Alignas(HP_CACHE_LINE) pthread_mutex_t mutex;
    struct hp_map handles[HP_HANDLE_KINDS];
} stripes[STRIPES] = {[0 ... STRIPES - 1].mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};

static struct hp_mpi_object no_parent; /* serves as the parent of those that have none */
static uint32_t last_number;
static _Atomic bool has_thread_comms;

static struct stripe *lock_stripe(uint64_t handle)
{
    struct stripe *stripe = &stripes[hp_hash_mix(0, handle) % STRIPES];
    hp_lock_if_threaded(&stripe->mutex);
    return stripe;
}

static void unlock_stripe(struct stripe *stripe)
{
    hp_unlock_if_threaded(&stripe->mutex);
}

/* Once there are threads, nothing reads it again. */
static void forget_recent(void)
{
    if (!hp_threaded)
        hp_recent_comm.object = NULL;
}

struct hp_mpi_object *hp_object_find(struct hp_mpi_call *call, enum hp_handle_kind handle_kind,
                                     uint64_t handle)
{
    if (call->object)
        return call->object;
    struct stripe *stripe = lock_stripe(handle);
    const uint64_t *found = hp_map_find(&stripe->handles[handle_kind], handle);
    call->object = found ? (struct hp_mpi_object *)(uintptr_t)*found : NULL;
    if (call->object && hp_threaded)
        call->object->references++;
    else if (call->object)
        hp_object_add_references_unlocked(call->object, 1);
    if (handle_kind == HP_COMMS && !hp_threaded)
        hp_recent_comm = (struct hp_recent_comm){handle, call->object};
    unlock_stripe(stripe);
    return call->object;
}

void hp_object_release(struct hp_mpi_object *object)
{
    if (--object->references)
        return;
    hp_group_release(object->local);
    hp_group_release(object->remote);
    hp_map_deinit(&object->children);
    hp_map_deinit(&object->series);
    free(object);
}

/* The table takes a reference. The handle may still name an object that was freed unseen, inside
 * another call. */
static void enter_handle(enum hp_handle_kind handle_kind, uint64_t handle,
                         struct hp_mpi_object *object)
{
    forget_recent();
    struct stripe *stripe = lock_stripe(handle);
    uint64_t *slot = hp_map_insert(&stripe->handles[handle_kind], handle);
    struct hp_mpi_object *stale = slot ? (struct hp_mpi_object *)(uintptr_t)*slot : NULL;
    if (slot) {
        *slot = (uintptr_t)object;
        object->references++;
    }
    unlock_stripe(stripe);
    if (stale)
        hp_object_release(stale);
}

void hp_object_detach(struct hp_mpi_call *call, enum hp_handle_kind handle_kind, uint64_t handle)
{
    if (!hp_object_use(call, handle_kind, handle))
        return;
    forget_recent();
    struct stripe *stripe = lock_stripe(handle);
    hp_map_remove(&stripe->handles[handle_kind], handle);
    call->object->references--;
    unlock_stripe(stripe);
}

void hp_object_restore(struct hp_mpi_call *call, enum hp_handle_kind handle_kind, uint64_t handle)
{
    if (call->object)
        enter_handle(handle_kind, handle, call->object);
}

void hp_object_record(struct hp_mpi_call *call, const struct hp_mpi_object *object,
                      const char *name)
{
    if (!object)
        return;
    hp_group_record(call, object->local);
    hp_group_record(call, object->remote);
    struct hp_object_body body = {object->id, object->number, object->kind, object->local->size,
                                  object->remote ? object->remote->size : 0};
    struct iovec parts[] = {
        {&body, sizeof body},
        {(void *)name, strnlen(name, LONGEST_NAME)},
        {"", 1},
        {(void *)object->creator, strlen(object->creator) + 1},
    };
    hp_api->append(call->thread, HP_RECORD_OBJECT, parts, sizeof parts / sizeof *parts);
}

/* `shape` has the kind, rank and groups, whose references pass to the new object. Returns its
 * operation as a collective call, or nothing. */
static struct hp_signature create(struct hp_mpi_call *call, struct hp_mpi_object shape,
                                  struct hp_mpi_object *parent, uint64_t salt, uint64_t handle,
                                  const char *name)
{
    struct hp_mpi_object *object = shape.local ? malloc(sizeof *object) : NULL;
    if (!object) {
        hp_group_release(shape.local);
        hp_group_release(shape.remote);
        return hp_no_operation();
    }
    *object = shape;
    object->references = 1;
    object->creator = call->callee->name;
    /* A sum, since the two sides of an inter-communicator see its groups the other way round. */
    uint64_t members = shape.local->hash + (shape.remote ? shape.remote->hash : 0);
    uint64_t key = hp_hash_mix(hp_hash_mix(members, salt), shape.kind);
    hp_lock();
    object->number = ++last_number;
    uint64_t *earlier = hp_map_insert(&parent->children, key);
    object->id = hp_hash_mix(hp_hash_mix(parent->id, key), earlier ? (*earlier)++ : 0);
    hp_unlock();

    hp_object_record(call, object, name);
    enter_handle(shape.kind == HP_OBJECT_WINDOW ? HP_WINDOWS
                 : shape.kind == HP_OBJECT_FILE ? HP_FILES
                                                : HP_COMMS,
                 handle, object);
    struct hp_signature operation = hp_collective(object, HP_COLLECTIVE_MANAGE);
    hp_object_release(object);
    return operation; /* NOLINT(clang-analyzer-unix.Malloc): it cannot count atomically */
}

static struct hp_mpi_object examine(MPI_Comm comm)
{
    struct hp_mpi_object shape = {.kind = HP_OBJECT_COMM};
    MPI_Group group;
    int inter = 0;
    if (comm == MPI_COMM_NULL || HP_REAL(Comm_group)(comm, &group) != MPI_SUCCESS)
        return shape;
    shape.local = hp_group_adopt(group);
    HP_REAL(Comm_rank)(comm, &shape.rank);
    HP_REAL(Comm_test_inter)(comm, &inter);
    if (inter && HP_REAL(Comm_remote_group)(comm, &group) == MPI_SUCCESS) {
        shape.kind = HP_OBJECT_INTERCOMM;
        shape.remote = hp_group_adopt(group);
    }
    return shape;
}

static struct hp_mpi_object same_members(const struct hp_mpi_object *parent,
                                         enum hp_object_kind kind)
{
    return (struct hp_mpi_object){.kind = kind,
                                  .rank = parent->rank,
                                  .local = hp_group_share(parent->local),
                                  .remote = hp_group_share(parent->remote)};
}

struct hp_mpi_object *hp_comm_discover(struct hp_mpi_call *call, MPI_Comm comm)
{
    if (has_thread_comms)
        return NULL;
    hp_comm_joined(call, comm, UINT64_MAX);
    return hp_object_use(call, HP_COMMS, HP_HANDLE(comm));
}

void hp_comm_of_threads(struct hp_mpi_call *call, MPI_Comm parent)
{
    const struct hp_mpi_object *source = hp_comm_use(call, parent);
    hp_threaded = true;
    if (!atomic_exchange(&has_thread_comms, true) && source && source->rank == 0)
        hp_api->warn("calls on a communicator from MPIX_Threadcomm_init are timed, but their "
                     "messages, bytes and waits are not recorded");
}

struct hp_signature hp_comm_predefined(struct hp_mpi_call *call, MPI_Comm comm, const char *name)
{
    return create(call, examine(comm), &no_parent, hp_hash_bytes(name, strlen(name)),
                  HP_HANDLE(comm), name);
}

/* After MPI_Comm_idup the copy cannot be examined yet. */
struct hp_signature hp_comm_copied(struct hp_mpi_call *call, MPI_Comm parent, MPI_Comm made)
{
    struct hp_mpi_object *source = hp_comm_use(call, parent);
    if (source)
        create(call, same_members(source, source->kind), source, 0, HP_HANDLE(made), "");
    return hp_collective(source, HP_COLLECTIVE_MANAGE);
}

struct hp_signature hp_comm_derived(struct hp_mpi_call *call, MPI_Comm parent, MPI_Comm made)
{
    struct hp_mpi_object *source = hp_comm_use(call, parent);
    if (!source)
        return hp_no_operation();
    struct hp_mpi_object shape = examine(made);
    create(call, shape, source, 0, HP_HANDLE(made), "");
    return hp_collective(source, HP_COLLECTIVE_MANAGE);
}

struct hp_signature hp_comm_joined(struct hp_mpi_call *call, MPI_Comm made, uint64_t salt)
{
    return create(call, examine(made), &no_parent, salt, HP_HANDLE(made), "");
}

struct hp_signature hp_object_opened(struct hp_mpi_call *call, MPI_Comm parent,
                                     enum hp_handle_kind handle_kind, uint64_t handle,
                                     const char *name)
{
    struct hp_mpi_object *source = hp_comm_use(call, parent);
    enum hp_object_kind kind = handle_kind == HP_WINDOWS ? HP_OBJECT_WINDOW : HP_OBJECT_FILE;
    if (source)
        create(call, same_members(source, kind), source, 0, handle, name);
    return hp_collective(source, HP_COLLECTIVE_MANAGE);
}
