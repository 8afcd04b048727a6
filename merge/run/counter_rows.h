/* The rows that hold what --counters counted. All tables but `counters` and `counter_states` are
 * computed again for a time filter. */
#ifndef HP_MERGE_RUN_COUNTER_ROWS_H
#define HP_MERGE_RUN_COUNTER_ROWS_H

#include "merge/run/clock_map.h"
#include "runtime/base/memory.h"
#include "runtime/format/tables/counters.h"

#include <stdbool.h>

struct hp_selection;

enum {
    HP_MAX_RUN_COUNTERS = 256 /* ranks may have different lists */
};

/* Bounds the sum of a counter's counts in any one table. */
#define HP_COUNT_LIMIT ((int64_t)1 << 62)

#define HP_COUNTER_FIELDS(FIELD, row)                                                              \
    /* Both as in struct hp_counter_use_row. */                                                    \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, meaning, HP_IS_STRING)                                                    \
    FIELD(row, uint32_t, scope, HP_IS_BELOW(HP_SCOPES))
HP_DECLARE_ROW(hp_counter_row, HP_COUNTER_FIELDS);

/* A counter that a rank was asked for. Without `counted`, no other table has it for that rank. */
#define HP_COUNTER_STATE_FIELDS(FIELD, row)                                                        \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, counter, HP_IS_ROW_OF(counters))                                          \
    FIELD(row, uint64_t, enabled_ns, HP_IS_ANY)                                                    \
    FIELD(row, uint64_t, running_ns, HP_IS_ANY) /* less than `enabled_ns` if multiplexed */        \
    FIELD(row, uint32_t, number, HP_IS_BELOW(HP_MAX_COUNTERS)) /* in the rank's events */          \
    FIELD(row, uint32_t, counted, HP_IS_ANY)                                                       \
    FIELD(row, uint32_t, missed_threads, HP_IS_ANY)                                                \
    FIELD(row, uint32_t, interruptions, HP_IS_ANY)                                                 \
    FIELD(row, uint32_t, source, HP_IS_STRING)                                                     \
    FIELD(row, uint32_t, remark, HP_IS_STRING)
HP_DECLARE_ROW(hp_counter_state_row, HP_COUNTER_STATE_FIELDS);

/* One rank's count in one node itself. */
#define HP_COUNTER_PROFILE_FIELDS(FIELD, row)                                                      \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, counter, HP_IS_ROW_OF(counters))                                          \
    FIELD(row, int64_t, count, HP_IS_NOT_NEGATIVE)                                                 \
    /* The part of `count` that may belong to a function that ran close in time. */                \
    FIELD(row, int64_t, rough, HP_IS_NOT_NEGATIVE)                                                 \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))
HP_DECLARE_ROW(hp_counter_profile_row, HP_COUNTER_PROFILE_FIELDS);

/* The count on all of a rank's threads while the region `function` was open on any of them. */
#define HP_COUNTER_REGION_FIELDS(FIELD, row)                                                       \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, counter, HP_IS_ROW_OF(counters))                                          \
    FIELD(row, int64_t, count, HP_IS_NOT_NEGATIVE)                                                 \
    FIELD(row, int64_t, ns, HP_IS_DURATION)                                                        \
    FIELD(row, uint32_t, function, HP_IS_ROW_OF(functions))
HP_DECLARE_ROW(hp_counter_region_row, HP_COUNTER_REGION_FIELDS);

/* The count on all of a rank's threads in one interval. Time that was not traced has no row. */
#define HP_COUNTER_BIN_FIELDS(FIELD, row)                                                          \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, counter, HP_IS_ROW_OF(counters))                                          \
    FIELD(row, int64_t, count, HP_IS_NOT_NEGATIVE)                                                 \
    FIELD(row, int64_t, in_calls, HP_IS_NOT_NEGATIVE) /* the part of `count` inside calls */       \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)
HP_DECLARE_ROW(hp_counter_bin_row, HP_COUNTER_BIN_FIELDS);

/* Rows are in order of rank. */
struct hp_counter_tables {
    HP_ARRAY(struct hp_counter_row) counters;
    HP_ARRAY(struct hp_counter_state_row) counter_states;
    HP_ARRAY(struct hp_counter_profile_row) counter_profile;
    HP_ARRAY(struct hp_counter_region_row) counter_regions;
    HP_ARRAY(struct hp_counter_bin_row) counter_bins; /* then by counter and time */
};

/* Drops the rows of other ranks. */
void hp_counter_tables_select(struct hp_counter_tables *tables,
                              const struct hp_selection *selection);

#endif
