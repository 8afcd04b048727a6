#include "mpiwrap/requests.h"

#include <stdlib.h>

enum {
    FREE_LISTS = 16, /* so that a thread mostly gets its own entries back */
    /* Up to this many, handles stay in their map when their last entry ends, since libraries soon
     * give them out again. */
    KEPT_HANDLES = 1024,
};

/* Entries are known by their index, from 1. All of this is under the lock. */
struct entry {
    struct hp_signature operation;
    uint64_t serial;
    uint64_t room;            /* the bytes asked for, if it `exchanges` */
    struct hp_group *senders; /* for a receive from any source */
    const struct hp_thread *freed_by;
    uint32_t number; /* what the trace calls it */
    uint32_t older;  /* on the same handle, or on the free list */
    bool persistent, active, cancelled;
    bool paired;    /* it completes together with `older` */
    bool exchanges; /* it is the receive of an MPI_Isendrecv */
};

_Atomic uint64_t hp_request_serial;

static struct entry *entries;
static uint32_t entry_count = 1, entry_capacity, last_number, free_lists[FREE_LISTS];
static struct hp_map requests, messages; /* a handle to its newest entry, or 0 */

static uint32_t *free_list_of(const struct hp_thread *thread)
{
    return &free_lists[hp_threaded ? hp_hash_mix(0, (uintptr_t)thread) % FREE_LISTS : 0];
}

/* Reused numbers make the trace repeat, and so compress. But one that another thread has just
 * freed could seem to start again before it ended, so then the entry gets a new number. */
static uint32_t allocate(const struct hp_thread *thread)
{
    uint32_t *list = free_list_of(thread);
    for (int i = 0; hp_threaded && !*list && i < FREE_LISTS; i++)
        list = &free_lists[i];
    uint32_t index = *list;
    if (index) {
        *list = entries[index].older;
        if (!hp_threaded || entries[index].freed_by == thread)
            return index;
    } else {
        if (entry_count >= entry_capacity) {
            struct entry *larger = reallocarray(entries, 2 * (size_t)entry_count, sizeof *entries);
            if (!larger)
                return 0;
            entries = larger;
            entry_capacity = 2 * entry_count;
        }
        index = entry_count++;
    }
    last_number = last_number == UINT32_MAX ? 1 : last_number + 1;
    entries[index].number = last_number;
    return index;
}

static void release(struct hp_mpi_call *call, uint32_t index)
{
    uint32_t *list = free_list_of(call->thread);
    if (entries[index].senders)
        hp_group_release(entries[index].senders);
    entries[index].freed_by = call->thread;
    entries[index].older = *list;
    *list = index;
}

static void push(struct hp_map *handles, uint64_t handle, uint32_t index)
{
    uint64_t *newest = hp_map_find(handles, handle);
    if (!newest && !(newest = hp_map_insert(handles, handle)))
        return;
    uint64_t serial = atomic_load_explicit(&hp_request_serial, memory_order_relaxed) + 1;
    atomic_store_explicit(&hp_request_serial, serial, memory_order_relaxed);
    entries[index].serial = serial;
    entries[index].older = (uint32_t)*newest;
    *newest = index;
}

/* The newest entry that is no younger than `serial`, or 0. Unless it is persistent and `keep` is
 * set, it leaves the stack. */
static uint32_t pop(struct hp_map *handles, uint64_t handle, uint64_t serial, bool keep)
{
    uint64_t *newest = hp_map_find(handles, handle);
    uint32_t index = newest ? (uint32_t)*newest : 0, younger = 0;
    for (; index && entries[index].serial > serial; index = entries[index].older)
        younger = index;
    if (!index || (keep && entries[index].persistent))
        return index;
    if (younger)
        entries[younger].older = entries[index].older;
    else if (entries[index].older || handles->count <= KEPT_HANDLES)
        *newest = entries[index].older;
    else
        hp_map_remove(handles, handle);
    return index;
}

