/* Rows of collector tables on their way to the file; see format/collector_table.h.
 *
 * Rows are folded in memory, and each snapshot holds them as they are then. They move on to the
 * table itself, which only grows, when there are enough to be worth a chunk. */
#ifndef HP_RECORDER_COLLECTOR_ROWS_H
#define HP_RECORDER_COLLECTOR_ROWS_H

#include "runtime/format/collector_table.h"
#include "runtime/recorder/sink.h"

#define HP_OTHER_FILES "<other files>"

/* All zeros is empty. */
struct hp_collector_rows {
    struct hp_row_accumulator pools[HP_COLLECTOR_TABLE_COUNT];
    uint64_t intervals[HP_COLLECTOR_TABLE_COUNT];
};

/* Takes a row as the rank file has it, unless it ends outside the recorded time. A row that has no
 * room is made coarser, in place. */
void hp_collector_rows_add(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                           enum hp_collector_table_id id, void *row);

/* While tracing, later rows of the table no longer fold into those so far. */
void hp_collector_rows_end_interval(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                                    enum hp_collector_table_id id);

/* Moves all rows to their tables, as far as this level of detail has room for them. */
void hp_collector_rows_write(struct hp_collector_rows *collector_rows, struct hp_sink *sink,
                             enum hp_detail detail);

#endif
