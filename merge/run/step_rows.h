/* What the search for the main loop leaves in merged.h5. docs/reference/waits.md defines a step. */
#ifndef HP_MERGE_RUN_STEP_ROWS_H
#define HP_MERGE_RUN_STEP_ROWS_H

#include "merge/run/clock_map.h"
#include "runtime/base/memory.h"
#include "runtime/format/row_macros.h"

/* The main loop of a rank that has one. */
#define HP_LOOP_FIELDS(FIELD, row)                                                                 \
    FIELD(row, uint64_t, steps, HP_IS_NOT_NEGATIVE) /* in the whole run */                         \
    /* How often `other_node` ran. */                                                              \
    FIELD(row, uint64_t, other_count, HP_IS_NOT_NEGATIVE)                                          \
    FIELD(row, uint64_t, end, HP_IS_TICKS) /* of its last event */                                 \
    /* Empty for a loop that was found from samples. */                                            \
    FIELD(row, struct hp_row_range, sites, HP_IS_RANGE_OF(loop_sites))                             \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, thread, HP_IS_ANY) /* among its rank's threads */                         \
    /* The call, region or sampled node that comes first in each step. */                          \
    FIELD(row, uint32_t, header, HP_IS_ROW_OF(nodes))                                              \
    /* A node of the function that holds the loop. */                                              \
    FIELD(row, uint32_t, frame, HP_IS_NONE_OR_ROW_OF(nodes))                                       \
    /* The header of the next loop around it or inside it, which was not taken for the steps. */   \
    FIELD(row, uint32_t, other_node, HP_IS_NONE_OR_ROW_OF(nodes))                                  \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_loop_row, HP_LOOP_FIELDS);

enum hp_site_flag {
    HP_SITE_IN_LOOP = 1,
    HP_SITE_IS_HEADER = 2,
    /* In an inner loop with the same header, so the header begins no step after this site. */
    HP_SITE_IN_FIRST_INNER_LOOP = 4,
    /* Of a header: work just before it ends the earlier step, unless source lines say otherwise. */
    HP_SITE_FOLLOWS_TAIL = 8,
};

/* Where a step has several turns, the higher bits of a header's flags hold one of two numbers. */
enum {
    HP_SITE_WORK_SHIFT = 4,    /* a turn with 2 to this number's power of ticks of work ends it */
    HP_SITE_PHASES_SHIFT = 10, /* it has so many turns */
    HP_SITE_WORK_LIMIT = 1 << (HP_SITE_PHASES_SHIFT - HP_SITE_WORK_SHIFT),
    HP_PHASES_LIMIT = 16,
};

/* A call site, or one end of a region, in a main loop. */
#define HP_LOOP_SITE_FIELDS(FIELD, row)                                                            \
    FIELD(row, uint32_t, key, HP_IS_ANY) /* see merge/steps/sites.h */                             \
    FIELD(row, uint32_t, flags, HP_IS_BELOW(HP_PHASES_LIMIT << HP_SITE_PHASES_SHIFT))
HP_DECLARE_ROW(hp_loop_site_row, HP_LOOP_SITE_FIELDS);

/* One rank's steps. Their "work" is CPU time outside MPI, and long sleeps and file calls: the time
 * that other processes on the same cores do not change. "Typical" is the median. */