static struct entry *peek(MPI_Request handle)
{
    const uint64_t *newest = hp_map_find(&requests, HP_HANDLE(handle));
    return newest && *newest ? &entries[*newest] : NULL;
}

static void activate(struct hp_mpi_call *call, struct entry *entry)
{
    entry->active = true;
    entry->cancelled = false;
    hp_api->emit(call->thread, &entry->operation);
}

static struct entry *add(struct hp_mpi_call *call, const struct hp_signature *operation,
                         struct hp_map *handles, uint64_t handle, bool persistent)
{
    uint32_t index = operation->op == HP_OP_NONE ? 0 : allocate(call->thread);
    if (!index)
        return NULL;
    struct entry *entry = &entries[index];
    hp_signature_copy(&entry->operation, operation, 0, entry->number);
    entry->senders =
        operation->peer == HP_PEER_ANY ? hp_group_share(hp_object_peers(call->object)) : NULL;
    entry->persistent = persistent;
    entry->active = entry->paired = entry->exchanges = false;
    if (!persistent)
        activate(call, entry);
    push(handles, handle, index);
    return entry;
}

__attribute__((flatten)) void
hp_request_add(struct hp_mpi_call *call, const struct hp_signature *operation, MPI_Request handle)
{
    hp_lock();
    add(call, operation, &requests, HP_HANDLE(handle), false);
    hp_unlock();
}

void hp_request_start_pair(struct hp_mpi_call *call, struct hp_signature send,
                           struct hp_signature post, uint64_t room, MPI_Request handle)
{
    hp_lock();
    bool sends = add(call, &send, &requests, HP_HANDLE(handle), false);
    struct entry *receive = add(call, &post, &requests, HP_HANDLE(handle), false);
    if (receive) {
        receive->paired = sends;
        receive->exchanges = true;
        receive->room = room;
    }
    hp_unlock();
}

/* See HP_SERIES_SHIFT. */
static int32_t next_series(struct hp_mpi_object *object, const struct hp_signature *operation)
{
    uint64_t key = operation->op;
    if (operation->op != HP_OP_COLLECTIVE)
        key = hp_hash_mix(hp_hash_mix(key, (uint32_t)operation->peer), (uint32_t)operation->tag);
    uint64_t *made = hp_map_insert(&object->series, key);
    return made ? (int32_t)((*made)++ % INT32_MAX + 1) : 0;
}

void hp_request_prepare(struct hp_mpi_call *call, struct hp_signature operation, MPI_Request handle)
{
    hp_lock();
    bool has_series = operation.op == HP_OP_COLLECTIVE ||
                      (operation.op != HP_OP_NONE && operation.flags & HP_FLAG_PARTITIONED);
    int32_t series = has_series ? next_series(call->object, &operation) : 0;
    if (series)
        operation.flags |= ((series - 1) % HP_LAST_SERIES + 1) << HP_SERIES_SHIFT;
    const struct entry *entry = add(call, &operation, &requests, HP_HANDLE(handle), true);
    if (entry && series)
        hp_call_emit(call, (struct hp_signature){.op = HP_OP_SERIES,
                                                 .object = operation.object,
                                                 .peer = HP_PEER_NONE,
                                                 .tag = series,
                                                 .request = entry->number});
    hp_unlock();
}

void hp_requests_restart(struct hp_mpi_call *call, int count, const MPI_Request *handles)
{
    hp_lock();
    for (int i = 0; i < count; i++) {
        struct entry *entry = peek(handles[i]);
        if (entry && entry->persistent)
            activate(call, entry);
    }
    hp_unlock();
}

void hp_request_ready(struct hp_mpi_call *call, MPI_Request handle)
{
    hp_lock();
    const struct entry *entry = peek(handle);
    if (entry && entry->persistent)
        hp_call_emit(call, (struct hp_signature){.op = HP_OP_READY,
                                                 .object = entry->operation.object,
                                                 .peer = HP_PEER_NONE,
                                                 .request = entry->number});
    hp_unlock();
}

