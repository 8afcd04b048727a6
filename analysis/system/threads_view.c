#include "analysis/profile/call_statistics.h"
#include "analysis/profile/view.h"
#include "analysis/system/usage.h"

#include <stdlib.h>

/* Of its life: a thread that is blocked for less gets no `blocked_on`. */
static const double NOTABLE_SHARE = 0.02;

static const struct hp_column columns[] = {
    {.name = "rank", .type = HP_INTEGER},
    {.name = "thread", .type = HP_INTEGER},
    {.name = "name", .type = HP_TEXT},
    {.name = "role", .type = HP_TEXT},
    {.name = "wall_s", .type = HP_SECONDS, .data_only = true},
    {.name = "user_s", .type = HP_SECONDS},
    {.name = "system_s", .type = HP_SECONDS},
    {.name = "runnable_s", .type = HP_SECONDS},
    {.name = "blocked_s", .type = HP_SECONDS},
    {.name = "blocked_on", .type = HP_TEXT},
    {.name = "cpus", .type = HP_TEXT},
    {.name = "running_s", .type = HP_SECONDS, .data_only = true},
    {.name = "openmp_wait_s", .type = HP_SECONDS, .data_only = true},
    {.name = "preemptions", .type = HP_INTEGER, .data_only = true},
    {.name = "tid", .type = HP_INTEGER, .data_only = true},
    {.name = "threads", .type = HP_INTEGER, .data_only = true},
    {0},
};

/* Sums over a thread's OS calls and OpenMP waits. */
struct calls {
    double off_cpu_ns, openmp_ns;
    int64_t top_off_cpu_ns;
    uint32_t top_name;
};

/* By place in the usage's threads. The caller frees them. */
static struct calls *sum_calls(const struct hp_usage *usage)
{
    struct calls *all = hp_alloc(usage->threads.count, sizeof *all);
    struct hp_call_groups by_name = {0};
    size_t count;
    const struct hp_call_statistics_row *rows = hp_call_statistics_of(usage->query, &count);
    for (size_t i = 0; i < count; i++) {
        const struct hp_call_statistics_row *row = &rows[i];
        const struct hp_thread_use *use =
            hp_usage_find_thread(usage, row->head.rank, row->head.thread);
        if (!use || (row->kind != HP_STATISTICS_OS && row->kind != HP_STATISTICS_OPENMP))
            continue;
        uint64_t place = (uint64_t)(use - usage->threads.items);
        struct calls *calls = &all[place];
        int64_t ns = hp_call_groups_add(&by_name, place << 32 | row->name, row)->sum.wait_ns;
        calls->off_cpu_ns += (double)row->wait_ns;
        calls->openmp_ns += row->kind == HP_STATISTICS_OPENMP ? (double)row->ns : 0;
        if (ns > calls->top_off_cpu_ns) {
            calls->top_off_cpu_ns = ns;
            calls->top_name = row->name;
        }
    }
    hp_call_groups_deinit(&by_name);
    return all;
}

/* NULL if that is unknown, or the thread was hardly blocked. */
static const char *blocked_on(const struct hp_query *query, const struct hp_thread_use *use,
                              const struct calls *calls, int64_t blocked_ns)
{
    if (blocked_ns == HP_UNKNOWN || (double)blocked_ns < NOTABLE_SHARE * (double)use->sum.alive_ns)
        return NULL;
    double other_ns = (double)blocked_ns - calls->off_cpu_ns;
    if (calls->top_off_cpu_ns && (double)calls->top_off_cpu_ns >= other_ns)
        return hp_query_text(query, calls->top_name);
    if (use->sum.role == HP_THREAD_OPENMP)
        return "<omp idle>";
    /* Blocked time that is not recorded as time off the CPU can only be inside MPI. */
    bool is_in_mpi = use->sum.role == HP_THREAD_MAIN && (double)use->rank->mpi_ns >= other_ns / 2 &&
                     (double)use->rank->off_cpu_ns - calls->off_cpu_ns <
                         other_ns / 2 + (double)use->sum.runnable_ns;
    return is_in_mpi ? "MPI" : NULL;
}

static void add_row(const struct hp_query *query, const struct hp_thread_use *use,
                    const struct calls *calls, struct hp_table *table)
{
    static const char *const roles[HP_THREAD_ROLES] = {
        [HP_THREAD_PLAIN] = "thread",  [HP_THREAD_MAIN] = "main",
        [HP_THREAD_OPENMP] = "openmp", [HP_THREAD_LIBRARY] = "library",
        [HP_THREAD_POOLED] = "pooled",
    };
    const struct hp_thread_use_row *sum = &use->sum;
    const char *name = hp_thread_name(&query->run.activity, query->run.strings.bytes.items,
                                      sum->head.rank, sum->head.thread);
    int64_t running_ns = hp_thread_running_ns(sum), runnable_ns = HP_UNKNOWN;
    int64_t blocked_ns = HP_UNKNOWN;
    if (sum->runnable_ns >= 0) {
        runnable_ns = sum->runnable_ns;
        blocked_ns = HP_MAX(sum->alive_ns - running_ns - runnable_ns, 0);
    }
    bool is_pool = sum->role == HP_THREAD_POOLED;
    HP_TABLE_ADD(table, {.integer = sum->head.rank}, {.integer = sum->head.thread},
                 {.text = name ? name : hp_query_text(query, sum->name)},
                 {.text = roles[sum->role]}, {.integer = sum->alive_ns}, {.integer = sum->user_ns},
                 {.integer = sum->system_ns}, {.integer = runnable_ns}, {.integer = blocked_ns},
                 {.text = blocked_on(query, use, calls, blocked_ns)},
                 {.text = hp_query_text(query, sum->cpus)}, {.integer = running_ns},
                 {.integer = (int64_t)HP_MIN(calls->openmp_ns, (double)sum->alive_ns)},
                 {.integer = sum->preemptions}, {.integer = is_pool ? HP_UNKNOWN : sum->tid},
                 {.integer = is_pool ? sum->threads : 1});
}

static void fill(const struct hp_view_context *context, struct hp_table *table)
{
    if (!hp_note_selection_of_readings(context->query, HP_THREAD_USE_TABLE, table))
        return;
    struct hp_usage usage;
    hp_usage_init(&usage, context->query);
    struct calls *calls = sum_calls(&usage);
    bool knows_runnable = true;
    for (size_t i = 0; i < usage.threads.count; i++) {
        add_row(context->query, &usage.threads.items[i], &calls[i], table);
        knows_runnable &= usage.threads.items[i].sum.runnable_ns >= 0;
    }
    if (!usage.threads.count)
        hp_table_note(table, HP_NOTE_NO_USAGE);
    else if (knows_runnable)
        hp_table_note(table, "runnable_s is time that a thread was ready but had no core.");
    else
        hp_table_note(table, "Blocked time cannot be told from waiting for a core on a kernel "
                             "without /proc/PID/schedstat.");
    free(calls);
    hp_usage_deinit(&usage);
}

const struct hp_view hp_threads_view = {
    .name = "threads",
    .summary = "Each thread: running, waiting for a core, or blocked and on what",
    .columns = columns,
    .fill = fill,
};
