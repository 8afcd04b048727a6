/* What the analysis of waits leaves in merged.h5. docs/reference/waits.md defines the numbers. */
#ifndef HP_MERGE_RUN_WAIT_ROWS_H
#define HP_MERGE_RUN_WAIT_ROWS_H

#include "merge/run/clock_map.h"
#include "runtime/base/memory.h"

#include <stdint.h>

enum hp_pattern {
    HP_LATE_SENDER,
    HP_LATE_RECEIVER,
    HP_WAIT_AT_BARRIER,
    HP_WAIT_AT_ALL_TO_ALL,
    HP_LATE_BROADCAST,
    HP_EARLY_REDUCE,
    HP_EARLY_SCAN,
    HP_WAIT_AT_MANAGEMENT,
    HP_WAIT_FOR_NEIGHBOURS,
    HP_WAIT_AT_FILE,
    HP_LATE_POST,
    HP_EARLY_WAIT,
    HP_WAIT_FOR_LOCK,
    HP_WAIT_FOR_TARGET,
    HP_PATTERN_COUNT
};

enum {
    HP_WAIT_PERIODS = 32 /* the equal parts into which the analysed interval is cut */
};

/* The interval that was analysed, and what limits the analysis. */
#define HP_WAIT_SCOPE_FIELDS(FIELD, row)                                                           \
    FIELD(row, int64_t, begin_ns, HP_IS_RUN_TIME)                                                  \
    FIELD(row, int64_t, end_ns, HP_IS_RUN_TIME)                                                    \
    /* The part of that interval for which every rank has events, less recording pauses. */        \
    FIELD(row, int64_t, elapsed_ns, HP_IS_DURATION)                                                \
    /* Operations whose other end was not recorded, or is not known. */                            \
    FIELD(row, uint64_t, unmeasured, HP_IS_ANY)                                                    \
    /* Ranks whose events end before they reach MPI_Finalize or exit. */                           \
    FIELD(row, uint32_t, cut_short, HP_IS_ANY)                                                     \
    FIELD(row, uint32_t, threaded, HP_IS_ANY) /* ranks on which several threads communicate */     \
    FIELD(row, uint32_t, ranks, HP_IS_ANY)    /* of the run, whichever are chosen */               \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_wait_scope_row, HP_WAIT_SCOPE_FIELDS);

/* One rank's waits of one pattern in one call. */
#define HP_WAIT_SUM_FIELDS(FIELD, row)                                                             \
    FIELD(row, int64_t, wait_ns, HP_IS_SUMMAND)                                                    \
    FIELD(row, int64_t, uncertain_ns, HP_IS_SUMMAND) /* in waits that may not be real */           \
    FIELD(row, int64_t, longest_ns, HP_IS_ANY)                                                     \
    FIELD(row, uint64_t, count, HP_IS_ANY)                                                         \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    FIELD(row, uint32_t, pattern, HP_IS_BELOW(HP_PATTERN_COUNT))                                   \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_wait_sum_row, HP_WAIT_SUM_FIELDS);

/* The waiting that one rank caused by its time in one function. */
#define HP_CAUSE_FIELDS(FIELD, row)                                                                \
    FIELD(row, int64_t, cost_ns, HP_IS_SUMMAND)                                                    \
    /* The part that reached its waiters through other ranks' waits. */                            \
    FIELD(row, int64_t, indirect_ns, HP_IS_SUMMAND)                                                \
    /* How many samples the row rests on; 0 if its time was measured. */                           \
    FIELD(row, uint64_t, samples, HP_IS_ANY)                                                       \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))                                                \
    /* The call in which others waited for this rank. */                                           \
    FIELD(row, uint32_t, site, HP_IS_ROW_OF(nodes))                                                \
    /* For off-CPU time: the function whose extra work it accompanied. */                          \
    FIELD(row, uint32_t, beside, HP_IS_NONE_OR_ROW_OF(nodes))
HP_DECLARE_ROW(hp_cause_row, HP_CAUSE_FIELDS);

/* One rank's part of the critical path in one function. */
#define HP_CRITICAL_FIELDS(FIELD, row)                                                             \
    FIELD(row, int64_t, path_ns, HP_IS_SUMMAND)                                                    \
    /* all its time there, on the path or not, less waits */                                       \
    FIELD(row, int64_t, busy_ns, HP_IS_SUMMAND)                                                    \
    FIELD(row, uint64_t, samples, HP_IS_ANY)                                                       \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, node, HP_IS_ROW_OF(nodes))
HP_DECLARE_ROW(hp_critical_row, HP_CRITICAL_FIELDS);

/* One rank's result in the replay on an ideal network. */
#define HP_REPLAY_FIELDS(FIELD, row)                                                               \
    FIELD(row, int64_t, useful_ns, HP_IS_SUMMAND) /* outside MPI */                                \
    /* when it would end if the network cost nothing */                                            \
    FIELD(row, int64_t, ideal_ns, HP_IS_SUMMAND)                                                   \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, unused, HP_IS_PADDING)
HP_DECLARE_ROW(hp_replay_row, HP_REPLAY_FIELDS);

/* The waiting that a rank suffered and caused in one of the HP_WAIT_PERIODS. */
#define HP_PERIOD_FIELDS(FIELD, row)                                                               \
    FIELD(row, int64_t, wait_ns, HP_IS_SUMMAND)                                                    \
    FIELD(row, int64_t, cost_ns, HP_IS_SUMMAND)                                                    \
    FIELD(row, int32_t, rank, HP_IS_RECORDED_RANK)                                                 \
    FIELD(row, uint32_t, period, HP_IS_BELOW(HP_WAIT_PERIODS))
HP_DECLARE_ROW(hp_period_row, HP_PERIOD_FIELDS);

/* What a replay that the verdict needs has found (merge/whatif/predict.h). */
#define HP_PREDICTION_FIELDS(FIELD, row)                                                           \
    FIELD(row, uint64_t, scenario, HP_IS_ANY) /* a hash of its changes */                          \
    FIELD(row, int64_t, saving_ns, HP_IS_BETWEEN(-HP_TIME_LIMIT, HP_TIME_LIMIT))
HP_DECLARE_ROW(hp_prediction_row, HP_PREDICTION_FIELDS);

struct hp_predictions {
    struct hp_prediction_row *items;
    size_t count, capacity;
};

struct hp_wait_results {
    HP_ARRAY(struct hp_wait_scope_row) scope; /* one row, or none if nothing was analysed */
    HP_ARRAY(struct hp_wait_sum_row) wait_sums;
    HP_ARRAY(struct hp_wait_sum_row) helper_waits; /* those of the above that have no cost */
    HP_ARRAY(struct hp_cause_row) causes;
    HP_ARRAY(struct hp_critical_row) critical;
    HP_ARRAY(struct hp_replay_row) replays;
    HP_ARRAY(struct hp_period_row) periods;
    struct hp_predictions predictions;
};

#endif
