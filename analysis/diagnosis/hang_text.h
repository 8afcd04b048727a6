/* An unfinished run in words. The caller frees every text. */
#ifndef HP_ANALYSIS_DIAGNOSIS_HANG_TEXT_H
#define HP_ANALYSIS_DIAGNOSIS_HANG_TEXT_H

#include "analysis/diagnosis/wait_for_graph.h"

/* What the stops of a group have in common. */
struct hp_stop_summary {
    const struct hp_stop *first;
    struct hp_rank_set ranks;
    struct hp_rank_set peers, absent; /* those that they wait for: point to point, collectively */
    bool any_source, endings_differ;
    int64_t tag;                            /* HP_UNKNOWN unless all have the same */
    const struct hp_run_object_row *object; /* NULL unless all have the same */
    const char *operation;           /* the function that began them; NULL unless all the same */
    int64_t shortest_ns, longest_ns; /* HP_UNKNOWN outside a call */
};

void hp_stop_summary_init(struct hp_stop_summary *summary, const struct hp_stop_group *group,
                          const struct hp_query *query);
void hp_stop_summary_deinit(struct hp_stop_summary *summary);

/* "rank 63 in MPI_Recv at solver.c:40 (exchange) from rank 5, tag 7, for 41.0 s" */
char *hp_stop_summary_describe(const struct hp_stop_summary *summary,
                               const struct hp_call_tree *tree);

/* Names the ranks that the others wait for, or the cycle. Empty if there is nothing to say. */
char *hp_holdup_describe(const struct hp_holdup *holdup, const struct hp_stops *stops,
                         const struct hp_query *query);

#endif
