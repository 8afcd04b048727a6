/* The records of messages, collectives and one-sided operations. */
#include "analysis/export/otf2_trace.h"

#include <stdlib.h>
#include <string.h>

/* An operation that is one end of a message. */
struct message_end {
    uint64_t thread; /* hp_key_of its rank's row and its thread */
    int64_t begin_ns;
    uint64_t op;
};

struct collective {
    OTF2_CollectiveOp op;
    OTF2_CommRef comm;
    OTF2_RmaWinRef window; /* if it is on one, else OTF2_UNDEFINED_RMA_WIN */
    uint32_t root;
    uint64_t sent, received;
};

struct hp_otf2_request {
    enum hp_op op; /* HP_OP_NONE unless its start has been written and its end has not */
    uint64_t id;
    struct collective collective;
    OTF2_RmaWinRef window; /* of a one-sided operation */
};

static int by_thread_and_time(const void *left, const void *right)
{
    const struct message_end *a = left, *b = right;
    if (a->thread != b->thread)
        return HP_COMPARE(a->thread, b->thread);
    return a->begin_ns != b->begin_ns ? HP_COMPARE(a->begin_ns, b->begin_ns)
                                      : HP_COMPARE(a->op, b->op);
}

static void keep_ends(void *sorter, const struct hp_matched_message *message)
{
    const struct hp_message_end *send = &message->send, *receive = &message->receive;
    hp_sorter_add(sorter, &(struct message_end){.thread = hp_key_of(send->rank, send->thread),
                                                .begin_ns = send->begin_ns,
                                                .op = send->op});
    hp_sorter_add(sorter, &(struct message_end){.thread = hp_key_of(receive->rank, receive->thread),
                                                .begin_ns = receive->begin_ns,
                                                .op = receive->op});
}

static bool is_kept(struct hp_otf2_mpi *mpi, const struct hp_event *call,
                    const struct hp_event_op *op)
{
    struct message_end own = {.thread = hp_key_of(mpi->rank, mpi->thread),
                              .begin_ns = call->begin_ns,
                              .op = (uint64_t)(op - call->ops)};
    const struct message_end *next;
    while ((next = hp_sorter_peek(mpi->ends)) && by_thread_and_time(next, &own) < 0)
        hp_sorter_drop(mpi->ends);
    return next && by_thread_and_time(next, &own) == 0;
}

void hp_otf2_mpi_init(struct hp_otf2_mpi *mpi, struct hp_otf2_trace *trace)
{
    *mpi = (struct hp_otf2_mpi){.trace = trace};
    mpi->ends = hp_sorter_create(trace->export->destination, sizeof(struct message_end),
                                 HP_SORTER_BYTES, by_thread_and_time);
    if (trace->export->options->no_messages)
        return;
    hp_complete_collectives_init(&mpi->collectives, trace->export);
    hp_export_messages(trace->export, keep_ends, mpi->ends);
}

void hp_otf2_mpi_deinit(struct hp_otf2_mpi *mpi)
{
    hp_sorter_destroy(mpi->ends);
    hp_complete_collectives_deinit(&mpi->collectives);
    hp_map_deinit(&mpi->request_index);
    free(mpi->requests.items);
    free(mpi->kept.items);
}

void hp_otf2_mpi_begin_thread(struct hp_otf2_mpi *mpi, const struct hp_rank_row *rank,
                              uint32_t thread)
{
    mpi->rank = (uint32_t)(rank - mpi->trace->run->ranks.items);
    mpi->thread = thread;
    mpi->requests.count = 0;
    hp_map_deinit(&mpi->request_index);
}

/* The wrappers reuse few numbers, so each keeps its place. */
static struct hp_otf2_request *request_of(struct hp_otf2_mpi *mpi, uint32_t number)
{
    uint64_t *known = hp_map_at(&mpi->request_index, number);
    if (!*known) {
        *HP_PUSH(mpi->requests) = (struct hp_otf2_request){0};
        *known = mpi->requests.count;
    }
    return &mpi->requests.items[*known - 1];
}

static struct hp_otf2_request *start_request(struct hp_otf2_mpi *mpi, const struct hp_event_op *op)
{
    struct hp_otf2_request *request = request_of(mpi, op->request);
    *request = (struct hp_otf2_request){.op = op->op, .id = ++mpi->request_count};
    return request;
}

static struct hp_otf2_request end_request(struct hp_otf2_mpi *mpi, const struct hp_event_op *op)
{
    struct hp_otf2_request *request = request_of(mpi, op->request), was = *request;
    request->op = HP_OP_NONE;
    return was;
}

