/* Numbered items, earliest first; among equal times the lowest number. */
#ifndef HP_MERGE_GPU_HEAP_H
#define HP_MERGE_GPU_HEAP_H

#include <stddef.h>
#include <stdint.h>

struct hp_heap_entry {
    uint64_t time;
    size_t item;
};

/* All zeros is empty; free(items) releases it. */
struct hp_heap {
    struct hp_heap_entry *items;
    size_t count, capacity;
};

void hp_heap_push(struct hp_heap *heap, uint64_t time, size_t item);

/* The heap must not be empty. */
struct hp_heap_entry hp_heap_pop(struct hp_heap *heap);

#endif
