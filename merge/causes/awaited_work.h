/* What a thread was waiting for inside its own rank: work on a GPU, or that of other threads. Each
 * reader serves one thread, whose intervals must come in the order of time. */
#ifndef HP_MERGE_CAUSES_AWAITED_WORK_H
#define HP_MERGE_CAUSES_AWAITED_WORK_H

#include "merge/trace/trace.h"

struct hp_awaited_work {
    int64_t begin_ns, end_ns;
    int64_t ns; /* a sample's weight; otherwise the time between the two */
    uint32_t node;
    uint32_t thread;   /* of other threads' work: its number within the rank */
    bool is_wake;      /* no work: the end of its wait at `node`, or with HP_NONE its start */
    bool is_unrelated; /* to the wait at hand; see concurrent_work.h */
};

static inline bool hp_work_is_sample(const struct hp_awaited_work *work)
{
    return work->begin_ns == work->end_ns && work->ns > 0;
}

/* free(items) releases it. */
struct hp_awaited_list {
    struct hp_awaited_work *items;
    size_t count, capacity;
};

/* Both are made for the first interval, which begins at `from_ns`. Destroying takes NULL. */
struct hp_gpu_wait_reader *hp_gpu_wait_reader_create(const struct hp_rank_trace *rank,
                                                     int64_t from_ns);
void hp_gpu_wait_reader_destroy(struct hp_gpu_wait_reader *reader);

/* Sets `found` to the parts of a synchronising call in which kernels or copies held it up, the
 * latest first. */
void hp_find_gpu_waits(struct hp_gpu_wait_reader *reader, int64_t begin_ns, int64_t end_ns,
                       struct hp_awaited_list *found);

/* `waiter` is a number within the rank, and `roles` are by node. */
struct hp_other_threads *hp_other_threads_create(const struct hp_rank_trace *rank, uint32_t waiter,
                                                 const uint8_t *roles, int64_t from_ns);
void hp_other_threads_destroy(struct hp_other_threads *others);

/* Gives the next of the other threads' samples of work, calls on files and wakes, that end after
 * `from_ns` and by `to_ns`. The `ns` of a call is 0. */
bool hp_other_threads_next(struct hp_other_threads *others, int64_t from_ns, int64_t to_ns,
                           struct hp_awaited_work *work);

#endif
