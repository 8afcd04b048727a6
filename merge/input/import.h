/* The first step of a merge: each rank file is opened once, and all that it holds is taken over.
 *
 * Readers leave the files' contents in the staging file, and the root process makes one run of
 * them. Chunks of events go to merged.h5 still compressed, and later passes read them from the
 * staging file without HDF5. Their addresses in the rank files would serve as well, but HDF5 1.10
 * walks its whole index to tell one, and the files would have to be opened again and again. */
#ifndef HP_MERGE_INPUT_IMPORT_H
#define HP_MERGE_INPUT_IMPORT_H

#include "merge/clocks/readings.h"
#include "merge/input/depot.h"
#include "merge/input/locate.h"
#include "merge/input/rank_file.h"
#include "merge/run/merged_file.h"
#include "merge/symbols/stacks.h"

/* Ranks that have a text in common. */
struct hp_text_group {
    char *text;
    struct hp_rank_set ranks;
};

struct hp_text_groups {
    HP_ARRAY(struct hp_text_group) groups;
    struct hp_map index;
};

struct hp_import {
    /* The caller sets these; the rest start as zeros. */
    struct hp_run *run;
    struct hp_merged_file *store; /* only the root process has one */
    struct hp_depot *depot;

    struct hp_stacks stacks;
    struct hp_readings readings;
    HP_ARRAY(struct hp_row_range)
    staged_blocks, gpu_places;    /* in the staging file, by block or chunk */
    struct hp_map ranks;          /* a set */
    struct hp_map hosts, objects; /* a hash of the name, or the id, to 1 + the row */
    struct hp_text_groups notes, options;
    struct hp_packed_block packed;
    struct hp_rank_set chosen; /* by --ranks; empty for all */
    bool lacks_ranks;          /* some of the chosen ones are missing */
};

/* Collective. Fills the root's run, with its ranks in order and its paths still unnamed. Files
 * that cannot be used get a note. Fails if none can, or if the output cannot be written. */
int hp_import_run(struct hp_import *import, struct hp_location *location,
                  struct hp_progress *progress, struct hp_error *err);
void hp_import_deinit(struct hp_import *import);

/* For any process, while the import and its staging file exist. */
struct hp_block_source hp_import_blocks(struct hp_import *import);
struct hp_block_source hp_import_gpu_chunks(struct hp_import *import);

/* Adds one rank, checking every row. Fails only if the output cannot be written, with errno. */
int hp_import_rank(struct hp_import *import, const struct hp_rank_file *file);

#endif
