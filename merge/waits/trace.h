/* What the passes of the wait analysis share. waits.h gives the plan. */
#ifndef HP_MERGE_WAITS_TRACE_H
#define HP_MERGE_WAITS_TRACE_H

#include "merge/parallel/pool.h"
#include "merge/waits/tape.h"
#include "merge/waits/waits.h"

/* The worker that follows what leads from rank to rank: the replay, and chains of waits. Divided,
 * each link of a chain would cost an exchange. */
#define HP_CHAIN_WORKER 0

enum hp_role {
    /* The rank's own time. */
    HP_ROLE_OTHER,
    HP_ROLE_SLEEP,
    HP_ROLE_OS_FILE,
    HP_ROLE_IDLE,     /* waits for other threads */
    HP_ROLE_GPU_WAIT, /* may wait for work on a GPU */
    /* MPI time, from here on. */
    HP_ROLE_MPI,
    HP_ROLE_CHORE, /* has no operation, yet works: packing, or hprof's clock exchange */
    HP_ROLE_FILE,
    HP_ROLE_PROBE,  /* claims the message that it finds */
    HP_ROLE_STATUS, /* tests a request without ending it */
    HP_ROLE_INIT,
    HP_ROLE_FINALIZE,
};

static inline bool hp_role_is_file_io(enum hp_role role)
{
    return role == HP_ROLE_OS_FILE || role == HP_ROLE_FILE;
}

/* A lane is one thread of a rank. Every worker knows this much of it. */
struct hp_lane_name {
    uint32_t rank; /* a row of the run's ranks */
    uint32_t thread, host;
};

struct hp_roster {
    uint32_t first_lane, lane_count;
    uint32_t main_lane; /* or HP_NONE */
    struct hp_row_range gpu_chunks;
    size_t round_events; /* that it gets through between two exchanges */
    uint64_t horizon;    /* ticks after which its events are not used */
    int64_t last_ns;     /* the same on the run's timeline */
};

/* What all workers of a process read and none changes. */
struct hp_plan {
    const struct hp_waits_job *job;
    const struct hp_run *run;
    HP_ARRAY(struct hp_lane_name) lanes; /* by rank */
    struct hp_roster *rosters;           /* by rank */
    bool *calls_init;                    /* by rank */
    uint8_t *roles;                      /* by node: enum hp_role */
    uint32_t *owners;   /* by node: the one that stands for its function and caller as a cause */
    int64_t common_end; /* up to which every rank has events */
    uint32_t cut_short;
};

/* The rest of a lane, which only the owner of its rank has. */
struct hp_lane {
    struct hp_tape tape;
    uint32_t number, rank;
    bool is_main, communicates;
    bool leads;         /* it stands for its rank */
    bool paused;        /* recording was off after its last call */
    int64_t begin, end; /* the latter where it entered MPI_Finalize, or else its events end */
    uint64_t efforts;   /* samples and file calls, which other threads may have waited for */
    /* Sums up to the plan's `common_end`. */
    int64_t mpi_ns, blank_ns;
    int64_t overhang_ns; /* in the last MPI call before each pause, which is recorded whole */
    int64_t idle_ns;     /* off the CPU, or waiting for other threads */
    int64_t work_ns;     /* all that a perfect network would not shorten */
};

/* A lane's sums, as they travel to the leader. */
struct hp_lane_sums {
    int64_t begin, end, mpi_ns, blank_ns, overhang_ns, idle_ns, work_ns;
    uint32_t number;
    bool leads, communicates, paused;
};

/* What a rank's owner finds out about it. */
struct hp_rank_waits {
    HP_ARRAY(struct hp_wait_row) waits;
    HP_ARRAY(struct hp_cause_row) causes;
    HP_ARRAY(struct hp_critical_row) critical;
    HP_ARRAY(struct hp_period_row) periods; /* all HP_WAIT_PERIODS of them, or none */
    HP_ARRAY(struct hp_lane_sums) lanes;    /* that lead or communicate */
};

