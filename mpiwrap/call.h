/* What the wrappers' hooks, the statements in calls.txt, share. They run inside the program, so
 * they never exit, and where memory is lacking they record less. They call MPI only through
 * HP_REAL, and only with arguments that the library has just accepted.
 *
 * An "object" is a communicator, window or file (objects.h). An "operation" is one send, receive,
 * collective or the like, described by a struct hp_signature; a call may have several. */
#ifndef HP_MPIWRAP_CALL_H
#define HP_MPIWRAP_CALL_H

#include "mpiwrap/mpi_headers.h"
#include "runtime/probe/api.h"

#include <pthread.h>

#include "real.h"

/* For what the commonest calls run: a signature then stays in registers until it is emitted. */
#define HP_INLINE static inline __attribute__((always_inline))

#define HP_REAL(name) hp_real_##name

/* Handles are integers in MPICH, and pointers elsewhere. */
#define HP_HANDLE(handle) ((uint64_t)(uintptr_t)(handle))

struct hp_mpi_object;

struct hp_mpi_call {
    struct hp_thread *thread;
    const struct hp_callee *callee;
    struct hp_mpi_object *object; /* the one that the call uses; referenced until it ends */
};

/* Whether threads may call MPI at once: under MPI_THREAD_MULTIPLE, and once there is a session or a
 * thread communicator. Until then no lock is taken. */
extern bool hp_threaded;

static inline void hp_lock_if_threaded(pthread_mutex_t *mutex)
{
    if (hp_threaded)
        pthread_mutex_lock(mutex);
}

static inline void hp_unlock_if_threaded(pthread_mutex_t *mutex)
{
    if (hp_threaded)
        pthread_mutex_unlock(mutex);
}

/* One lock guards the requests and the numbering of objects. */
extern pthread_mutex_t hp_mutex;

static inline void hp_lock(void)
{
    hp_lock_if_threaded(&hp_mutex);
}

static inline void hp_unlock(void)
{
    hp_unlock_if_threaded(&hp_mutex);
}

static inline struct hp_signature hp_no_operation(void)
{
    return (struct hp_signature){.peer = HP_PEER_NONE};
}

/* A test or probe that found nothing. `request` counts such calls, which the recorder folds. */
static inline struct hp_signature hp_poll(void)
{
    return (struct hp_signature){.op = HP_OP_POLL, .peer = HP_PEER_NONE, .request = 1};
}

HP_INLINE void hp_call_emit(struct hp_mpi_call *call, struct hp_signature operation)
{
    if (operation.op == HP_OP_NONE && !operation.object)
        return;
    struct hp_signature words;
    hp_signature_store(&words, operation);
    hp_api->emit(call->thread, &words);
}

/* With a count of 0 the type may be invalid. The commonest types spare a call. */
HP_INLINE uint64_t hp_bytes(MPI_Count count, MPI_Datatype type)
{
    if (count <= 0)
        return 0;
    if (type == MPI_DOUBLE)
        return (uint64_t)count * sizeof(double);
    if (type == MPI_INT)
        return (uint64_t)count * sizeof(int);
    if (type == MPI_BYTE)
        return (uint64_t)count;
    MPI_Count size = 0;
    HP_REAL(Type_size_x)(type, &size);
    return size > 0 ? (uint64_t)count * (uint64_t)size : 0;
}

static inline uint64_t hp_status_bytes(const MPI_Status *status)
{
#if defined(OPEN_MPI)
    return status->_ucount;
#elif defined(MPICH_NAME) || defined(MPICH_VERSION)
    /* MPICH's ABI fixes these fields, and asking the library would cost as much as the wrapper. */
    return (uint64_t)((uint32_t)status->count_hi_and_cancelled >> 1) << 32 |
           (uint32_t)status->count_lo;
#else
    MPI_Count bytes = 0;
    HP_REAL(Get_count_c)(status, MPI_BYTE, &bytes);
    return bytes > 0 ? (uint64_t)bytes : 0;
#endif
}

/* A message that was too long for its buffer has still been matched and consumed. */
static inline bool hp_was_delivered(int result)
{
    int class = MPI_SUCCESS;
    return result == MPI_SUCCESS ||
           (HP_REAL(Error_class)(result, &class) == MPI_SUCCESS && class == MPI_ERR_TRUNCATE);
}

/* Gives a call a status to fill in even if the program wants none. */
#define HP_KEEP_STATUS(status)                                                                     \
    MPI_Status own_status = {0};                                                                   \
    if ((status) == MPI_STATUS_IGNORE)                                                             \
    (status) = &own_status

#endif
