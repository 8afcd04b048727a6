/* Lists of members, and ranks in any order, as sets. */
#ifndef HP_ANALYSIS_PROFILE_MEMBERS_H
#define HP_ANALYSIS_PROFILE_MEMBERS_H

#include "merge/query/query.h"
#include "runtime/base/memory.h"

/* Gathers ranks for a set, which itself grows cheaply only in ascending order. All zeros is
 * empty. */
struct hp_members {
    struct hp_rank_range *items;
    size_t count, capacity;
};

void hp_members_add(struct hp_members *members, int32_t rank);

/* Adds those of a range of the `members` table that are ranks of the run; processes of other jobs
 * are not. */
void hp_members_add_rows(struct hp_members *members, struct hp_row_range range,
                         const struct hp_query *query);

/* Returns the set, which the caller releases, and leaves `members` empty. */
struct hp_rank_set hp_members_take(struct hp_members *members);

#endif
