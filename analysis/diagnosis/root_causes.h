/* The phases and calls that keep ranks waiting, and on which ranks. */
#ifndef HP_ANALYSIS_DIAGNOSIS_ROOT_CAUSES_H
#define HP_ANALYSIS_DIAGNOSIS_ROOT_CAUSES_H

#include "analysis/diagnosis/dispatcher.h"
#include "analysis/diagnosis/phases.h"
#include "analysis/mpi/wait_states.h"
#include "analysis/profile/distribution.h"

struct hp_root_cause {
    uint32_t function; /* a phase; or for a category other than code, the call or kernel */
    uint32_t node;     /* of that, on its costliest path */
    enum hp_time_category category;
    bool is_of_dispatcher; /* its cost is the dispatcher's waiting for its workers */
    bool is_from_totals;   /* some ranks spend more in it, whether or not anyone waits for that */

    int64_t cost_ns;        /* the waiting that it caused */
    int64_t path_cost_ns;   /* the part on the path of `node` */
    int64_t indirect_ns;    /* the part that reached its waiters through other waits */
    int64_t off_cpu_ns;     /* the part that is time off the CPU that came with it */
    int64_t measured_ns;    /* the part that is time in calls, and needs no samples */
    int64_t target_cost_ns; /* the part that was first felt as a wait for a window's target */
    double samples;
    struct hp_sums costs;      /* by rank, without time off the CPU */
    struct hp_sums lock_costs; /* by rank: what was first felt as a wait for a lock */
    struct hp_sums sites;      /* its cost by the node that stands for a call site */
    struct hp_sums leaves;     /* its cost by the function that ran; `tie` has the samples */

    struct hp_sums busy; /* by rank: its time with its callees, without communication */
    struct hp_distribution distribution; /* of that */
};

struct hp_root_causes {
    struct hp_root_cause *items; /* the costliest first, and one from totals last */
    size_t count, capacity;
    int64_t rest_ns; /* the cost of code and calls that is in none of them */
};

/* `sites` is from hp_site_nodes. Takes up to `limit` causes that cost `min_ns` or more. Transfer in
 * MPI calls is left out. So are waits for threads that no work explains, if the job `shares_cores`.
 */
void hp_root_causes_init(struct hp_root_causes *causes, struct hp_phase_finder *finder,
                         const uint32_t *sites, const struct hp_dispatcher *dispatcher,
                         bool shares_cores, int64_t min_ns, size_t limit);

/* Adds the phase in which the busiest ranks use more CPU time than the others, if they exceed the
 * mean by `min_ns` and no cause covers that phase. */
void hp_root_causes_add_from_totals(struct hp_root_causes *causes,
                                    const struct hp_phase_finder *finder, double min_ns);
void hp_root_causes_deinit(struct hp_root_causes *causes);

/* The mean time of those ranks in the cause less that of the others; 0 if there are no others.
 * Ranks that never run it count only if no other does. */
double hp_root_cause_extra_ns(const struct hp_root_cause *cause, const struct hp_rank_set *ranks,
                              size_t rank_count);

/* Whether the ranks whose time in it stands out also caused most of its cost. */
bool hp_slow_ranks_caused_cost(const struct hp_root_cause *cause, size_t rank_count);

/* By rank, its time in code, on files and on GPUs. The caller deinitialises it. */
struct hp_sums hp_work_of_ranks(const struct hp_query *query);

/* By rank, the time in a function with its callees, or for HP_NONE in all, without communication.
 * The caller deinitialises it. */
struct hp_sums hp_busy_by_rank(const struct hp_query *query, uint32_t function);

#endif
