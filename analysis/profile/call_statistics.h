/* Statistics of OS calls, files and OpenMP regions: the rows of the `tallies` table, summed by a
 * key of the view's choice. */
#ifndef HP_ANALYSIS_PROFILE_CALL_STATISTICS_H
#define HP_ANALYSIS_PROFILE_CALL_STATISTICS_H

#include "analysis/profile/call_tree.h"
#include "analysis/table/table.h"
#include "runtime/base/map.h"
#include "runtime/format/tables/call_statistics.h"

struct hp_call_group {
    struct hp_call_statistics_row sum; /* its head and name are those of the first row */
    struct hp_rank_set ranks;
    int64_t rank_ns, max_rank_ns; /* of the last rank, and of the slowest */
};

/* All zeros is empty. */
struct hp_call_groups {
    HP_ARRAY(struct hp_call_group) list;
    struct hp_map index;
};

/* Rows must come in order of rank. The group is valid until the next call. */
struct hp_call_group *hp_call_groups_add(struct hp_call_groups *groups, uint64_t key,
                                         const struct hp_call_statistics_row *row);

/* NULL if there is none. */
const struct hp_call_group *hp_call_groups_find(const struct hp_call_groups *groups, uint64_t key);

/* By descending time. The caller frees the items. */
struct hp_order hp_call_groups_by_time(const struct hp_call_groups *groups);
void hp_call_groups_deinit(struct hp_call_groups *groups);

/* The query's rows; none if it is of a region, to which they cannot be cut. */
const struct hp_call_statistics_row *hp_call_statistics_of(const struct hp_query *query,
                                                           size_t *count);

/* For a view of `tallies`, `thread_use` or `core_use`: says what an interval or a region does to
 * it. Returns false if that leaves it without rows. */
bool hp_note_selection_of_readings(const struct hp_query *query, enum hp_collector_table_id id,
                                   struct hp_table *table);

/* All the time that the rank's threads waited for each other in OpenMP. */
int64_t hp_rank_openmp_wait_ns(const struct hp_query *query, const struct hp_rank_row *rank);

/* The functions from the root down to `node`, joined by ';'. The caller frees it. */
char *hp_node_path_text(const struct hp_call_tree *tree, uint32_t node);

/* The nearest node above a call that is not in one of the system's libraries, else its parent. */
uint32_t hp_node_own_caller(const struct hp_query *query, uint32_t node);

/* A row's `min_ns` or `max_ns` as a cell: they are negative if unknown. */
static inline int64_t hp_extreme_cell(int64_t ns)
{
    return ns < 0 ? HP_UNKNOWN : ns;
}

static inline int64_t hp_mean_call_ns(const struct hp_call_statistics_row *sum)
{
    return sum->calls ? (int64_t)((uint64_t)sum->ns / sum->calls) : HP_UNKNOWN;
}

#endif
