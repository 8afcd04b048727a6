/* What the analysis of waits leaves in merged.h5. docs/waits.md defines the numbers.
 *
 * Rows have no padding. `rank` is a rank of MPI_COMM_WORLD, and nodes are rows of the run's. */
#ifndef HP_MERGE_RUN_WAIT_ROWS_H
#define HP_MERGE_RUN_WAIT_ROWS_H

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
    HP_PATTERN_COUNT
};

enum {
    HP_WAIT_PERIODS = 32 /* the equal parts into which the analysed span is cut */
};

struct hp_wait_scope_row {
    int64_t begin_ns, end_ns;
    /* The part of that span for which every rank has events, less pauses in the recording. */
    int64_t elapsed_ns;
    uint64_t unmeasured; /* operations whose other end was not recorded, or is not known */
    uint32_t cut_short;  /* ranks whose events end before they reach MPI_Finalize or exit */
    uint32_t threaded;   /* ranks on which several threads communicate */
    uint32_t ranks;      /* of the run, whichever are chosen */
    uint32_t unused;
};

/* One rank's waits of one pattern in one call. */
struct hp_wait_row {
    int64_t wait_ns, uncertain_ns, longest_ns;
    uint64_t count;
    int32_t rank;
    uint32_t node, pattern, unused;
};

/* The waiting that one rank caused by its time in one function. */
struct hp_cause_row {
    int64_t cost_ns;
    int64_t indirect_ns; /* the part that reached its waiters through other ranks' waits */
    uint64_t samples;    /* that the row rests on; 0 where its time was measured */
    int32_t rank;
    uint32_t node;
    uint32_t site;   /* the call in which others waited for this rank */
    uint32_t beside; /* of idle time: the extra work that it went with, or HP_NONE */
};

/* One rank's part of the critical path in one function. */
struct hp_critical_row {
    int64_t path_ns;
    int64_t busy_ns; /* all its time there, on the path or not, less waits */
    uint64_t samples;
    int32_t rank;
    uint32_t node;
};

struct hp_replay_row {
    int64_t useful_ns; /* outside MPI */
    int64_t ideal_ns;  /* when it would end if the network cost nothing */
    int32_t rank;
    uint32_t unused;
};

/* The waiting that a rank suffered and caused in one of the HP_WAIT_PERIODS. */
struct hp_period_row {
    int64_t wait_ns, cost_ns;
    int32_t rank;
    uint32_t period;
};

/* One wait, placed in time. That of a polling loop runs from its first poll. A thread is a number
 * within its rank. */
struct hp_long_wait_row {
    int64_t begin_ns, end_ns;
    int32_t rank;
    uint32_t thread, node, pattern;
    int32_t cause_rank;
    uint32_t cause_thread;
};

/* A piece of the critical path that stays on one thread. */
struct hp_route_row {
    int64_t begin_ns, end_ns;
    int32_t rank;
    uint32_t thread;
};

struct hp_wait_results {
    HP_ARRAY(struct hp_wait_scope_row) scope; /* one row, or none if nothing was analysed */
    HP_ARRAY(struct hp_wait_row) waits;
    HP_ARRAY(struct hp_cause_row) causes;
    HP_ARRAY(struct hp_critical_row) critical;
    HP_ARRAY(struct hp_replay_row) replays;
    HP_ARRAY(struct hp_period_row) periods;
    /* By ascending end. Where there are too many, only those above some length. */
    HP_ARRAY(struct hp_long_wait_row) longest;
    HP_ARRAY(struct hp_route_row) route;
};

#endif
