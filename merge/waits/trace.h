/* The steps of all threads: what the forward sweep leaves for the backward walks. */
#ifndef HP_MERGE_WAITS_TRACE_H
#define HP_MERGE_WAITS_TRACE_H

#include "merge/waits/tape.h"
#include "merge/waits/waits.h"

enum hp_role {
    HP_ROLE_OTHER, /* the program's own work, be it code or an intercepted call such as CUDA's */
    HP_ROLE_MPI,   /* or hprof's clock exchange */
    HP_ROLE_FILE,
    HP_ROLE_PROBE,
    HP_ROLE_INIT,
    HP_ROLE_FINALIZE,
};

/* One thread of a rank. */
struct hp_lane {
    struct hp_tape tape;
    uint32_t rank; /* a row of the run's ranks */
    bool is_main, communicates;
    bool paused; /* recording was off after its last call */
    int64_t end; /* where it entered MPI_Finalize, or else where its events end */
    /* Sums up to the trace's `common_end`. */
    int64_t mpi_ns, blank_ns;
    int64_t work_ns; /* all that a perfect network would not shorten */
    int64_t lag_ns;  /* the waiting that it would leave */
};

struct hp_trace {
    const struct hp_waits_job *job;
    const struct hp_run *run;
    struct hp_spool spool;
    HP_ARRAY(struct hp_lane) lanes; /* by rank; they do not move once the sweep has begun */
    uint8_t *roles;                 /* by node: enum hp_role */
    uint32_t *owners; /* by node: the one that stands for its function and caller as a cause */
    int64_t begin, end;
    int64_t common_end; /* up to which every rank has events */
    uint64_t unmeasured;
    uint32_t cut_short;
    uint32_t pools_made;
};

/* Sets `roles` and `owners`. */
void hp_trace_classify_nodes(struct hp_trace *trace);

/* The forward sweep, which sets all the rest. */
void hp_trace_sweep(struct hp_trace *trace);

/* Adds the rows of waits, causes and periods. */
void hp_trace_charge_waits(struct hp_trace *trace, struct hp_wait_results *results);

/* Adds the rows of the critical path. `leads` has, by rank, the lane that stands for it or
 * HP_NONE. */
void hp_trace_follow_critical_path(struct hp_trace *trace, const uint32_t *leads,
                                   struct hp_wait_results *results);

static inline struct hp_lane *hp_trace_lane(const struct hp_trace *trace, hp_step_id step)
{
    return &trace->lanes.items[hp_step_lane(step)];
}

static inline int32_t hp_trace_world_rank(const struct hp_trace *trace, uint32_t rank)
{
    return trace->run->ranks.items[rank].rank;
}

/* The length of what two spans have in common. */
static inline int64_t hp_overlap(int64_t begin, int64_t end, int64_t from, int64_t to)
{
    return HP_MAX(HP_MIN(end, to) - HP_MAX(begin, from), 0);
}

#endif
