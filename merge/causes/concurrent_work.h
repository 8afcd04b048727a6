/* A thread that waits for another of its rank was not critical while the two worked side by side.
 * That time begins at the latest of: the waiter's previous wait, the start of another thread, the
 * end of another thread's wait, and for OpenMP the waiter's entry into the region.
 *
 *     waiter   |prepare....|consume....|wait.......|
 *     other    |wait.......|decode.................|
 *                          from_ns
 *
 * Waits for a lock count for none of this, since they do not order the threads' work. */
#ifndef HP_MERGE_CAUSES_CONCURRENT_WORK_H
#define HP_MERGE_CAUSES_CONCURRENT_WORK_H

#include "merge/causes/awaited_work.h"

struct hp_thread_wait {
    int64_t begin_ns, end_ns;
    uint32_t node;
};

/* It serves one thread, whose times must come in order. */
struct hp_concurrent_work {
    /* The caller sets these, and `from_ns`, and initialises the rest to zero. */
    const struct hp_rank_trace *rank;
    const uint8_t *roles; /* by node */
    uint32_t waiter;      /* its number within the rank */
    /* Called once `wait` is known to be over. It may overwrite the items of the lists. */
    void (*take_wait)(void *context, const struct hp_concurrent_work *work);
    void *context;

    struct hp_thread_wait wait;
    int64_t from_ns;
    /* Since then, by time, with the wakes during the wait. Long lists are thinned, and what is left
     * weighs more. */
    struct hp_awaited_list own, others;
    HP_ARRAY(uint32_t) new_threads; /* that began since the previous wait */

    bool is_waiting;
    struct hp_other_threads *reader;
    struct hp_map wait_kinds; /* by node */
};

void hp_concurrent_work_deinit(struct hp_concurrent_work *work);

/* Hands over the latest wait, if that is still due, and forgets all up to `ns`. */
void hp_concurrent_work_restart(struct hp_concurrent_work *work, int64_t ns);

/* The waiter's own sample or call. */
void hp_concurrent_work_add(struct hp_concurrent_work *work, uint32_t node, int64_t end_ns,
                            int64_t ns);

/* Comes before hp_concurrent_work_next for the time of that wait. */
void hp_concurrent_work_add_wait(struct hp_concurrent_work *work, struct hp_thread_wait wait);

/* Gives the next of the other threads' samples of work, and calls on files, that end after
 * `from_ns` and by `to_ns`. A call that outlasts the interval was not waited for. */
bool hp_concurrent_work_next(struct hp_concurrent_work *work, int64_t from_ns, int64_t to_ns,
                             struct hp_awaited_work *next);

/* Joins that follow each other at once are one wait, for the last of their threads. */
bool hp_thread_waits_are_one(struct hp_concurrent_work *work, struct hp_thread_wait first,
                             struct hp_thread_wait second);

/* For `take_wait`: the busiest thread that the wait can be for, if it worked all the while to
 * within a sample, or else HP_NONE. `woke_late` is set if it began only during the wait. */
uint32_t hp_concurrent_work_critical_thread(const struct hp_concurrent_work *work, bool *woke_late);

#endif
