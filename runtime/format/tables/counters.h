/* What became of each counter of --counters. The counts themselves are events. */
#ifndef HP_FORMAT_TABLES_COUNTERS_H
#define HP_FORMAT_TABLES_COUNTERS_H

#include "runtime/format/tables/list.h"

enum {
    HP_MAX_COUNTERS = 16
};

enum hp_counter_scope {
    HP_SCOPE_THREAD,
    HP_SCOPE_PROCESS, /* a software-defined event; the main thread reads it for all */
    HP_SCOPE_NODE,    /* of a socket or a device, so it includes the work of other ranks */
    HP_SCOPES
};

/* Only a process's main thread gives its `thread`. Rows with the same number add up. */
struct hp_counter_use_row {
    struct hp_side_head head;
    uint32_t number; /* its place in the list, which events give as their `peer` */
    uint32_t scope;
    /* Of a perf event: how long it was wanted, and how long it had a hardware counter. */
    uint64_t enabled_ns, running_ns;
    uint32_t counted;        /* 1: it has counted, even if it found nothing */
    uint32_t missed_threads; /* that it could not count on */
    uint32_t interruptions;  /* times that the program closed its descriptor */
    uint32_t unused;
    /* Strings. `meaning` is the kernel's generic name if it has one, else the name. `remark` says
     * why it does not count, or no longer does. */
    uint32_t name, meaning, source, remark;
};

#endif
