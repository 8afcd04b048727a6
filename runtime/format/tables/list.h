/* Side tables carry a collector's own rows, beside the events, to the rank file and merged.h5.
 *
 * To add one, declare a row that begins with `struct hp_side_head head` and has no padding, define
 * its struct hp_side_table (side.h) in runtime/format/side/, and add a line to HP_SIDE_TABLES.
 * Rows come from the program (probe/side.h) or the recorder (recorder/side.h), and views read them
 * through merge/input/collector_tables.h. A file may lack any of these tables. */
#ifndef HP_FORMAT_TABLES_LIST_H
#define HP_FORMAT_TABLES_LIST_H

#include <stdint.h>

/* Files know a table by its name, so the order is free. */
/* clang-format off */
#define HP_SIDE_TABLES(X) \
    X(HP_SIDE_ARCS, hp_arcs_table) \
    X(HP_SIDE_TALLIES, hp_tally_table) \
    X(HP_SIDE_THREAD_USE, hp_thread_use_table) \
    X(HP_SIDE_CORE_USE, hp_core_use_table) \
    X(HP_SIDE_COUNTER_USES, hp_counter_use_table) \
    X(HP_SIDE_GPU_OCCUPANCY, hp_occupancy_table) \
    X(HP_SIDE_KERNEL_VALUES, hp_kernel_value_table) \
    X(HP_SIDE_GPU_ACTIVITY, hp_gpu_activity_table) \
    /* X(HP_SIDE_NAME, hp_name_table) */

/* clang-format on */

#define HP_SIDE_ID(id, table) id,
enum hp_side_id {
    HP_SIDE_TABLES(HP_SIDE_ID) HP_SIDE_COUNT
};

enum {
    HP_SIDE_MAX_TABLES = 32,
    HP_SIDE_MAX_ROW_BYTES = 1024,
    HP_SIDE_MAX_STRINGS = 6, /* columns */
    HP_SIDE_CHUNK_ROWS = 128,
};

/* In a rank file, times are ticks and `path` and `region` are rows of `paths`; a row whose `end` is
 * 0 pads a chunk. In merged.h5 they are nanoseconds on the run's timeline, and rows of `nodes`.
 * In both, `thread` counts among the rank's threads. Each of the three may be HP_NONE. */
struct hp_side_head {
    int64_t begin, end; /* the time that the row covers */
    uint32_t thread, path;
    uint32_t region; /* a path through all regions that were open */
    int32_t rank;    /* only in merged.h5 */
};

#endif
