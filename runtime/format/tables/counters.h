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
#define HP_COUNTER_USE_ROW_FIELDS(FIELD, row)                                                      \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    /* its place in the list, which events give as their `peer` */                                 \
    FIELD(row, uint32_t, number, HP_IS_BELOW(HP_MAX_COUNTERS))                                     \
    FIELD(row, uint32_t, scope, HP_IS_BELOW(HP_SCOPES))                                            \
    /* Of a perf event: how long it was wanted, and how long it had a hardware counter. */         \
    FIELD(row, uint64_t, enabled_ns, HP_IS_ANY)                                                    \
    FIELD(row, uint64_t, running_ns, HP_IS_ANY)                                                    \
    FIELD(row, uint32_t, counted, HP_IS_ANY) /* 1: it has counted, even if it found nothing */     \
    FIELD(row, uint32_t, missed_threads, HP_IS_ANY) /* where it could not count */                 \
    /* how often the program closed its descriptor */                                              \
    FIELD(row, uint32_t, interruptions, HP_IS_ANY)                                                 \
    FIELD(row, uint32_t, unused, HP_IS_ANY)                                                        \
    /* `meaning` is the kernel's generic name if it has one, else the name. `remark`               \
     * says why it does not count, or no longer does. */                                           \
    FIELD(row, uint32_t, name, HP_IS_STRING)                                                       \
    FIELD(row, uint32_t, meaning, HP_IS_STRING)                                                    \
    FIELD(row, uint32_t, source, HP_IS_STRING)                                                     \
    FIELD(row, uint32_t, remark, HP_IS_STRING)
HP_DECLARE_ROW(hp_counter_use_row, HP_COUNTER_USE_ROW_FIELDS);

#endif
