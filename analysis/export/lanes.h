/* Lays slices out for a timeline, on which two may overlap only if one lies inside the other. A row
 * gets further lanes for the slices that do not fit its first, such as ranges that cross. */
#ifndef HP_ANALYSIS_EXPORT_LANES_H
#define HP_ANALYSIS_EXPORT_LANES_H

#include "analysis/export/slices.h"

/* Slices come lane by lane, by their beginnings, and outer ones first. */
struct hp_lane_visitor {
    void (*open)(void *context, const char *name); /* a lane, which ends the one before */
    void (*region)(void *context, const struct hp_region_slice *region);
    void (*work)(void *context, const struct hp_gpu_slice *work);
    void *context;
};

void hp_lanes_walk_regions(struct hp_export *job, const struct hp_rank_trace *rank,
                           const struct hp_lane_visitor *visitor);
void hp_lanes_walk_gpu(struct hp_launches *launches, const struct hp_rank_row *rank,
                       const struct hp_lane_visitor *visitor);

#endif
