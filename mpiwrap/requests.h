/* Operations under way, by their request or message handle.
 *
 * A handle may stand for several at once: libraries give every send that is already complete the
 * same one, and a thread may be given a handle that another has freed but not yet reported. So each
 * handle has a stack, and a completion takes the newest entry that is older than its own call. */
#ifndef HP_MPIWRAP_REQUESTS_H
#define HP_MPIWRAP_REQUESTS_H

#include "mpiwrap/objects.h"

/* Counts the entries ever made; a call reads it before it begins. */
extern _Atomic uint64_t hp_request_serial;

void hp_request_add(struct hp_mpi_call *call, const struct hp_signature *operation,
                    MPI_Request handle);

HP_INLINE void hp_request_start(struct hp_mpi_call *call, struct hp_signature operation,
                                MPI_Request handle)
{
    if (operation.op == HP_OP_NONE)
        return;
    struct hp_signature words;
    hp_signature_store(&words, operation);
    hp_request_add(call, &words, handle);
}

/* `room` is the bytes that the receive asks for. */
void hp_request_start_pair(struct hp_mpi_call *call, struct hp_signature send,
                           struct hp_signature post, uint64_t room, MPI_Request handle);

/* For persistent requests. */
void hp_request_prepare(struct hp_mpi_call *call, struct hp_signature operation,
                        MPI_Request handle);
void hp_requests_restart(struct hp_mpi_call *call, int count, const MPI_Request *handles);
/* After MPI_Pready and its like. */
void hp_request_ready(struct hp_mpi_call *call, MPI_Request handle);

/* `status` is NULL if the operation failed. */
void hp_request_finish(struct hp_mpi_call *call, MPI_Request handle, uint64_t serial,
                       const MPI_Status *status);
void hp_request_cancel(MPI_Request handle);

/* Before MPI_Request_free. */
void hp_request_free(struct hp_mpi_call *call, const MPI_Request *handle);

/* A matched probe is the posting of its receive. Taking the message before the receive returns an
 * entry, or 0, for one of the last two functions. */
void hp_message_match(struct hp_mpi_call *call, struct hp_signature post, MPI_Message handle);
uint32_t hp_message_take(const MPI_Message *handle);
void hp_message_receive(struct hp_mpi_call *call, uint32_t entry, const MPI_Status *status,
                        int result);
void hp_message_continue(uint32_t entry, MPI_Request handle);

#endif
