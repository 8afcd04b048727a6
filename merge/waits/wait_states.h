/* Turns the dependencies that the join found into wait states: for each call, how long it waited,
 * for whom, and in which of Scalasca's patterns. docs/reference/waits.md defines them. */
#ifndef HP_MERGE_WAITS_WAIT_STATES_H
#define HP_MERGE_WAITS_WAIT_STATES_H

#include "merge/match/join.h"

/* Fills `waits`, and `dependency_table` with the dependencies that the replay needs. `dependencies`
 * has been moved to the owners of its ranks. */
void hp_find_wait_states(const struct hp_join *join, struct hp_shuffle *dependencies,
                         struct hp_table_builder *waits, struct hp_table_builder *dependency_table);

/* Collective. Gives the run a `wait_results.scope` that says where the analysis of waits begins,
 * and how many operations it cannot measure; or none, if no rank's events get past MPI_Init. */
void hp_begin_wait_scope(const struct hp_join *join);

#endif
