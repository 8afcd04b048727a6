/* Finding a run and its rank files. */
#ifndef HP_MERGE_INPUT_LOCATE_H
#define HP_MERGE_INPUT_LOCATE_H

#include "merge/run/run.h"

#include <stdint.h>

/* Where a rank file's contents were put in the staging file. */
struct hp_staging_result {
    struct hp_row_range range; /* in the staging file; empty until it is there */
    uint32_t crc;              /* of those bytes */
    bool ended;                /* its rank has ended */
    bool is_live;              /* the file changed while the merge watched it */
};

/* One rank file. */
struct hp_input {
    char *path;
    const char *name; /* the end of `path`, from "ranks/" on */
    uint64_t size;    /* these two are 0 until they are refreshed */
    int64_t modified_ns;
    struct hp_staging_result staged;
};

/* Where a run's files are. */
struct hp_location {
    char *folder;
    char *merged;      /* the merged file that was named, or else the folder's; it may not exist */
    char *launch;      /* NULL if the folder does not say */
    bool may_be_mixed; /* two launches with one id claimed the folder at the same time */
    HP_ARRAY(struct hp_input) inputs; /* by name; none if the merged file is all there is */
};

/* `run` is a folder, a merged file, or NULL for the newest run here. The caller deinitialises the
 * location, also after a failure. */
int hp_location_init(struct hp_location *location, const char *run, struct hp_error *err);
void hp_location_deinit(struct hp_location *location);

/* Collective. Gives the other processes the root's location, without `merged`. */
void hp_location_broadcast(struct hp_location *location);

/* Reads the file's size and modification time again. */
void hp_input_refresh(struct hp_input *input);

/* Changes whenever a rank file comes, goes or is written to. */
uint64_t hp_location_fingerprint(const struct hp_location *location);

#endif
