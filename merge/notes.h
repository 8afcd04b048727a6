/* Tells the user what limits the numbers of a merged run. */
#ifndef HP_MERGE_NOTES_H
#define HP_MERGE_NOTES_H

#include "merge/clocks/align.h"
#include "merge/trace/scan.h"

/* The run must be complete but for these notes. */
void hp_notes_add(struct hp_run *run, const struct hp_scan_rank *scanned,
                  const struct hp_host_clock *clocks, const struct hp_readings *readings);

/* One of those notes, which replaces any that an earlier matching left. */
void hp_note_reversed_messages(struct hp_run *run);

#endif
