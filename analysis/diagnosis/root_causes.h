/* The causes of waiting, gathered into the few stories that a verdict can tell. */
#ifndef HP_ANALYSIS_DIAGNOSIS_ROOT_CAUSES_H
#define HP_ANALYSIS_DIAGNOSIS_ROOT_CAUSES_H

#include "analysis/mpi/wait_states.h"

enum {
    HP_FUNCTIONS_PER_SUSPECT = 3
};

/* One function that makes ranks late, or several that make the same ranks late. */
struct hp_suspect {
    struct {
        uint32_t function;
        double lead_ns; /* its mean time on the late ranks less that on the others */
    } parts[HP_FUNCTIONS_PER_SUSPECT];
    size_t part_count;
    size_t further_count; /* functions beyond those, as when code is made of many inlined ones */
    double further_lead_ns;
    uint32_t caller; /* of the first function, if most of its cost comes through one; or HP_NONE */
    struct hp_rank_set late;
    bool moves;  /* the ranks take turns, so their totals explain little of the cost */
    bool serial; /* one rank alone runs the first function */
    int64_t cost_ns, indirect_ns;
    int64_t off_cpu_ns;   /* the part of the cost that is time off the CPU beside the functions */
    uint64_t samples;     /* behind the first function */
    struct hp_sums sites; /* cost by the node that stands for a call site */
};

struct hp_suspects {
    struct hp_suspect *items; /* by the cost of their first functions */
    size_t count, capacity;
    int64_t rest_ns; /* the cost of code and calls too small to be among them */
};

/* `sites` is from hp_site_nodes. A function that costs under `least_ns` leads no suspect. Transfer
 * in MPI calls is left out. */
void hp_suspects_init(struct hp_suspects *suspects, const struct hp_query *query,
                      const uint32_t *sites, int64_t least_ns);
void hp_suspects_deinit(struct hp_suspects *suspects);

#endif
