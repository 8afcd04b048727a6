#include "runtime/recorder/usage.h"

#include "runtime/base/rank_set.h"
#include "runtime/recorder/recorder.h"
#include "runtime/recorder/threads.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MIN_INTERVAL_MS = 90,       /* just below the time between the recorder's wakes */
    MS_PER_THREAD = 20,         /* a reading takes some 50 us, on a core of the rank's */
    PARTS_OF_RUN = 32,          /* an interval is this part of the time so far */
    MIN_CORE_INTERVAL_MS = 500, /* the kernel counts them in hundredths of a second */
};

static int64_t advance(int64_t *seen, int64_t now)
{
    static const int64_t max_ns = (int64_t)1 << 56;
    int64_t step = now > *seen && now < max_ns ? now - *seen : 0;
    *seen += step;
    return step;
}

static uint32_t describe_cpus(struct hp_sink *sink, const uint64_t *cpus)
{
    struct hp_rank_set set = {0};
    for (int32_t core = 0; core < HP_USAGE_CORES; core++)
        if (cpus[core / 64] >> core % 64 & 1)
            hp_rank_set_add(&set, core, core);
    char *text = hp_rank_set_format(&set, 0);
    uint32_t string = hp_sink_name(sink, text, "");
    free(text);
    hp_rank_set_deinit(&set);
    return string;
}

static uint32_t role_of(const struct hp_ring_reader *reader, uint32_t role)
{
    if (reader->is_pooled)
        return HP_THREAD_POOLED;
    if (reader->thread_writer.is_main)
        return HP_THREAD_MAIN;
    return role == HP_THREAD_OPENMP || role == HP_THREAD_LIBRARY ? role : HP_THREAD_PLAIN;
}

/* The kernel tells user from system time more coarsely than it knows their sum. */
static void split_running_time(struct hp_thread_use_row *row, struct hp_usage_body *seen,
                               const struct hp_usage_body *now)
{
    int64_t running_ns = advance(&seen->running_ns, now->running_ns);
    row->system_ns =
        advance(&seen->system_ns, HP_MIN(now->system_ns, seen->system_ns + running_ns));
    row->user_ns = running_ns - row->system_ns;
}

static void add_row(struct hp_recorder *recorder, const struct hp_process *process,
                    struct hp_ring_reader *reader, const struct hp_usage_body *now)
{
    struct hp_thread_usage *thread = &reader->usage;
    struct hp_usage_body *seen = &thread->seen;
    uint64_t end = HP_MAX(now->ticks, seen->ticks);
    uint32_t listed = hp_threads_listed(recorder, reader);
    struct hp_thread_use_row row = {
        .head = {(int64_t)seen->ticks, (int64_t)end, listed, HP_NONE, HP_NONE, 0},
        .core = now->core >= 0 && now->core < HP_MAX_CORES ? now->core : -1,
        .tid = reader->is_pooled ? 0 : thread->tid,
        .role = role_of(reader, now->role),
        .name = reader->is_pooled ? 0 : hp_sink_name(&recorder->sink, now->name, ""),
        .cpus = describe_cpus(&recorder->sink, now->cpus),
        .threads = !thread->is_listed,
        .alive_ns = hp_ticks_to_ns(&recorder->setup.clock, end - seen->ticks),
        .runnable_ns = now->runnable_ns < 0 ? -1 : advance(&seen->runnable_ns, now->runnable_ns),
        .preemptions = HP_MAX(now->preemptions, seen->preemptions) - seen->preemptions,
    };
    split_running_time(&row, seen, now);
    if (reader->thread_writer.is_main && !process->exec_ticks) {
        struct hp_memory_reading memory = hp_proc_read_memory(process->pid);
        row.resident_bytes = memory.resident_bytes;
        row.peak_bytes = memory.peak_bytes;
    }
    seen->preemptions += row.preemptions;
    seen->ticks = end;
    seen->core = now->core;
    seen->role = now->role;
    memcpy(seen->name, now->name, sizeof seen->name);
    memcpy(seen->cpus, now->cpus, sizeof seen->cpus);
    thread->is_listed = true;
    hp_collector_rows_add(&recorder->collector_rows, &recorder->sink, HP_THREAD_USE_TABLE, &row);
}

void hp_usage_take(struct hp_recorder *recorder, const struct hp_process *process,
                   struct hp_ring_reader *reader, struct hp_usage_body *usage)
{
    struct hp_usage_body *seen = &reader->usage.seen;
    usage->name[sizeof usage->name - 1] = '\0';
    usage->ticks = HP_MIN(usage->ticks, hp_recorder_now(recorder));
    if (usage->is_baseline) {
        advance(&seen->running_ns, usage->running_ns);
        advance(&seen->system_ns, usage->system_ns);
        advance(&seen->runnable_ns, usage->runnable_ns);
        seen->preemptions = usage->preemptions;
    } else {
        add_row(recorder, process, reader, usage);
        reader->usage.has_ended = true;
    }
}

