/* hprof's own heap inside the program. The program's allocator may not be ready, may be a
 * sanitizer's or be the code that a sample has interrupted, and libc's opens an arena of 64 MiB for
 * each thread that uses it.
 *
 * In the libraries that enter the program, the linker sends malloc, calloc, realloc, reallocarray,
 * strdup and free here; see in_program.cmake. Everything here is lock-free, keeps errno, and is
 * safe in a signal handler and across fork. */
#ifndef HP_PROBE_HEAP_H
#define HP_PROBE_HEAP_H

#include <stddef.h>

/* Zeroed memory that is never freed, aligned to a cache line. NULL if there is none, and the run's
 * report then says that memory ran short. */
void *hp_heap_alloc_permanent(size_t size);

/* As realloc; a size of 0 frees. A failure also counts as a lost event. */
void *hp_heap_resize(void *block, size_t size);

/* The program's allocator, for memory that another library frees or has allocated. */
void *hp_program_malloc(size_t size) __asm__("__real_malloc");
void hp_program_free(void *block) __asm__("__real_free");

#endif
