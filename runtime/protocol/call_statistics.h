/* Running sums of a thread's calls, in the header of its ring. The thread adds to them in place, so
 * a flood of calls makes no records, and the recorder finds them whole after a kill. */
#ifndef HP_PROTOCOL_CALL_STATISTICS_H
#define HP_PROTOCOL_CALL_STATISTICS_H

#include "runtime/format/tables/call_statistics.h"

#include <stdatomic.h>

/* Slot 0 is never used. A function keeps its slot.
 * The slots for files and parallel regions are reused. */
enum {
    HP_FUNCTION_SLOTS = 192,
    HP_FILE_SLOTS = 256,
    HP_PARALLEL_SLOTS = 128,
    HP_FIRST_FILE_SLOT = HP_FUNCTION_SLOTS,
    HP_FIRST_PARALLEL_SLOT = HP_FIRST_FILE_SLOT + HP_FILE_SLOTS,
    HP_STATISTICS_SLOTS = HP_FIRST_PARALLEL_SLOT + HP_PARALLEL_SLOTS,
};

/* As in struct hp_call_statistics_row, but in ticks, and since the slot was last assigned to a
 * function, file or region. */
struct hp_call_statistics {
    uint64_t serial; /* of that assignment; 0 while there is none */
    uint64_t calls, ticks;
    uint64_t min_ticks, max_ticks; /* `min_ticks` is UINT64_MAX until a call has ended */
    uint64_t read, written;
    uint64_t team_ticks, wait_ticks, imbalance_ticks;
};

struct hp_thread_statistics {
    /* The call in progress, whose time is not in its slot yet. `begin` is 0 outside one. */
    _Atomic uint64_t begin;
    _Atomic uint32_t slot;
    /* Only for a worker at the end of a parallel region, else HP_NONE and 0. It sleeps through the
     * end of its wait, so the thread that began the region writes that time here. */
    _Atomic uint32_t path;
    _Atomic uint64_t until;

    _Atomic uint32_t role;      /* enum hp_thread_role */
    _Atomic uint32_t suspended; /* set by the recorder outside --delay and --duration */
    struct hp_call_statistics slots[HP_STATISTICS_SLOTS];
};

#endif
