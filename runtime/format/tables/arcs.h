/* Counted calls of code built with -pg or -finstrument-functions, by address. The merge turns these
 * rows into its `call_counts` by function, and keeps none of them. */
#ifndef HP_FORMAT_TABLES_ARCS_H
#define HP_FORMAT_TABLES_ARCS_H

#include "runtime/format/tables/list.h"

/* An arc's path is no call stack. Its root is code in no module, which no stack begins with. Below
 * that come the call instruction, and then the instruction in the callee that called the hook. */
enum hp_arc_kind {
    HP_ARC_MCOUNT,       /* -pg */
    HP_ARC_HOOK,         /* -finstrument-functions; the path ends with the function that it named */
    HP_ARC_OPENED,       /* `calls` processes began to count */
    HP_ARC_CLOSED,       /* `calls` processes wrote all their arcs */
    HP_ARC_SUM,          /* of those arcs' calls, which shows whether a row was lost */
    HP_ARC_TIME_LIMITED, /* no arcs were written, because of --delay or --duration */
    HP_ARC_KINDS
};

#define HP_ARC_ROW_FIELDS(FIELD, row)                                                              \
    FIELD(row, struct hp_row_head, head, HP_IS_STRUCT(hp_row_head))                                \
    FIELD(row, uint64_t, kind, HP_IS_BELOW(HP_ARC_KINDS))                                          \
    FIELD(row, uint64_t, calls, HP_IS_ANY)
HP_DECLARE_ROW(hp_arc_row, HP_ARC_ROW_FIELDS);

#endif
