#include "runtime/probe/thread_buffer.h"

#include "runtime/base/memory.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/recorder_socket.h"
#include "runtime/probe/shortage.h"
#include "runtime/probe/signals.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* How long a wrapper waits for a recorder that makes no progress, once for each stall. */
    TIMEOUT_MS = 2000,
    MAX_TEXT_BYTES = 4096, /* of a string in a collector's row, so that every row fits a record */
};

_Atomic uint16_t hp_event_flags;

/* ---- The pool of thread buffers -------------------------------------------------------------- */

/* Buffers are made in batches: one private mapping for all their working memory, and one shared
 * mapping for all their rings. A batch adds a quarter to their number, so a thread costs at most
 * 5/4 of one buffer's address space, and 20,000 threads cost under a hundred mappings. */

enum {
    /* From Linux 6.13: a page that faults, without a mapping of its own. */
    ADVICE_GUARD_INSTALL = 102,
    MAX_BATCH_BUFFERS = 1024,
    LOCK_RETRY_NS = 20000,
};

_Static_assert((sizeof(struct hp_thread_buffer) + HP_RING_BYTES) * 5 / 4 <= (size_t)440 * 1024,
               "with what its collectors add, a thread may cost 512 KiB");

static struct pool {
    atomic_bool is_locked;
    struct hp_thread_buffer *free_buffers; /* that threads have left */
    uint32_t made, handed_out;
    /* The first unused ones of the latest batch. Their pages are not touched until then. */
    struct hp_thread_buffer *next_buffer;
    struct hp_ring *next_ring;
} pool;

/* Not a mutex, whose functions another tool may intercept. */
static void lock(void)
{
    while (atomic_exchange_explicit(&pool.is_locked, true, memory_order_acquire))
        syscall(SYS_nanosleep, &(struct timespec){0, LOCK_RETRY_NS}, NULL);
}

static void unlock(void)
{
    atomic_store_explicit(&pool.is_locked, false, memory_order_release);
}

/* Maps new shared memory, and sends it to the recorder. struct hp_socket_message explains the last
 * two arguments. */
static void *share(size_t size, enum hp_memory_need need, uint32_t ring, bool is_large_storage)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return NULL; /* ftruncate would kill the program with SIGXFSZ */
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = (int)syscall(SYS_memfd_create, "hprof-ring", MFD_CLOEXEC);
    void *memory = syscall(SYS_ftruncate, fd, size) == 0 ? hp_pages_map(size, fd, need) : NULL;
    if (memory && !hp_recorder_socket_send_memory(fd, ring, is_large_storage)) {
        hp_pages_unmap(memory, size);
        memory = NULL;
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    return memory;
}

static bool make_batch(uint32_t count, enum hp_memory_need need)
{
    struct hp_thread_buffer *buffers = hp_pages_map(count * sizeof *buffers, -1, need);
    struct hp_ring *rings =
        buffers ? share((size_t)count * HP_RING_BYTES, need, pool.made, false) : NULL;
    if (!rings) {
        if (buffers)
            hp_pages_unmap(buffers, count * sizeof *buffers);
        return false;
    }
    if (!pool.made)
        hp_shortage_report_to(rings);
    pool.made += count;
    pool.next_buffer = buffers;
    pool.next_ring = rings;
    return true;
}

static struct hp_thread_buffer *take_new(enum hp_memory_need need)
{
    uint32_t count = HP_MIN(HP_MAX(pool.made / 4, 1), MAX_BATCH_BUFFERS);
    while (pool.handed_out == pool.made && !make_batch(count, need))
        if (!(count /= 2))
            return NULL;
    struct hp_thread_buffer *buffer = pool.next_buffer++;
    buffer->number = pool.handed_out++;
    buffer->work_top = buffer->work_stack + sizeof buffer->work_stack;
    buffer->ring = pool.next_ring;
    pool.next_ring = hp_ring_after(buffer->ring);
    buffer->storage = hp_ring_small_storage(buffer->ring);
    buffer->limit = buffer->storage.capacity / 2;
    if ((size_t)getpagesize() == sizeof buffer->guard)
        syscall(SYS_madvise, buffer->guard, sizeof buffer->guard, ADVICE_GUARD_INSTALL);
    return buffer;
}

