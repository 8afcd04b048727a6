#include "runtime/format/tables/arcs.h"

#include "runtime/format/collector_table.h"
#include "runtime/format/rows.h"

static void fold(void *into, const void *row)
{
    ((struct hp_arc_row *)into)->calls += ((const struct hp_arc_row *)row)->calls;
}

static bool is_valid(const void *row)
{
    const struct hp_arc_row *arc = row;
    return arc->kind > HP_ARC_HOOK || arc->head.path != HP_NONE;
}

const struct hp_collector_table hp_arcs_table = {
    .schema = HP_SCHEMA("arcs", hp_arc_row),
    .fold = fold,
    .key_size = sizeof(uint64_t),
    .grain_ms = HP_GRAIN_WHOLE_RUN,
    .kept_while_paused = true,
    .is_valid = is_valid,
};
