/* The passes of a merge, from rank files to the tables of a run. */
#ifndef HP_MERGE_PASSES_H
#define HP_MERGE_PASSES_H

#include "merge/input/locate.h"
#include "merge/merge.h"
#include "merge/run/merged_file.h"

/* Writes the whole run to `store`. Temporary files go to `folder`. */
int hp_passes_run(const struct hp_merge_request *request, struct hp_location *location,
                  const char *folder, struct hp_merged_file *store, struct hp_error *err);

#endif
