/* Reads a rank's regions and marks, with their beginnings and ends paired up.
 *
 * Most regions begin and end in one block, and are paired whenever that block is read. The merge
 * pairs the others once, and stores them as `long_regions`. So an interval needs only its own
 * blocks, even if a region is open throughout it and has no event there. */
#ifndef HP_MERGE_TRACE_REGIONS_H
#define HP_MERGE_TRACE_REGIONS_H

#include "merge/trace/cursor.h"
#include "merge/trace/scan.h"

/* Fills the run's `long_regions`. Only in a merge, and before anything below is used. */
extern const struct hp_analysis hp_long_regions_analysis;

/* struct hp_region_row describes the fields. */
struct hp_region {
    int64_t begin_ns, end_ns;
    uint64_t begin_ticks, end_ticks;
    uint64_t bytes;
    uint32_t node;
    uint32_t thread, end_thread;
    enum hp_region_shape shape;
    bool nested;
};

/* Visits those that reach into the interval, uncut: in the order of their ends, and those without
 * an end last. Reads nothing if the rank has no regions. */
void hp_regions_visit(const struct hp_rank_trace *rank, struct hp_interval interval,
                      void (*visit)(void *context, const struct hp_region *region), void *context);

/* All zeros is empty; free(items) releases it. */
struct hp_region_rows {
    struct hp_region_row *items;
    size_t count, capacity;
};

/* An analysis of the scan gets every region once from these two, which replace `regions`: the
 * batch's marks and the regions that lie within it, and the rank's long regions. */
void hp_batch_regions(const struct hp_rank_trace *rank, const struct hp_batch *batch,
                      struct hp_region_rows *regions);
void hp_long_regions(const struct hp_rank_trace *rank, struct hp_region_rows *regions);

/* For --region: the ticks in which a region called `name` or "DOMAIN:name" is open on any thread,
 * for each rank. It has the visits that matter to the interval. NULL if there is no such region. */
struct hp_tick_ranges *hp_region_ranges_create(const struct hp_trace *trace, const char *name,
                                               struct hp_interval interval, struct hp_error *err);
void hp_region_ranges_destroy(struct hp_tick_ranges *ranges, size_t rank_count);

#endif
