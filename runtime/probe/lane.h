/* Appending to a thread's ring. The thread must be busy and have a lane. All of it is safe in a
 * signal handler, and keeps errno. */
#ifndef HP_PROBE_LANE_H
#define HP_PROBE_LANE_H

#include "runtime/probe/probe.h"

#include <sys/uio.h>

/* Added to the flags of every event: HP_FLAG_PAUSED or 0. */
extern _Atomic uint16_t hp_event_flags;

/* Wakes the recorder, and outside a signal handler waits for it if the ring is full. Returns false,
 * and counts the loss, if `size` bytes still do not fit. */
bool hp_lane_make_room(struct hp_thread *thread, size_t size);

/* For these two, `size` is that of the whole record. */
static inline bool hp_lane_has_room(const struct hp_lane *lane, size_t size)
{
    return lane->head + size <= lane->limit;
}

static inline void *hp_lane_claim(struct hp_lane *lane, enum hp_record_type type, size_t size)
{
    struct hp_record *record = hp_ring_at(lane->buffer, lane->head);
    *record = (struct hp_record){(uint32_t)size, type};
    lane->head += size;
    return record + 1;
}

/* Room for a record's body, or NULL. Nothing is visible until hp_lane_commit. */
static inline void *hp_lane_reserve(struct hp_thread *thread, enum hp_record_type type,
                                    size_t body_size)
{
    size_t size = (sizeof(struct hp_record) + body_size + 7) & ~(size_t)7;
    if (HP_UNLIKELY(!hp_lane_has_room(thread->lane, size)) && !hp_lane_make_room(thread, size))
        return NULL;
    return hp_lane_claim(thread->lane, type, size);
}

static inline void hp_lane_commit(struct hp_lane *lane)
{
    atomic_store_explicit(&lane->ring->head, lane->head, memory_order_release);
}

/* Appends a record whose body is the parts, one after another. False if it was dropped. */
bool hp_lane_append(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                    size_t count);

/* Appends an event other than a call. `path` is a path number, or HP_NONE. */
void hp_lane_event(struct hp_thread *thread, enum hp_event_kind kind, uint32_t path, uint64_t ticks,
                   uint32_t length);

/* Runs `function` on the lane's own stack: the program's may have only a few KB left. The
 * program's signals wait meanwhile, so that its handlers never run on that stack. */
void hp_lane_work(struct hp_lane *lane, void (*function)(void *), void *argument);

void hp_call_on_stack(void *argument, void (*function)(void *), void *stack_top);

#endif
