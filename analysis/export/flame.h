/* One thread's timeline as slices that nest: its calls, under the functions that it was in.
 *
 * Calls are exact. The functions are known only at each call and sample, so their bounds are
 * estimates: the time between two calls is shared among the samples in it, and without any it goes
 * to the functions that both calls were made from. */
#ifndef HP_ANALYSIS_EXPORT_FLAME_H
#define HP_ANALYSIS_EXPORT_FLAME_H

#include "analysis/export/export.h"

/* Why nothing is known of what a thread did for a while. */
enum hp_lull {
    HP_LULL_OFF_CPU,
    HP_LULL_UNRECORDED,
    HP_LULL_TOTALS,
    HP_LULLS
};

extern const char *const hp_lull_names[HP_LULLS];

/* Times never go back, and lie in the export's interval. No function is left at the time of its
 * entry. */
struct hp_flame_visitor {
    void (*enter)(void *context, uint32_t function, int64_t ns);
    void (*leave)(void *context, uint32_t function, int64_t ns);
    void (*call)(void *context, const struct hp_export_call *call);
    void (*lull)(void *context, enum hp_lull lull, int64_t begin_ns, int64_t end_ns);
    void *context;
};

void hp_flame_walk(struct hp_export *job, const struct hp_rank_trace *rank, uint32_t thread,
                   const struct hp_flame_visitor *visitor);

#endif
