/* Whether a host's ranks are slow because of the host or because of their work. */
#ifndef HP_ANALYSIS_SYSTEM_HOST_DIAGNOSIS_H
#define HP_ANALYSIS_SYSTEM_HOST_DIAGNOSIS_H

#include "analysis/mpi/wait_states.h"

enum hp_host_condition {
    HP_HOST_NORMAL,
    HP_HOST_OVERSUBSCRIBED, /* more ranks than the cores that they may use */
    HP_HOST_OFF_CPU,        /* enough cores, yet much time off them */
    HP_HOST_SLOW,           /* every main function is slower by about the same factor */
    HP_HOST_MORE_WORK,      /* some main functions take longer, and others do not */
    HP_HOST_SLOW_OR_BUSY,   /* one function has nearly all the time, so there is no telling */
};

struct hp_host_diagnosis {
    struct hp_rank_set ranks; /* empty if none of the chosen ones is there */
    size_t cores;             /* that its ranks may use; 0 if unknown */
    /* The group with the most ranks to a core: all its ranks, or those with one binding. */
    size_t fullest_ranks, fullest_cores;
    int64_t cpu_ns, off_cpu_ns, cost_ns; /* summed over its ranks */
    /* Its CPU time per rank over that of the other hosts' ranks: in all code, and the least and
     * most among the main functions. NaN if there is nothing to compare with. */
    double ratio, min_ratio, max_ratio;
    enum hp_host_condition condition;
};

/* One for each of the query's hosts. */
struct hp_host_diagnosis *hp_host_diagnoses_create(const struct hp_query *query);
void hp_host_diagnoses_destroy(struct hp_host_diagnosis *hosts, const struct hp_query *query);

const char *hp_host_condition_name(enum hp_host_condition condition);

#endif
