/* Rank files of the first release do not say whether a traced read or write was on a file. */
#ifndef HP_MERGE_QUERY_UNTOLD_PIPES_H
#define HP_MERGE_QUERY_UNTOLD_PIPES_H

#include "merge/run/run.h"

/* In a run that marks no call as HP_MODULE_PIPE, marks the functions that took more time than the
 * statistics by file leave room for. Files are then never blamed for more than they took. */
void hp_mark_untold_pipes(struct hp_run *run);

#endif
