/* Binary search, and sorting: by comparison, and by a radix sort where many items have
 * one integer key. */
#ifndef HP_BASE_SORT_H
#define HP_BASE_SORT_H

#include "runtime/base/memory.h"

#include <stdint.h>

#define HP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Binary search, as C++'s std::partition_point: the first index in [first, end) for which
 * `is_before` is false, or `end`. That is an expression in `index`, a name that the caller chooses,
 * and it must be true up to some index and false from there on. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define HP_PARTITION_POINT(index, first, end, is_before)                                           \
    __extension__({                                                                                \
        size_t low_ = (first), high_ = (end);                                                      \
        while (low_ < high_) {                                                                     \
            size_t index = low_ + (high_ - low_) / 2;                                              \
            if (is_before)                                                                         \
                low_ = index + 1;                                                                  \
            else                                                                                   \
                high_ = index;                                                                     \
        }                                                                                          \
        low_;                                                                                      \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

/* qsort that accepts an empty array without storage. */
void hp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

struct hp_keyed {
    int64_t key;
    union {
        const void *item;
        size_t number;
    };
};

/* All zeros is empty. The caller fills `all`, and may empty it to sort again. */
struct hp_radix {
    HP_ARRAY(struct hp_keyed) all, spare;
};

void hp_radix_deinit(struct hp_radix *radix);

/* By ascending key. Equal keys keep their order. */
void hp_radix_sort(struct hp_radix *radix);

#endif
