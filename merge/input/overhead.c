#include "merge/input/overhead.h"

#include "merge/input/rank_file.h"
#include "merge/run/tables.h"

#include <stdlib.h>

/* The costs that the recorder cannot measure. scripts/bench.sh prints the estimate beside the
 * measured overhead, which is how to check them. */
enum {
    USUAL_WRAPPER_NS = 45, /* for a rank file that has no `wrapper_ns` */
    SAMPLE_NS = 8000,      /* the timer, the signal and the unwinding */
    /* A thread reads its CPU clock after an interval this long: see runtime/probe/cpu_time.h. */
    LONG_GAP_NS = 40000,
    LONG_CALL_NS = 100000,
    MAX_READING_NS = 1000000,
};

/* Negative unless the metadata has a number from 0 to `limit`. */
static int64_t read_number(const struct hp_rank_file *file, const char *key, int64_t limit)
{
    const char *text = hp_rank_file_metadata(file, key);
    char *end;
    int64_t number = strtoll(text, &end, 10);
    return *text && !*end && number <= limit ? number : -1;
}

void hp_overhead_import(struct hp_run *run, const struct hp_rank_file *file)
{
    int64_t recorder_ns = read_number(file, "recorder_cpu_ns", HP_TIME_LIMIT);
    int64_t tick_ns = read_number(file, "tick_read_ns", MAX_READING_NS);
    int64_t cpu_clock_ns = read_number(file, "cpu_clock_read_ns", MAX_READING_NS);
    int64_t wrapper_ns = read_number(file, "wrapper_ns", MAX_READING_NS);
    if (wrapper_ns < 0)
        wrapper_ns = USUAL_WRAPPER_NS;
    if (recorder_ns >= 0 && tick_ns >= 0 && cpu_clock_ns >= 0)
        *HP_PUSH(run->overheads) = (struct hp_overhead_row){
            .calls_ns = wrapper_ns + 2 * tick_ns, /* of one, until estimate() */
            .recorder_ns = recorder_ns,
            .rank = file->state.rank,
            .tick_read_ns = (uint32_t)tick_ns,
            .cpu_clock_read_ns = (uint32_t)cpu_clock_ns};
}

static void estimate(const struct hp_run *run, struct hp_overhead_row *row)
{
    const struct hp_rank_row *rank = &run->ranks.items[hp_run_find_rank(run, row->rank)];
    double calls = 0, samples = 0, sync_ns = 0;
    for (size_t i = 0; i < rank->profile.count; i++) {
        const struct hp_profile_row *spent = &run->profile.items[rank->profile.first + i];
        calls += (double)spent->calls;
        samples += (double)spent->samples;
        if (hp_run_node_kind(run, spent->node) == HP_FRAME_HPROF)
            sync_ns += (double)spent->self_ns;
    }
    double long_intervals = HP_MIN(calls, (double)rank->compute_ns / LONG_GAP_NS) +
                            HP_MIN(calls, (double)rank->mpi_ns / LONG_CALL_NS);
    double calls_ns = calls * (double)row->calls_ns + long_intervals * row->cpu_clock_read_ns;
    row->wall_ns = HP_MAX(rank->wall_ns, 0);
    row->calls_ns = HP_MAX(hp_time_round(calls_ns), 0);
    row->samples_ns = hp_time_round(samples * SAMPLE_NS);
    row->sync_ns = HP_MAX(hp_time_round(sync_ns), 0);
}

static int by_rank(const void *left, const void *right)
{
    return HP_COMPARE(((const struct hp_overhead_row *)left)->rank,
                      ((const struct hp_overhead_row *)right)->rank);
}

void hp_overhead_estimate(struct hp_run *run)
{
    hp_sort(run->overheads.items, run->overheads.count, sizeof *run->overheads.items, by_rank);
    for (size_t i = 0; i < run->overheads.count; i++)
        estimate(run, &run->overheads.items[i]);
}
