/* A thread's buffer (struct hp_thread_buffer, in probe.h): getting one, appending to its ring, and
 * working on its stack. */
#ifndef HP_PROBE_THREAD_BUFFER_H
#define HP_PROBE_THREAD_BUFFER_H

#include "runtime/probe/pages.h"
#include "runtime/probe/probe.h"

#include <sys/uio.h>

/* ---- The pool. These may change errno. ------------------------------------------------------- */

/* A buffer that an ended thread has left, or a new one. NULL if there is no memory for it. */
struct hp_thread_buffer *hp_thread_buffer_acquire(enum hp_memory_need need);
void hp_thread_buffer_release(struct hp_thread_buffer *buffer);

/* In a forked child, where the rings are the parent's. */
void hp_thread_buffers_forget(void);

/* ---- Appending ------------------------------------------------------------------------------- */

/* In this part the thread must be busy and have a buffer. All of it is safe in a signal handler,
 * and keeps errno. */

/* Added to the flags of every event: HP_FLAG_PAUSED or 0. */
extern _Atomic uint16_t hp_event_flags;

/* Wakes the recorder, and outside a signal handler waits for it if the ring is full. Returns false,
 * and counts the loss, if `size` bytes still do not fit. */
bool hp_ring_make_room(struct hp_thread *thread, size_t size);

/* For these two, `size` is that of the whole record. */
static inline bool hp_ring_has_room(const struct hp_thread_buffer *buffer, size_t size)
{
    return buffer->head + size <= buffer->limit;
}

/* Writes the record's header and returns its body. The caller has checked hp_ring_has_room. */
static inline void *hp_ring_claim(struct hp_thread_buffer *buffer, enum hp_record_type type,
                                  size_t size)
{
    struct hp_record *record = hp_ring_at(buffer->storage, buffer->head);
    *record = (struct hp_record){(uint32_t)size, type};
    buffer->head += size;
    return record + 1;
}

/* Room for a record's body, or NULL. Nothing is visible until hp_ring_commit. */
static inline void *hp_ring_reserve(struct hp_thread *thread, enum hp_record_type type,
                                    size_t body_size)
{
    size_t size = (sizeof(struct hp_record) + body_size + 7) & ~(size_t)7;
    if (HP_UNLIKELY(!hp_ring_has_room(thread->buffer, size)) && !hp_ring_make_room(thread, size))
        return NULL;
    return hp_ring_claim(thread->buffer, type, size);
}

static inline void hp_ring_commit(struct hp_thread_buffer *buffer)
{
    atomic_store_explicit(&buffer->ring->head, buffer->head, memory_order_release);
}

/* Appends a record whose body is the parts, one after another. False if it was dropped. */
bool hp_ring_append(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                    size_t count);

/* Appends an event other than a call. `path` is a path number, or HP_NONE. */
void hp_ring_append_event(struct hp_thread *thread, enum hp_event_kind kind, uint32_t path,
                          uint64_t ticks, uint32_t length);

/* Appends a row to a collector table (format/tables/list.h). In the row's head, times are ticks,
 * and `path` is a path number of this buffer or HP_NONE. Any `thread` but HP_NONE stands for the
 * calling thread. `texts` fill the table's string columns in order and end with NULL; `texts` may
 * itself be NULL. Returns false if the row was dropped. */
bool hp_ring_append_row(struct hp_thread *thread, enum hp_collector_table_id table, const void *row,
                        size_t size, const char *const *texts);

/* ---- Stacks ---------------------------------------------------------------------------------- */

/* Runs `function` on the buffer's own stack, because the program's may have only a few KB left. */
void hp_call_on_work_stack(struct hp_thread_buffer *buffer, void (*function)(void *),
                           void *argument);

/* The same for a thread that may have no buffer: maps a stack of `size` bytes for this one call. */
void hp_call_on_new_stack(size_t size, void (*function)(void *), void *argument);

#endif
