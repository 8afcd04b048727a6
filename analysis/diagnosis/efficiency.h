/* The POP metrics. */
#ifndef HP_ANALYSIS_DIAGNOSIS_EFFICIENCY_H
#define HP_ANALYSIS_DIAGNOSIS_EFFICIENCY_H

#include "analysis/mpi/wait_states.h"

#define HP_NOTE_NO_WAITS_SEEN                                                                      \
    "The ranks use no MPI and seldom block, so waiting cannot be told from work."

/* The ratios are NaN where they are unknown. */
struct hp_efficiency {
    double parallel;      /* mean useful / elapsed */
    double load_balance;  /* mean useful / most useful */
    double communication; /* most useful / elapsed */
    double serialisation; /* most useful / ideal */
    double transfer;      /* ideal / elapsed */
    double openmp;        /* the share of the useful time in which a rank's mean thread works */
    double hybrid;        /* parallel * openmp */
    /* `ideal_ns` is the length of the replay on a network that costs nothing. */
    int64_t elapsed_ns, ideal_ns, max_useful_ns, mean_useful_ns;
    int64_t max_working_ns; /* useful, and not off the CPU */
    double mean_working_ns;
    double mean_idle_ns; /* outside MPI, and not useful */
    bool has_ideal; /* if not, `ideal_ns` is `elapsed_ns`, and the factors that need it are NaN */
    bool uses_mpi;
};

/* False if no time was analysed on which all ranks have events. */
bool hp_efficiency_of(const struct hp_query *query, struct hp_efficiency *efficiency);

#endif
