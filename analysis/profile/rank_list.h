/* Builds a rank set from ranks in any order, or from the members of a communicator. */
#ifndef HP_ANALYSIS_PROFILE_RANK_LIST_H
#define HP_ANALYSIS_PROFILE_RANK_LIST_H

#include "merge/query/query.h"
#include "runtime/base/memory.h"

/* A set itself grows cheaply only in ascending order, so the ranks are collected here first. All
 * zeros is empty. */
struct hp_rank_list {
    struct hp_rank_range *items;
    size_t count, capacity;
};

void hp_rank_list_add(struct hp_rank_list *list, int32_t rank);

/* Adds those of a range of the run's `members` that are ranks of the run; processes of other jobs
 * are not. */
void hp_rank_list_add_members(struct hp_rank_list *list, struct hp_row_range range,
                              const struct hp_query *query);

/* Returns the set, which the caller releases, and leaves `list` empty. */
struct hp_rank_set hp_rank_list_take(struct hp_rank_list *list);

#endif
