/* What the steps of the analysis of causes share. causes.h lists them. Threads are rows of the
 * run's `threads`, ranks rows of its `ranks`, and times are on its timeline. */
#ifndef HP_MERGE_CAUSES_STATE_H
#define HP_MERGE_CAUSES_STATE_H

#include "merge/causes/replay.h"
#include "merge/match/roles.h"
#include "merge/parallel/pool.h"
#include "merge/parallel/shuffle.h"
#include "merge/trace/scan.h"

/* All the delays by one rank that made others wait at one call path; slight ones form a second
 * group. One interval is usually too short to hold a sample, so the intervals of a group are
 * profiled together. */
struct hp_delay_group {
    int64_t cost_ns;
    int64_t indirect_ns; /* the part of the cost that later waits passed on to these */
    uint32_t rank;
    uint32_t site; /* the node that waited */
};

enum hp_delay_side {
    HP_LATE,  /* what the late rank did since the two last synchronised */
    HP_EARLY, /* what its waiter did meanwhile */
};

/* An interval profile is time by item, summed over a set of intervals: those of one side of a delay
 * group, or one of these two. */
#define HP_PROFILE_OF_CRITICAL_PATH UINT32_MAX /* a rank's time on the critical path */
#define HP_PROFILE_OF_BUSY (UINT32_MAX - 1)    /* all of its time, less waits */

static inline uint32_t hp_profile_of_group(uint32_t group, enum hp_delay_side side)
{
    return 2 * group + side;
}

/* An item is a node plus the source of its time (a call, a sample or another thread), or one of the
 * two totals below. */
enum hp_item_kind {
    HP_ITEM_CALL,
    HP_ITEM_SAMPLE,
    HP_ITEM_OTHER_THREAD, /* a sample or file call of another thread, while this one was idle */
    HP_ITEM_KINDS
};

#define HP_ITEM_CPU UINT32_MAX /* CPU time outside calls; `samples` counts all samples in it */
#define HP_ITEM_OFF_CPU (UINT32_MAX - 1)

static inline uint32_t hp_item_of(uint32_t node, enum hp_item_kind kind)
{
    return node * HP_ITEM_KINDS + kind;
}

/* One rank's contribution to one item of one interval profile. */
struct hp_profile_entry {
    uint32_t profile, item;
    double ns; /* weighted */
    int64_t samples;
};

/* From `ns` on, a thread's time counts for a profile with more or less weight. */
struct hp_weight_change {
    int64_t ns;
    uint32_t profile;
    int32_t intervals; /* that begin, less those that end */
    double weight;     /* the cost of each nanosecond by which the late side took longer */
    uint64_t unused;
};
HP_CHECK_SHUFFLE_RECORD(struct hp_weight_change);

/* A thread's sums from `begin_ns` to `common_end_ns`, for the efficiency. */
struct hp_thread_times {
    int64_t begin_ns, end_ns; /* its own, cut to the analysed interval */
    int64_t mpi_ns, unrecorded_ns;
    int64_t overhang_ns; /* in the last MPI call before each pause, which is recorded whole */
    int64_t idle_ns;     /* off the CPU, or waiting for other threads */
    int64_t kept_ns;     /* all that a perfect network would not shorten */
    int64_t excluded_before_ns; /* in communication or unrecorded, before `begin_ns` */
    uint64_t thread;
};

/* What a rank's owner finds out about it. */
struct hp_rank_causes {
    HP_ARRAY(struct hp_wait_sum_row) wait_sums, helper_waits; /* no wait is in both */
    HP_ARRAY(struct hp_critical_row) critical;
    HP_ARRAY(struct hp_profile_entry) entries; /* of delay groups */
    HP_ARRAY(struct hp_thread_times) threads;  /* that stand for the rank, or have operations */
    int64_t wait_periods[HP_WAIT_PERIODS];
    bool is_damaged; /* some of its stored waits cannot be read */
};

struct hp_causes {
    struct hp_scan *scan;
    struct hp_run *run;

    /* Every process has these. */
    int64_t begin_ns, end_ns; /* of the analysed interval */
    int64_t common_end_ns;    /* up to which every rank has events */
    double periods_per_ns;
    uint32_t last_thread; /* where the critical path ends */
    uint32_t *rank_of_thread;
    uint32_t *representatives; /* by rank: the thread that stands for it, or HP_NONE */
    uint8_t *roles;            /* by node */
    uint32_t *blamed_nodes;    /* by node: the one that stands for its call path */
    bool *is_helper;           /* by thread; see helper_threads.h */
    HP_ARRAY(struct hp_delay_group) groups;
    struct hp_shuffle weight_changes; /* by rank and thread, the latest first */
    struct hp_rank_causes *ranks;

    /* Only the root has these. */
    struct hp_wait_scope_row scope;
    struct hp_shuffle wait_log;
    struct hp_background_task replay;         /* has `ideal` to itself while it runs */
    int64_t (*cost_periods)[HP_WAIT_PERIODS]; /* by rank */
    struct hp_replay ideal;  /* its lags are the waiting that a perfect network would leave */
    _Atomic bool is_damaged; /* some stored rows cannot be read */
};

/* delays.c, on the root. Fills `groups`, `weight_changes` and `cost_periods`, and the scan's table
 * of the critical path if it has one. */
void hp_propagate_delays(struct hp_causes *causes);

/* intervals.c: the hooks of the scan, which fill `ranks`. */
void *hp_intervals_begin_rank(void *causes, const struct hp_rank_trace *trace);
void *hp_intervals_begin_thread(void *rank, const struct hp_thread_trace *trace);
void hp_intervals_take_batch(void *thread, const struct hp_batch *batch);
void hp_intervals_end_thread(void *thread);
void hp_intervals_end_rank(void *rank);

/* efficiency.c, on the root. Fills `ideal`. `excluded_before_ns` is by thread. */
void hp_replay_on_ideal_network(struct hp_causes *causes, const int64_t *excluded_before_ns);

/* The same. Adds the run's `replays`, and completes `scope`. */
void hp_measure_efficiency(struct hp_causes *causes);

static inline int64_t hp_causes_clip(const struct hp_causes *causes, int64_t ns)
{
    return HP_MIN(HP_MAX(ns, causes->begin_ns), causes->end_ns);
}

static inline bool hp_is_main_thread(const struct hp_causes *causes, uint32_t thread)
{
    const struct hp_rank_row *rank = &causes->run->ranks.items[causes->rank_of_thread[thread]];
    return thread - rank->threads.first == rank->main_thread;
}

/* Converts ticks of that thread's rank. For occasional use. */
int64_t hp_thread_time(const struct hp_causes *causes, uint32_t thread, uint64_t ticks);

/* Spreads `ns` evenly over the periods from `begin_ns` to `end_ns`. */
void hp_add_to_periods(const struct hp_causes *causes, int64_t periods[HP_WAIT_PERIODS],
                       int64_t begin_ns, int64_t end_ns, int64_t ns);

/* Divides `total` in proportion to parts of `whole`, into integers that add up to it. */
struct hp_apportioner {
    int64_t total, given;
    double whole, seen;
};

static inline int64_t hp_apportion(struct hp_apportioner *apportioner, double part, bool is_last)
{
    apportioner->seen += part;
    int64_t due = apportioner->total;
    if (!is_last)
        due = HP_MIN(due, hp_time_round((double)due * (apportioner->seen / apportioner->whole)));
    int64_t share = HP_MAX(due - apportioner->given, 0);
    apportioner->given += share;
    return share;
}

#endif
