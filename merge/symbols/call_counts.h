/* From the counted calls of addresses (runtime/format/tables/arcs.h) to those of functions. Both
 * steps need the run's `paths` to hold stack numbers. */
#ifndef HP_MERGE_SYMBOLS_CALL_COUNTS_H
#define HP_MERGE_SYMBOLS_CALL_COUNTS_H

#include "merge/symbols/stacks.h"

/* Before naming: sets the frames' `hooks`, and the stacks' `is_arc`. */
void hp_call_counts_mark_frames(struct hp_stacks *stacks, const struct hp_run *run);

/* Once frames have their `start_up`: fills the run's `call_counts`, and empties its arcs. */
void hp_call_counts_resolve(const struct hp_stacks *stacks, struct hp_run *run);

#endif
