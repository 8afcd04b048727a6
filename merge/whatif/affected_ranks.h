/* Many remedies change a few ranks, or a function that few of them run. The profile tells which, so
 * the events of the others need not be read: all that changes there is their waiting. */
#ifndef HP_MERGE_WHATIF_AFFECTED_RANKS_H
#define HP_MERGE_WHATIF_AFFECTED_RANKS_H

#include "merge/whatif/time_division.h"

/* By row of the run's ranks: whether some scenario may change the length of a call or a gap there,
 * apart from work that it is given to balance. The caller frees the array. */
bool *hp_find_affected_ranks(const struct hp_time_division *division);

#endif