/* One worker's share of the analysis. */
struct hp_old_trace {
    const struct hp_plan *plan;
    const struct hp_run *run;
    struct hp_worker *worker;
    struct hp_tape_store tapes;
    HP_ARRAY(struct hp_lane) lanes; /* of its ranks, in order; they do not move */
    uint32_t *first_lanes;          /* by hp_old_trace_place() of a rank: where its lanes begin */
    int64_t begin, end;             /* of the span that is analysed */
    double periods_per_ns;
    HP_ARRAY(int64_t) rounds; /* where each round of the sweep ended */
    int64_t *lags; /* on the HP_CHAIN_WORKER, by lane: the waiting that a perfect network leaves */
    int64_t unmeasured;
    struct hp_rank_waits *ranks; /* of the whole run */
};

/* Collective over processes. */
void hp_plan_init(struct hp_plan *plan, const struct hp_waits_job *job);
void hp_plan_deinit(struct hp_plan *plan);

/* Sets `roles` and `owners`. */
void hp_plan_classify_nodes(struct hp_plan *plan);

struct hp_journal;

/* The passes, in order. All are collective. `journal` is NULL but on the HP_CHAIN_WORKER. */

/* Fills the lanes, and sets `begin`, `rounds`, `lags` and `unmeasured`. */
void hp_old_trace_sweep(struct hp_old_trace *trace);

/* Adds the rows of waits and their periods, and gives the waits to the HP_CHAIN_WORKER's journal.
 */
void hp_old_trace_list_waits(struct hp_old_trace *trace, struct hp_journal *journal);

/* Adds the rows of causes and the critical path, which ends on `last_lane`. */
void hp_old_trace_charge_waits(struct hp_old_trace *trace, struct hp_journal *journal,
                               uint32_t last_lane);

/* Adds the run's `replays`, and sets `elapsed_ns` and `threaded` of `scope`. */
void hp_plan_judge_ranks(const struct hp_plan *plan, const struct hp_rank_waits *ranks,
                         const int64_t *lags, struct hp_wait_scope_row *scope);

/* Spreads `ns` evenly over the periods from `begin` to `end`, as the waiting that a rank suffered
 * or else caused. */
void hp_old_trace_add_to_periods(const struct hp_old_trace *trace, uint32_t rank, int64_t begin,
                                 int64_t end, int64_t ns, bool is_cost);

/* The place of a rank among those of its owner. */
static inline size_t hp_old_trace_place(const struct hp_old_trace *trace, uint32_t rank)
{
    return rank / trace->worker->count;
}

static inline size_t hp_old_trace_rank_count(const struct hp_old_trace *trace)
{
    const struct hp_worker *worker = trace->worker;
    return (trace->run->ranks.count + worker->count - 1 - worker->index) / worker->count;
}

static inline uint32_t hp_old_trace_rank_at(const struct hp_old_trace *trace, size_t place)
{
    return (uint32_t)(place * trace->worker->count + trace->worker->index);
}

static inline unsigned hp_old_trace_lane_owner(const struct hp_old_trace *trace, uint32_t lane)
{
    return hp_worker_owner(trace->worker, trace->plan->lanes.items[lane].rank);
}

static inline int32_t hp_old_trace_world_rank(const struct hp_old_trace *trace, uint32_t rank)
{
    return trace->run->ranks.items[rank].rank;
}

static inline void hp_old_trace_show(const struct hp_old_trace *trace, const char *step,
                                     double done, double total)
{
    if (trace->worker->index == 0)
        hp_progress_show(trace->plan->job->progress, step, done, total);
}

/* The length of what two spans have in common. */
static inline int64_t hp_overlap(int64_t begin, int64_t end, int64_t from, int64_t to)
{
    return HP_MAX(HP_MIN(end, to) - HP_MAX(begin, from), 0);
}

static inline int64_t hp_old_trace_clip(const struct hp_old_trace *trace, int64_t time)
{
    return HP_MIN(HP_MAX(time, trace->begin), trace->end);
}

/* Deals out `total` in whole numbers that add up to it, in proportion to parts of `whole`. */
struct hp_dealer {
    int64_t total, dealt;
    double whole, seen;
};

static inline int64_t hp_dealer_next(struct hp_dealer *dealer, double part, bool last)
{
    dealer->seen += part;
    int64_t due = last ? dealer->total
                       : hp_time_round((double)dealer->total * (dealer->seen / dealer->whole));
    int64_t share = HP_MAX(HP_MIN(due, dealer->total) - dealer->dealt, 0);
    dealer->dealt += share;
    return share;
}

#endif
