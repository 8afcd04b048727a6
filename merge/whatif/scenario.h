/* A scenario is a set of changes to a run, whose effect a replay predicts. */
#ifndef HP_MERGE_WHATIF_SCENARIO_H
#define HP_MERGE_WHATIF_SCENARIO_H

#include "runtime/base/rank_set.h"

#include <stdint.h>

enum hp_change_kind {
    HP_MAKE_FASTER, /* by `factor`, which may be infinite */
    HP_BALANCE,     /* each rank gets the mean between two synchronisations, in the same place */
    HP_OVERLAP,     /* each rank gets the mean, and all run it at once */
};

/* It applies to a function with its callees. Only HP_MAKE_FASTER changes its communication. */
struct hp_change {
    enum hp_change_kind kind;
    uint32_t function; /* HP_NONE: all that is not communication */
    double factor;
};

/* Time that a message takes: the latency, plus so much for each byte. NaN where it is not given. */
struct hp_network {
    double latency_ns, ns_per_byte;
};

struct hp_scenario {
    const struct hp_change *changes;
    size_t change_count;
    const struct hp_rank_set *ranks;  /* to which those apply; NULL: all */
    const struct hp_network *network; /* NULL: the run's own */
    bool has_free_network;            /* communication takes no time at all */
    bool has_own_cores;               /* no thread waits for a core */
    /* The three above apply outside the --region too. Scenarios of one request must agree. */
    bool changes_machine_everywhere;
};

#endif
