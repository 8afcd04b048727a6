#include "runtime/base/memory.h"

#include "runtime/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    LARGEST_PAGE_BYTES = 64 * 1024,
    LAZY_BYTES = 1024 * 1024
};

void hp_out_of_memory(void)
{
    hp_say(program_invocation_short_name, "out of memory; raise the limit or use a larger node");
    exit(HP_EXIT_FAILURE);
}

void *hp_alloc(size_t count, size_t size)
{
    void *items = calloc(count ? count : 1, size);
    if (!items)
        hp_out_of_memory();
    return items;
}

char *hp_strdup(const char *text)
{
    return hp_format("%s", text);
}

char *hp_vformat(const char *format, va_list args)
{
    char *text = NULL;
    if (vasprintf(&text, format, args) < 0 || !text)
        hp_out_of_memory();
    return text;
}

char *hp_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = hp_vformat(format, args);
    va_end(args);
    return text;
}

/* Much of a doubled array is never used. Whole pages are given back instead, and read as zeros. */
static void clear(char *bytes, size_t size)
{
    size_t head = -(uintptr_t)bytes % LARGEST_PAGE_BYTES;
    size_t pages = size < LAZY_BYTES ? 0 : (size - head) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
    if (!pages || madvise(bytes + head, pages, MADV_DONTNEED) != 0)
        head = pages = 0;
    memset(bytes, 0, head);
    memset(bytes + head + pages, 0, size - head - pages);
}

void *hp_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t larger = HP_MAX(HP_MAX(needed, 4), *capacity * 2);
    char *grown = reallocarray(items, larger, size);
    if (!grown)
        hp_out_of_memory();
    clear(grown + *capacity * size, (larger - *capacity) * size);
    *capacity = larger;
    return grown;
}
