#include "runtime/format/tables/counters.h"

#include "runtime/format/collector_table.h"

static const struct hp_field fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_counter_use_row, number, HP_U32),
    HP_FIELD(hp_counter_use_row, scope, HP_U32),
    HP_FIELD(hp_counter_use_row, enabled_ns, HP_U64),
    HP_FIELD(hp_counter_use_row, running_ns, HP_U64),
    HP_FIELD(hp_counter_use_row, counted, HP_U32),
    HP_FIELD(hp_counter_use_row, missed_threads, HP_U32),
    HP_FIELD(hp_counter_use_row, interruptions, HP_U32),
    HP_FIELD(hp_counter_use_row, unused, HP_U32),
    HP_FIELD(hp_counter_use_row, name, HP_U32),
    HP_FIELD(hp_counter_use_row, meaning, HP_U32),
    HP_FIELD(hp_counter_use_row, source, HP_U32),
    HP_FIELD(hp_counter_use_row, remark, HP_U32),
    {0},
};

static void fold(void *into, const void *row)
{
    struct hp_counter_use_row *sum = into;
    const struct hp_counter_use_row *later = row;
    sum->enabled_ns += later->enabled_ns;
    sum->running_ns += later->running_ns;
    sum->counted |= later->counted;
    sum->missed_threads += later->missed_threads;
    sum->interruptions += later->interruptions;
    if (later->source)
        sum->source = later->source;
    if (later->remark)
        sum->remark = later->remark;
}

static bool is_valid(const void *row)
{
    const struct hp_counter_use_row *use = row;
    return use->number < HP_MAX_COUNTERS && use->scope < HP_SCOPES;
}

const struct hp_side_table hp_counter_use_table = {
    .schema = {"counter_uses", sizeof(struct hp_counter_use_row), fields},
    .strings = {offsetof(struct hp_counter_use_row, name),
                offsetof(struct hp_counter_use_row, meaning),
                offsetof(struct hp_counter_use_row, source),
                offsetof(struct hp_counter_use_row, remark)},
    .fold = fold,
    .key_size = sizeof(uint32_t),
    .grain_ms = HP_SIDE_TIMELESS,
    .unmuted = true,
    .is_valid = is_valid,
};