static OTF2_CollectiveOp collective_op(const struct hp_otf2_trace *trace, uint32_t function,
                                       enum hp_collective pattern)
{
    static const OTF2_CollectiveOp by_role[HP_MPI_ROLES] = {
        [HP_MPI_BARRIER] = OTF2_COLLECTIVE_OP_BARRIER,
        [HP_MPI_BCAST] = OTF2_COLLECTIVE_OP_BCAST,
        [HP_MPI_GATHER] = OTF2_COLLECTIVE_OP_GATHER,
        [HP_MPI_GATHERV] = OTF2_COLLECTIVE_OP_GATHERV,
        [HP_MPI_SCATTER] = OTF2_COLLECTIVE_OP_SCATTER,
        [HP_MPI_SCATTERV] = OTF2_COLLECTIVE_OP_SCATTERV,
        [HP_MPI_ALLGATHER] = OTF2_COLLECTIVE_OP_ALLGATHER,
        [HP_MPI_ALLGATHERV] = OTF2_COLLECTIVE_OP_ALLGATHERV,
        [HP_MPI_ALLTOALL] = OTF2_COLLECTIVE_OP_ALLTOALL,
        [HP_MPI_ALLTOALLV] = OTF2_COLLECTIVE_OP_ALLTOALLV,
        [HP_MPI_ALLTOALLW] = OTF2_COLLECTIVE_OP_ALLTOALLW,
        [HP_MPI_ALLREDUCE] = OTF2_COLLECTIVE_OP_ALLREDUCE,
        [HP_MPI_REDUCE] = OTF2_COLLECTIVE_OP_REDUCE,
        [HP_MPI_REDUCE_SCATTER] = OTF2_COLLECTIVE_OP_REDUCE_SCATTER,
        [HP_MPI_REDUCE_SCATTER_BLOCK] = OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK,
        [HP_MPI_SCAN] = OTF2_COLLECTIVE_OP_SCAN,
        [HP_MPI_EXSCAN] = OTF2_COLLECTIVE_OP_EXSCAN,
    };
    /* For a persistent one, of which MPI_Start tells only the pattern. */
    static const OTF2_CollectiveOp by_pattern[] = {
        [HP_COLLECTIVE_BARRIER] = OTF2_COLLECTIVE_OP_BARRIER,
        [HP_COLLECTIVE_ALL_TO_ALL] = OTF2_COLLECTIVE_OP_ALLTOALL,
        [HP_COLLECTIVE_ONE_TO_ALL] = OTF2_COLLECTIVE_OP_BCAST,
        [HP_COLLECTIVE_ALL_TO_ONE] = OTF2_COLLECTIVE_OP_REDUCE,
        [HP_COLLECTIVE_SCAN] = OTF2_COLLECTIVE_OP_SCAN,
    };
    if (trace->roles[function] >= HP_MPI_BARRIER)
        return by_role[trace->roles[function]];
    if (pattern < HP_COUNT_OF(by_pattern))
        return by_pattern[pattern];
    const char *name = hp_export_function_name(trace->run, function);
    bool ends =
        strstr(name, "_free") || strstr(name, "_disconnect") || strcasestr(name, "finalize");
    return ends ? OTF2_COLLECTIVE_OP_DESTROY_HANDLE : OTF2_COLLECTIVE_OP_CREATE_HANDLE;
}

/* What one call's records hold, so far. */
struct call_records {
    uint64_t sent, received;
    bool in_collective;
    struct collective collective;
    struct hp_otf2_request access; /* a one-sided operation without a request */
};

static void start_collective(struct hp_otf2_mpi *mpi, const struct hp_export_call *call,
                             const struct hp_event_op *op, struct call_records *written)
{
    struct hp_otf2_trace *trace = mpi->trace;
    enum hp_object_kind kind = trace->run->objects.items[op->object].kind;
    bool has_record = op->tag != HP_COLLECTIVE_NEIGHBOUR && kind != HP_OBJECT_FILE;
    if (!hp_complete_collectives_has_next(&mpi->collectives, mpi->rank, op->object) ||
        !has_record || (!op->request && written->in_collective))
        return;
    struct collective collective = {.op = collective_op(trace, call->function, op->tag),
                                    .comm = hp_otf2_comm(trace, op->object),
                                    .window = kind == HP_OBJECT_WINDOW
                                                  ? hp_otf2_window(trace, op->object)
                                                  : OTF2_UNDEFINED_RMA_WIN,
                                    .sent = op->sent,
                                    .received = op->received};
    collective.root = hp_otf2_rank_in(trace, collective.comm, op->peer);
    written->sent += op->sent;
    written->received += op->received;
    if (op->request) {
        struct hp_otf2_request *request = start_request(mpi, op);
        request->collective = collective;
        OTF2_EvtWriter_NonBlockingCollectiveRequest(trace->writer, NULL, call->begin_ns,
                                                    request->id);
    } else {
        written->in_collective = true;
        written->collective = collective;
        if (kind == HP_OBJECT_WINDOW)
            OTF2_EvtWriter_RmaCollectiveBegin(trace->writer, NULL, call->begin_ns);
        else
            OTF2_EvtWriter_MpiCollectiveBegin(trace->writer, NULL, call->begin_ns);
    }
}

