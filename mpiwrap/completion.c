#include "mpiwrap/completion.h"

#include <stdlib.h>

MPI_Status *hp_saved_requests_init(struct hp_saved_requests *saved, int count,
                                   const MPI_Request *handles, MPI_Status *statuses, int needed)
{
    MPI_Status *own_statuses = saved->own_statuses;
    saved->count = 0;
    saved->heap = NULL;
    saved->handles = saved->own_handles;
    if (count <= 0 || !handles)
        return statuses;
    if (count > HP_SAVED_IN_PLACE) {
        saved->heap =
            malloc((size_t)needed * sizeof(MPI_Status) + (size_t)count * sizeof(MPI_Request));
        if (!saved->heap)
            return statuses;
        own_statuses = saved->heap;
        saved->handles = (MPI_Request *)(own_statuses + needed);
    }
    saved->count = count;
    saved->live = handles;
    saved->serial = atomic_load_explicit(&hp_request_serial, memory_order_relaxed);
    saved->handles[0] = handles[0];
    if (count > 1)
        memcpy(saved->handles, handles, (size_t)count * sizeof(MPI_Request));
    saved->statuses = needed ? own_statuses : statuses;
    return saved->statuses;
}

static int class_of(int result)
{
    int class = result;
    if (result != MPI_SUCCESS)
        HP_REAL(Error_class)(result, &class);
    return class;
}

static void complete_at(struct hp_mpi_call *call, const struct hp_saved_requests *saved, int index,
                        const MPI_Status *status, int result)
{
    if (index >= 0 && index < saved->count)
        hp_complete_one(call, (struct hp_saved_request){saved->handles[index], saved->serial},
                        &saved->live[index], status, NULL, result);
}

void hp_complete_any(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *index,
                     const int *flag, int result)
{
    if (result == MPI_SUCCESS && flag && !*flag)
        hp_call_emit(call, hp_poll());
    else if (index)
        complete_at(call, saved, *index, saved->statuses, result);
    free(saved->heap);
}

/* `indices` is NULL if status i belongs to request i. */
static void complete_many(struct hp_mpi_call *call, const struct hp_saved_requests *saved,
                          int count, const int *indices, int result)
{
    if (result != MPI_SUCCESS && class_of(result) != MPI_ERR_IN_STATUS)
        return;
    for (int i = 0; i < count && i < saved->count; i++) {
        const MPI_Status *status = &saved->statuses[i];
        complete_at(call, saved, indices ? indices[i] : i, status,
                    result == MPI_SUCCESS ? result : status->MPI_ERROR);
    }
}

void hp_complete_all(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *flag,
                     int result)
{
    if (result == MPI_SUCCESS && flag && !*flag)
        hp_call_emit(call, hp_poll());
    else
        complete_many(call, saved, saved->count, NULL, result);
    free(saved->heap);
}

void hp_complete_some(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *done,
                      const int *indices, int result)
{
    if (result == MPI_SUCCESS && *done == 0)
        hp_call_emit(call, hp_poll());
    else if (done && indices)
        complete_many(call, saved, *done, indices, result);
    free(saved->heap);
}
