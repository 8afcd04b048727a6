#include "runtime/probe/pages.h"

#include "runtime/probe/descriptors.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* System calls are made directly, since MPI libraries patch libc's mmap to watch the program. */

enum {
    STATM_SIZE = 0, /* fields of /proc/self/statm */
    STATM_DATA = 5,
    /* Under any limit, enough for one thread and its MPI objects. */
    MIN_SHARE_BYTES = 1024 * 1024,
    MAX_KNOWN_MAPPINGS = 512,
};

static _Atomic size_t taken_bytes;
static _Atomic uintptr_t starts[MAX_KNOWN_MAPPINGS]; /* 0 in a free place */

/* In bytes; 0 if it is unknown. */
static uint64_t read_statm(int field)
{
    char text[96] = "";
    hp_read_small_file("/proc/thread-self/statm", text, sizeof text);
    uint64_t pages = 0;
    for (const char *at = text; *at && field >= 0; at++) {
        if (*at == ' ')
            field--;
        else if (field == 0)
            pages = pages * 10 + (uint64_t)(*at - '0');
    }
    return pages * (uint64_t)getpagesize();
}

/* `total` is what hprof would have with these `size` bytes. */
static bool fits(int resource, int statm_field, size_t size, size_t total, enum hp_memory_need need)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return true;
    uint64_t share = limit.rlim_cur / (need == HP_NEEDED ? 16 : 32);
    uint64_t kept_free = limit.rlim_cur / (need == HP_NEEDED ? 32 : 8);
    return (total <= share || total <= MIN_SHARE_BYTES) &&
           read_statm(statm_field) + size + kept_free <= limit.rlim_cur;
}

/* After mlockall(MCL_FUTURE) the kernel fills a new mapping at once, unless it is inaccessible. */
static void *map_unlocked(size_t size, int fd)
{
    long flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    long pages = syscall(SYS_mmap, NULL, size, (long)PROT_NONE, flags, (long)fd, 0L);
    if (pages == -1)
        return NULL;
    syscall(SYS_munlock, pages, size);
    syscall(SYS_madvise, pages, size, fd < 0 ? MADV_NOHUGEPAGE : MADV_DONTDUMP);
    if (syscall(SYS_mprotect, pages, size, PROT_READ | PROT_WRITE) == 0)
        return (void *)pages;
    syscall(SYS_munmap, pages, size);
    return NULL;
}

static void replace_start(uintptr_t old, uintptr_t new)
{
    for (size_t i = 0; i < MAX_KNOWN_MAPPINGS; i++)
        if (atomic_compare_exchange_strong(&starts[i], &(uintptr_t){old}, new))
            return;
}

bool hp_pages_begin_at(uintptr_t address)
{
    for (size_t i = 0; address && i < MAX_KNOWN_MAPPINGS; i++)
        if (starts[i] == address)
            return true;
    return false;
}

void *hp_pages_map(size_t size, int fd, enum hp_memory_need need)
{
    size_t total = atomic_fetch_add(&taken_bytes, size) + size;
    bool allowed = fits(RLIMIT_AS, STATM_SIZE, size, total, need) &&
                   (fd >= 0 || fits(RLIMIT_DATA, STATM_DATA, size, total, need));
    void *pages = allowed ? map_unlocked(size, fd) : NULL;
    if (pages)
        replace_start(0, (uintptr_t)pages);
    else
        taken_bytes -= size;
    return pages;
}

void hp_pages_unmap(void *pages, size_t size)
{
    replace_start((uintptr_t)pages, 0);
    syscall(SYS_munmap, pages, size);
    taken_bytes -= size;
}
