#include "runtime/base/sort.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_DIGIT_BITS = 11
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

static void sort_by_digit(struct hp_radix *radix, int64_t min_key, unsigned shift, unsigned bits)
{
    size_t count = radix->all.count, mask = ((size_t)1 << bits) - 1, starts[1 << MAX_DIGIT_BITS];
    struct hp_keyed *from = radix->all.items;
    struct hp_keyed *to = hp_grow(radix->spare.items, &radix->spare.capacity, count, sizeof *to);
    memset(starts, 0, (mask + 1) * sizeof *starts);
    for (size_t i = 0; i < count; i++)
        starts[((uint64_t)from[i].key - (uint64_t)min_key) >> shift & mask]++;
    for (size_t digit = 0, start = 0; digit <= mask; digit++) {
        size_t items = starts[digit];
        starts[digit] = start;
        start += items;
    }
    for (size_t i = 0; i < count; i++)
        to[starts[((uint64_t)from[i].key - (uint64_t)min_key) >> shift & mask]++] = from[i];
    size_t capacity = radix->all.capacity;
    radix->all.items = to;
    radix->all.capacity = radix->spare.capacity;
    radix->spare.items = from;
    radix->spare.capacity = capacity;
}

static unsigned bit_length(uint64_t number)
{
    return 64 - (unsigned)__builtin_clzll(number);
}

void hp_radix_sort(struct hp_radix *radix)
{
    int64_t min_key = INT64_MAX, max_key = INT64_MIN;
    for (size_t i = 0; i < radix->all.count; i++) {
        min_key = HP_MIN(min_key, radix->all.items[i].key);
        max_key = HP_MAX(max_key, radix->all.items[i].key);
    }
    if (max_key <= min_key)
        return;
    /* A digit has about as many values as there are items, at most. */
    unsigned key_bits = bit_length((uint64_t)max_key - (uint64_t)min_key);
    unsigned widest = HP_MIN(HP_MAX(bit_length(radix->all.count), 6), MAX_DIGIT_BITS);
    unsigned passes = (key_bits + widest - 1) / widest, bits = (key_bits + passes - 1) / passes;
    for (unsigned shift = 0; shift < key_bits; shift += bits)
        sort_by_digit(radix, min_key, shift, bits);
}
