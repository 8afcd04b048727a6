/* The query's GPU work, summed over the chosen ranks. */
#ifndef HP_ANALYSIS_GPU_WORK_H
#define HP_ANALYSIS_GPU_WORK_H

#include "analysis/profile/sites.h"
#include "analysis/profile/view.h"
#include "runtime/base/map.h"

#include <math.h>

/* The number of `key` among the keys seen so far, from 0. A new key gets the map's old count. */
size_t hp_group_of(struct hp_map *groups, uint64_t key);

/* These are HP_UNKNOWN where durations are missing, or were kept only as totals. */
int64_t hp_durations_total(const struct hp_durations *time);
int64_t hp_durations_mean(const struct hp_durations *time);
int64_t hp_durations_min(const struct hp_durations *time);
int64_t hp_durations_max(const struct hp_durations *time);

/* Rows summed by function, library call and kind of memory, the longest first. `rank` means nothing
 * in them, and `node` is any one of the function's. */
struct hp_work_sums {
    HP_ARRAY(struct hp_work_row) all;
    struct hp_order by_time;
};

/* `kinds` has bit n set to choose enum hp_gpu_kind n. */
void hp_work_sums_init(struct hp_work_sums *sums, const struct hp_query *query, unsigned kinds);
void hp_work_sums_deinit(struct hp_work_sums *sums);

/* "pageable", "pinned", "managed" or "device"; NULL if totals did not keep it. */
const char *hp_gpu_memory_name(uint32_t flags);

struct hp_gpu {
    const struct hp_gpu_use_row *use;
    const struct hp_run_device_row *device;
    struct hp_rank_set ranks; /* all that use it, chosen or not */
    const char *host;         /* NULL if no chosen rank uses it */
    int64_t wall_ns;          /* the longest of its chosen ranks */
    int64_t busy_ns;
};

/* An element for each row of the activity's `gpus`. */
struct hp_gpu *hp_gpus_create(const struct hp_query *query);
void hp_gpus_destroy(struct hp_gpu *gpus, const struct hp_query *query);

/* What the CPU did while GPUs were idle: intercepted calls by call site, and code by function. */
struct hp_idle_cause {
    struct hp_site site; /* its self_ns is the idle time */
    uint32_t gpu;        /* HP_NONE in a sum over all */
};

struct hp_idle_causes {
    HP_ARRAY(struct hp_idle_cause) all;
    struct hp_order by_time;
};

void hp_idle_causes_init(struct hp_idle_causes *causes, const struct hp_query *query,
                         const struct hp_gpu *gpus, bool by_gpu);
void hp_idle_causes_deinit(struct hp_idle_causes *causes);

struct hp_gpu_totals {
    struct hp_durations kernels, communication,
        copies;                                /* the copies include memsets and migrations */
    struct hp_durations pageable, synchronous; /* of the copies between host and device */
    uint64_t bytes, tiny, lost, untimed, shifted;
    size_t gpus;
    int64_t busy_ns, idle_ns, long_gaps_ns, longest_gap_ns;
    int64_t cuda_ns;
    bool any; /* whether anything shows that CUDA was recorded */
};

struct hp_gpu_totals hp_gpu_totals_of(const struct hp_call_tree *tree);

/* Of the time from each GPU's first work to its last; NaN if none has a time. */
double hp_gpu_busy_percent(const struct hp_gpu_totals *totals);

/* The time of `totals->kernels`, `communication` or `copies`, or HP_UNKNOWN. */
int64_t hp_gpu_time(const struct hp_gpu_totals *totals, const struct hp_durations *part);

/* ---- For the views -------------------------------------------------------------------------- */

/* clang-format off */
/* The first columns of a view whose row is a name. Text has the short times in microseconds. */
#define HP_DURATION_COLUMNS                                                                           \
    {.name = "name", .type = HP_TEXT},                                                             \
    {.name = "calls", .type = HP_INTEGER},                                                         \
    {.name = "total_s", .type = HP_SECONDS},                                                       \
    {.name = "mean_s", .type = HP_SECONDS, .data_only = true},                                     \
    {.name = "min_s", .type = HP_SECONDS, .data_only = true},                                      \
    {.name = "max_s", .type = HP_SECONDS, .data_only = true},                                      \
    {.name = "mean_us", .type = HP_REAL}

#define HP_DURATION_CELLS(name, time)                                                                 \
    {.text = (name)}, {.integer = (int64_t)(time)->count}, {.integer = hp_durations_total(time)},      \
    {.integer = hp_durations_mean(time)}, {.integer = hp_durations_min(time)},                             \
    {.integer = hp_durations_max(time)}, {.real = hp_microseconds(hp_durations_mean(time))}
/* clang-format on */

static inline double hp_microseconds(int64_t ns)
{
    return ns == HP_UNKNOWN ? NAN : (double)ns / 1e3;
}

/* Notes that no `things` were recorded if the table is empty, and else what its rows miss. */
void hp_gpu_note(const struct hp_view_context *context, const char *things, struct hp_table *table);

#endif
