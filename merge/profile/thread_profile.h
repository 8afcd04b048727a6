/* Attributes all of one thread's time within a time filter: to its calls, to the samples between
 * them (gaps.h), or to being off the CPU. */
#ifndef HP_MERGE_PROFILE_THREAD_PROFILE_H
#define HP_MERGE_PROFILE_THREAD_PROFILE_H

#include "merge/profile/accumulator.h"
#include "merge/profile/gaps.h"
#include "merge/trace/batch.h"
#include "merge/trace/lookup.h"

struct hp_thread_sums {
    double cpu_ns, off_cpu_ns; /* outside calls */
    double call_ns;
    double os_ns;   /* the part of that in OS calls */
    double life_ns; /* recorded or not */
    /* By node, the time that OS calls were off the CPU. The caller deinitialises it. */
    struct hp_sum_table blocked;
    uint64_t begin, end;           /* ticks, whatever the filter */
    uint64_t first_collective_end; /* or HP_NEVER */
    uint64_t last_call_end;        /* of its last MPI call; 0 if it made none */
    uint32_t last_call_node;
    bool has_operations; /* asking MPI for the time does not make a thread its user */
    bool is_damaged, totals_left_out;
};

struct hp_thread_profile;

/* Calls and CPU time go to `accumulator`. Time off the CPU does not, be it between calls or in OS
 * calls: whether that counts depends on the rank's other threads. `begin` is in ticks. */
struct hp_thread_profile *hp_thread_profile_begin(struct hp_accumulator *accumulator,
                                                  const struct hp_rank_trace *rank,
                                                  struct hp_time_filter filter, uint64_t begin);

/* The time from the last event until `ticks` belongs to nothing. For blocks outside the filter. */
void hp_thread_profile_skip_to(struct hp_thread_profile *thread, uint64_t ticks);

/* In this order, each as far as the thread has any. */
void hp_thread_profile_add_batch(struct hp_thread_profile *thread, const struct hp_batch *batch);
void hp_thread_profile_add_totals(struct hp_thread_profile *thread,
                                  const struct hp_total_row *totals, size_t count);
void hp_thread_profile_add_open_call(struct hp_thread_profile *thread,
                                     const struct hp_unfinished_row *call);

/* Frees `thread`. With a `pool`, that takes the CPU time of a short thread without operations. */
struct hp_thread_sums hp_thread_profile_end(struct hp_thread_profile *thread, struct hp_gaps *pool);

/* Divides the CPU time of `gaps` among their samples. */
void hp_accumulate_gaps(struct hp_accumulator *accumulator, const struct hp_rank_trace *rank,
                        const struct hp_gaps *gaps);

#endif
