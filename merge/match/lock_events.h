/* What the scan notes of one rank for the join of window locks (locks.c): the calls of its
 * passive-target epochs, and when it stayed outside MPI, where it may have kept an origin waiting.
 */
#ifndef HP_MERGE_MATCH_LOCK_EVENTS_H
#define HP_MERGE_MATCH_LOCK_EVENTS_H

#include "merge/match/operations.h"

/* Each rank has two buckets, and each is in time order. */
enum hp_lock_stream {
    HP_LOCK_ENTRIES, /* calls that may have ended another rank's wait, by their entry */
    HP_LOCK_CALLS,   /* calls that may have waited, by their return */
    HP_LOCK_STREAMS,
};

enum {
    /* An event's `step` is one of enum hp_lock_step, or one of these. */
    HP_LOCK_TRANSFER = HP_LOCK_STEPS, /* a one-sided operation, or the call that completes one */
    HP_LOCK_BACK_IN_MPI,
};

struct hp_lock_event {
    struct hp_operation_call call;
    union {
        uint64_t call_number;  /* on return */
        uint64_t absent_since; /* of HP_LOCK_BACK_IN_MPI: ticks */
    };
    uint32_t window;
    int32_t target;      /* a rank of MPI_COMM_WORLD, or HP_PEER_ANY for all of the window's */
    int32_t last_target; /* of the rank's transfers on this window; or HP_PEER_ANY */
    uint32_t step;
    uint64_t unused;
};
HP_CHECK_SHUFFLE_RECORD(struct hp_lock_event);

struct hp_lock_writer {
    struct hp_shuffle_writer events;
    uint32_t rank; /* a row of the run's ranks */
    uint64_t min_wait_ticks, min_absence_ticks;
    uint64_t in_mpi_until; /* the latest end of any thread's call that makes progress; or 0 */
    size_t open_epochs;
    uint32_t last_window; /* of the latest transfer, as is the next */
    int32_t last_target;
};

/* Without a call that locks a window, no rank needs a writer. */
bool hp_run_locks_windows(const struct hp_run *run);

/* End it by closing `events`. */
void hp_lock_writer_init(struct hp_lock_writer *writer, struct hp_shuffle *events,
                         const struct hp_rank_trace *rank);

/* These two take the entries and returns of all the rank's threads in time order. */
void hp_lock_writer_enter(struct hp_lock_writer *writer, struct hp_operation_call call,
                          const struct hp_signature *signature, uint32_t window);
void hp_lock_writer_leave(struct hp_lock_writer *writer, struct hp_lock_event event);

#endif
