/* A mock, to preload, for a node whose disk is full: every pwrite fails. With THEN_NO_MEMORY,
 * the first pwrite instead makes growing an array fail from then on. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static bool has_written;

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    (void)fd, (void)bytes, (void)size, (void)offset;
#ifdef THEN_NO_MEMORY
    has_written = true;
    return (ssize_t)size;
#else
    errno = ENOSPC;
    return -1;
#endif
}

void *reallocarray(void *items, size_t count, size_t size)
{
    void *(*real)(void *, size_t, size_t) = dlsym(RTLD_NEXT, "reallocarray");
    return has_written ? NULL : real(items, count, size);
}
