/* Memory that is freed all at once, on huge pages where the kernel has them. It is for thousands of
 * buffers that are read in turn, where each would otherwise cost a miss in the TLB. Not thread
 * safe, and not for use inside the profiled program. */
#ifndef HP_BASE_ARENA_H
#define HP_BASE_ARENA_H

#include "runtime/base/memory.h"

/* All zeros is empty. */
struct hp_arena {
    HP_ARRAY(void *) blocks;
    char *next;
    size_t left, total; /* bytes: in the last block, and in all */
};

/* The bytes are not cleared. They begin a cache line. */
void *hp_arena_alloc(struct hp_arena *arena, size_t size);
void hp_arena_deinit(struct hp_arena *arena);

#endif
