/* What follows from a kernel's launch and counters: figures, what bounds it, and what to try. A
 * figure that cannot be had is NaN. */
#ifndef HP_ANALYSIS_GPU_KERNEL_ADVICE_H
#define HP_ANALYSIS_GPU_KERNEL_ADVICE_H

#include "analysis/gpu/kernels.h"
#include "analysis/text/format.h"

/* These need the kernel's `occupancy`. */
double hp_occupancy_percent(const struct hp_occupancy_row *row);
double hp_kernel_waves(const struct hp_kernel *kernel);
bool hp_occupancy_is_limited_by(const struct hp_occupancy_row *row, enum hp_occupancy_limit limit);
struct hp_short_text hp_occupancy_limiter(const struct hp_occupancy_row *row); /* "" at 100% */

static inline bool hp_kernel_has_small_grid(const struct hp_kernel *kernel)
{
    return kernel->grid_blocks < kernel->occupancy->multiprocessors;
}

enum hp_precision {
    HP_FP64,
    HP_FP32,
    HP_PRECISIONS
};

/* Of a mean launch. Rates are per second. */
struct hp_roofline {
    const char *precision;
    double flops, bytes;
    double flop_rate, peak_flop_rate, peak_byte_rate;
    double flop_per_byte; /* NaN if it moves no bytes */
    double percent_of_roof;
    bool memory_is_roof;
};

/* False if it was not measured, or the kernel does no arithmetic of this precision. */
bool hp_kernel_roofline(const struct hp_kernel *kernel, enum hp_precision precision,
                        struct hp_roofline *roofline);

double hp_kernel_dram_rate(const struct hp_kernel *kernel); /* bytes per second */

enum hp_kernel_bound {
    HP_BOUND_UNKNOWN,
    HP_BOUND_COMPUTE,
    HP_BOUND_MEMORY,
    HP_BOUND_BOTH,
    HP_BOUND_LATENCY
};

struct hp_kernel_load {
    enum hp_kernel_bound bound;
    double compute_percent, memory_percent; /* of the peak of the busiest unit on either side */
    bool sees_caches;                       /* which the basic set does not */
};

struct hp_kernel_load hp_kernel_load_of(const struct hp_kernel *kernel);

/* NULL if unknown. */
const char *hp_kernel_bound_name(enum hp_kernel_bound bound);

/* The caller frees it. */
char *hp_kernel_verdict(const struct hp_kernel *kernel);

struct hp_kernel_advice {
    char **items; /* sentences, the most promising first */
    size_t count, capacity;
};

void hp_kernel_advice_init(struct hp_kernel_advice *advice, const struct hp_kernel *kernel);
void hp_kernel_advice_deinit(struct hp_kernel_advice *advice);

/* What a warp with this stall reason does; NULL if the reason is not known. */
const char *hp_stall_meaning(const char *reason);

#endif
