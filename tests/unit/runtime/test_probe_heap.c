/* The heap that hprof uses inside the program, on mock pages. */
#include "runtime/probe/heap.c" /* NOLINT(bugprone-suspicious-include): only libhprof links it */
#include "tests/unit/support/check.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    THREADS = 4,
    SLOTS = 64,
    STEPS = 50000
};

static _Atomic size_t mapped_bytes, lost_events;
static atomic_bool has_no_pages;

void *hp_pages_map(size_t size, int fd, enum hp_memory_need need)
{
    (void)need;
    if (has_no_pages)
        return NULL;
    mapped_bytes += size;
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
}

void hp_pages_unmap(void *pages, size_t size)
{
    mapped_bytes -= size;
    munmap(pages, size);
}

void hp_shortage_note(enum hp_shortage shortage)
{
    (void)shortage;
}

void hp_shortage_lose_event(enum hp_shortage shortage)
{
    (void)shortage;
    lost_events++;
}

/* Each block is filled with a byte of its own, which an overlap or a lost copy would change. */
static void *resize_at_random(void *number)
{
    unsigned seed = (unsigned)(size_t)number;
    struct {
        unsigned char *bytes;
        size_t size;
    } slots[SLOTS] = {0};
    for (int step = 0; step < STEPS + SLOTS; step++) {
        size_t i = step < STEPS ? (size_t)rand_r(&seed) % SLOTS : (size_t)step - STEPS;
        size_t bound = rand_r(&seed) % 5000 ? 600 : 3 << 20;
        size_t size = step < STEPS && rand_r(&seed) % 3 ? (size_t)rand_r(&seed) % bound : 0;
        unsigned char mark = (unsigned char)((size_t)number * SLOTS + i);
        unsigned char *bytes = hp_heap_resize(slots[i].bytes, size);
        CHECK((bytes != NULL) == (size != 0) && (uintptr_t)bytes % 16 == 0);
        for (size_t at = 0; at < HP_MIN(size, slots[i].size); at++)
            CHECK(bytes[at] == mark);
        if (size)
            memset(bytes, mark, size);
        slots[i].bytes = bytes;
        slots[i].size = size;
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, resize_at_random, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    /* Without reuse, the small blocks alone would take 50 MB. */
    CHECK(mapped_bytes < 16 << 20);

    const char *kept = hp_heap_alloc_permanent(1000);
    CHECK((uintptr_t)kept % 64 == 0 && kept[0] == 0 && memcmp(kept, kept + 1, 999) == 0);

    char *small = memset(hp_heap_resize(NULL, 10), 7, 10);
    has_no_pages = true;
    CHECK(hp_heap_resize(small, 2 << 20) == NULL && small[9] == 7 && lost_events == 1);
    CHECK(hp_heap_resize(NULL, SIZE_MAX) == NULL);
    return 0;
}
