/* Allocation for hprof's own processes: running out of memory ends the process with a message.
 * Code that runs inside the profiled program must not use it. */
#ifndef HP_BASE_MEMORY_H
#define HP_BASE_MEMORY_H

#include <stdarg.h>
#include <stddef.h>

#define HP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define HP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define HP_MAX(a, b) ((a) > (b) ? (a) : (b))

enum {
    HP_CACHE_LINE = 64 /* bytes */
};

/* Asks the processor for a cache line; any address will do. Without the asm, GCC takes a function
 * that only prefetches to have no effect, and drops the calls of it. */
static inline void hp_prefetch(const void *address)
{
    __builtin_prefetch(address);
    __asm__ volatile("");
}

_Noreturn void hp_out_of_memory(void);

/* Zeroed, and never NULL, even for a count of 0. The caller frees all of these. */
void *hp_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *hp_strdup(const char *text) __attribute__((returns_nonnull));
char *hp_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *hp_vformat(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

/* Returns `items` with room for at least `needed` elements. New room is zeroed. */
void *hp_grow(void *items, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

/* A growing array. All zeros is empty; free(array.items) releases it. */
#define HP_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        size_t count, capacity;                                                                    \
    }

/* Appends an element and yields its address, which the next push may invalidate. */
#define HP_PUSH(array)                                                                             \
    ((array).items = (array).items && (array).count < (array).capacity                             \
                         ? (array).items                                                           \
                         : hp_grow((array).items, &(array).capacity, (array).count + 1,            \
                                   sizeof(__typeof__(*(array).items))),                            \
     &(array).items[(array).count++])

#endif
