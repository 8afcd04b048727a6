/* Outlines all of a run's blocks, as another pass decodes them. */
#ifndef HP_MERGE_TIMELINE_SUMMARISER_H
#define HP_MERGE_TIMELINE_SUMMARISER_H

#include "merge/trace/tap.h"

struct hp_outliner {
    struct hp_run *run;
    struct hp_tap tap;
    uint64_t *starts;               /* by block */
    struct hp_rank_outlines *ranks; /* by row of the run's */
};

/* Returns the source for that pass. The outliner must stay where it is. */
struct hp_block_source hp_outliner_begin(struct hp_outliner *outliner, struct hp_run *run,
                                         struct hp_block_source source);

/* Collective. Reads the blocks that the pass did not, and replaces the leader's `outlines`. */
void hp_outliner_finish(struct hp_outliner *outliner, unsigned threads);

#endif
