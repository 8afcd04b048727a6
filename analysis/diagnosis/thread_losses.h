/* Time that is lost among the threads of each rank. It keeps no other rank waiting, and looks like
 * useful time from outside. These come from sums over the whole run, so an interval has none. */
#ifndef HP_ANALYSIS_DIAGNOSIS_THREAD_LOSSES_H
#define HP_ANALYSIS_DIAGNOSIS_THREAD_LOSSES_H

#include "analysis/diagnosis/phases.h"
#include "analysis/system/core_waits.h"

struct hp_thread_loss {
    struct hp_rank_set ranks; /* empty if there is no such loss; the caller deinitialises it */
    uint32_t node;            /* of the phase */
    uint32_t site;            /* the node of the lock, barrier or region, or HP_NONE */
    double threads;           /* on each of the ranks */
    /* Means over those ranks: the time in question, and by how much a rank could be shorter. */
    double ns, lost_ns;
    bool is_serial; /* inside a parallel region, one thread at a time runs the phase */
};

/* The phase in which OpenMP's other threads have nothing to do for longest. */
struct hp_thread_loss hp_find_serial_share(const struct hp_phase_finder *finder);

/* Unequal work for threads that meet at barriers, as far as every rank has it and waits for cores
 * do not explain it. If the phase is not known, `ns` is 0 and `node` is the barrier's caller. */
struct hp_thread_loss hp_find_uneven_threads(const struct hp_phase_finder *finder,
                                             const struct hp_core_waits *core_waits);

/* The phase that threads run while they hold the lock for which others wait longest. */
struct hp_thread_loss hp_find_thread_lock(const struct hp_phase_finder *finder);

#endif
