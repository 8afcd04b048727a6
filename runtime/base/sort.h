/* Sorting: by comparison, and by a radix sort where many items have one integer key. */
#ifndef HP_BASE_SORT_H
#define HP_BASE_SORT_H

#include "runtime/base/memory.h"

#include <stdint.h>

#define HP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* qsort that accepts an empty array without storage. */
void hp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

struct hp_keyed {
    int64_t key;
    const void *item;
};

/* All zeros is empty. The caller fills `all`, and may empty it to sort again. */
struct hp_radix {
    HP_ARRAY(struct hp_keyed) all, spare;
};

void hp_radix_deinit(struct hp_radix *radix);

/* By ascending key. Equal keys keep their order. */
void hp_radix_sort(struct hp_radix *radix);

#endif
