/* Lanes are made in batches: one private mapping for all their working memory, and one shared
 * mapping for all their rings. A batch adds a quarter to the number of lanes, so a thread costs at
 * most 5/4 of a lane's address space, and 20,000 threads cost under a hundred mappings. */
#include "runtime/probe/lane_pool.h"

#include "runtime/base/memory.h"
#include "runtime/probe/descriptors.h"
#include "runtime/probe/link.h"
#include "runtime/probe/shortage.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* From Linux 6.13: a page that faults, without a mapping of its own. */
    ADVICE_GUARD_INSTALL = 102,
    MAX_BATCH_LANES = 1024,
    LOCK_RETRY_NS = 20000,
};

_Static_assert((sizeof(struct hp_lane) + HP_RING_BYTES) * 5 / 4 <= (size_t)440 * 1024,
               "with what its collectors add, a thread may cost 512 KiB");

static struct pool {
    atomic_bool is_locked;
    struct hp_lane *free_lanes; /* that threads have left */
    uint32_t made, handed_out;
    /* The next of the latest batch, which are not touched until they are needed. */
    struct hp_lane *next_lane;
    struct hp_ring *next_ring;
} pool;

/* Not a mutex, whose functions another tool may stand in front of. */
static void lock(void)
{
    while (atomic_exchange_explicit(&pool.is_locked, true, memory_order_acquire))
        syscall(SYS_nanosleep, &(struct timespec){0, LOCK_RETRY_NS}, NULL);
}

static void unlock(void)
{
    atomic_store_explicit(&pool.is_locked, false, memory_order_release);
}

/* Maps new shared memory, and sends it to the recorder; the last two are as in hp_message. */
static void *share(size_t size, enum hp_need need, uint32_t ring, bool is_buffer)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size)
        return NULL; /* ftruncate would kill the program with SIGXFSZ */
    hp_descriptors_begin(HP_DESCRIPTOR_BORROWED);
    int fd = (int)syscall(SYS_memfd_create, "hprof-ring", MFD_CLOEXEC);
    void *memory = syscall(SYS_ftruncate, fd, size) == 0 ? hp_pages_map(size, fd, need) : NULL;
    if (memory && !hp_link_send_memory(fd, ring, is_buffer)) {
        hp_pages_unmap(memory, size);
        memory = NULL;
    }
    if (fd >= 0)
        syscall(SYS_close, fd);
    hp_descriptors_end(HP_DESCRIPTOR_BORROWED);
    return memory;
}

static bool make_batch(uint32_t count, enum hp_need need)
{
    struct hp_lane *lanes = hp_pages_map(count * sizeof *lanes, -1, need);
    struct hp_ring *rings =
        lanes ? share((size_t)count * HP_RING_BYTES, need, pool.made, false) : NULL;
    if (!rings) {
        if (lanes)
            hp_pages_unmap(lanes, count * sizeof *lanes);
        return false;
    }
    if (!pool.made)
        hp_shortage_report_to(rings);
    pool.made += count;
    pool.next_lane = lanes;
    pool.next_ring = rings;
    return true;
}

static struct hp_lane *take_new(enum hp_need need)
{
    uint32_t count = HP_MIN(HP_MAX(pool.made / 4, 1), MAX_BATCH_LANES);
    while (pool.handed_out == pool.made && !make_batch(count, need))
        if (!(count /= 2))
            return NULL;
    struct hp_lane *lane = pool.next_lane++;
    lane->number = pool.handed_out++;
    lane->work_top = lane->work_stack + sizeof lane->work_stack;
    lane->ring = pool.next_ring;
    pool.next_ring = hp_ring_after(lane->ring);
    lane->buffer = hp_ring_small_buffer(lane->ring);
    lane->limit = lane->buffer.capacity / 2;
    if ((size_t)getpagesize() == sizeof lane->guard)
        syscall(SYS_madvise, lane->guard, sizeof lane->guard, ADVICE_GUARD_INSTALL);
    return lane;
}

struct hp_lane *hp_lane_take(enum hp_need need)
{
    lock();
    struct hp_lane *lane = pool.free_lanes;
    if (lane)
        pool.free_lanes = lane->next_free;
    else
        lane = take_new(need);
    unlock();
    return lane;
}

void hp_lane_give_back(struct hp_lane *lane)
{
    lock();
    lane->next_free = pool.free_lanes;
    pool.free_lanes = lane;
    unlock();
}

bool hp_lane_enlarge(struct hp_lane *lane)
{
    if (lane->buffer.capacity == HP_RING_LARGE_CAPACITY)
        return false;
    char *bytes = share(HP_RING_LARGE_BUFFER_BYTES, HP_OPTIONAL, lane->number, true);
    if (!bytes)
        return false;
    lane->buffer = (struct hp_ring_buffer){bytes, HP_RING_LARGE_CAPACITY};
    atomic_store_explicit(&lane->ring->moved_at, lane->head, memory_order_release);
    return true;
}

/* Their memory stays mapped: the fork may have come from a handler on one of their stacks. */
void hp_lane_forget_all(void)
{
    pool = (struct pool){0};
    hp_shortage_report_to(NULL);
}
