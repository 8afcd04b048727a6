/* Sorting by keys that are worked out once, so that no comparison needs a context. */
#ifndef HP_ANALYSIS_PROFILE_ORDER_H
#define HP_ANALYSIS_PROFILE_ORDER_H

#include "runtime/base/memory.h"
#include "runtime/base/sort.h"

#include <stdint.h>

/*  Sorted by descending `weight`, then descending `tie`, then ascending `index`. */
struct hp_order_entry {
    size_t index;
    int64_t weight, tie;
};

/* All zeros is empty; free(order.items) releases it. */
struct hp_order {
    struct hp_order_entry *items;
    size_t count, capacity;
};

void hp_order_add(struct hp_order *order, size_t index, int64_t weight, int64_t tie);
void hp_order_sort(struct hp_order *order);

#endif
