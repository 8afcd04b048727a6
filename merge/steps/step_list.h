/* Lists steps one by one. There may be millions, so they are not stored, but read from the events
 * of one rank and the waits of all. */
#ifndef HP_MERGE_STEPS_STEP_LIST_H
#define HP_MERGE_STEPS_STEP_LIST_H

#include "merge/trace/trace.h"

struct hp_step_entry {
    int64_t number; /* from 0, at the start of the run */
    int64_t begin_ns, end_ns;
    int64_t wait_ns;   /* of the ranks together, within those times */
    int64_t late_rank; /* HP_UNKNOWN if nobody waited */
};

struct hp_step_request {
    int32_t rank;                    /* whose steps they are; it must have a loop */
    const struct hp_rank_set *ranks; /* whose waits count */
    struct hp_interval interval;     /* holds the whole of each step */
    size_t limit;                    /* the steps after so many are left out */
};

/* All zeros is empty; free(items) releases it. */
struct hp_step_list {
    struct hp_step_entry *items;
    size_t count, capacity;
};

void hp_step_list_read(const struct hp_trace *trace, const struct hp_step_request *request,
                       struct hp_step_list *list);

#endif
