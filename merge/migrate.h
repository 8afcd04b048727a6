/* Brings a merged.h5 of an earlier analysis version up to date, from its own events. */
#ifndef HP_MERGE_MIGRATE_H
#define HP_MERGE_MIGRATE_H

#include "merge/merge.h"

/* Afterwards hp_merged_file_open(path) yields a file of HP_ANALYSIS_VERSION. That takes the place
 * of the old one where the user could do the same by hand; otherwise it is a temporary copy that
 * lasts as long as this process. If neither can be made, this warns, and leaves the old file for
 * the views that need no events. It fails only if `path` is no merged file. */
int hp_migrate(const char *path, const struct hp_merge_request *request, struct hp_error *err);

#endif
