/* A bump allocator: chunks of pages are handed out from front to back. A block for malloc has a
 * size that is a power of two, and when freed goes onto the list for that size; larger ones are
 * mappings of their own. */
#include "runtime/probe/heap.h"

#include "runtime/base/memory.h"
#include "runtime/probe/pages.h"
#include "runtime/probe/shortage.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

enum {
    LINE_BYTES = 64,
    MIN_CHUNK_BYTES = 64 * 1024,
    MAX_LISTED_BITS = 20, /* of a block's size */
    ADDRESS_BITS = 48,
};

struct chunk {
    _Alignas(LINE_BYTES) _Atomic size_t used; /* of the bytes that follow; it may count past them */
    size_t extra_bytes;                       /* beyond MIN_CHUNK_BYTES */
};

struct block {
    size_t size; /* with this header */
    struct block *_Atomic next_free;
};

/* Most processes need no more than this. */
static struct {
    struct chunk head;
    char bytes[MIN_CHUNK_BYTES];
} first_chunk;

static struct chunk *_Atomic newest_chunk = &first_chunk.head;
static _Atomic size_t chunk_bytes;

/* Lock-free stacks. The low bits hold the top block's address, in cache lines, and the high bits
 * count changes. The count makes a pop fail if the same block has been taken and put back meanwhile
 * (the ABA problem). */
static _Atomic uint64_t free_lists[MAX_LISTED_BITS + 1];

#define COUNT_UNIT (((uint64_t)1 << ADDRESS_BITS) / LINE_BYTES)

static void *map(size_t size)
{
    int saved_errno = errno;
    void *pages = hp_pages_map(size, -1, HP_NEEDED);
    errno = saved_errno;
    return pages;
}

static void unmap(void *pages, size_t size)
{
    int saved_errno = errno;
    hp_pages_unmap(pages, size);
    errno = saved_errno;
}

/* Chunks grow with the heap, so that they stay few. */
static void *carve(size_t size)
{
    for (struct chunk *chunk = newest_chunk;;) {
        size_t at = atomic_fetch_add(&chunk->used, size);
        if (at + size <= MIN_CHUNK_BYTES + chunk->extra_bytes)
            return (char *)(chunk + 1) + at;
        size_t room = HP_MAX(HP_MAX(size, chunk_bytes / 4), MIN_CHUNK_BYTES);
        size_t bytes = sizeof *chunk + room;
        struct chunk *fresh = map(bytes);
        if (!fresh)
            return NULL;
        *fresh = (struct chunk){.used = size, .extra_bytes = room - MIN_CHUNK_BYTES};
        if (atomic_compare_exchange_strong(&newest_chunk, &chunk, fresh)) {
            chunk_bytes += bytes;
            return fresh + 1;
        }
        unmap(fresh, bytes); /* another thread was quicker */
    }
}

void *hp_heap_alloc_permanent(size_t size)
{
    void *memory = carve((size + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES);
    if (!memory)
        hp_shortage_note(HP_SHORTAGE_MEMORY);
    return memory;
}

static struct block *first_of(uint64_t list)
{
    return (struct block *)(list % COUNT_UNIT * LINE_BYTES);
}

static uint64_t with_first(uint64_t list, const struct block *block)
{
    return list - list % COUNT_UNIT + COUNT_UNIT + (uintptr_t)block / LINE_BYTES;
}

static struct block *take(size_t size)
{
    size_t bytes = HP_MAX(sizeof(struct block) + size, LINE_BYTES);
    int bits = 64 - __builtin_clzll(bytes - 1);
    struct block *block;
    if (bits > MAX_LISTED_BITS) {
        block = map(bytes);
    } else {
        bytes = (size_t)1 << bits;
        uint64_t list = free_lists[bits];
        do
            block = first_of(list);
        while (block && !atomic_compare_exchange_weak(&free_lists[bits], &list,
                                                      with_first(list, block->next_free)));
        if (!block)
            block = carve(bytes);
    }
    if (block)
        block->size = bytes;
    return block;
}

static void give_back(struct block *block)
{
    if (block->size > (size_t)1 << MAX_LISTED_BITS) {
        unmap(block, block->size);
        return;
    }
    _Atomic uint64_t *own_list = &free_lists[__builtin_ctzll(block->size)];
    uint64_t list = *own_list;
    do
        atomic_store_explicit(&block->next_free, first_of(list), memory_order_relaxed);
    while (!atomic_compare_exchange_weak(own_list, &list, with_first(list, block)));
}

void *hp_heap_resize(void *memory, size_t size)
{
    struct block *old = memory ? (struct block *)memory - 1 : NULL;
    size_t room = old ? old->size - sizeof *old : 0;
    if (size && size <= room)
        return memory;
    struct block *block = size && size <= PTRDIFF_MAX ? take(size) : NULL;
    if (size && !block) {
        hp_shortage_lose_event(HP_SHORTAGE_MEMORY);
        return NULL;
    }
    if (old && block)
        memcpy(block + 1, memory, room);
    if (old)
        give_back(old);
    return block ? block + 1 : NULL;
}
