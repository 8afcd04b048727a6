/* Named regions, from their beginnings and ends. */
#ifndef HP_MERGE_GPU_REGIONS_H
#define HP_MERGE_GPU_REGIONS_H

#include "merge/trace/block.h"
#include "merge/trace/time_filter.h"

enum hp_region_shape {
    HP_REGION_WHOLE,
    HP_REGION_MARK,
    HP_REGION_NO_BEGINNING, /* `begin` is when its thread began, or recording last resumed */
    HP_REGION_NO_END,       /* `end` is the rank's last snapshot */
};

struct hp_region {
    uint64_t begin, end; /* ticks */
    uint64_t bytes;
    uint32_t node;
    enum hp_region_shape shape;
    uint32_t thread, end_thread;
    bool nested; /* it was paired by its path, not by a request */
};

typedef void hp_region_visit(void *context, const struct hp_region *region);

/* Visits each of the rank's regions and marks once. It holds only those that are open. */
void hp_regions_walk(struct hp_block_reader *reader, const struct hp_rank_row *rank,
                     hp_region_visit *visit, void *context);

/* For each rank, the ticks in which a region called `name` or "DOMAIN:name" is open on any thread.
 * NULL if the run has no such region. */
struct hp_tick_ranges *hp_regions_find(const struct hp_run *run, struct hp_block_source source,
                                       const char *name, struct hp_error *err);
void hp_regions_destroy(struct hp_tick_ranges *stretches, size_t ranks);

bool hp_rank_has_frames(const struct hp_run *run, const struct hp_rank_row *rank,
                        enum hp_frame_kind kind);

#endif
