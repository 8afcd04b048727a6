/* Linked into each library that enters the program, where these take the place of libc's functions
 * for that library alone. See heap.h. */
#include "runtime/probe/api.h"

#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */

void *__real_realloc(void *block, size_t size);

/* hprof-run loads the CUDA collector too, to list metrics, and gives it no table. */
static void *resize(void *block, size_t size)
{
    return hp_api ? hp_api->resize(block, size) : __real_realloc(block, size);
}

void *__wrap_realloc(void *block, size_t size)
{
    return resize(block, size ? size : 1);
}

void *__wrap_malloc(size_t size)
{
    return __wrap_realloc(NULL, size);
}

void __wrap_free(void *block)
{
    if (block)
        resize(block, 0);
}

void *__wrap_reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : __wrap_realloc(block, bytes);
}

void *__wrap_calloc(size_t count, size_t size)
{
    void *block = __wrap_reallocarray(NULL, count, size);
    return block ? memset(block, 0, count * size) : NULL;
}

char *__wrap_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = __wrap_malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

/* NOLINTEND(bugprone-reserved-identifier) */
