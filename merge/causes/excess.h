/* What the late side of a delay group did more of than its early side: the functions and calls that
 * its cost is divided among. */
#ifndef HP_MERGE_CAUSES_EXCESS_H
#define HP_MERGE_CAUSES_EXCESS_H

#include "merge/causes/state.h"

struct hp_excess {
    double ns;
    uint64_t samples;
    uint32_t node;
    uint32_t beside; /* as in hp_cause_row */
};

struct hp_excesses {
    struct hp_excess *items;
    size_t count, capacity;
};

/* Sorts entries by their delay group or other profile, and then by item. The order of equals is
 * kept, so that their sum does not depend on who found them. */
void hp_sort_profile_entries(struct hp_profile_entry *entries, size_t count);

/* Replaces `excesses`. `entries` are sorted, and are those of one delay group; or those of another
 * profile, which counts as a late side with no early one. */
void hp_find_excesses(struct hp_excesses *excesses, const struct hp_profile_entry *entries,
                      size_t count, const struct hp_causes *causes);

#endif
