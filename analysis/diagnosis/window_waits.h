/* What the waits in passive-target epochs cost: for a window's lock, or for a target that is
 * outside MPI. A replay keeps the order of the epochs and the ranks' shares of the tasks, so what
 * their end would save comes from these sums as well. */
#ifndef HP_ANALYSIS_DIAGNOSIS_WINDOW_WAITS_H
#define HP_ANALYSIS_DIAGNOSIS_WINDOW_WAITS_H

#include "analysis/diagnosis/root_causes.h"

bool hp_cause_is_under_lock(const struct hp_root_cause *cause);
bool hp_cause_is_at_target(const struct hp_root_cause *cause);

/* Those that held the lock while another waited, and those that waited for it. `sites` is from
 * hp_site_nodes. The caller owns the set. */
struct hp_rank_set hp_contending_ranks(const struct hp_query *query, const uint32_t *sites,
                                       const struct hp_root_cause *cause);

/* The most that the rank with most of the cause would gain if it kept that work, and nobody waited
 * for it in that `pattern`. */
int64_t hp_gain_of_busiest_rank_ns(const struct hp_query *query, const struct hp_root_cause *cause,
                                   enum hp_pattern pattern);

/* If the ranks take tasks from a counter on the target that caused the waits: the mean rank's time
 * in the calls that waited, which would go to tasks. Otherwise 0. */
int64_t hp_loss_at_task_counter_ns(const struct hp_query *query, const uint32_t *sites,
                                   const struct hp_root_cause *cause);

#endif
