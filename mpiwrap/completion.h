/* The Wait and Test functions. They overwrite the handles that they complete, and the program may
 * want no statuses, so both are provided for beforehand. */
#ifndef HP_MPIWRAP_COMPLETION_H
#define HP_MPIWRAP_COMPLETION_H

#include "mpiwrap/requests.h"

/* A request as it was before the call. */
struct hp_saved_request {
    MPI_Request handle;
    uint64_t serial;
};

HP_INLINE struct hp_saved_request hp_save_request(const MPI_Request *live)
{
    return (struct hp_saved_request){
        live ? *live : MPI_REQUEST_NULL,
        atomic_load_explicit(&hp_request_serial, memory_order_relaxed)};
}

/* A request that failed has ended only if the library let go of it. */
HP_INLINE void hp_complete_one(struct hp_mpi_call *call, struct hp_saved_request saved_request,
                               const MPI_Request *live, const MPI_Status *status, const int *flag,
                               int result)
{
    if (result == MPI_SUCCESS && flag && !*flag)
        hp_call_emit(call, hp_poll());
    else if (saved_request.handle == MPI_REQUEST_NULL)
        return;
    else if (hp_was_delivered(result))
        hp_request_finish(call, saved_request.handle, saved_request.serial, status);
    else if (*live == MPI_REQUEST_NULL)
        hp_request_finish(call, saved_request.handle, saved_request.serial, NULL);
}

enum {
    HP_SAVED_IN_PLACE = 16 /* more than this many need the heap */
};

struct hp_saved_requests {
    int count; /* 0 if the arguments are wrong, or memory is lacking */
    uint64_t serial;
    MPI_Request *handles;
    const MPI_Request *live; /* the program's own */
    MPI_Status *statuses;
    void *heap;
    MPI_Request own_handles[HP_SAVED_IN_PLACE];
    MPI_Status own_statuses[HP_SAVED_IN_PLACE];
};

/* Returns the statuses to pass on. `needed` is how many to provide:
 * 0 if the program has its own. */
MPI_Status *hp_saved_requests_init(struct hp_saved_requests *saved, int count,
                                   const MPI_Request *handles, MPI_Status *statuses, int needed);

#define HP_SAVE_REQUESTS(saved, count, handles, statuses, status_count, ignore)                    \
    struct hp_saved_requests saved;                                                                \
    (statuses) = hp_saved_requests_init(&(saved), count, handles, statuses,                        \
                                        (statuses) == (ignore) ? (status_count) : 0)

/* These release `saved`. `flag` is NULL for a function without one. */
void hp_complete_any(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *index,
                     const int *flag, int result);
void hp_complete_all(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *flag,
                     int result);
void hp_complete_some(struct hp_mpi_call *call, struct hp_saved_requests *saved, const int *done,
                      const int *indices, int result);

#endif
