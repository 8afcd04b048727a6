/* Divides the rank files among processes, since HDF5 serves only one thread of each. They are those
 * of hprof-merge-mpi, or else children that hprof-merge starts for this step alone. */
#ifndef HP_MERGE_INPUT_READERS_H
#define HP_MERGE_INPUT_READERS_H

#include "merge/input/locate.h"
#include "merge/input/staging_file.h"
#include "merge/parallel/progress.h"

/* How many will read, and so write to the staging file. */
unsigned hp_readers_count(const struct hp_location *location, unsigned threads);

/* Collective. Stages every input, and leaves the inputs' `staged` with the root process. */
int hp_readers_run(struct hp_location *location, struct hp_staging_file *staging,
                   struct hp_progress *progress, struct hp_error *err);

#endif
