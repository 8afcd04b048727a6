/* The scan decodes each block once, and hands the batch to every analysis that wants it.
 *
 * The merge scans the whole run twice: with the analyses that work in a rank's own ticks and the
 * first half of matching (merge/match/operations.h), and with the others once the clocks are
 * aligned. --from, --to and --region scan a part of it once, with all of them.
 * merge/analyses/list.c is the list.
 *
 * Workers take one rank at a time. Each thread's batches come in time order, and the next
 * comes from the thread that has been read least far. */
#ifndef HP_MERGE_TRACE_SCAN_H
#define HP_MERGE_TRACE_SCAN_H

#include "merge/parallel/progress.h"
#include "merge/parallel/spill_space.h"
#include "merge/trace/batch.h"
#include "merge/trace/time_filter.h"
#include "merge/trace/visits.h"

/* What the profile analysis finds out about a rank, for the stages after it. Times are ticks. */
struct hp_rank_extent {
    uint64_t begin, end;
    uint64_t first_collective_end; /* or HP_NEVER */
    uint64_t last_call_end;        /* 0 if it is unknown */
    double other_cpu_ns;           /* of the processes that do not count */
};

struct hp_scan_rank {
    bool chosen; /* by --ranks. An analysis may need other ranks too. */
    struct hp_time_filter filter;
    const struct hp_visits *visits; /* `filter.only` on the run's timeline, for waits; or NULL */
    struct hp_rank_extent extent;
};

struct hp_table_builder;

struct hp_scan {
    struct hp_trace *trace;
    struct hp_run *run;
    bool is_merge;               /* and not a query, which stores nothing */
    bool with_waits;             /* the wait analysis is wanted */
    struct hp_interval interval; /* the same as the ranks' filters, on the run's timeline */
    struct hp_scan_rank *ranks;  /* by row of the run's `ranks` */
    struct hp_table_builder *critical_path; /* where a merge stores it; otherwise NULL */
    struct hp_spill_space spill_space;
    unsigned workers; /* the merge's own threads, in each process */
    struct hp_progress *progress;
    _Atomic bool met_damage; /* this process could not read some events, of threads or of GPUs */
};

/* A scan of the whole run, with every rank chosen. The caller may narrow it. `threads` may be 0
 * for as many as suit this machine. */
void hp_scan_init(struct hp_scan *scan, struct hp_trace *trace, const char *temporary_folder,
                  unsigned threads, struct hp_progress *progress);
void hp_scan_deinit(struct hp_scan *scan);

/* Whether the results of an existing merged.h5 are being computed again. */
static inline bool hp_scan_is_migration(const struct hp_scan *scan)
{
    return scan->is_merge && scan->trace->file;
}

/* Each `begin` hook returns the state that the hooks inside it get, or NULL to be left out of the
 * whole scan, the rank or the thread. The matching end frees that state. `publish` is required,
 * and so is `begin` for those in the list; any other hook may be missing.
 *
 * Under hprof-merge-mpi each process scans the ranks that it owns (merge/parallel/pool.h). Results
 * must not depend on who scanned a rank: keep them by rank, and put them together in `publish`. */
struct hp_analysis {
    const char *name;
    bool needs_aligned_clocks;

    /* Collective, as `publish` is. It returns NULL on every process or on none. */
    void *(*begin)(struct hp_scan *scan);

    /* These run on a worker's thread, and several ranks at once. */
    void *(*begin_rank)(void *state, const struct hp_rank_trace *rank);
    void *(*begin_thread)(void *rank_state, const struct hp_thread_trace *thread);
    /* Gets the blocks that overlap the rank's filter. If the last has no call after the filter's
     * end, it gets one more, because time off the CPU is reported late. The batch is valid until
     * the thread's next or its end. */
    void (*batch)(void *thread_state, const struct hp_batch *batch);
    /* All batches of the rank that begin before `ticks` have come. */
    void (*reach)(void *rank_state, uint64_t ticks);
    void (*end_thread)(void *thread_state);
    void (*end_rank)(void *rank_state);

    /* Replaces the analysis's tables in the root process's run. Fails only if a temporary file
     * did, on every process. */
    int (*publish)(void *state, struct hp_error *err);
};

/* An analysis whose `begin` has been called. */
struct hp_active_analysis {
    const struct hp_analysis *analysis;
    void *state;
};

enum {
    HP_MAX_ANALYSES = 16
};

/* Collective. Scans, and then publishes the analyses in their order. */
int hp_scan_run(struct hp_scan *scan, const char *progress_step,
                const struct hp_active_analysis *analyses, size_t count, struct hp_error *err);

#endif
