/* Each kernel with all that is known of its inside, over the chosen ranks. */
#ifndef HP_ANALYSIS_GPU_KERNELS_H
#define HP_ANALYSIS_GPU_KERNELS_H

#include "analysis/gpu/work.h"
#include "runtime/format/tables/gpu_metrics.h"

/* The least and the most of a value that each rank has. All zeros is empty. */
struct hp_extremes {
    double min, max;
    int32_t min_rank, max_rank;
    size_t ranks;
};

struct hp_kernel_metric {
    const char *name, *unit;
    enum hp_metric_id id; /* HP_METRIC_COUNT if it is not one of those */
    enum hp_metric_section section;
    double sum, weight;
    uint64_t launches;
    struct hp_extremes extremes;
};

/* `amount` is in samples, or in cycles of a warp for each instruction that it issues. */
struct hp_stall {
    char reason[64];
    double amount;
};

struct hp_stalls {
    struct hp_stall *items; /* the largest first */
    size_t count, capacity;
    double total;
};

struct hp_kernel_line {
    const char *file; /* "" if unknown */
    uint32_t line;
    struct hp_stalls samples;
};

struct hp_kernel {
    uint32_t function; /* HP_NONE for a device function that only PC samples show */
    char *name, *full_name;
    struct hp_durations time;
    struct hp_durations undisturbed;
    struct hp_extremes rank_means; /* of the undisturbed launches, in nanoseconds */
    struct hp_launch_shape shape;  /* of the longest launch; all zeros if only totals were kept */
    bool communicates;

    const struct hp_occupancy_row *occupancy; /* of that launch; NULL if unknown */
    uint64_t grid_blocks;

    HP_ARRAY(struct hp_kernel_metric) metrics;
    struct hp_rank_set measured_ranks;
    struct hp_stalls stalls;
    HP_ARRAY(struct hp_kernel_line) lines; /* by descending samples; the stalls are their sum */
};

struct hp_kernel_list {
    struct hp_kernel *items; /* by descending time */
    size_t count, capacity;
};

void hp_kernel_list_init(struct hp_kernel_list *kernels, const struct hp_call_tree *tree);
void hp_kernel_list_deinit(struct hp_kernel_list *kernels);

/* By its name, with or without parameters or mangled, or by a part that only it has. */
const struct hp_kernel *hp_kernel_named(const struct hp_kernel_list *kernels, const char *typed,
                                        struct hp_error *err);

static inline double hp_metric_mean(const struct hp_kernel_metric *metric)
{
    return metric->sum / metric->weight;
}

/* NaN if it was not measured. */
double hp_kernel_value(const struct hp_kernel *kernel, enum hp_metric_id id);

#endif
