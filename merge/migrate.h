/* Brings a merged.h5 of an earlier analysis version up to date, without its rank files. */
#ifndef HP_MERGE_MIGRATE_H
#define HP_MERGE_MIGRATE_H

#include "runtime/base/error.h"

#include <stdbool.h>

/* On success, hp_merged_file_open(path) yields a file of HP_ANALYSIS_VERSION. With `may_replace`,
 * that takes the place of the old one where the user could do the same by hand; otherwise it is a
 * temporary copy that lasts as long as this process. A failure leaves the old file as it was. */
int hp_migrate(const char *path, bool may_replace, unsigned threads, struct hp_error *err);

#endif
