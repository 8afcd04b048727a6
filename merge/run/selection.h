/* The part of a run that a view is about: --ranks, --from, --to and --region. */
#ifndef HP_MERGE_RUN_SELECTION_H
#define HP_MERGE_RUN_SELECTION_H

#include "runtime/base/rank_set.h"

#include <stdbool.h>
#include <stdint.h>

struct hp_selection {
    struct hp_rank_set ranks; /* empty: all */
    int64_t from_ns, to_ns;   /* 0 and INT64_MAX: the whole run */
    const char *region;       /* only the time inside regions of this name; or NULL */
    bool with_waits;          /* analyse them anew for a time filter, which otherwise has none */
};

static inline bool hp_selection_has(const struct hp_selection *selection, int32_t rank)
{
    return !selection->ranks.count || hp_rank_set_has(&selection->ranks, rank);
}

/* Keeps the rows of an HP_ARRAY whose `rank` is selected, in their order. */
#define HP_KEEP_SELECTED_RANKS(array, selection)                                                   \
    do {                                                                                           \
        size_t kept = 0;                                                                           \
        for (size_t i = 0; i < (array).count; i++)                                                 \
            if (hp_selection_has(selection, (array).items[i].rank))                                \
                (array).items[kept++] = (array).items[i];                                          \
        (array).count = kept;                                                                      \
    } while (0)

#endif
