/* The temporary file through which the readers of rank files hand over what they have read.
 *
 * Each reader is a process with a lane of its own: every n-th stripe of the file. So they write
 * without agreeing on anything, and never to the same page, which NFS needs. */
#ifndef HP_MERGE_INPUT_DEPOT_H
#define HP_MERGE_INPUT_DEPOT_H

#include "merge/parallel/spill_file.h"
#include "merge/trace/block.h"

struct hp_depot {
    struct hp_spill_file spool;
    char *path; /* while other processes have yet to open it; else NULL */
    unsigned lanes;
    uint64_t next; /* where this process writes */
};

/* Collective. `folder` must outlive the depot, which the caller deinitialises also on failure. */
int hp_depot_init(struct hp_depot *depot, const char *folder, unsigned lanes, struct hp_error *err);
void hp_depot_deinit(struct hp_depot *depot);

/* A process writes in the lane of its number, unless it has chosen another before writing. */
void hp_depot_choose_lane(struct hp_depot *depot, unsigned lane);

/* Returns where the bytes lie. A failure is kept in the spool. */
struct hp_row_range hp_depot_put(struct hp_depot *depot, const void *bytes, size_t size);

/* Collective. Ends the writing, and lets every process read all of it. */
int hp_depot_seal(struct hp_depot *depot, struct hp_error *err);

/* For any thread. */
bool hp_depot_get(struct hp_depot *depot, struct hp_row_range place, void *bytes);
bool hp_depot_get_block(struct hp_depot *depot, struct hp_row_range place,
                        struct hp_packed_block *packed);

#endif