#define HP_STEP_SUMMARY_FIELDS(FIELD, row)                                                         \
    FIELD(row, int64_t, steps, HP_IS_BETWEEN(1, HP_TIME_LIMIT))                                    \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION) /* of all */                                    \
    FIELD(row, int64_t, work_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, typical_ns, HP_IS_DURATION)                                                \
    /* Steps that stand out by their length, whatever the reason; their summed length, and how */  \
    /* much more of that than in other steps was off the CPU outside calls. */                     \
    FIELD(row, int64_t, long_steps, HP_IS_DURATION)                                                \
    FIELD(row, int64_t, long_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, long_off_cpu_ns, HP_IS_DURATION)                                           \
    /* Steps that stand out by their work, their summed length, their extra work, and the */       \
    /* part of that in `slow_node`. */                                                             \
    FIELD(row, int64_t, slow_steps, HP_IS_DURATION)                                                \
    FIELD(row, int64_t, slow_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, slow_work_ns, HP_IS_DURATION)                                              \
    FIELD(row, int64_t, slow_node_ns, HP_IS_DURATION)                                              \
    /* A typical step among the first and among the last. 0 if there are too few. */               \
    FIELD(row, int64_t, first_ns, HP_IS_DURATION)                                                  \
    FIELD(row, int64_t, last_ns, HP_IS_DURATION)                                                   \
    FIELD(row, int64_t, first_work_ns, HP_IS_DURATION)                                             \
    FIELD(row, int64_t, last_work_ns, HP_IS_DURATION)                                              \
    /* If the work drifts: how much more there was than at the lower end, and in `drift_node`. */  \
    FIELD(row, int64_t, drift_ns, HP_IS_DURATION)                                                  \
    FIELD(row, int64_t, drift_node_ns, HP_IS_DURATION)                                             \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, slow_node, HP_IS_NONE_OR_ROW_OF(nodes))                                   \
    FIELD(row, uint32_t, drift_node, HP_IS_NONE_OR_ROW_OF(nodes))                                  \
    FIELD(row, uint32_t, length_drifts, HP_IS_ANY)
HP_DECLARE_ROW(hp_step_summary_row, HP_STEP_SUMMARY_FIELDS);

enum {
    HP_LISTED_SLOW_STEPS = 64 /* of each kind, for each rank */
};

/* One of the slowest of a rank's `slow_steps`, or of its `long_steps`. */
#define HP_SLOW_STEP_FIELDS(FIELD, row)                                                            \
    FIELD(row, int64_t, step, HP_IS_DURATION) /* from 0 */                                         \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, length_ns, HP_IS_DURATION)                                                 \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    FIELD(row, uint32_t, by_work, HP_IS_BELOW(2)) /* 1 for the former */
HP_DECLARE_ROW(hp_slow_step_row, HP_SLOW_STEP_FIELDS);

/* The state of merge/steps/splitter.h where a block begins, so that steps can be listed from there
 * with their numbers. One of every few blocks of a loop's thread has a row. Times are ticks.
 */
#define HP_STEP_CHECKPOINT_FIELDS(FIELD, row)                                                      \
    FIELD(row, int64_t, steps, HP_IS_DURATION) /* that have ended */                               \
    FIELD(row, uint64_t, time, HP_IS_TICKS)                                                        \
    FIELD(row, uint64_t, step_begin, HP_IS_TICKS)                                                  \
    FIELD(row, uint64_t, tail, HP_IS_TICKS) /* these two are its `parts` */                        \
    FIELD(row, uint64_t, head, HP_IS_TICKS)                                                        \
    FIELD(row, uint64_t, short_tails, HP_IS_TICKS) /* and these its `short_gap_ticks` */           \
    FIELD(row, uint64_t, short_heads, HP_IS_TICKS)                                                 \
    FIELD(row, uint64_t, block, HP_IS_ANY) /* among the thread's */                                \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK, HP_ASCENDING)                                   \
    /* Its `previous`, and 16 times its `phase`. */                                                \
    FIELD(row, uint32_t, previous, HP_IS_BELOW(16 * HP_PHASES_LIMIT))
HP_DECLARE_ROW(hp_step_checkpoint_row, HP_STEP_CHECKPOINT_FIELDS);

struct hp_step_tables {
    HP_ARRAY(struct hp_loop_row) loops;
    HP_ARRAY(struct hp_loop_site_row) loop_sites;
    HP_ARRAY(struct hp_step_summary_row) summaries;
    HP_ARRAY(struct hp_slow_step_row) slow_steps;
    HP_ARRAY(struct hp_step_checkpoint_row) checkpoints;
};

#endif
