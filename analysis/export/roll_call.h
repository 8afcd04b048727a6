/* Tells which collectives all of their exported members have in the export. Some may lack one
 * because they had left it when the span began, were not recording, or completed it too late. */
#ifndef HP_ANALYSIS_EXPORT_ROLL_CALL_H
#define HP_ANALYSIS_EXPORT_ROLL_CALL_H

#include "analysis/export/export.h"
#include "merge/trace/time_filter.h"

/* One rank's collectives on one object, counted from the start of the run. */
struct hp_attendance {
    uint64_t next;
    struct hp_tick_ranges missed; /* ascending */
    size_t passed;                /* how many of those lie before `next` */
};

struct hp_roll_call {
    const struct hp_export *job;
    struct hp_map index; /* a rank's row and an object to 1 + their place */
    HP_ARRAY(struct hp_attendance) attendances;
    struct hp_tick_ranges *missed; /* by object: what any member missed */
};

/* Reads the chosen ranks from their start to the end of the span. */
void hp_roll_call_init(struct hp_roll_call *roll_call, struct hp_export *job);
void hp_roll_call_deinit(struct hp_roll_call *roll_call);

/* Call it for each collective of a rank that is in the span, thread after thread. */
bool hp_roll_call_next_is_common(struct hp_roll_call *roll_call, uint32_t rank, uint32_t object);

#endif
