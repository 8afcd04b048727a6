/* The sums that stand in for events in profile mode. */
#ifndef HP_RECORDER_TOTALS_H
#define HP_RECORDER_TOTALS_H

#include "runtime/base/map.h"
#include "runtime/base/memory.h"
#include "runtime/format/rows.h"

/* All zeros is empty. */
struct hp_totals {
    HP_ARRAY(struct hp_total_row) rows;
    struct hp_map index; /* a hash of what tells rows apart, to the row's number + 1 */
};

/* Adds the row's count, length and bytes to those of its like. */
void hp_totals_add(struct hp_totals *totals, const struct hp_total_row *row);

/* Moves a thread's rows to `pool`, one of the HP_THREADS_ numbers. */
void hp_totals_pool(struct hp_totals *totals, uint32_t thread, uint32_t pool);

#endif
