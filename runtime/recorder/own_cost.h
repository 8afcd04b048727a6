/* What the merge needs to estimate hprof's overhead (merge/input/overhead.c). */
#ifndef HP_RECORDER_OWN_COST_H
#define HP_RECORDER_OWN_COST_H

#include "runtime/base/clock.h"
#include "runtime/format/writer.h"

/* Times this processor, and adds the results to the metadata. Takes tens of microseconds. */
void hp_write_own_cost(struct hp_writer *writer, const struct hp_tick_clock *clock);

#endif
