#include "runtime/probe/lane.h"

#include "runtime/probe/lane_pool.h"
#include "runtime/probe/link.h"
#include "runtime/probe/signals.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* How long a wrapper waits for a recorder that makes no progress, once for each stall. */
    PATIENCE_MS = 2000,
};

_Atomic uint16_t hp_event_flags;

static uint64_t tail_of(const struct hp_lane *lane)
{
    return atomic_load_explicit(&lane->ring->tail, memory_order_acquire);
}

static void await_recorder(struct hp_lane *lane, uint64_t tail)
{
    int64_t start = hp_clock_ns(CLOCK_MONOTONIC), last_wake = start;
    for (int turn = 0; tail_of(lane) == tail && hp_recording; turn++) {
        int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
        if (now - start > PATIENCE_MS * HP_MILLISECOND) {
            lane->stalled_at = tail + 1;
            return;
        }
        if (now - last_wake > 100 * HP_MILLISECOND) { /* this also finds out if it has died */
            hp_link_wake();
            last_wake = now;
        }
        if (turn < 64)
            sched_yield();
        else
            syscall(SYS_nanosleep, &(struct timespec){0, 50000}, NULL);
    }
}

static bool find_room(struct hp_lane *lane, size_t size, bool may_wait)
{
    for (bool woken = false; hp_recording; woken = true) {
        uint64_t tail = tail_of(lane), end = lane->head + size;
        bool stalled = lane->stalled_at == tail + 1;
        if (end <= tail + lane->buffer.capacity / 2) {
            lane->limit = tail + lane->buffer.capacity / 2;
            return true;
        }
        if (!woken && !stalled && hp_lane_enlarge(lane))
            continue;
        if (!woken && !stalled)
            hp_link_wake();
        if (end <= tail + lane->buffer.capacity) {
            lane->limit = tail + lane->buffer.capacity;
            return true;
        }
        if (stalled || !may_wait)
            return false;
        await_recorder(lane, tail);
    }
    return false;
}

bool hp_lane_make_room(struct hp_thread *thread, size_t size)
{
    struct hp_lane *lane = thread->lane;
    int saved_errno = errno;
    size_t resume_size = sizeof(struct hp_record) + sizeof(struct hp_event_body);
    bool found =
        size <= HP_RECORD_MAX_BYTES && find_room(lane, size + resume_size, !thread->in_handler);
    errno = saved_errno;
    if (!found) {
        lane->ring->lost++;
        lane->lost_some = true;
        lane->limit = 0;
    } else if (lane->lost_some) {
        lane->lost_some = false;
        struct hp_record *record = hp_ring_at(lane->buffer, lane->head);
        *record = (struct hp_record){(uint32_t)resume_size, HP_RECORD_EVENT};
        *(struct hp_event_body *)(record + 1) = (struct hp_event_body){
            .begin = thread->gap_begin,
            .signature = {.kind = HP_EVENT_RESUME, .path = HP_NONE, .peer = HP_PEER_NONE},
        };
        lane->head += resume_size;
    }
    return found;
}

bool hp_lane_append(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                    size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    char *body = hp_lane_reserve(thread, type, size);
    if (!body)
        return false;
    for (size_t i = 0; i < count; i++)
        body = mempcpy(body, parts[i].iov_base, parts[i].iov_len);
    hp_lane_commit(thread->lane);
    return true;
}

void hp_lane_event(struct hp_thread *thread, enum hp_event_kind kind, uint32_t path, uint64_t ticks,
                   uint32_t length)
{
    struct hp_event_body body = {
        .begin = ticks,
        .length = length,
        .signature = {.kind = kind, .path = path, .peer = HP_PEER_NONE, .flags = hp_event_flags},
    };
    hp_lane_append(thread, HP_RECORD_EVENT, &(struct iovec){&body, sizeof body}, 1);
}

__asm__(".globl hp_call_on_stack\n.hidden hp_call_on_stack\n" HP_ASM_FUNCTION("hp_call_on_stack")
            HP_ASM_CALL_ON_STACK);

void hp_lane_work(struct hp_lane *lane, void (*function)(void *), void *argument)
{
    const struct hp_thread *thread = &hp_self;
    if (lane->is_working) { /* on it already, or in the handler of a fault there */
        function(argument);
        return;
    }
    bool must_hold = !thread->in_handler && !thread->holds_signals;
    uint64_t mask = must_hold ? hp_signals_mask(SIG_BLOCK, HP_HELD_SIGNALS) : 0;
    lane->is_working = true;
    hp_call_on_stack(argument, function, lane->work_top);
    lane->is_working = false;
    if (must_hold)
        hp_signals_mask(SIG_SETMASK, mask);
}
