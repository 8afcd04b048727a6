/* Finds the main loop in a thread's flow graph. */
#ifndef HP_MERGE_STEPS_MAIN_LOOP_H
#define HP_MERGE_STEPS_MAIN_LOOP_H

#include "merge/steps/flow_graph.h"

/* All zeros is none; free(sites.items) releases it. */
struct hp_main_loop {
    struct hp_loop_row row; /* without its rank, thread and range of sites */
    HP_ARRAY(struct hp_loop_site_row) sites;
    uint64_t begin, ticks; /* its first event, and the time spent in it */
    /* If several calls on one line count as its header, and all turns are alike; else 0. */
    uint64_t calls_per_shared_turn;
};

/* `is_whole` says that the thread was recorded to its end. */
struct hp_main_loop hp_main_loop_find(const struct hp_flow_graph *graph, bool is_whole);

#endif
