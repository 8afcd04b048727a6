#include "runtime/format/tables/usage.h"

#include "runtime/base/memory.h"
#include "runtime/format/collector_table.h"

/* Some years. Sums stop there, so that no file can make them overflow. */
static const int64_t MAX_NS = (int64_t)1 << 60;

static void add_time(int64_t *sum, int64_t ns)
{
    *sum = HP_MIN(*sum + ns, MAX_NS);
}

static bool is_time(int64_t ns)
{
    return ns >= 0 && ns <= MAX_NS;
}

void hp_thread_use_fold(void *into, const void *row)
{
    struct hp_thread_use_row *sum = into;
    const struct hp_thread_use_row *more = row;
    sum->tid = more->tid;
    sum->role = HP_MAX(sum->role, more->role);
    sum->name = more->name;
    sum->cpus = more->cpus;
    sum->threads += more->threads;
    add_time(&sum->alive_ns, more->alive_ns);
    add_time(&sum->user_ns, more->user_ns);
    add_time(&sum->system_ns, more->system_ns);
    if (sum->runnable_ns < 0 || more->runnable_ns < 0)
        sum->runnable_ns = -1;
    else
        add_time(&sum->runnable_ns, more->runnable_ns);
    sum->preemptions += more->preemptions;
    if (more->resident_bytes)
        sum->resident_bytes = more->resident_bytes;
    sum->peak_bytes = HP_MAX(sum->peak_bytes, more->peak_bytes);
}

static bool thread_use_is_valid(const void *row)
{
    const struct hp_thread_use_row *use = row;
    return use->head.thread != HP_NONE && use->role < HP_THREAD_ROLES && use->core >= -1 &&
           use->core < HP_MAX_CORES && is_time(use->alive_ns) && is_time(use->user_ns) &&
           is_time(use->system_ns) && (use->runnable_ns == -1 || is_time(use->runnable_ns)) &&
           (use->resident_bytes | use->peak_bytes) <= INT64_MAX;
}

static const struct hp_field thread_fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_thread_use_row, core, HP_I32),
    HP_FIELD(hp_thread_use_row, tid, HP_I32),
    HP_FIELD(hp_thread_use_row, role, HP_U32),
    HP_FIELD(hp_thread_use_row, name, HP_U32),
    HP_FIELD(hp_thread_use_row, cpus, HP_U32),
    HP_FIELD(hp_thread_use_row, threads, HP_U32),
    HP_FIELD(hp_thread_use_row, alive_ns, HP_I64),
    HP_FIELD(hp_thread_use_row, user_ns, HP_I64),
    HP_FIELD(hp_thread_use_row, system_ns, HP_I64),
    HP_FIELD(hp_thread_use_row, runnable_ns, HP_I64),
    HP_FIELD(hp_thread_use_row, preemptions, HP_U64),
    HP_FIELD(hp_thread_use_row, resident_bytes, HP_U64),
    HP_FIELD(hp_thread_use_row, peak_bytes, HP_U64),
    {0},
};

const struct hp_side_table hp_thread_use_table = {
    .schema = {"thread_use", sizeof(struct hp_thread_use_row), thread_fields},
    .strings = {offsetof(struct hp_thread_use_row, name), offsetof(struct hp_thread_use_row, cpus)},
    .fold = hp_thread_use_fold,
    .key_size = sizeof(int32_t),
    .unmuted = true,
    .is_valid = thread_use_is_valid,
};

void hp_core_use_fold(void *into, const void *row)
{
    struct hp_core_use_row *sum = into;
    const struct hp_core_use_row *more = row;
    add_time(&sum->user_ns, more->user_ns);
    add_time(&sum->system_ns, more->system_ns);
    add_time(&sum->idle_ns, more->idle_ns);
}

static bool core_use_is_valid(const void *row)
{
    const struct hp_core_use_row *use = row;
    return use->core >= 0 && use->core < HP_MAX_CORES && use->physical >= -1 &&
           use->physical < HP_MAX_CORES && is_time(use->user_ns) && is_time(use->system_ns) &&
           is_time(use->idle_ns);
}

static const struct hp_field core_fields[] = {
    HP_SIDE_HEAD_FIELDS,
    HP_FIELD(hp_core_use_row, core, HP_I32),
    HP_FIELD(hp_core_use_row, physical, HP_I32),
    HP_FIELD(hp_core_use_row, user_ns, HP_I64),
    HP_FIELD(hp_core_use_row, system_ns, HP_I64),
    HP_FIELD(hp_core_use_row, idle_ns, HP_I64),
    {0},
};

const struct hp_side_table hp_core_use_table = {
    .schema = {"core_use", sizeof(struct hp_core_use_row), core_fields},
    .fold = hp_core_use_fold,
    .key_size = 2 * sizeof(int32_t),
    .unmuted = true,
    .is_valid = core_use_is_valid,
};
