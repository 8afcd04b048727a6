#include "runtime/base/sort.h"

#include <stdlib.h>

enum {
    DIGIT_BITS = 9,
    DIGITS = 1 << DIGIT_BITS
};

void hp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count > 1)
        qsort(items, count, size, compare);
}

void hp_radix_deinit(struct hp_radix *radix)
{
    free(radix->all.items);
    free(radix->spare.items);
}

static inline size_t digit_of(struct hp_keyed keyed, int64_t min_key, unsigned shift)
{
    return (((uint64_t)keyed.key - (uint64_t)min_key) >> shift) % DIGITS;
}

static void sort_by_digit(struct hp_radix *radix, int64_t min_key, unsigned shift)
{
    size_t count = radix->all.count, starts[DIGITS + 1] = {0};
    struct hp_keyed *from = radix->all.items;
    struct hp_keyed *to = hp_grow(radix->spare.items, &radix->spare.capacity, count, sizeof *to);
    for (size_t i = 0; i < count; i++)
        starts[digit_of(from[i], min_key, shift) + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[digit_of(from[i], min_key, shift)]++] = from[i];
    size_t capacity = radix->all.capacity;
    radix->all.items = to;
    radix->all.capacity = radix->spare.capacity;
    radix->spare.items = from;
    radix->spare.capacity = capacity;
}

void hp_radix_sort(struct hp_radix *radix)
{
    int64_t min_key = INT64_MAX, max_key = INT64_MIN;
    for (size_t i = 0; i < radix->all.count; i++) {
        min_key = HP_MIN(min_key, radix->all.items[i].key);
        max_key = HP_MAX(max_key, radix->all.items[i].key);
    }
    uint64_t range = max_key > min_key ? (uint64_t)max_key - (uint64_t)min_key : 0;
    for (unsigned shift = 0; shift < 64 && range >> shift; shift += DIGIT_BITS)
        sort_by_digit(radix, min_key, shift);
}
