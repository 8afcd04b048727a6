#include "runtime/base/memory.h"

#include "runtime/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

char *hp_format(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0 || !text)
        hp_out_of_memory();
    return text;
}

void *hp_grow(void *items, size_t *capacity, size_t needed, size_t size)
{
    if (items && needed <= *capacity)
        return items;
    size_t larger = HP_MAX(HP_MAX(needed, 4), *capacity * 2);
    char *grown = reallocarray(items, larger, size);
    if (!grown)
        hp_out_of_memory();
    memset(grown + *capacity * size, 0, (larger - *capacity) * size);
    *capacity = larger;
    return grown;
}
