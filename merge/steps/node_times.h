/* Where some steps did their work, and which function the difference between two such sets is in.
 */
#ifndef HP_MERGE_STEPS_NODE_TIMES_H
#define HP_MERGE_STEPS_NODE_TIMES_H

#include "merge/steps/sites.h"

enum {
    HP_SAMPLES_TO_NAME = 5 /* a function needs as many, and a measured call counts for as many */
};

struct hp_node_time {
    uint32_t node;
    uint64_t ticks, samples;
};

/* A node may come several times. All zeros is empty; free(items) releases it. */
struct hp_node_times {
    struct hp_node_time *items;
    size_t count, capacity;
};

void hp_node_times_add(struct hp_node_times *times, struct hp_node_time time);
void hp_node_times_add_all(struct hp_node_times *times, const struct hp_node_times *more);

struct hp_extra_work {
    uint32_t node; /* or HP_NONE */
    double share;  /* of the extra work, at and below it */
};

/* The deepest of the program's own functions that holds most of what `times` has beyond `scale`
 * times `usual`. There is none unless the samples bear out `extra_ticks`, which was measured. */
struct hp_extra_work hp_extra_work_find(const struct hp_site_index *index,
                                        const struct hp_node_times *times,
                                        const struct hp_node_times *usual, double scale,
                                        double extra_ticks);

#endif
