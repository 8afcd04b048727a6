/* The staging file: a temporary file through which the processes that read rank files hand their
 * contents to the rest of the merge.
 *
 * Of n writers, each has every n-th stripe of the file to itself. So they write without agreeing on
 * anything, and never to the same page, which NFS needs. A range of the file is an offset and a
 * number of bytes, and skips the other writers' stripes. */
#ifndef HP_MERGE_INPUT_STAGING_FILE_H
#define HP_MERGE_INPUT_STAGING_FILE_H

#include "merge/parallel/spill_file.h"
#include "merge/run/packed_block.h"
#include "merge/run/run.h"

struct hp_staging_file {
    struct hp_spill_file spill;
    char *path; /* while other processes have yet to open it; else NULL */
    unsigned writers;
    uint64_t next;         /* where this process appends */
    HP_ARRAY(char) buffer; /* appended, but not yet written */
    uint64_t buffer_offset;
};

/* Collective. `folder` must outlive the staging file, which the caller deinitialises
 * also on failure. */
int hp_staging_file_init(struct hp_staging_file *staging, const char *folder, unsigned writers,
                         struct hp_error *err);
void hp_staging_file_deinit(struct hp_staging_file *staging);

/* A process is the writer with its own number, unless it chooses another before it appends. */
void hp_staging_file_choose_writer(struct hp_staging_file *staging, unsigned writer);

/* Returns where the bytes lie. What one writer appends in turn forms one range. Failures of these
 * two are kept for hp_spill_file_check. */
struct hp_row_range hp_staging_file_append(struct hp_staging_file *staging, const void *bytes,
                                           size_t size);
void hp_staging_file_flush(struct hp_staging_file *staging);

/* Collective. Ends the writing, and lets every process read all of it. */
int hp_staging_file_end_writing(struct hp_staging_file *staging, struct hp_error *err);

/* For any thread. */
bool hp_staging_file_read(struct hp_staging_file *staging, struct hp_row_range range, void *bytes);
bool hp_staging_file_read_block(struct hp_staging_file *staging, struct hp_row_range range,
                                struct hp_packed_block *packed);

#endif
