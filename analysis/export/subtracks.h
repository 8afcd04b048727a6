/* Lays slices out for a timeline, on which two may overlap only if one lies inside the other. A row
 * gets further sub-tracks for the slices that do not fit its first, such as ranges that cross. Each
 * slice goes to the first sub-track that can take it (greedy interval partitioning). */
#ifndef HP_ANALYSIS_EXPORT_SUBTRACKS_H
#define HP_ANALYSIS_EXPORT_SUBTRACKS_H

#include "analysis/export/slices.h"

/* Slices come one sub-track after another, by their beginnings, and outer ones first. */
struct hp_subtrack_visitor {
    void (*open)(void *context, const char *name); /* begins a sub-track, and ends the one before */
    void (*region)(void *context, const struct hp_region_slice *region);
    void (*work)(void *context, const struct hp_gpu_slice *work);
    void *context;
};

void hp_subtracks_visit_regions(struct hp_export *export, const struct hp_rank_trace *rank,
                                const struct hp_subtrack_visitor *visitor);
void hp_subtracks_visit_gpu(struct hp_export_launches *launches, const struct hp_rank_row *rank,
                            const struct hp_subtrack_visitor *visitor);

#endif
