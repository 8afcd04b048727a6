/* Finds the rank that hands out tasks to the others, in a task farm. */
#ifndef HP_ANALYSIS_DIAGNOSIS_DISPATCHER_H
#define HP_ANALYSIS_DIAGNOSIS_DISPATCHER_H

#include "analysis/profile/call_tree.h"

struct hp_dispatcher {
    int32_t rank;      /* -1 if there is none */
    bool is_idle;      /* it does little else */
    uint64_t messages; /* that it sent */
    struct hp_rank_set workers;
    bool *waits_at; /* by node: it waits there for a worker's message */
};

/* The query must have all ranks, and their waits. */
void hp_dispatcher_init(struct hp_dispatcher *dispatcher, const struct hp_query *query);
void hp_dispatcher_deinit(struct hp_dispatcher *dispatcher);

#endif
