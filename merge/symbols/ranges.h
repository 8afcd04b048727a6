/* Ranges of addresses, for look-up. */
#ifndef HP_MERGE_SYMBOLS_RANGES_H
#define HP_MERGE_SYMBOLS_RANGES_H

#include <gelf.h>
#include <stddef.h>
#include <stdint.h>

struct hp_range {
    uint64_t start, end;
    uint64_t value;
    uint64_t max_end; /* the highest end so far, once sorted */
};

/* All zeros is empty; free(items) releases it. */
struct hp_ranges {
    struct hp_range *items;
    size_t count, capacity;
};

/* Ignores an empty range. */
void hp_ranges_add(struct hp_ranges *ranges, uint64_t start, uint64_t size, uint64_t value);

/* By start; then the longest first; then by value. */
void hp_ranges_sort(struct hp_ranges *ranges);

/* The last of the sorted ranges that holds the address, so the innermost; or NULL. */
const struct hp_range *hp_ranges_find(const struct hp_ranges *ranges, uint64_t address);

/* Adds the functions that the file's .eh_frame describes. Accepts a NULL file. */
void hp_ranges_add_unwind_entries(struct hp_ranges *ranges, Elf *elf);

#endif