/* For an MPI_Isendrecv, MPICH 4 and 5 return the status that some earlier request left behind. */
#ifndef OPEN_MPI
static const bool exchanges_have_status = false;
#else
static const bool exchanges_have_status = true;
#endif

static void emit_outcome(struct hp_mpi_call *call, struct entry *entry, const MPI_Status *status)
{
    int cancelled = 0;
    if (!entry->active)
        return;
    entry->active = false;
    bool stale = !exchanges_have_status && entry->exchanges;
    if (stale && (entry->senders || entry->operation.tag == HP_TAG_ANY))
        status = NULL;
    if (status && entry->cancelled)
        HP_REAL(Test_cancelled)(status, &cancelled);
    struct hp_signature outcome = {.peer = HP_PEER_NONE, .request = entry->number};
    if (!status || cancelled || entry->operation.op != HP_OP_RECV_POST) {
        outcome.op = !status ? HP_OP_ABANDONED : cancelled ? HP_OP_CANCELLED : HP_OP_DONE;
    } else {
        outcome = entry->operation;
        outcome.op = HP_OP_RECV;
        outcome.received = stale ? entry->room : hp_status_bytes(status);
        if (entry->senders)
            outcome.peer = hp_group_member(entry->senders, status->MPI_SOURCE);
        if (outcome.tag == HP_TAG_ANY)
            outcome.tag = status->MPI_TAG;
    }
    hp_call_emit(call, outcome);
}

static void finish(struct hp_mpi_call *call, MPI_Request handle, uint64_t serial,
                   const MPI_Status *status, bool keep)
{
    hp_lock();
    for (uint32_t index; (index = pop(&requests, HP_HANDLE(handle), serial, keep));) {
        emit_outcome(call, &entries[index], status);
        if (!keep || !entries[index].persistent)
            release(call, index);
        if (!entries[index].paired)
            break;
    }
    hp_unlock();
}

__attribute__((flatten)) void hp_request_finish(struct hp_mpi_call *call, MPI_Request handle,
                                                uint64_t serial, const MPI_Status *status)
{
    finish(call, handle, serial, status, true);
}

void hp_request_cancel(MPI_Request handle)
{
    hp_lock();
    struct entry *entry = peek(handle);
    if (entry)
        entry->cancelled = true;
    hp_unlock();
}

/* This is the last chance to learn whether a receive was cancelled, or whose message it got. */
void hp_request_free(struct hp_mpi_call *call, const MPI_Request *handle)
{
    if (!handle)
        return;
    hp_lock();
    const struct entry *entry = peek(*handle);
    bool matters =
        entry && entry->active && (entry->cancelled || entry->operation.op == HP_OP_RECV_POST);
    hp_unlock();
    MPI_Status status;
    int complete = 0;
    if (matters)
        HP_REAL(Request_get_status)(*handle, &complete, &status);
    finish(call, *handle, UINT64_MAX, complete ? &status : NULL, false);
}

void hp_message_match(struct hp_mpi_call *call, struct hp_signature post, MPI_Message handle)
{
    hp_lock();
    add(call, &post, &messages, HP_HANDLE(handle), false);
    hp_unlock();
}

uint32_t hp_message_take(const MPI_Message *handle)
{
    hp_lock();
    uint32_t index = handle ? pop(&messages, HP_HANDLE(*handle), UINT64_MAX, false) : 0;
    hp_unlock();
    return index;
}

void hp_message_receive(struct hp_mpi_call *call, uint32_t entry, const MPI_Status *status,
                        int result)
{
    if (!entry)
        return;
    bool delivered = hp_was_delivered(result);
    hp_lock();
    emit_outcome(call, &entries[entry], delivered ? status : NULL);
    release(call, entry);
    hp_unlock();
}

void hp_message_continue(uint32_t entry, MPI_Request handle)
{
    hp_lock();
    if (entry)
        push(&requests, HP_HANDLE(handle), entry);
    hp_unlock();
}
