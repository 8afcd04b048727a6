/* Whether a host's ranks are slow because of the host or because of their work. */
#ifndef HP_ANALYSIS_SYSTEM_HOST_DIAGNOSIS_H
#define HP_ANALYSIS_SYSTEM_HOST_DIAGNOSIS_H

#include "analysis/mpi/wait_states.h"

enum hp_diagnosis {
    HP_PLACE_NORMAL,
    HP_PLACE_OVERSUBSCRIBED, /* more ranks than the cores that they may use */
    HP_PLACE_OFF_CPU,        /* enough cores, yet much time off them */
    HP_PLACE_SLOW,           /* every main function is slower by about the same factor */
    HP_PLACE_MORE_WORK,      /* some main functions take longer, and others do not */
    HP_PLACE_SLOW_OR_BUSY,   /* one function has nearly all the time, so there is no telling */
};

struct hp_place {
    struct hp_rank_set ranks; /* empty if none of the chosen ones is there */
    size_t cores;             /* that its ranks may use; 0 if unknown */
    /* The most crowded group: all its ranks, or those with one binding. */
    size_t crowd_ranks, crowd_cores;
    int64_t cpu_ns, off_cpu_ns, cost_ns; /* summed over its ranks */
    /* Its CPU time per rank over that of the other hosts' ranks: in all code, and the least and
     * most among the main functions. NaN if there is nothing to compare with. */
    double ratio, least_ratio, most_ratio;
    enum hp_diagnosis diagnosis;
};

/* One for each of the profile's hosts. */
struct hp_place *hp_places_create(const struct hp_query *query);
void hp_places_destroy(struct hp_place *places, const struct hp_query *query);

const char *hp_diagnosis_name(enum hp_diagnosis diagnosis);

#endif
