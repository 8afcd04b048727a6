/* Address space for hprof inside the program, within a share of the program's limits. Safe in a
 * signal handler; may change errno. */
#ifndef HP_PROBE_PAGES_H
#define HP_PROBE_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Under `ulimit -v` or `-d`, whatever hprof takes the program cannot have. So hprof stops at a
 * share of the limit, and sooner if the program is near it. */
enum hp_memory_need {
    HP_OPTIONAL, /* for samples and speed: up to 1/32 of the limit, while 1/8 stays free */
    HP_NEEDED,   /* for exact counts of calls: up to 1/16, while 1/32 stays free */
};

/* Zeroed memory, or with an `fd` other than -1, a shared mapping of that file. It is never locked,
 * whatever the program has asked of mlockall. NULL if it cannot be had. */
void *hp_pages_map(size_t size, int fd, enum hp_memory_need need);
void hp_pages_unmap(void *pages, size_t size);

/* Whether one of these mappings begins there. Only the first 512 are known. */
bool hp_pages_begin_at(uintptr_t address);

#endif
