/* Call sites that look through an application's own MPI wrappers. */
#ifndef HP_MERGE_QUERY_WRAPPERS_H
#define HP_MERGE_QUERY_WRAPPERS_H

#include "merge/run/run.h"

/* By node, the node that counts as its caller: its parent, or for an MPI call made by a wrapper,
 * the one above the wrapper. It goes by the whole profile, so that a site is the same for any
 * choice of ranks or time. The caller frees it. */
uint32_t *hp_callers_above_wrappers(const struct hp_run *run);

#endif
