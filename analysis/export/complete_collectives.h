/* Finds the collectives that are complete in an export: those for which it holds the call of every
 * exported member. A member's call is missed if it had ended when the interval began, was not
 * recorded, or is non-blocking and completes too late.
 *
 * Members call the collectives of one communicator in the same order, so a collective is known by
 * its ordinal. If rank 0 misses ordinals 0 to 4 and rank 1 misses 0 to 5, then both write 6 first.
 * Sets of ordinals are kept as ranges, in the type that holds ranges of ticks elsewhere. */
#ifndef HP_ANALYSIS_EXPORT_COMPLETE_COLLECTIVES_H
#define HP_ANALYSIS_EXPORT_COMPLETE_COLLECTIVES_H

#include "analysis/export/export.h"
#include "merge/trace/time_filter.h"

/* One rank's collectives on one object, counted from the start of the run. */
struct hp_member_collectives {
    uint64_t next;                /* ordinal */
    struct hp_tick_ranges missed; /* ascending */
    size_t passed;                /* how many of those ranges lie before `next` */
};

struct hp_complete_collectives {
    struct hp_export *export;
    struct hp_map index; /* a rank's row and an object to 1 + their place */
    HP_ARRAY(struct hp_member_collectives) members;
    struct hp_tick_ranges *missed; /* by object: what any member missed */
};

/* Reads the chosen ranks from their start to the end of the interval. */
void hp_complete_collectives_init(struct hp_complete_collectives *collectives,
                                  struct hp_export *export);
void hp_complete_collectives_deinit(struct hp_complete_collectives *collectives);

/* Whether the rank's next collective on the object is complete. Call it for each one that is in the
 * interval, thread after thread. */
bool hp_complete_collectives_has_next(struct hp_complete_collectives *collectives, uint32_t rank,
                                      uint32_t object);

#endif
