/* The counted calls of code built with -pg or -finstrument-functions, summed over the chosen ranks.
 * A count is exact, or else HP_UNKNOWN. */
#ifndef HP_ANALYSIS_PROFILE_CALL_COUNTS_H
#define HP_ANALYSIS_PROFILE_CALL_COUNTS_H

#include "merge/query/query.h"
#include "runtime/base/map.h"

struct hp_counted_arc {
    uint32_t caller, callee; /* functions; the caller may be HP_NONE */
    int64_t calls;
};

struct hp_counted_function {
    int64_t calls;      /* by other functions, which is what gprof's flat profile counts */
    int64_t recursions; /* by itself */
    bool has_arc;       /* even if it was never sampled, or its count is unknown */
};

struct hp_call_counts {
    HP_ARRAY(struct hp_counted_arc) arcs;
    struct hp_map index;                   /* of the arcs, by their ends */
    struct hp_counted_function *functions; /* by function */
    const char *note;                      /* why a program that counts has no counts, or NULL */
};

void hp_call_counts_init(struct hp_call_counts *counts, const struct hp_query *query);
void hp_call_counts_deinit(struct hp_call_counts *counts);

int64_t hp_call_counts_of_arc(const struct hp_call_counts *counts, uint32_t caller,
                              uint32_t callee);

#endif
