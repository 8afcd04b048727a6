/* Reads a lane backward, a stretch at a time, and sums what it did in each. */
#ifndef HP_MERGE_WAITS_TALLY_H
#define HP_MERGE_WAITS_TALLY_H

#include "merge/waits/pools.h"

struct hp_tally_item {
    int64_t ns;
    uint32_t item, samples;
};

/* One stretch, without its waits. */
struct hp_stretch_tally {
    const struct hp_plan *plan;
    int64_t cpu_ns, off_ns, samples;
    HP_ARRAY(struct hp_tally_item) items;
    HP_ARRAY(struct hp_tally_item) waits; /* by node, in place of an item */
    uint32_t *places;                     /* by item: 1 + its place, or 0 */
};

void hp_stretch_tally_init(struct hp_stretch_tally *tally, const struct hp_plan *plan);
void hp_stretch_tally_deinit(struct hp_stretch_tally *tally);
void hp_stretch_tally_clear(struct hp_stretch_tally *tally);

/* Both add `part` to `sum`; the second counts its waits as time in their calls. */
void hp_stretch_tally_add(struct hp_stretch_tally *sum, const struct hp_stretch_tally *part);
void hp_stretch_tally_add_with_waits(struct hp_stretch_tally *sum,
                                     const struct hp_stretch_tally *part);

/* A place on a lane, which only moves back. */
struct hp_rewinder {
    struct hp_lane *lane;
    uint64_t steps_left;
    int64_t now;
    int64_t gap_begin, gap_off_ns; /* of the gap that it is in; what is left of the latter */
    bool gap_is_idle;
    struct hp_tape *helpers; /* from hp_helpers_collect */
    uint64_t helpers_left;
};

/* Collects the samples and file calls of a rank's threads that another of its threads may have
 * waited for, with their lanes as `cause`. Returns NULL if there are none. The caller deinitialises
 * and frees it. */
struct hp_tape *hp_helpers_collect(struct hp_old_trace *trace, uint32_t rank);

/* Starts at the lane's end. */
void hp_rewinder_init(struct hp_rewinder *rewinder, struct hp_lane *lane, struct hp_tape *helpers);

/* Goes back to `time`, and adds what lies between to `tally`. */
void hp_rewinder_move(struct hp_rewinder *rewinder, int64_t time, struct hp_stretch_tally *tally);

#endif
