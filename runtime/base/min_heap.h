/* A binary min-heap of item numbers. Among equal keys the lowest item comes first, so the order
 * does not depend on the order of the pushes. Not for use inside the profiled program. */
#ifndef HP_BASE_MIN_HEAP_H
#define HP_BASE_MIN_HEAP_H

#include "runtime/base/memory.h"

#include <stdbool.h>
#include <stdint.h>

struct hp_min_heap_entry {
    int64_t key;
    size_t item;
};

/* All zeros is empty; free(items) releases it. items[0] is the first entry. */
struct hp_min_heap {
    struct hp_min_heap_entry *items;
    size_t count, capacity;
};

static inline bool hp_min_heap_precedes(struct hp_min_heap_entry a, struct hp_min_heap_entry b)
{
    return a.key != b.key ? a.key < b.key : a.item < b.item;
}

static inline void hp_min_heap_push(struct hp_min_heap *heap, int64_t key, size_t item)
{
    struct hp_min_heap_entry entry = {.key = key, .item = item};
    size_t at = heap->count;
    *HP_PUSH(*heap) = entry;
    for (; at && hp_min_heap_precedes(entry, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

/* A pop followed by a push, in one step. The heap must not be empty. */
static inline void hp_min_heap_replace_first(struct hp_min_heap *heap, int64_t key, size_t item)
{
    struct hp_min_heap_entry entry = {.key = key, .item = item};
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count &&
            hp_min_heap_precedes(heap->items[child + 1], heap->items[child]))
            child++;
        if (!hp_min_heap_precedes(heap->items[child], entry))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = entry;
}

/* The first or the last entry if it has that key, or else NULL. If the caller changes its item,
 * equal keys come in another order. */
static inline struct hp_min_heap_entry *hp_min_heap_guess(const struct hp_min_heap *heap,
                                                          int64_t key)
{
    if (heap->count && heap->items[0].key == key)
        return &heap->items[0];
    if (heap->count && heap->items[heap->count - 1].key == key)
        return &heap->items[heap->count - 1];
    return NULL;
}

/* The key that would come first after a pop; INT64_MAX if there is none. */
static inline int64_t hp_min_heap_second_key(const struct hp_min_heap *heap)
{
    int64_t key = INT64_MAX;
    for (size_t child = 1; child <= 2 && child < heap->count; child++)
        key = HP_MIN(key, heap->items[child].key);
    return key;
}

/* The heap must not be empty. */
static inline struct hp_min_heap_entry hp_min_heap_pop(struct hp_min_heap *heap)
{
    struct hp_min_heap_entry first = heap->items[0], last = heap->items[--heap->count];
    hp_min_heap_replace_first(heap, last.key, last.item);
    return first;
}

#endif
