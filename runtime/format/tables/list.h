/* The one list of collector tables. Such a table carries a collector's own rows, beside the events,
 * to the rank file and merged.h5. A file may lack any of them.
 *
 * Each has a header here that declares its row, and a source file that defines its struct
 * hp_collector_table (collector_table.h). docs/internals/extending.md has an example. */
#ifndef HP_FORMAT_TABLES_LIST_H
#define HP_FORMAT_TABLES_LIST_H

#include "runtime/format/row_macros.h"

/* Files know a table by its name, so the order is free. */
/* clang-format off */
#define HP_COLLECTOR_TABLES(X) \
    X(HP_ARCS_TABLE, hp_arcs_table) \
    X(HP_CALL_STATISTICS_TABLE, hp_call_statistics_table) \
    X(HP_THREAD_USE_TABLE, hp_thread_use_table) \
    X(HP_CORE_USE_TABLE, hp_core_use_table) \
    X(HP_COUNTER_USE_TABLE, hp_counter_use_table) \
    X(HP_OCCUPANCY_TABLE, hp_occupancy_table) \
    X(HP_KERNEL_VALUE_TABLE, hp_kernel_value_table) \
    X(HP_GPU_ACTIVITY_TABLE, hp_gpu_activity_table)
/* clang-format on */

#define HP_COLLECTOR_TABLE_ID(id, table) id,
enum hp_collector_table_id {
    HP_COLLECTOR_TABLES(HP_COLLECTOR_TABLE_ID) HP_COLLECTOR_TABLE_COUNT
};

enum {
    HP_MAX_COLLECTOR_TABLES = 32,
    HP_MAX_COLLECTOR_ROW_BYTES = 1024,
    HP_MAX_STRING_COLUMNS = 6, /* columns */
    HP_COLLECTOR_CHUNK_ROWS = 128,
};

/* Sums of times stop here, at some years, so that no file can make them overflow. */
#define HP_MAX_SUMMED_NS ((int64_t)1 << 60)
#define HP_IS_SUMMED_NS HP_IS_BETWEEN(0, HP_MAX_SUMMED_NS)

static inline void hp_add_summed_ns(int64_t *sum, int64_t ns)
{
    *sum = *sum + ns < HP_MAX_SUMMED_NS ? *sum + ns : HP_MAX_SUMMED_NS;
}

/* The first field of every collector table's row. The row must have no padding.
 *
 * In a rank file, times are ticks and `path` and `region` are rows of `paths`; a row whose `end` is
 * 0 pads a chunk. In merged.h5 they are nanoseconds on the run's timeline, and rows of `nodes`.
 * In both, `thread` counts among the rank's threads. Each of the three may be HP_NONE. */
#define HP_ROW_HEAD_FIELDS(FIELD, row)                                                             \
    /* These two bound the time that the row covers. */                                            \
    FIELD(row, int64_t, begin, HP_IS_ANY)                                                          \
    FIELD(row, int64_t, end, HP_IS_ANY)                                                            \
    FIELD(row, uint32_t, thread, HP_IS_ANY)                                                        \
    FIELD(row, uint32_t, path, HP_IS_ANY)                                                          \
    FIELD(row, uint32_t, region, HP_IS_ANY) /* a path through all regions that were open */        \
    FIELD(row, int32_t, rank, HP_IS_ANY)    /* only in merged.h5 */
HP_DECLARE_ROW(hp_row_head, HP_ROW_HEAD_FIELDS);

#endif
