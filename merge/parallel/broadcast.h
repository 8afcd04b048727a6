/* Keeps the other processes' copies of the root's data up to date. All calls are collective. */
#ifndef HP_MERGE_PARALLEL_BROADCAST_H
#define HP_MERGE_PARALLEL_BROADCAST_H

#include "merge/run/run.h"

/* Sends the tables that have changed, apart from those that no pass reads. */
void hp_broadcast_run(struct hp_run *run);

/* Elsewhere, *text becomes a copy of the root's, which the caller frees; or NULL. */
void hp_broadcast_text(char **text);

#endif
