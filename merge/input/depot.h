/* The staging file: a temporary file through which the processes that read rank files hand their
 * contents to the rest of the merge.
 *
 * Of n writers, each has every n-th stripe of the file to itself. So they write without agreeing on
 * anything, and never to the same page, which NFS needs. A range of the file is an offset and a
 * number of bytes, and skips the other writers' stripes. */
#ifndef HP_MERGE_INPUT_DEPOT_H
#define HP_MERGE_INPUT_DEPOT_H

#include "merge/parallel/spill_file.h"
#include "merge/trace/block.h"

enum {
    /* A short thread's block has some 200 bytes, which are not worth a system call of their own. */
    HP_STAGING_BATCH_BYTES = 256 * 1024
};

struct hp_depot {
    struct hp_spill_file spool;
    char *path; /* while other processes have yet to open it; else NULL */
    unsigned writers;
    uint64_t next;         /* where this process appends */
    HP_ARRAY(char) buffer; /* appended, but not yet written */
    uint64_t buffer_offset;
};

/* Collective. `folder` must outlive the staging file, which the caller deinitialises also on
 * failure. */
int hp_depot_init(struct hp_depot *depot, const char *folder, unsigned writers,
                  struct hp_error *err);
void hp_depot_deinit(struct hp_depot *depot);

/* A process is the writer with its own number, unless it chooses another before it appends. */
void hp_depot_choose_lane(struct hp_depot *depot, unsigned writer);

/* Returns where the bytes lie. What one writer appends in turn forms one range. Failures of these
 * two are kept for hp_spill_file_check. */
struct hp_row_range hp_depot_put(struct hp_depot *depot, const void *bytes, size_t size);
void hp_depot_flush(struct hp_depot *depot);

/* Collective. Ends the writing, and lets every process read all of it. */
int hp_depot_seal(struct hp_depot *depot, struct hp_error *err);

/* For any thread. */
bool hp_depot_get(struct hp_depot *depot, struct hp_row_range range, void *bytes);
bool hp_depot_get_block(struct hp_depot *depot, struct hp_row_range range,
                        struct hp_packed_block *packed);

#endif
