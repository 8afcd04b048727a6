/* The profile of each rank, from its events: for the whole run in the merge, and again for a
 * window when a view asks for one. */
#ifndef HP_MERGE_PROFILE_COSTS_H
#define HP_MERGE_PROFILE_COSTS_H

#include "merge/parallel/progress.h"
#include "merge/profile/account.h"

struct hp_rank_costs {
    /* The caller sets these. */
    bool wanted;
    struct hp_time_filter window;

    struct hp_ledger ledger;
    double wall_ns, other_cpu_ns; /* the latter of processes that do not count */
    double paused_ns;             /* the rest of the main thread's life */
    double blocked_ns;   /* the part of the C library's calls in the ledger that was off the CPU */
    uint64_t begin, end; /* ticks, whatever the window */
    uint64_t first_loss, first_meeting;
    uint64_t last_call_end; /* ticks; 0 if it is unknown */
    uint32_t main_thread, thread_count, last_node, damaged_blocks;
    bool totals_left_out;
};

/* `costs` has an element for each of the run's ranks. */
void hp_costs_compute(const struct hp_run *run, struct hp_block_source source, unsigned threads,
                      struct hp_rank_costs *costs, struct hp_progress *progress);

/* Replaces the run's costs, object costs, sizes and the ranks' summed times. Of the pairs it
 * replaces messages and bytes, and keeps those that have any. */
void hp_costs_store(struct hp_run *run, struct hp_rank_costs *costs);

void hp_costs_destroy(struct hp_rank_costs *costs, size_t count);

#endif
