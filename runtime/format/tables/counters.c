#include "runtime/format/tables/counters.h"

#include "runtime/format/collector_table.h"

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

const struct hp_collector_table hp_counter_use_table = {
    .schema = HP_SCHEMA("counter_uses", hp_counter_use_row),
    .fold = fold,
    .key_size = sizeof(uint32_t),
    .grain_ms = HP_GRAIN_WHOLE_RUN,
    .kept_while_paused = true,
};
