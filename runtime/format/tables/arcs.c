#include "runtime/format/tables/arcs.h"

#include "runtime/format/collector_table.h"
#include "runtime/format/rows.h"

static const struct hp_field fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_arc_row, kind, HP_U64),
    HP_FIELD(hp_arc_row, calls, HP_U64),
    {0},
};

static void fold(void *into, const void *row)
{
    ((struct hp_arc_row *)into)->calls += ((const struct hp_arc_row *)row)->calls;
}

static bool is_valid(const void *row)
{
    const struct hp_arc_row *arc = row;
    return arc->kind < HP_ARC_KINDS && (arc->kind > HP_ARC_HOOK || arc->head.path != HP_NONE);
}

const struct hp_side_table hp_arcs_table = {
    .schema = {"arcs", sizeof(struct hp_arc_row), fields},
    .fold = fold,
    .key_size = sizeof(uint64_t),
    .grain_ms = HP_SIDE_TIMELESS,
    .unmuted = true,
    .is_valid = is_valid,
};
