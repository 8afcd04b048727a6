#include "runtime/format/ring.h"

#include <sys/mman.h>

struct hp_ring *hp_ring_map(int fd, size_t capacity)
{
    size_t once = HP_RING_HEADER_BYTES + capacity;
    char *base = mmap(NULL, once + capacity, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED)
        return NULL;
    if (mmap(base + once, capacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
             HP_RING_HEADER_BYTES) == MAP_FAILED) {
        munmap(base, once + capacity);
        return NULL;
    }
    madvise(base, once + capacity, MADV_DONTDUMP);
    return (struct hp_ring *)base;
}

void hp_ring_unmap(struct hp_ring *ring, size_t capacity)
{
    munmap(ring, HP_RING_HEADER_BYTES + 2 * capacity);
}
