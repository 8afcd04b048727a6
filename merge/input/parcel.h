/* A rank file as its reader leaves it in the depot, so that nobody needs to open it again. */
#ifndef HP_MERGE_INPUT_PARCEL_H
#define HP_MERGE_INPUT_PARCEL_H

#include "merge/input/depot.h"
#include "merge/input/locate.h"
#include "merge/input/rank_file.h"
#include "merge/parallel/transport.h"

/* Reads the file and fills in the input's receipt. With `may_defer`, a file whose recorder still
 * runs gets no parcel. `launch` may be NULL. */
void hp_parcel_send(struct hp_input *input, struct hp_depot *depot, const char *launch,
                    bool may_defer);

/* All zeros is empty, and its storage is reused. free(bytes.items) releases it. */
struct hp_parcel {
    struct hp_bytes bytes;
    const char *refusal;      /* why the file could not be opened; or NULL */
    struct hp_rank_file file; /* not open; its tables lie in `bytes` */
};

/* False if the depot has failed. */
bool hp_parcel_receive(struct hp_parcel *parcel, const struct hp_input *input,
                       struct hp_depot *depot);

#endif
