/* One thread's timeline as slices that nest: its calls, under the functions that it was in.
 *
 * Calls are exact. The functions are known only at each call and sample, so their bounds are
 * estimates: the time between two calls is shared among the samples in it, and without any it goes
 * to the functions that both calls were made from. */
#ifndef HP_ANALYSIS_EXPORT_FLAME_H
#define HP_ANALYSIS_EXPORT_FLAME_H

#include "analysis/export/export.h"

/* Why nothing is known of what a thread did for a while. */
enum hp_export_gap {
    HP_EXPORT_GAP_OFF_CPU,
    HP_EXPORT_GAP_UNRECORDED,
    HP_EXPORT_GAP_TOTALS,
    HP_EXPORT_GAPS
};

extern const char *const hp_export_gap_names[HP_EXPORT_GAPS];

/* Times never go back, and lie in the export's interval.
 * No function is left at the time of its entry. */
struct hp_flame_visitor {
    void (*enter)(void *context, uint32_t function, int64_t ns);
    void (*leave)(void *context, uint32_t function, int64_t ns);
    void (*call)(void *context, const struct hp_export_call *call);
    void (*gap)(void *context, enum hp_export_gap gap, int64_t begin_ns, int64_t end_ns);
    void *context;
};

void hp_flame_walk(struct hp_export *export, const struct hp_rank_trace *rank, uint32_t thread,
                   const struct hp_flame_visitor *visitor);

#endif