static void end_collective(OTF2_EvtWriter *writer, int64_t ns, const struct collective *collective)
{
    if (collective->window == OTF2_UNDEFINED_RMA_WIN)
        OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, ns, collective->op, collective->comm,
                                        collective->root, collective->sent, collective->received);
    else
        OTF2_EvtWriter_RmaCollectiveEnd(writer, NULL, ns, collective->op,
                                        OTF2_RMA_SYNC_LEVEL_PROCESS | OTF2_RMA_SYNC_LEVEL_MEMORY,
                                        collective->window, collective->root, collective->sent,
                                        collective->received);
}

static OTF2_RmaAtomicType atomic_type(enum hp_mpi_role role)
{
    if (role == HP_MPI_COMPARE_AND_SWAP)
        return OTF2_RMA_ATOMIC_TYPE_COMPARE_AND_SWAP;
    return role == HP_MPI_ACCUMULATE ? OTF2_RMA_ATOMIC_TYPE_ACCUMULATE
                                     : OTF2_RMA_ATOMIC_TYPE_FETCH_AND_ACCUMULATE;
}

/* Without a request nothing tells which flush or unlock completed it, so it ends with its call. */
static void start_access(struct hp_otf2_mpi *mpi, const struct hp_export_call *call,
                         const struct hp_event_op *op, struct call_records *written)
{
    struct hp_otf2_trace *trace = mpi->trace;
    uint32_t target = hp_otf2_rank_in(trace, hp_otf2_comm(trace, op->object), op->peer);
    if (target == OTF2_UNDEFINED_UINT32 || call->began_earlier)
        return;
    OTF2_RmaWinRef window = hp_otf2_window(trace, op->object);
    struct hp_otf2_request *request = op->request ? start_request(mpi, op) : &written->access;
    if (!op->request)
        *request = (struct hp_otf2_request){.op = op->op, .id = ++mpi->request_count};
    request->window = window;
    enum hp_mpi_role role = trace->roles[call->function];
    if (role == HP_MPI_PUT)
        OTF2_EvtWriter_RmaPut(trace->writer, NULL, call->begin_ns, window, target, op->sent,
                              request->id);
    else if (role == HP_MPI_GET)
        OTF2_EvtWriter_RmaGet(trace->writer, NULL, call->begin_ns, window, target, op->received,
                              request->id);
    else
        OTF2_EvtWriter_RmaAtomic(trace->writer, NULL, call->begin_ns, window, target,
                                 atomic_type(role), op->sent, op->received, request->id);
    written->sent += op->sent;
    written->received += op->received;
}

static void write_send(struct hp_otf2_mpi *mpi, const struct hp_export_call *call,
                       const struct hp_event_op *op)
{
    struct hp_otf2_trace *trace = mpi->trace;
    OTF2_CommRef comm = hp_otf2_comm(trace, op->object);
    uint32_t to = hp_otf2_rank_in(trace, comm, op->peer);
    if (op->request)
        OTF2_EvtWriter_MpiIsend(trace->writer, NULL, call->begin_ns, to, comm, (uint32_t)op->tag,
                                op->sent, start_request(mpi, op)->id);
    else
        OTF2_EvtWriter_MpiSend(trace->writer, NULL, call->begin_ns, to, comm, (uint32_t)op->tag,
                               op->sent);
}

/* A receive that was posted before the interval, or on another thread,
 * looks like a blocking one. */
static void write_receive(struct hp_otf2_mpi *mpi, const struct hp_export_call *call,
                          const struct hp_event_op *op, struct hp_otf2_request request)
{
    struct hp_otf2_trace *trace = mpi->trace;
    OTF2_CommRef comm = hp_otf2_comm(trace, op->object);
    uint32_t from = hp_otf2_rank_in(trace, comm, op->peer);
    if (request.op == HP_OP_RECV_POST)
        OTF2_EvtWriter_MpiIrecv(trace->writer, NULL, call->end_ns, from, comm, (uint32_t)op->tag,
                                op->received, request.id);
    else
        OTF2_EvtWriter_MpiRecv(trace->writer, NULL, call->end_ns, from, comm, (uint32_t)op->tag,
                               op->received);
}