struct hp_thread_buffer *hp_thread_buffer_acquire(enum hp_memory_need need)
{
    lock();
    struct hp_thread_buffer *buffer = pool.free_buffers;
    if (buffer)
        pool.free_buffers = buffer->next_free;
    else
        buffer = take_new(need);
    unlock();
    return buffer;
}

void hp_thread_buffer_release(struct hp_thread_buffer *buffer)
{
    lock();
    buffer->next_free = pool.free_buffers;
    pool.free_buffers = buffer;
    unlock();
}

/* Moves the ring to large storage, from its head on. That happens when a thread fills half of the
 * small storage between two of the recorder's reads. Returns false if it has moved already, or
 * there is no memory. Safe in a signal handler. */
static bool enlarge_ring(struct hp_thread_buffer *buffer)
{
    if (buffer->storage.capacity == HP_RING_LARGE_CAPACITY)
        return false;
    char *bytes = share(HP_RING_LARGE_STORAGE_BYTES, HP_OPTIONAL, buffer->number, true);
    if (!bytes)
        return false;
    buffer->storage = (struct hp_ring_storage){bytes, HP_RING_LARGE_CAPACITY};
    atomic_store_explicit(&buffer->ring->moved_at, buffer->head, memory_order_release);
    return true;
}

/* Their memory stays mapped: the fork may have come from a handler on one of their stacks. */
void hp_thread_buffers_forget(void)
{
    pool = (struct pool){0};
    hp_shortage_report_to(NULL);
}

/* ---- Appending ------------------------------------------------------------------------------- */

static uint64_t tail_of(const struct hp_thread_buffer *buffer)
{
    return atomic_load_explicit(&buffer->ring->tail, memory_order_acquire);
}

static void wait_for_recorder(struct hp_thread_buffer *buffer, uint64_t tail)
{
    int64_t start = hp_clock_ns(CLOCK_MONOTONIC), last_wake = start;
    for (int turn = 0; tail_of(buffer) == tail && hp_recording; turn++) {
        int64_t now = hp_clock_ns(CLOCK_MONOTONIC);
        if (now - start > TIMEOUT_MS * HP_MILLISECOND) {
            buffer->stalled_at = tail + 1;
            return;
        }
        if (now - last_wake > 100 * HP_MILLISECOND) { /* this also finds out if it has died */
            hp_recorder_socket_wake();
            last_wake = now;
        }
        if (turn < 64)
            sched_yield();
        else
            syscall(SYS_nanosleep, &(struct timespec){0, 50000}, NULL);
    }
}

static bool find_room(struct hp_thread_buffer *buffer, size_t size, bool may_wait)
{
    for (bool woken = false; hp_recording; woken = true) {
        uint64_t tail = tail_of(buffer), end = buffer->head + size;
        bool stalled = buffer->stalled_at == tail + 1;
        if (end <= tail + buffer->storage.capacity / 2) {
            buffer->limit = tail + buffer->storage.capacity / 2;
            return true;
        }
        if (!woken && !stalled && enlarge_ring(buffer))
            continue;
        if (!woken && !stalled)
            hp_recorder_socket_wake();
        if (end <= tail + buffer->storage.capacity) {
            buffer->limit = tail + buffer->storage.capacity;
            return true;
        }
        if (stalled || !may_wait)
            return false;
        wait_for_recorder(buffer, tail);
    }
    return false;
}

