/* Tells the recorder that the process records less than it should. A thread without a ring can do
 * so too, since all of it goes into the header of the process's first ring. Safe in a signal
 * handler; keeps errno. */
#ifndef HP_PROBE_SHORTAGE_H
#define HP_PROBE_SHORTAGE_H

#include "runtime/protocol/ring.h"

/* NULL in a forked child, until it has a ring of its own. */
void hp_shortage_report_to(struct hp_ring *first);

void hp_shortage_note(enum hp_shortage shortage);

/* For a shortage that costs a call or an operation, so that counts are no longer exact. */
void hp_shortage_lose_event(enum hp_shortage shortage);

#endif
