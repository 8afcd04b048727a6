#include "merge/gpu/heap.h"

#include "runtime/base/memory.h"

#include <stdbool.h>

static bool precedes(struct hp_heap_entry a, struct hp_heap_entry b)
{
    return a.time != b.time ? a.time < b.time : a.item < b.item;
}

void hp_heap_push(struct hp_heap *heap, uint64_t time, size_t item)
{
    struct hp_heap_entry entry = {time, item};
    *HP_PUSH(*heap) = entry;
    size_t at = heap->count - 1;
    for (; at && precedes(entry, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

struct hp_heap_entry hp_heap_pop(struct hp_heap *heap)
{
    struct hp_heap_entry first = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && precedes(heap->items[child + 1], heap->items[child]);
        if (!precedes(heap->items[child], last))
            break;
        heap->items[at] = heap->items[child];
        at = child;
    }
    heap->items[at] = last;
    return first;
}
