/* The time in which the job's threads were ready to run but had no core, and who had the cores. It
 * comes from the kernel, so it includes the time inside calls. */
#ifndef HP_ANALYSIS_SYSTEM_CORE_WAITS_H
#define HP_ANALYSIS_SYSTEM_CORE_WAITS_H

#include "analysis/system/host_diagnosis.h"

struct hp_core_waits {
    struct hp_rank_set ranks; /* that wait for much of the time; if none, the rest is 0 */
    struct hp_sums by_rank;   /* summed over a rank's working threads; empty if it is unknown */
    /* Of the host whose ranks wait the most: */
    uint32_t host;
    size_t threads, cores; /* the busy ones, or the ranks, that share the fewest cores */
    bool counts_ranks;
    double others_cpu_ns; /* that other processes used on the job's cores */
};

/* Over the query's analysed interval. `hosts` are its diagnoses. */
void hp_core_waits_init(struct hp_core_waits *waits, const struct hp_query *query,
                        const struct hp_host_diagnosis *hosts);
void hp_core_waits_deinit(struct hp_core_waits *waits);

/* Whether the job's own threads outnumber their cores. */
static inline bool hp_job_oversubscribes(const struct hp_core_waits *waits)
{
    return waits->threads > waits->cores;
}

#endif
