/* The first step of a merge: all the contents of each rank file are imported, in one reading.
 *
 * Readers leave the files' contents in the staging file, and the root process makes one run of
 * them. Chunks of events go to merged.h5 still compressed, and later passes read them from the
 * staging file without HDF5. Their addresses in the rank files would serve as well, but HDF5 1.10
 * walks its whole index to tell one, and the files would have to be opened again and again. */
#ifndef HP_MERGE_INPUT_IMPORT_H
#define HP_MERGE_INPUT_IMPORT_H

#include "merge/clocks/readings.h"
#include "merge/input/locate.h"
#include "merge/input/rank_file.h"
#include "merge/input/staging_file.h"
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
    struct hp_staging_file *staging;

    struct hp_stacks stacks;
    struct hp_readings readings;
    /* Where they lie in the staging file. */
    HP_ARRAY(struct hp_row_range) staged_blocks, staged_gpu_chunks;
    struct hp_map ranks;          /* a set */
    struct hp_map hosts, objects; /* a hash of the name, or the id, to 1 + the row */
    struct hp_text_groups notes, options;
    uint64_t signature_chunks; /* of the blocks so far */
    struct hp_rank_set chosen; /* by --ranks; empty for all */
    bool lacks_ranks;          /* some of the chosen ones are missing */
};

/* Collective. Fills the root's run, with its ranks in order and its paths still unnamed. Files
 * that cannot be used get a note. Fails if none can, or if the staging file fails. */
int hp_import_run(struct hp_import *import, struct hp_location *location,
                  struct hp_progress *progress, struct hp_error *err);
void hp_import_deinit(struct hp_import *import);

/* For any process, while the import and its staging file exist. */
struct hp_block_source hp_import_blocks(struct hp_import *import);
struct hp_block_source hp_import_gpu_chunks(struct hp_import *import);

/* Adds one rank, checking every row. */
void hp_import_rank(struct hp_import *import, const struct hp_rank_file *file);

#endif
