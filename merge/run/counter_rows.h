/* What --counters counted, as merged.h5 and a profile hold it. Strings are offsets into the run's.
 * All but the first two tables are for the chosen span of time. */
#ifndef HP_MERGE_RUN_COUNTER_ROWS_H
#define HP_MERGE_RUN_COUNTER_ROWS_H

#include "runtime/base/memory.h"
#include "runtime/format/tables/counters.h"

#include <stdbool.h>

struct hp_run;
struct hp_selection;

enum {
    HP_MAX_RUN_COUNTERS = 256 /* ranks may have different lists */
};

/* Bounds the sum of a counter's counts in any one table. */
#define HP_COUNT_LIMIT ((int64_t)1 << 62)

struct hp_counter_row {
    uint32_t name, meaning; /* strings; see struct hp_counter_use_row */
    uint32_t scope;
};

/* A counter that a rank was asked for. Without `counted`, no other table has it for that rank. */
struct hp_counter_state_row {
    int32_t rank;
    uint32_t counter;
    uint64_t enabled_ns, running_ns;
    uint32_t number; /* in the rank's events */
    uint32_t counted, missed_threads, interruptions;
    uint32_t source, remark; /* strings */
};

struct hp_counter_cost_row {
    int32_t rank;
    uint32_t counter;
    int64_t count;
    int64_t rough; /* the part of it that may belong to a function that ran close in time */
    uint32_t node;
};

/* On all of a rank's threads, while a region of that name was open on any. */
struct hp_counter_region_row {
    int32_t rank;
    uint32_t counter;
    int64_t count, ns;
    uint32_t function;
};

/* On all of a rank's threads. Time that was not traced has no row. */
struct hp_counter_bin_row {
    int32_t rank;
    uint32_t counter;
    int64_t count, in_calls;
    int64_t begin_ns, end_ns;
};

/* Rows are in order of rank. */
struct hp_counting {
    HP_ARRAY(struct hp_counter_row) counters;
    HP_ARRAY(struct hp_counter_state_row) counter_states;
    HP_ARRAY(struct hp_counter_cost_row) counter_costs;
    HP_ARRAY(struct hp_counter_region_row) counter_regions;
    HP_ARRAY(struct hp_counter_bin_row) counter_bins; /* then by counter and time */
};

bool hp_counting_is_valid(const struct hp_run *run);

/* Drops the rows of other ranks. */
void hp_counting_select(struct hp_counting *counting, const struct hp_selection *selection);

#endif
