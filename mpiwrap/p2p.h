/* Point-to-point operations. Each returns hp_no_operation() for MPI_PROC_NULL. */
#ifndef HP_MPIWRAP_P2P_H
#define HP_MPIWRAP_P2P_H

#include "mpiwrap/objects.h"

HP_INLINE int32_t hp_tag(int tag)
{
    return tag == MPI_ANY_TAG ? HP_TAG_ANY : tag;
}

HP_INLINE void hp_p2p_blocks_on(struct hp_mpi_call *call, MPI_Comm comm, int peer, int tag)
{
    const struct hp_mpi_object *object = hp_object_use(call, HP_COMMS, HP_HANDLE(comm));
    if (object)
        hp_call_blocks_on(call, object, hp_group_member(hp_object_peers(object), peer),
                          hp_tag(tag));
}

HP_INLINE struct hp_signature hp_p2p(struct hp_mpi_call *call, enum hp_op op, MPI_Comm comm,
                                     int peer, int tag)
{
    const struct hp_mpi_object *object = peer == MPI_PROC_NULL ? NULL : hp_comm_use(call, comm);
    if (!object)
        return hp_no_operation();
    return (struct hp_signature){.op = op,
                                 .object = object->number,
                                 .peer = hp_group_member(hp_object_peers(object), peer),
                                 .tag = hp_tag(tag)};
}

HP_INLINE struct hp_signature hp_send_operation(struct hp_mpi_call *call, MPI_Comm comm, int peer,
                                                int tag, MPI_Count count, MPI_Datatype type)
{
    struct hp_signature operation = hp_p2p(call, HP_OP_SEND, comm, peer, tag);
    if (operation.op != HP_OP_NONE)
        operation.sent = hp_bytes(count, type);
    return operation;
}

HP_INLINE struct hp_signature hp_p2p_post_receive(struct hp_mpi_call *call, MPI_Comm comm, int peer,
                                                  int tag)
{
    return hp_p2p(call, HP_OP_RECV_POST, comm, peer, tag);
}

/* The message that a receive or probe matched, with its real source and tag. */
HP_INLINE struct hp_signature hp_p2p_matched(struct hp_mpi_call *call, enum hp_op op, MPI_Comm comm,
                                             const MPI_Status *status)
{
    return status ? hp_p2p(call, op, comm, status->MPI_SOURCE, status->MPI_TAG) : hp_no_operation();
}

HP_INLINE void hp_emit_receive(struct hp_mpi_call *call, MPI_Comm comm, const MPI_Status *status,
                               int result)
{
    struct hp_signature operation = hp_was_delivered(result)
                                        ? hp_p2p_matched(call, HP_OP_RECV, comm, status)
                                        : hp_no_operation();
    if (operation.op != HP_OP_NONE)
        operation.received = hp_status_bytes(status);
    hp_call_emit(call, operation);
}

HP_INLINE struct hp_signature hp_with_flag(uint16_t flag, struct hp_signature operation)
{
    operation.flags |= flag;
    return operation;
}

#endif
