/* The sums that replace events in profile mode. */
#ifndef HP_RECORDER_TOTALS_H
#define HP_RECORDER_TOTALS_H

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/rows.h"

struct hp_sink;

/* All zeros is empty. */
struct hp_totals {
    HP_ARRAY(struct hp_total_row) rows;
    struct hp_map index; /* a hash of what tells rows apart, to the row's number */
};

/* The hashes of one thread's rows. All zeros is empty. */
struct hp_total_keys {
    uint64_t *items;
    size_t count, capacity;
};

/* Adds the row's count, length and bytes to the row with the same key. False if there is none, and
 * no room for full detail. A new row is entered in `keys`, unless that is NULL. */
bool hp_totals_try(struct hp_sink *sink, struct hp_total_row *row, struct hp_total_keys *keys);

/* The same, but a row that has no room loses its callers, object, peer and name, in this order,
 * until it fits or matches another. `row` is left as it was counted. False if it is lost. */
bool hp_totals_add(struct hp_sink *sink, struct hp_total_row *row, struct hp_total_keys *keys);

/* Moves a thread's rows to `pool`, one of the HP_THREADS_ numbers, and empties `keys`. */
void hp_totals_pool(struct hp_sink *sink, struct hp_total_keys *keys, uint32_t pool);

#endif
