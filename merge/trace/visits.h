/* When a rank is inside the region of --region, on the run's timeline. The analysis of waits works
 * on that timeline; the others use the same ranges in ticks (time_filter.h). */
#ifndef HP_MERGE_TRACE_VISITS_H
#define HP_MERGE_TRACE_VISITS_H

#include "merge/trace/time_filter.h"

struct hp_visit {
    int64_t begin_ns, end_ns;
    int64_t before_ns; /* the summed length of all earlier visits */
};

/* Ascending, and none overlap. free(items) releases it. */
struct hp_visits {
    struct hp_visit *items;
    size_t count;
};

/* `ranges` are normalised, and in the ticks of `rank`. */
struct hp_visits hp_visits_of(const struct hp_run *run, const struct hp_rank_row *rank,
                              const struct hp_tick_ranges *ranges);

/* The time inside before `ns`. */
int64_t hp_visits_length_before(const struct hp_visits *visits, int64_t ns);

/* Sets whether `ns` is inside, and returns when that may next change, or INT64_MAX. */
int64_t hp_visits_next_edge(const struct hp_visits *visits, int64_t ns, bool *is_inside);

/* How much of an interval is inside. Without `visits`, all of it is. */
static inline int64_t hp_visits_overlap(const struct hp_visits *visits, int64_t begin_ns,
                                        int64_t end_ns)
{
    if (!visits || end_ns <= begin_ns)
        return HP_MAX(end_ns - begin_ns, 0);
    return hp_visits_length_before(visits, end_ns) - hp_visits_length_before(visits, begin_ns);
}

#endif
