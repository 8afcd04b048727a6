#include "runtime/format/tables/usage.h"

#include "runtime/base/memory.h"
#include "runtime/format/collector_table.h"

void hp_thread_use_fold(void *into, const void *row)
{
    struct hp_thread_use_row *sum = into;
    const struct hp_thread_use_row *more = row;
    sum->tid = more->tid;
    sum->role = HP_MAX(sum->role, more->role);
    sum->name = more->name;
    sum->cpus = more->cpus;
    sum->threads += more->threads;
    hp_add_summed_ns(&sum->alive_ns, more->alive_ns);
    hp_add_summed_ns(&sum->user_ns, more->user_ns);
    hp_add_summed_ns(&sum->system_ns, more->system_ns);
    if (sum->runnable_ns < 0 || more->runnable_ns < 0)
        sum->runnable_ns = -1;
    else
        hp_add_summed_ns(&sum->runnable_ns, more->runnable_ns);
    sum->preemptions += more->preemptions;
    if (more->resident_bytes)
        sum->resident_bytes = more->resident_bytes;
    sum->peak_bytes = HP_MAX(sum->peak_bytes, more->peak_bytes);
}

static bool thread_use_is_valid(const void *row)
{
    const struct hp_thread_use_row *use = row;
    return use->head.thread != HP_NONE;
}

const struct hp_collector_table hp_thread_use_table = {
    .schema = HP_SCHEMA("thread_use", hp_thread_use_row),
    .fold = hp_thread_use_fold,
    .key_size = sizeof(int32_t),
    .kept_while_paused = true,
    .is_valid = thread_use_is_valid,
};

void hp_core_use_fold(void *into, const void *row)
{
    struct hp_core_use_row *sum = into;
    const struct hp_core_use_row *more = row;
    hp_add_summed_ns(&sum->user_ns, more->user_ns);
    hp_add_summed_ns(&sum->system_ns, more->system_ns);
    hp_add_summed_ns(&sum->idle_ns, more->idle_ns);
}

const struct hp_collector_table hp_core_use_table = {
    .schema = HP_SCHEMA("core_use", hp_core_use_row),
    .fold = hp_core_use_fold,
    .key_size = 2 * sizeof(int32_t),
    .kept_while_paused = true,
};
