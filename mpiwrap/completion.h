/* The Wait and Test functions. They overwrite the handles that they complete, and the program may
 * want no statuses, so both are provided for beforehand. */
#ifndef HP_MPIWRAP_COMPLETION_H
#define HP_MPIWRAP_COMPLETION_H

#include "mpiwrap/call.h"

enum {
    HP_SAVED_IN_PLACE = 16 /* more than this many need the heap */
};

struct hp_saved {
    int count; /* 0 if the arguments are wrong, or memory is lacking */
    uint64_t serial;
    MPI_Request *handles;
    const MPI_Request *live; /* the program's own */
    MPI_Status *statuses;
    void *heap;
    MPI_Request own_handles[HP_SAVED_IN_PLACE];
    MPI_Status own_statuses[HP_SAVED_IN_PLACE];
};

/* Returns the statuses to pass on. `needed` is how many to provide: 0 if the program has its own.
 */
MPI_Status *hp_saved_init(struct hp_saved *saved, int count, const MPI_Request *handles,
                          MPI_Status *statuses, int needed);

#define HP_SAVE_REQUESTS(saved, count, handles, statuses, status_count, ignore)                    \
    struct hp_saved saved;                                                                         \
    (statuses) = hp_saved_init(&(saved), count, handles, statuses,                                 \
                               (statuses) == (ignore) ? (status_count) : 0)

/* These release `saved`. `index` and `flag` are NULL for a function without them. */
void hp_complete_one(struct hp_call *call, struct hp_saved *saved, const int *index,
                     const int *flag, int result);
void hp_complete_all(struct hp_call *call, struct hp_saved *saved, const int *flag, int result);
void hp_complete_some(struct hp_call *call, struct hp_saved *saved, const int *done,
                      const int *indices, int result);

#endif
