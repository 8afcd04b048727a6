/* Replays a run: on a network that costs nothing, or with a list of changes to its threads' times.
 * Threads are rows of the run's `threads`, and times are on its timeline. */
#ifndef HP_MERGE_CAUSES_REPLAY_H
#define HP_MERGE_CAUSES_REPLAY_H

#include "merge/parallel/shuffle.h"
#include "merge/trace/trace.h"

/* A change applies before or after the dependencies of a call that returns at its time. */
static inline int64_t hp_before_dependencies(int64_t ns)
{
    return 2 * ns;
}

static inline int64_t hp_after_dependencies(int64_t ns)
{
    return 2 * ns + 1;
}

/* From here on, all of a thread's calls come `ns` later. */
struct hp_time_change {
    int64_t order; /* from one of the two functions above */
    int64_t ns;
    int64_t awaited_ns; /* where the change takes out a wait: when the partner came; else 0 */
    int64_t unused;
};
HP_CHECK_SHUFFLE_RECORD(struct hp_time_change);

/* A thread starts when `other` creates it, or goes on when `other` has ended. Only for a replay
 * with changes, which take out the wait for that. */
struct hp_thread_link {
    int64_t ns;
    uint32_t other;
    bool is_start;
};

struct hp_replay_thread {
    /* Its time in the replay less its base time: given for the beginning, and replaced with how
     * much that has grown by the end. */
    int64_t lag_ns;
    const struct hp_thread_link *links; /* by time */
    size_t link_count;
    bool is_replayed;
};

/* A call that was still waiting for its partner at the end. */
struct hp_open_wait {
    uint32_t thread, partner;
};

struct hp_replay {
    const struct hp_trace *trace;
    int64_t begin_ns, end_ns;
    struct hp_replay_thread *threads;
    unsigned workers; /* that may read its messages; 0 for the calling thread alone */

    /* Each thread's changes, in order, in the bucket of its number and `changes_part`. They must
     * take out all of its waits. NULL for the network that costs nothing. */
    struct hp_shuffle *changes;
    uint32_t changes_part;
    double extra_latency_ns, extra_ns_per_byte; /* for each message, if their sum is positive */

    HP_ARRAY(struct hp_open_wait) open_waits;
    bool is_damaged; /* some stored rows cannot be read */
};

/* Sets the threads' `lag_ns`, and the last two members. */
void hp_replay_run(struct hp_replay *plan);

/* Frees `threads` too. */
void hp_replay_deinit(struct hp_replay *plan);

#endif