static void write_completion(struct hp_otf2_mpi *mpi, int64_t ns, struct hp_otf2_request request)
{
    const struct collective *collective = &request.collective;
    if (request.op == HP_OP_SEND)
        OTF2_EvtWriter_MpiIsendComplete(mpi->trace->writer, NULL, ns, request.id);
    else if (request.op == HP_OP_ONE_SIDED)
        OTF2_EvtWriter_RmaOpCompleteNonBlocking(mpi->trace->writer, NULL, ns, request.window,
                                                request.id);
    else if (request.op == HP_OP_COLLECTIVE)
        OTF2_EvtWriter_NonBlockingCollectiveComplete(
            mpi->trace->writer, NULL, ns, collective->op, collective->comm, collective->root,
            collective->sent, collective->received, request.id);
}

/* One pass over the sorted ends serves both the entry and the leaving. */
static const bool *find_kept(struct hp_otf2_mpi *mpi, const struct hp_event *call)
{
    mpi->kept.count = 0;
    for (const struct hp_event_op *op = call->ops; op < call->ops + call->op_count; op++) {
        bool kept = (op->op == HP_OP_SEND || op->op == HP_OP_RECV) && op->object != HP_NONE &&
                    is_kept(mpi, call, op);
        *HP_PUSH(mpi->kept) = kept;
    }
    return mpi->kept.items;
}

static void write_starts(struct hp_otf2_mpi *mpi, const struct hp_export_call *call,
                         const bool *kept, struct call_records *written)
{
    for (size_t i = 0; i < call->event->op_count; i++) {
        const struct hp_event_op *op = &call->event->ops[i];
        if (op->op == HP_OP_SEND && kept[i]) {
            write_send(mpi, call, op);
            written->sent += op->sent;
        } else if (op->op == HP_OP_RECV_POST && op->request) {
            OTF2_EvtWriter_MpiIrecvRequest(mpi->trace->writer, NULL, call->begin_ns,
                                           start_request(mpi, op)->id);
        } else if (op->op == HP_OP_COLLECTIVE && op->object != HP_NONE) {
            start_collective(mpi, call, op, written);
        } else if (op->op == HP_OP_ONE_SIDED && op->object != HP_NONE) {
            start_access(mpi, call, op, written);
        }
    }
}

static void write_ends(struct hp_otf2_mpi *mpi, const struct hp_export_call *call, const bool *kept,
                       struct call_records *written)
{
    OTF2_EvtWriter *writer = mpi->trace->writer;
    for (size_t i = 0; i < call->event->op_count; i++) {
        const struct hp_event_op *op = &call->event->ops[i];
        if (op->op != HP_OP_RECV && op->op != HP_OP_DONE && op->op != HP_OP_CANCELLED &&
            op->op != HP_OP_ABANDONED)
            continue;
        struct hp_otf2_request request = end_request(mpi, op);
        if (kept[i]) {
            write_receive(mpi, call, op, request);
            written->received += op->received;
        } else if (op->op == HP_OP_CANCELLED && request.op != HP_OP_NONE) {
            OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, call->end_ns, request.id);
        } else if (op->op != HP_OP_RECV) {
            write_completion(mpi, call->end_ns, request);
        }
    }
    if (written->access.op != HP_OP_NONE)
        OTF2_EvtWriter_RmaOpCompleteBlocking(writer, NULL, call->end_ns, written->access.window,
                                             written->access.id);
    if (written->in_collective)
        end_collective(writer, call->end_ns, &written->collective);
}

void hp_otf2_mpi_write(struct hp_otf2_mpi *mpi, const struct hp_export_call *call)
{
    struct call_records written = {0};
    if (!mpi->trace->export->options->no_messages) {
        const bool *kept = find_kept(mpi, call->event);
        write_starts(mpi, call, kept, &written);
        write_ends(mpi, call, kept, &written);
    }
    if (call->sent > written.sent)
        OTF2_AttributeList_AddUint64(mpi->trace->attributes, HP_OTF2_SENT,
                                     call->sent - written.sent);
    if (call->received > written.received)
        OTF2_AttributeList_AddUint64(mpi->trace->attributes, HP_OTF2_RECEIVED,
                                     call->received - written.received);
}