/* A thread that has not run gets no row until it does, or until the last reading. */
static void read_threads(struct hp_recorder *recorder, const struct hp_process *process, bool last)
{
    /* In another namespace, the threads' numbers mean nothing here. */
    if (process->pid != process->inner_pid)
        return;
    for (size_t i = 0; i < process->readers.count; i++) {
        struct hp_ring_reader *reader = process->readers.items[i];
        struct hp_thread_usage *thread = &reader->usage;
        struct hp_usage_body now;
        if (!reader->thread_writer.sink || thread->has_ended)
            continue;
        if (!last && !reader->thread_writer.is_main &&
            hp_proc_thread_is_still(process->pid, thread->tid, thread->seen.running_ns))
            continue;
        bool is_there = hp_proc_read_thread(process->pid, thread->tid, &now);
        bool has_run = now.running_ns > thread->seen.running_ns;
        now.ticks = hp_recorder_now(recorder);
        now.role = reader->ring->thread_statistics.role;
        if (is_there && (last || has_run || reader->thread_writer.is_main))
            add_row(recorder, process, reader, &now);
    }
}

/* The first recorder of the launch to take the name on this node keeps it until it ends. */
static bool become_node_reader(const struct hp_recorder *recorder)
{
    const char *launch = recorder->launch ? recorder->launch : "";
    return hp_node_lock_try(hp_hash_mix(hp_hash_bytes(launch, strlen(launch)), geteuid())) >= 0;
}

static void read_cores(struct hp_recorder *recorder)
{
    struct hp_node_usage *node = &recorder->node;
    struct hp_core_readings readings = {0};
    hp_proc_read_cores(&readings);
    uint64_t now = hp_recorder_now(recorder);
    for (size_t i = 0; i < readings.count; i++) {
        struct hp_core_use_row *core = &readings.items[i];
        if (i >= node->cores.count || node->cores.items[i].core != core->core) {
            core->physical = hp_proc_physical_core(core->core);
            continue;
        }
        struct hp_core_use_row *seen = &node->cores.items[i];
        struct hp_core_use_row row = {
            .head = {(int64_t)node->core_ticks, (int64_t)now, HP_NONE, HP_NONE, HP_NONE, 0},
            .core = core->core,
            .physical = seen->physical,
            .user_ns = advance(&seen->user_ns, core->user_ns),
            .system_ns = advance(&seen->system_ns, core->system_ns),
            .idle_ns = advance(&seen->idle_ns, core->idle_ns),
        };
        *core = *seen;
        hp_collector_rows_add(&recorder->collector_rows, &recorder->sink, HP_CORE_USE_TABLE, &row);
    }
    free(node->cores.items);
    node->cores = readings;
    node->core_ticks = now;
}

static void read_all(struct hp_recorder *recorder, uint64_t now)
{
    struct hp_node_usage *node = &recorder->node;
    const struct hp_tick_clock *clock = &recorder->setup.clock;
    int64_t threads = 0;
    for (size_t i = 0; i < recorder->processes.count; i++) {
        read_threads(recorder, recorder->processes.items[i], false);
        threads += (int64_t)recorder->processes.items[i]->readers.count;
    }
    if (node->reads_cores &&
        now - node->core_ticks >= hp_ticks_from_ns(clock, MIN_CORE_INTERVAL_MS * HP_MILLISECOND))
        read_cores(recorder);
    int64_t pause_ns = HP_MAX(MIN_INTERVAL_MS, threads * MS_PER_THREAD) * HP_MILLISECOND;
    node->earliest_ticks = now + hp_ticks_from_ns(clock, pause_ns);
}

void hp_usage_poll(struct hp_recorder *recorder)
{
    struct hp_node_usage *node = &recorder->node;
    uint64_t now = hp_recorder_now(recorder);
    if (now < HP_MAX(node->interval_end_ticks, node->earliest_ticks))
        return;
    node->reads_cores = node->reads_cores || become_node_reader(recorder);
    read_all(recorder, now);
    hp_collector_rows_end_interval(&recorder->collector_rows, &recorder->sink, HP_THREAD_USE_TABLE);
    hp_collector_rows_end_interval(&recorder->collector_rows, &recorder->sink, HP_CORE_USE_TABLE);
    node->interval_end_ticks = now + (now - recorder->setup.start_ticks) / PARTS_OF_RUN;
}

void hp_usage_refresh(struct hp_recorder *recorder)
{
    uint64_t now = hp_recorder_now(recorder);
    if (recorder->processes.count && now >= recorder->node.earliest_ticks)
        read_all(recorder, now);
}

void hp_usage_end_process(struct hp_recorder *recorder, const struct hp_process *process)
{
    read_threads(recorder, process, true);
}

void hp_usage_end(struct hp_recorder *recorder)
{
    if (recorder->node.reads_cores)
        read_cores(recorder);
}