bool hp_ring_make_room(struct hp_thread *thread, size_t size)
{
    struct hp_thread_buffer *buffer = thread->buffer;
    int saved_errno = errno;
    size_t resume_size = sizeof(struct hp_record) + sizeof(struct hp_event_body);
    bool found =
        size <= HP_RECORD_MAX_BYTES && find_room(buffer, size + resume_size, !thread->in_handler);
    errno = saved_errno;
    if (!found) {
        buffer->ring->lost++;
        buffer->lost_some = true;
        buffer->limit = 0;
    } else if (buffer->lost_some) {
        buffer->lost_some = false;
        struct hp_record *record = hp_ring_at(buffer->storage, buffer->head);
        *record = (struct hp_record){(uint32_t)resume_size, HP_RECORD_EVENT};
        *(struct hp_event_body *)(record + 1) = (struct hp_event_body){
            .begin = thread->gap_begin,
            .signature = {.kind = HP_EVENT_RESUME, .path = HP_NONE, .peer = HP_PEER_NONE},
        };
        buffer->head += resume_size;
    }
    return found;
}

bool hp_ring_append(struct hp_thread *thread, enum hp_record_type type, const struct iovec *parts,
                    size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].iov_len;
    char *body = hp_ring_reserve(thread, type, size);
    if (!body)
        return false;
    for (size_t i = 0; i < count; i++)
        body = mempcpy(body, parts[i].iov_base, parts[i].iov_len);
    hp_ring_commit(thread->buffer);
    return true;
}

void hp_ring_append_event(struct hp_thread *thread, enum hp_event_kind kind, uint32_t path,
                          uint64_t ticks, uint32_t length)
{
    struct hp_event_body body = {
        .begin = ticks,
        .length = length,
        .signature = {.kind = kind, .path = path, .peer = HP_PEER_NONE, .flags = hp_event_flags},
    };
    hp_ring_append(thread, HP_RECORD_EVENT, &(struct iovec){&body, sizeof body}, 1);
}

bool hp_ring_append_row(struct hp_thread *thread, enum hp_collector_table_id table, const void *row,
                        size_t size, const char *const *texts)
{
    struct hp_collector_row_body body = {.table = table, .flags = hp_event_flags};
    struct iovec parts[2 + 2 * HP_MAX_STRING_COLUMNS] = {{&body, sizeof body}, {(void *)row, size}};
    size_t count = 2;
    for (; texts && body.text_count < HP_MAX_STRING_COLUMNS && *texts; texts++, body.text_count++) {
        parts[count++] = (struct iovec){(void *)*texts, strnlen(*texts, MAX_TEXT_BYTES)};
        parts[count++] = (struct iovec){"", 1};
    }
    return hp_ring_append(thread, HP_RECORD_COLLECTOR_ROW, parts, count);
}

/* ---- Stacks ---------------------------------------------------------------------------------- */

__asm__(".globl hp_call_on_stack\n.hidden hp_call_on_stack\n" HP_ASM_FUNCTION("hp_call_on_stack")
            HP_ASM_CALL_ON_STACK);

void hp_call_on_stack(void *argument, void (*function)(void *), void *stack_top);

/* The program's signals wait meanwhile, so that its handlers never run on that stack: a garbage
 * collector's, for one, expects to find the thread on its own. */
static void switch_stack(char *top, bool *is_in_use, void (*function)(void *), void *argument)
{
    bool must_hold = !hp_self.in_handler && !hp_self.holds_signals;
    uint64_t mask = must_hold ? hp_signals_mask(SIG_BLOCK, HP_HELD_SIGNALS) : 0;
    *is_in_use = true;
    hp_call_on_stack(argument, function, top);
    *is_in_use = false;
    if (must_hold)
        hp_signals_mask(SIG_SETMASK, mask);
}

void hp_call_on_work_stack(struct hp_thread_buffer *buffer, void (*function)(void *),
                           void *argument)
{
    if (buffer->is_working) /* on it already, or in the handler of a fault there */
        function(argument);
    else
        switch_stack(buffer->work_top, &buffer->is_working, function, argument);
}

void hp_call_on_new_stack(size_t size, void (*function)(void *), void *argument)
{
    char *stack =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) {
        function(argument);
        return;
    }
    switch_stack(stack + size, &(bool){false}, function, argument);
    munmap(stack, size);
}
