/* A rank file, read and serialised into the staging file, so that nobody needs to open it again. */
#ifndef HP_MERGE_INPUT_STAGED_RANK_H
#define HP_MERGE_INPUT_STAGED_RANK_H

#include "merge/input/locate.h"
#include "merge/input/rank_file.h"
#include "merge/input/staging_file.h"
#include "merge/parallel/transport.h"

/* Reads the file and fills in `input->staged`. With `may_defer`, a file whose recorder still
 * runs is left for later. `launch` may be NULL. */
void hp_staged_rank_write(struct hp_input *input, struct hp_staging_file *staging,
                          const char *launch, bool may_defer);

/* All zeros is empty, and its storage is reused. free(bytes.items) releases it. */
struct hp_staged_rank {
    struct hp_bytes bytes;
    const char *open_error;   /* why the file could not be opened; or NULL */
    struct hp_rank_file file; /* not open; its tables lie in `bytes` */
};

/* False if the staging file has failed. */
bool hp_staged_rank_load(struct hp_staged_rank *rank, const struct hp_input *input,
                         struct hp_staging_file *staging);

#endif
